"""The batches that a hand-written loop gives a model, and the feeds that they add up to."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from cnngrader.confined.measure.reading import choices
from cnngrader.confined.measure.samples import (
    TRAINING_SAMPLE,
    Reservoir,
    checksums,
    classes_in,
    save_sample,
)
from cnngrader.confined.notebook.feeds import OTHER_SAMPLE, SAME_IMAGES, Tap
from cnngrader.confined.notebook.rounds import length
from cnngrader.confined.notebook.training import Probe
from cnngrader.records.evidence import Augmentation, Evaluation, Feed

STRAY_SHARE = 0.05  # of a pass: a few batches lose their stream when the loop also peeks at them
SAME_SLOPE = 0.01  # the share by which half precision, or clipped probabilities, can change one
MOST_COMPARED = 200_000  # images whose checksums are kept
Figures = tuple[int, dict[str, float]]  # a batch's size, and its loss and accuracy


@dataclass
class Batch:
    images: np.ndarray
    outputs: np.ndarray | None = None
    in_training_mode: bool = False
    labels: np.ndarray | None = None
    weights: np.ndarray | None = None
    figures: dict[str, float] = field(default_factory=dict)  # its loss and accuracy
    stream: Any = None  # the loader or pipeline that it was drawn from
    original: np.ndarray | None = None  # its images before the loop changed them
    # Given some originals and their labels, measures how it did so, where that can be done again.
    measure: Callable[[np.ndarray, np.ndarray | None], Augmentation | None] | None = None

    def label(self, labels: np.ndarray) -> None:
        if not labels.ndim or len(labels) != len(self.images):
            return
        self.labels = labels

    def measured(self) -> Figures:
        scores, labels = self.outputs, self.labels
        if (
            scores is not None
            and labels is not None
            and len(scores) == len(labels)
            and labels.ndim < 3
        ):
            if scores.ndim != 2 or scores.shape[1] == 1:
                scores = choices(scores, "linear" if scores.min() < 0 else "sigmoid")
            hits = np.count_nonzero(scores.argmax(axis=1) == classes_in(labels))
            self.figures["accuracy"] = hits / len(labels)
        return len(self.images), self.figures

    def marks(self, most: int | None = None) -> list[int]:
        """What its images are known by. A quarter of their pixels is enough, and faster."""
        return checksums(
            self.images[:most, ::2, ::2] if self.images.ndim > 2 else self.images[:most]
        )

    def cross_entropy(self, slope: np.ndarray) -> tuple[float, float] | None:
        """A loss's term and its factor, if its slope at the outputs is that of a cross-entropy."""
        scores, labels = self.outputs, self.labels
        if scores is None or labels is None or scores.ndim != 2 or scores.shape[1] < 2:
            return None
        truth = np.eye(scores.shape[1])[classes_in(labels) % scores.shape[1]] / len(scores)
        if are_probabilities(scores):
            logs, expected = np.log(scores + 1e-12), -truth / (scores + 1e-12)
        else:
            logs = special.log_softmax(scores, 1)
            expected = np.exp(logs) / len(scores) - truth
        factor = float(np.vdot(slope, expected) / np.vdot(expected, expected))
        if np.linalg.norm(slope - factor * expected) > SAME_SLOPE * np.linalg.norm(slope):
            return None
        return -factor * float(np.vdot(truth, logs)), factor


