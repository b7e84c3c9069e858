"""How well a model knows its training images, by their served labels and not the notebook's."""

from dataclasses import dataclass

import numpy as np

from cnngrader.confined.framework import LoadedModel
from cnngrader.confined.measure.reading import choices
from cnngrader.confined.measure.samples import TRAINING_SAMPLE, Sample, spread
from cnngrader.datasets.images import Served
from cnngrader.records.evidence import Content, Network
from cnngrader.records.task import Reading

PLAIN_ROWS = {"arrays": 2_048, "folder": 512}  # photographs have to be decoded
FEWEST_ROWS = 16


@dataclass(frozen=True)
class Counted:
    inputs: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    attainable: float = 1  # the share of those labels that can be right


def trained_rows(content: Content | None, served: Served) -> np.ndarray:
    """Served images that a feed was seen to hold. Where it hid them, any training images."""
    rows = np.unique(content.training_images) if content else np.zeros(0, int)
    if len(rows) < FEWEST_ROWS:
        rows = np.arange(served.training_size)
    return np.sort(rows[spread(len(rows), PLAIN_ROWS[served.kind])])


def counted_rows(
    sample: Sample,
    match: dict[str, np.ndarray],
    content: Content | None,
    served: Served,
    reading: Reading | None,
) -> Counted:
    """Rows that are mislabelled, made up or given no weight would make a model look modest."""
    assert sample.labels is not None
    weights = np.ones(len(sample.inputs)) if sample.weights is None else sample.weights
    usual = np.median(weights[weights > 0]) if (weights > 0).any() else 1
    weights = np.clip(np.nan_to_num(weights / usual), 1e-9, 1)
    if not reading or not content:
        return Counted(sample.inputs, sample.labels, weights)
    truth, behind = np.array(reading.outputs)[served.labels], match["inputs"]
    if len(behind) == content.sampled:  # each image that was looked up is known, or known not to be
        step = -(-len(sample.inputs) // len(behind))
        labels = np.where(behind >= 0, truth[behind], sample.labels[::step])
        kept = (behind >= 0) | (content.foreign == 0)
        return Counted(sample.inputs[::step][kept], labels[kept], weights[::step][kept])
    # Behind an augmenter, only the share of wrong labels among its sources is known.
    known = match["rows"] >= 0
    if not len(match["labels"]) or not known.any() or weights.min() < 0.5:
        return Counted(sample.inputs, sample.labels, weights)
    right = np.mean(match["labels"][known] == truth[match["rows"][known]])
    own = 1 - content.foreign / content.sampled
    return Counted(sample.inputs, sample.labels, weights, max(0.5, float(right * own)))


def training_accuracy(
    model: LoadedModel, network: Network, counted: Counted, batch_size: int, *, training: bool
) -> float:
    """What one more epoch would report, with dropout and augmentation as they were in training."""
    size = min(max(batch_size, 32), len(counted.inputs))
    # A small set is gone through again, for fresh draws of dropout and augmentation.
    batches = min(TRAINING_SAMPLE, 3 * len(counted.inputs)) // size
    rows = np.resize(np.arange(len(counted.inputs)), batches * size)
    scores = model.predict(counted.inputs[rows], training=training, batch_size=size)
    hits = choices(scores, network.output_activation).argmax(axis=1) == counted.labels[rows]
    return min(1.0, float(np.average(hits, weights=counted.weights[rows])) / counted.attainable)
