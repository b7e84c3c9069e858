"""Examines one model. The examiner that sees the sealed images answers only with predictions."""

import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np

from cnngrader.confined.exporting import message_of
from cnngrader.confined.framework import LoadedModel, framework
from cnngrader.confined.measure.augmentation import measure_augmentation
from cnngrader.confined.measure.contents import HALF, match_file, recipe_file
from cnngrader.confined.measure.decoding import (
    MaskFinder,
    decode_masks,
    decode_numbers,
    find_numbers,
)
from cnngrader.confined.measure.inside import attention, look_inside, veil
from cnngrader.confined.measure.reading import (
    Labelled,
    choices,
    find_inputs,
    in_chunks,
    label_order,
    preparation,
)
from cnngrader.confined.measure.recipe import Recipe, as_images
from cnngrader.confined.measure.samples import TRAINING_SAMPLE, Sample, spread
from cnngrader.confined.measure.settings import spelled
from cnngrader.confined.measure.units import dead_units
from cnngrader.datasets.images import ImageSet, Served
from cnngrader.records.decoding import MaskDecoding, NumberDecoding
from cnngrader.records.events import shorten
from cnngrader.records.evidence import Content, Examination, Network
from cnngrader.records.messages import (
    PREDICTIONS,
    PREPROCESS,
    Reading,
    Reply,
    Task,
    read_task,
    send,
    shown_mistakes,
)

# Images that are measured: enough for a point or two of error.
PLAIN_ROWS = {"arrays": 2_048, "folder": 512}  # photographs have to be decoded
SHOWN_ROWS = 256  # of the test images and of the training ones, for numbers and masks
DECODING_ROWS = {"numbers": 512, "masks": 48}
FEWEST_ROWS = 16  # with fewer matched, a feed is taken to hide its images
CLEAR_CORRELATION = 0.8  # of colours before and after: below it, their order is left unknown
WORKING = 0.75  # a model that gets this much of its training images right is not dead
UNCONFIRMED = (
    "We could not work out how you prepare images for your model, so it was not measured on "
    "sealed ones. Call `evaluate` on images that are not augmented, or define "
    f"`{PREPROCESS}(images)`, which turns a batch of uint8 images into your model's inputs."
)
UNDECODED = {
    "numbers": "We could not confirm how your model's outputs stand for the data set's numbers, so "
    "it was not measured. Give it one output for each number. If you scale the targets, do so "
    "before training, and compare the outputs with them directly, by a built-in loss.",
    "masks": "We could not confirm how your model's outputs stand for the data set's masks, so it "
    "was not measured. Give it a channel for each class, over the whole image. If you resize or "
    "renumber the masks, do so before training.",
}


def examine(scratch: Path) -> None:
    task = read_task(scratch)
    reply = Reply(examination=(found := Examination()))
    try:
        model = framework(task.framework).load(task)
        found.network = _as_trained(task, model)
        send(reply, scratch)  # the architecture stands even if measuring runs into a limit
        _measure(task, model, reply, scratch)
    except Exception as error:
        traceback.print_exc(file=sys.__stderr__)
        verb = "measured" if found.network else "loaded"
        reason = shorten(message_of(error), 600).replace("`", "'")
        found.problem = f"Your model could not be {verb}: `{type(error).__name__}: {reason}`."
        reply.reading = None
    send(reply, scratch)


def predict_sealed(scratch: Path) -> None:
    task = read_task(scratch)
    assert task.sealed and task.reading
    model = framework(task.framework).load(task)
    sealed = ImageSet(task.sealed)
    predict = _predictor(task, task.reading, model, model.trace())
    np.save(scratch / PREDICTIONS, predict(sealed, np.arange(len(sealed))))
    send(Reply(), scratch)


def _was_in_training_mode(task: Task) -> bool:
    assert task.model
    shares = task.seen.training_shares(task.model)
    return sum(share for fit, share in shares if not fit.training_mode) <= HALF


def _as_trained(task: Task, model: LoadedModel) -> Network:
    """A loop of the student's own may leave dropout off, ignore a layer's penalty or add one."""
    assert task.model
    network, fit = model.trace(training=_was_in_training_mode(task)), task.seen.main_fit(task.model)
    if fit and fit.compilation.weight_penalty:
        fit.penalty = (fit.penalty or 0) + fit.compilation.weight_penalty
    if fit and fit.penalty is not None:
        declared = [layer for layer in network.layers if layer.weight_penalty]
        for layer in declared if not fit.penalty else ():
            layer.weight_penalty = False
        for layer in network.having("convolution", "dense") if fit.penalty and not declared else ():
            layer.weight_penalty, layer.amount = True, fit.penalty
    return network