class Pass:
    """Batches in a row, as a feed."""

    def __init__(self, first: Batch, wanted: int) -> None:
        self.first = first
        self.size = 0
        self.marks: set[int] = set()
        self._sample, self._originals = Reservoir(wanted), Reservoir(wanted)
        self._is_plain = True  # the model got just what the stream gave
        self._others = Reservoir(wanted // 4)  # from streams that only later epochs read
        self._lengths: set[int | None] = set()  # of its streams
        self._strays = 0  # images that did not come from the stream of the first

    def add(self, batch: Batch) -> None:
        self.size += len(batch.images)
        if batch.stream is not self.first.stream or not self._lengths:
            self._strays += len(batch.images) * (batch.stream is not self.first.stream)
            self._lengths.add(length(batch.stream))
        if _form(batch)[:2] != _form(self.first)[:2]:  # they could not be stacked
            return
        self._sample.offer((batch.images, batch.labels, batch.weights))
        if batch.original is not None and _form(batch) == _form(self.first):
            self._originals.offer((batch.original, batch.labels))
        self._is_plain = self._is_plain and _are_same(batch.original, batch.images)
        if len(self.marks) < MOST_COMPARED:
            self.marks.update(batch.marks())

    def add_later(self, batch: Batch) -> None:
        """From a later epoch, which may bring other images than the first did."""
        if batch.marks(1)[0] in self.marks or _form(batch)[:2] != _form(self.first)[:2]:
            return
        # A stream may be made anew for each epoch, but then it is as long as before.
        is_other = batch.stream is not None and length(batch.stream) not in self._lengths
        self._strays += len(batch.images) * is_other
        # Augmented images are always new, and must not crowd out those from elsewhere.
        (self._others if is_other else self._sample).offer(
            (batch.images, batch.labels, batch.weights)
        )

    def is_same_as(self, other: "Pass") -> bool:
        """An augmenting stream gives the same images, though never with the same pixels."""
        stream = self.first.stream
        return (stream is not None and stream is other.first.stream) or self.holds(other.marks)

    def holds(self, marks: set[int]) -> bool:
        return bool(marks) and len(marks & self.marks) > SAME_IMAGES * len(marks)

    def record(self, probe: Probe, *, training: bool, whole: bool, repeats: bool) -> int | None:
        """Without `whole`, the pass was cut short, and does not show the size of its feed."""
        is_mixed = self._strays > STRAY_SHARE * self.size  # so no one source speaks for it
        stream = None if is_mixed else self.first.stream
        wanted = TRAINING_SAMPLE if training else OTHER_SAMPLE
        tap = Tap(None, wanted) if stream is None else probe.feeds.tap(stream, wanted)
        # Batches that come again unchanged are as good as an array, whatever gave them.
        feed = Feed(kind="arrays" if repeats else "batches") if stream is None else tap.describe()
        if len(self._others):
            self._sample = _joined(self._sample, self._others, wanted)
        tap.reservoir, tap.may_redraw = self._sample, self._is_plain
        feed.size, feed.repeats = self.size if whole else feed.size, repeats and stream is not None
        index = probe.feeds.adopt(tap, feed, training=training)
        if index is not None and len(self._originals) and not (self._is_plain or is_mixed):
            originals, source = self._originals.sample(), probe.journal.files.source(index)
            if not source.exists():
                save_sample(source, *originals)
            if measure := self.first.measure:
                tap.measure_loop = partial(measure, originals[0][:8], originals[1])
        return index


@dataclass(eq=False)
class Scoring:
    """A model was scored: on `images` by a loop, or by the framework's own `evaluation`."""

    model: Any
    loop: object  # its batches all came from one run of this loop
    cell: int
    fits_before: int
    is_within_epoch: bool
    images: Pass | None = None
    evaluation: Evaluation | None = None
    figures: list[Figures] = field(default_factory=list)
    is_whole: bool = True

    def is_like(self, other: "Scoring") -> bool:
        if self.images and other.images:
            return other.images.holds(self.images.marks)
        ours, theirs = self.evaluation, other.evaluation
        return bool(ours and theirs and ours.feed == theirs.feed)

    def feed(self, probe: Probe) -> int | None:
        if self.images:
            return self.images.record(probe, training=False, whole=self.is_whole, repeats=False)
        return self.evaluation.feed if self.evaluation else None


def _joined(first: Reservoir, second: Reservoir, wanted: int) -> Reservoir:
    joined, parts = (
        Reservoir(wanted),
        [(*each.sample(), each.weights()) for each in (first, second)],
    )
    joined.offer(
        [
            None if a is None or b is None else np.concatenate([a, b])
            for a, b in zip(*parts, strict=True)
        ]
    )
    return joined


def are_probabilities(scores: np.ndarray) -> bool:
    if not 0 <= scores.min() <= scores.max() <= 1:
        return False
    return bool(scores.shape[-1] == 1 or scores.ndim == 1 or abs(scores.sum(-1) - 1).max() <= 0.01)


def _are_same(one: np.ndarray | None, other: np.ndarray) -> bool:
    if one is None:
        return False
    return one.__array_interface__ == other.__array_interface__ or np.array_equal(one, other)


def _form(batch: Batch) -> list[object]:
    parts = batch.images, batch.labels, batch.original
    return [None if part is None else part.shape[1:] for part in parts]
