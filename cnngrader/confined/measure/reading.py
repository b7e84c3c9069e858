"""Decides how to put images to a model, and confirms it on the student's own predictions."""

import math
import pickle
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from cnngrader.confined.framework import LoadedModel
from cnngrader.confined.measure.contents import HALF, match_file, recipe_file
from cnngrader.confined.measure.lookup import Index
from cnngrader.confined.measure.recipe import SAME, Recipe, Rows, as_images, errors
from cnngrader.confined.measure.samples import Sample, classes_in, to_array
from cnngrader.datasets.images import ImageSet, Served
from cnngrader.records.messages import PREPROCESS, Task
from cnngrader.records.tasks import TaskName

Prepare = Callable[[ImageSet, Rows], np.ndarray]
VALUES_IN_A_CHUNK = 2**23
COMPARED = 128  # images on which our inputs must give the student's own predictions
SAME_OUTPUTS = 0.02  # of their size: another batch size or half precision rounds this much
SAME_PREDICTIONS = 0.1  # of their spread: what another JPEG decoder or resizer can change
USUAL_LABEL = 0.3  # a label that has less of a class's images does not stand for that class
AUGMENTED_LEAD = 0.08  # the most by which chance lets augmented images score above plain ones


def preparation(task: Task, feed: int | None) -> Prepare:
    if feed is not None:
        assert task.contents
        return Recipe.load(recipe_file(task.contents, feed)).apply
    function = pickle.loads(task.files.function(PREPROCESS).read_bytes())

    def prepare(images: ImageSet, rows: Rows) -> np.ndarray:
        # Photographs differ in size, so each is a batch of its own.
        batches = (
            [images.image(row)[None] for row in rows] if images.files else [images.stored[rows]]
        )
        prepared = [to_array(function(batch)) for batch in batches]
        return np.concatenate(prepared).astype("float32")

    return prepare