def _measure(task: Task, model: LoadedModel, reply: Reply, scratch: Path) -> None:
    found = reply.examination
    assert task.model and found and found.network
    network, fit = found.network, task.seen.main_fit(task.model)
    sample = (
        None if not fit or fit.training is None else Sample.load(task.files.sample(fit.training))
    )
    if sample:
        _measure_front(task, model, sample, found)
    if not task.measure or not task.served or not task.contents:
        return
    served = Served(task.served)
    trained = trained_rows(task.seen.content(fit.training) if fit else None, served)
    inputs = find_inputs(task, model, served)
    reply.reading = reading = _reading(task, model, served, trained, *inputs) if inputs else None
    if reading is None:
        found.problem = UNDECODED[served.task] if inputs else UNCONFIRMED
    else:
        content = task.seen.content(reading.feed)
        known = content and content.preprocessing
        found.preprocessing = known.description if known else f"passed through `{PREPROCESS}`"
        predict = _predictor(task, reading, model, network)
        rows = np.arange(served.training_size, len(served.images))
        if served.task != "classes":
            rows = np.concatenate([each[spread(len(each), SHOWN_ROWS)] for each in (rows, trained)])
        elif fit and not task.file:
            hits = predict(served.images, trained) == served.labels[trained]
            found.plain_accuracy = float(hits.mean())
        wrong = rows[:0]
        if len(rows):
            np.save(scratch / PREDICTIONS, predictions := predict(served.images, rows))
            reply.rows = rows.tolist()
            wrong = rows[predictions != served.labels[rows]] if served.task == "classes" else wrong
        try:
            _illustrate(task, model, served, reply, wrong[shown_mistakes(len(wrong))])
        except Exception:  # a picture must not cost the grade
            traceback.print_exc(file=sys.__stderr__)
    if sample and not task.file and (found.plain_accuracy or 0) < WORKING:
        with suppress(Exception):  # it serves only the advice
            found.dead_units = dead_units(model, network, sample.inputs)
    if served.task == "classes" and fit and sample and sample.labels is not None and not task.file:
        assert fit.training is not None
        with np.load(match_file(task.contents, fit.training)) as match:
            counted = counted_rows(
                sample, dict(match), task.seen.content(fit.training), served, reading
            )
        # Last, because training mode moves the statistics of batch normalization.
        found.training_accuracy = training_accuracy(
            model, network, counted, fit.batch_size or 32, training=_was_in_training_mode(task)
        )
        if (start := task.files.starting_weights(task.model.serial)).exists():
            with np.load(start) as arrays:
                model.set_weights(list(arrays.values()))
            scores = choices(model.predict(sample.inputs[:512]), network.output_activation)
            hits, labels = scores.argmax(axis=1) == sample.labels[:512], sample.labels[:512]
            recalls = [hits[labels == label].mean() for label in np.unique(labels)]
            found.starting_accuracy = float(np.mean(recalls)) if len(recalls) > 1 else None


def _illustrate(
    task: Task, model: LoadedModel, served: Served, reply: Reply, wrong: np.ndarray
) -> None:
    found, reading = reply.examination, reply.reading
    assert found and found.network and reading and task.contents
    prepare = preparation(task, reading.feed)
    prepared = prepare(served.images, [0])
    found.inside = look_inside(model, found.network, served.images.image(0), prepared)
    if found.inside and served.task == "classes":
        found.inside.actual = int(served.labels[0])
    # A veil is laid over the served image, so we must know which part of that the model saw.
    if reading.feed is None or prepared.ndim <= 2 or not len(wrong):
        return
    recipe = Recipe.load(recipe_file(task.contents, reading.feed))
    heats, reply.veils_are_activity = attention(model, found.network, prepare(served.images, wrong))
    for row, heat in zip(wrong.tolist(), heats, strict=False):
        reply.veils[row] = veil(heat, recipe.window(*served.images.image(row).shape[:2]))


