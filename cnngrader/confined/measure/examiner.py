"""Examines one model. The examiner that sees the sealed images may only answer with classes."""

import random
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np

from cnngrader.confined.keras.loading import load_model, outputs
from cnngrader.confined.keras.network import describe
from cnngrader.confined.measure.augmentation import measure_augmentation
from cnngrader.confined.measure.contents import Sample, match_file
from cnngrader.confined.measure.reading import choices, find_reading, in_chunks, preparation
from cnngrader.confined.measure.recipe import as_images
from cnngrader.confined.measure.training import counted_rows, trained_rows, training_accuracy
from cnngrader.confined.notebook.failures import message_of
from cnngrader.datasets.images import ImageSet, Served
from cnngrader.records.evidence import Examination, Network
from cnngrader.records.outputs import shorten
from cnngrader.records.plan import PREPROCESS
from cnngrader.records.task import Reading, Reply, Task, read_task, send

UNCONFIRMED = (
    "We could not work out how you prepare images for your model, so its accuracy was not "
    "measured. Call `evaluate` on images that are not augmented, or define "
    f"`{PREPROCESS}(images)`, which turns a batch of uint8 images into your model's inputs."
)


class _Reached(BaseException):
    """Carries a layer's input out of the model, past Keras' own handling of errors."""


def examine(scratch: Path) -> None:
    task = read_task(scratch)
    random.seed(0)  # before loading: a random layer takes its seed from here when it is made
    reply = Reply(examination=(found := Examination()))
    try:
        model, pretrained = load_model(task)
        found.network, operations = describe(model, pretrained)
        send(reply, scratch)  # the architecture stands even if measuring runs into a limit
        _measure(task, model, operations, reply)
    except Exception as error:
        verb = "measured" if found.network else "loaded"
        reason = shorten(message_of(error), 600).replace("`", "'")
        found.problem = f"Your model could not be {verb}: `{type(error).__name__}: {reason}`."
        reply.reading = None
    send(reply, scratch)


def predict_sealed(scratch: Path) -> None:
    task = read_task(scratch)
    assert task.sealed and task.reading
    model, pretrained = load_model(task)
    sealed = ImageSet(task.sealed)
    classify = _classifier(task, task.reading, model, describe(model, pretrained)[0])
    send(Reply(predictions=classify(sealed, np.arange(len(sealed))).tolist()), scratch)


def _measure(task: Task, model: Any, operations: list[Any], reply: Reply) -> None:
    found = reply.examination
    assert task.model and found and found.network
    network, fit = found.network, task.seen.main_fit(task.model)
    sample = (
        None if not fit or fit.training is None else Sample.load(task.files.sample(fit.training))
    )
    if sample:
        keras.utils.set_random_seed(0)
        _measure_front(model, operations, sample, found)
    if not task.measure or not task.served or not task.contents:
        return
    served = Served(task.served)
    reply.reading = reading = find_reading(task, model, served)
    if reading is None:
        found.problem = UNCONFIRMED
    else:
        content = task.seen.content(reading.feed)
        known = content and content.preprocessing
        found.preprocessing = known.description if known else f"passed through `{PREPROCESS}`"
        classify = _classifier(task, reading, model, network)
        if len(rows := np.arange(served.training_size, len(served.images))):
            reply.predictions = classify(served.images, rows).tolist()
        if fit and not task.file:
            rows = trained_rows(task.seen.content(fit.training), served)
            hits = classify(served.images, rows) == served.labels[rows]
            found.plain_accuracy = float(hits.mean())
    if fit and sample and sample.labels is not None and not task.file:
        for layer, operation in zip(network.layers, operations, strict=True):
            if layer.role == "dropout" and not layer.active:
                operation.rate = 0
        assert fit.training is not None
        with np.load(match_file(task.contents, fit.training)) as match:
            counted = counted_rows(
                sample, dict(match), task.seen.content(fit.training), served, reading
            )
        # Last, because training mode moves the statistics of batch normalization.
        found.training_accuracy = training_accuracy(
            model, network, counted, fit.batch_size or 32, eagerly=task.own_code
        )
        if (start := task.files.starting_weights(task.model.serial)).exists():
            with np.load(start) as arrays:
                model.set_weights(list(arrays.values()))
            scores = choices(outputs(model, sample.inputs[:512]), network.output_activation)
            hits, labels = scores.argmax(axis=1) == sample.labels[:512], sample.labels[:512]
            recalls = [hits[labels == label].mean() for label in np.unique(labels)]
            found.starting_accuracy = float(np.mean(recalls)) if len(recalls) > 1 else None


def _classifier(
    task: Task, reading: Reading, model: Any, network: Network
) -> Callable[[ImageSet, np.ndarray], np.ndarray]:
    prepare = preparation(task, reading.feed)

    def classify(images: ImageSet, rows: np.ndarray) -> np.ndarray:
        scores = np.concatenate(
            [outputs(model, chunk) for chunk in in_chunks(prepare, images, rows)]
        )
        scores = choices(scores, network.output_activation)
        # A class for which the model has no output is one that it never chooses.
        scores = np.pad(scores, [(0, 0), (0, max(reading.outputs))], constant_values=-np.inf)
        return np.asarray(scores[:, reading.outputs].argmax(axis=1))

    return classify


def _measure_front(model: Any, operations: list[Any], sample: Sample, found: Examination) -> None:
    """What the model does to images before they reach its first layer with a kernel."""
    assert found.network
    layers = found.network.layers
    first = next(
        (
            at
            for at, layer in enumerate(layers)
            if layer.role in ("convolution", "dense") or layer.kind == "ZeroPadding2D"
        ),
        None,
    )
    if first is None or not isinstance(operations[first], keras.Layer):
        return

    def stop(inputs: Any, *_: Any, **__: Any) -> None:
        raise _Reached(inputs)

    def front(images: np.ndarray, *, training: bool) -> np.ndarray:
        try:
            model(images, training=training)
        except _Reached as reached:
            return np.asarray(keras.ops.convert_to_numpy(reached.args[0]), "float32")
        return images

    normalized = any(layer.role == "batch-normalization" for layer in layers[:first])
    vars(operations[first])["call"] = stop
    try:
        if not normalized:
            received = np.nan_to_num(front(sample.inputs[:64], training=False))
            found.input_range = float(received.min()), float(received.max())
            found.reverses_colours = _reverses_colours(sample.inputs[:64], received)
        augments = any(layer.role in ("augmentation", "other") for layer in layers[:first])
        if augments and not normalized and as_images(sample.inputs) is not None:
            found.network.augmentation = measure_augmentation(
                partial(front, training=True), sample.inputs
            )
    finally:
        del vars(operations[first])["call"]


def _reverses_colours(given: np.ndarray, received: np.ndarray) -> bool | None:
    """Whether the images that went in reddest come out bluest."""
    if not given.ndim == received.ndim == 4 or not given.shape[3] == received.shape[3] == 3:
        return None
    redness = [(each[..., 0] - each[..., 2]).mean(axis=(1, 2)) for each in (given, received)]
    likeness = (
        np.corrcoef(redness)[0, 1] if len(given) >= 8 and np.std(redness, axis=1).all() else 0
    )
    return bool(likeness < 0) if abs(likeness) > 0.8 else None