def in_chunks(prepare: Prepare, images: ImageSet, rows: np.ndarray) -> Iterator[np.ndarray]:
    size = max(1, min(256, VALUES_IN_A_CHUNK // prepare(images, rows[:1]).size))
    for at in range(0, len(rows), size):
        yield prepare(images, rows[at : at + size])


def agree(ours: np.ndarray, theirs: np.ndarray, *, exact: bool = False) -> bool:
    """Whether two batches of outputs are the same, to within rounding or a JPEG decoder."""
    ours, theirs = np.nan_to_num(ours), np.nan_to_num(theirs)
    if exact:
        return bool(
            np.allclose(ours, theirs, rtol=SAME_OUTPUTS, atol=SAME_OUTPUTS * np.abs(theirs).max())
        )
    spread = np.abs(theirs - theirs.mean(axis=0)).mean()
    return bool(np.abs(ours - theirs).mean() <= SAME_PREDICTIONS * spread + 1e-4)


def choices(scores: np.ndarray, activation: str) -> np.ndarray:
    """Scores with one column a label: a single sigmoid or logit stands for two."""
    scores = np.nan_to_num(scores.reshape(len(scores), -1))
    if scores.shape[1] > 1:
        return np.asarray(scores)
    return np.hstack([np.full_like(scores, 0 if activation == "linear" else 0.5), scores])


class Labelled(NamedTuple):
    """The served images behind a feed, with the targets that the student gave them."""

    feed: int
    rows: np.ndarray  # -1 where there is none
    targets: np.ndarray | None
    is_as_fed: bool = True  # and not from before an augmenter, which may change targets too


def find_inputs(
    task: Task, model: LoadedModel, served: Served
) -> tuple[int | None, list[Labelled]] | None:
    """The feed whose recipe to use, or None for the student's function; then all labelled feeds."""
    assert task.contents
    feeds = _feeds_by_trust(task)
    labelled = {feed: _labelled(task, served, feed) for feed in feeds}
    for feed in feeds if task.own_preprocessing else ():
        if own := _confirm_own(task, model, served, feed):
            return None, [own, *labelled.values()]
    for feed in feeds:
        has_recipe = recipe_file(task.contents, feed).exists()
        if has_recipe and _confirm(task, model, served, labelled[feed]):
            return feed, [labelled[feed], *labelled.values()]
    return None


def _labelled(task: Task, served: Served, feed: int) -> Labelled:
    assert task.contents
    with np.load(match_file(task.contents, feed)) as match:
        rows, is_as_fed = match["rows"], not match["is_of_source"]
        # The step that augments often scales the targets too. A flip leaves half to go by.
        if served.task != "classes" and len(match["inputs"]):
            rows, is_as_fed = match["inputs"], True
    sample = Sample.load(task.files.sample(feed) if is_as_fed else task.files.source(feed))
    assert sample
    return Labelled(feed, rows, sample.thinned(len(rows)).targets, is_as_fed)


def _feeds_by_trust(task: Task) -> list[int]:
    """Those that the model was scored on come first, if they are scaled like its training feed."""
    assert task.model
    seen, model = task.seen, task.model
    fits = seen.fits_of(model)[::-1]
    fits.sort(key=lambda fit: fit is not seen.main_fit(model))
    uses = [
        use
        for use in reversed(seen.evaluations)
        if (
            seen.models[use.model].serial == model.serial
            or (fits and seen.models[use.model].fits == model.fits)
        )
        and use.fits_before > min(model.fits, default=-1)
    ]
    scored = [
        *(use.feed for use in uses if use.call == "evaluate"),
        *(fit.validation for fit in fits),
    ]
    predicted, trained = [use.feed for use in uses], [fit.training for fit in fits]
    training = seen.content(trained[0]) if trained else None

    def is_like_training(feed: int | None) -> bool:
        content = seen.content(feed)
        return bool(training and content and training.scaled_like(content))

    ordered = [
        *filter(is_like_training, scored),
        *scored,
        *filter(is_like_training, predicted),
        *trained,
        *predicted,
    ]
    return [feed for feed in dict.fromkeys(ordered) if feed is not None and seen.content(feed)]


def _confirm(task: Task, model: LoadedModel, served: Served, plain: Labelled) -> bool:
    assert task.contents
    feed = plain.feed
    sample, prepare = Sample.load(task.files.sample(feed)), preparation(task, feed)
    assert sample
    with np.load(match_file(task.contents, feed)) as match:
        behind_inputs = match["inputs"]
    if len(behind_inputs):
        inputs = sample.thinned(len(behind_inputs)).inputs
        known = np.flatnonzero(behind_inputs >= 0)[:COMPARED]
        ours = model.predict(prepare(served.images, behind_inputs[known]))
        return agree(ours, model.predict(inputs[known]))
    # Only augmented images were ever fed. The model must do about as well on our plain ones.
    if sample.targets is None or plain.targets is None:
        return False
    known = np.flatnonzero(plain.rows >= 0)[:512]
    ours = model.predict(prepare(served.images, plain.rows[known]))
    theirs = model.predict(sample.inputs[:512])
    return (
        _skill(ours, plain.targets[known], served.task)
        >= _skill(theirs, sample.targets[:512], served.task) - AUGMENTED_LEAD
    )


def _skill(outputs: np.ndarray, targets: np.ndarray, task: TaskName) -> float:
    """How well outputs follow targets, from about 0 to 1. NaN where they cannot be compared."""
    if task == "classes":
        scores = choices(outputs, "linear" if outputs.min() < 0 else "sigmoid")
        return float(np.mean(scores.argmax(axis=1) == classes_in(targets)))
    if task == "masks" and outputs.size > targets.size:
        outputs = outputs.argmax(axis=-1)
    if outputs.size != targets.size:
        return math.nan
    outputs, targets = (each.reshape(len(each), -1) for each in (outputs, targets))
    ours, theirs = outputs - outputs.mean(axis=0), targets - targets.mean(axis=0)
    return float(np.vdot(ours, theirs) / (np.linalg.norm(ours) * np.linalg.norm(theirs) + 1e-30))


def _confirm_own(task: Task, model: LoadedModel, served: Served, feed: int) -> Labelled | None:
    """The served rows and targets of a feed, if `cnngrader_preprocess` reproduces it."""
    sample, prepare = Sample.load(task.files.sample(feed)), preparation(task, None)
    assert sample
    inputs, everything = sample.inputs[:512], np.arange(len(served.images))
    if prepare(served.images, [0]).shape[1:] != inputs.shape[1:]:
        return None
    index = Index(map(_pictured, in_chunks(prepare, served.images, everything)))
    rows, _ = index.nearest(_pictured(inputs))
    ours = prepare(served.images, rows)
    same = errors(ours, inputs) < SAME
    if same.mean() < HALF or not agree(model.predict(ours[same]), model.predict(inputs[same])):
        return None
    targets = None if sample.targets is None else sample.targets[:512]
    return Labelled(feed, np.where(same, rows, -1), targets)


def _pictured(inputs: np.ndarray) -> np.ndarray:
    """Inputs of any shape, as something that can be looked up."""
    images = as_images(inputs)
    if images is not None:
        return images
    flat = inputs.reshape(len(inputs), -1)
    return flat[:, np.linspace(0, flat.shape[1] - 1, 1024).astype(int)].reshape(-1, 32, 32, 1)


def label_order(feeds: list[Labelled], served: Served) -> list[int]:
    """The student's label for each class. Earlier feeds decide, and later ones fill the gaps."""
    classes = len(served.classes)
    votes = np.eye(classes, 2 * classes) * 1e-3  # with no evidence, the usual order
    undecided = np.ones(classes, bool)
    for _, rows, targets, _ in feeds:
        if targets is not None:
            labels = classes_in(targets)
            usable = (rows >= 0) & (labels >= 0) & (labels < 2 * classes)
            counts = np.zeros_like(votes)
            np.add.at(counts, (served.labels[rows[usable]], labels[usable]), 1)
            # Labels that do not follow the classes, as after a careless shuffle, say nothing.
            clear = undecided & (counts.max(axis=1) > USUAL_LABEL * counts.sum(axis=1))
            votes[clear] += counts[clear]
            undecided &= ~clear
    return [int(label) for label in linear_sum_assignment(votes, maximize=True)[1]]