def _reading(
    task: Task,
    model: LoadedModel,
    served: Served,
    trained: np.ndarray,
    feed: int | None,
    labelled: list[Labelled],
) -> Reading | None:
    """What the model's outputs mean, where that can be confirmed."""
    assert task.model and task.contents
    if served.task == "classes":
        return Reading(feed=feed, outputs=label_order(labelled, served))
    prepare, fits = preparation(task, feed), task.seen.training_shares(task.model)
    last = fits[-1][0] if fits else None
    labelled = sorted(labelled, key=lambda each: not last or each.feed != last.training)
    rows = trained[spread(len(trained), DECODING_ROWS[served.task])]

    def predict(rows: np.ndarray) -> np.ndarray:
        return np.concatenate(list(map(model.predict, in_chunks(prepare, served.images, rows))))

    decoding: NumberDecoding | MaskDecoding | None
    if served.task == "numbers":
        decoding = find_numbers(predict, rows, labelled, served, last)
    elif feed is not None and Recipe.load(recipe_file(task.contents, feed)).reframes:
        decoding = None  # the outputs cover another part of the scene than the masks do
    else:
        size = _size(prepare(served.images, rows[:1]), served.images)
        decoding = MaskFinder(predict, rows, served, size).find(labelled)
    return Reading(feed=feed, outputs=[], decoding=decoding) if decoding else None


def _size(inputs: np.ndarray, images: ImageSet) -> tuple[int, int]:
    pictures = as_images(inputs, images.size)
    return images.size if pictures is None else pictures.shape[1:3]


def _predictor(
    task: Task, reading: Reading, model: LoadedModel, network: Network
) -> Callable[[ImageSet, np.ndarray], np.ndarray]:
    prepare = preparation(task, reading.feed)

    def decode(inputs: np.ndarray, images: ImageSet) -> np.ndarray:
        outputs = model.predict(inputs)
        if isinstance(reading.decoding, NumberDecoding):
            return decode_numbers(outputs, reading.decoding)
        if isinstance(reading.decoding, MaskDecoding):
            return decode_masks(outputs, reading.decoding, _size(inputs, images))
        scores = choices(outputs, network.output_activation)
        # A class for which the model has no output is one that it never chooses.
        scores = np.pad(scores, [(0, 0), (0, max(reading.outputs))], constant_values=-np.inf)
        return np.asarray(scores[:, reading.outputs].argmax(axis=1))

    return lambda images, rows: np.concatenate(
        [decode(chunk, images) for chunk in in_chunks(prepare, images, rows)]
    )


def _measure_front(task: Task, model: LoadedModel, sample: Sample, found: Examination) -> None:
    """What the model does to images before they reach its first layer with a kernel."""
    assert found.network
    front = list(
        takewhile(
            lambda layer: layer.role not in ("convolution", "dense") and layer.variant != "padding",
            found.network.layers,
        )
    )
    roles, first, images = (
        {layer.role for layer in front if layer.active},
        len(front),
        sample.inputs[:64],
    )
    if first == len(found.network.layers) or "batch-normalization" in roles:
        return
    if (received := model.input_of(first, images, training=False)) is None:
        return
    received = np.nan_to_num(received)
    found.input_range = float(received.min()), float(received.max())
    found.reverses_colours = _reverses_colours(images, received)
    # One pass through the student's code may not have shown a change that it makes at random.
    may_augment = bool(roles & {"augmentation", "other"}) or (
        task.own_code and "dropout" not in roles
    )
    if may_augment and as_images(sample.inputs) is not None:
        found.network.augmentation = measure_augmentation(
            lambda batch: np.asarray(model.input_of(first, batch, training=True)),
            sample.inputs,
            sample.targets,
            (spelled(each.kind, each.settings) for each in front if each.role == "augmentation"),
        )


def _reverses_colours(given: np.ndarray, received: np.ndarray) -> bool | None:
    """Whether the images that went in reddest come out bluest."""
    if not given.ndim == received.ndim == 4 or not given.shape[3] == received.shape[3] == 3:
        return None
    redness = [(each[..., 0] - each[..., 2]).mean(axis=(1, 2)) for each in (given, received)]
    likeness = (
        np.corrcoef(redness)[0, 1] if len(given) >= 8 and np.std(redness, axis=1).all() else 0
    )
    return bool(likeness < 0) if abs(likeness) > CLEAR_CORRELATION else None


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
    return np.asarray(np.sort(rows[spread(len(rows), PLAIN_ROWS[served.kind])]))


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
    if not len(match["labels"]) or not known.any() or weights.min() < HALF:
        return Counted(sample.inputs, sample.labels, weights)
    right = np.mean(match["labels"][known] == truth[match["rows"][known]])
    own = 1 - content.foreign / content.sampled
    return Counted(sample.inputs, sample.labels, weights, max(HALF, float(right * own)))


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
