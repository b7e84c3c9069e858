"""Rebuilds a saved model in a process that has never seen the notebook."""

import json
import pickle
from contextlib import nullcontext
from typing import Any

import keras
import numpy as np

from cnngrader.confined.keras.saving import BACKEND_ACTIVATIONS
from cnngrader.confined.notebook import colab  # noqa: F401  (rewritten code calls what it defines)
from cnngrader.datasets.images import SIDE
from cnngrader.records.task import Task


class Unfaithful(Exception):
    """The rebuilt model does not compute what it did in the notebook."""


def load_model(task: Task) -> tuple[Any, dict[str, str]]:
    """The model, and which of its layers hold pretrained weights."""
    assert task.model
    files, serial = task.files, task.model.serial
    saved = json.loads(files.config(serial).read_bytes())
    objects = {alias: keras.activations.get(name) for alias, name in BACKEND_ACTIVATIONS.items()}
    if task.own_code:
        objects |= pickle.loads(files.own_code(serial).read_bytes())
    # Describing an untrained model needs no values, and making them would start the backend.
    outline = not (task.own_code or task.file or files.weights(serial).exists())
    deferred = keras.StatelessScope(initialize_variables=False) if outline else nullcontext()
    with keras.saving.custom_object_scope(objects), deferred:
        if task.file and not task.own_code:
            model = keras.saving.load_model(task.file, compile=False)
        else:
            model = keras.saving.deserialize_keras_object(saved["model"], safe_mode=True)
    shape = model.examined_input_shape = tuple(saved["input_shape"] or (SIDE, SIDE, 3))
    if not isinstance(model, keras.Function | keras.Sequential):
        model(np.zeros((1, *shape), "float32"))
    elif not model.built:
        model.build((None, *shape))
    if task.file and task.own_code:
        model.load_weights(task.file)  # the file cannot carry the student's code, only weights
    elif not task.file and files.weights(serial).exists():
        model.load_weights(files.weights(serial))
        if files.own_outputs(serial).exists():
            with np.load(files.own_outputs(serial)) as own:
                if not agree(outputs(model, own["inputs"]), own["outputs"], exact=True):
                    raise Unfaithful("once saved and loaded, it gives other outputs")
    return model, saved["pretrained"]


def outputs(model: Any, inputs: np.ndarray, batch_size: int | None = None) -> np.ndarray:
    rows = batch_size or max(8, min(256, 2**20 // inputs[0].size))
    batches = [model.predict_on_batch(inputs[at : at + rows]) for at in range(0, len(inputs), rows)]
    return np.concatenate([keras.tree.flatten(batch)[0] for batch in batches], dtype="float32")


def agree(ours: np.ndarray, theirs: np.ndarray, *, exact: bool = False) -> bool:
    ours, theirs = np.nan_to_num(ours), np.nan_to_num(theirs)
    if exact:
        return bool(np.allclose(ours, theirs, rtol=0.02, atol=0.02 * np.abs(theirs).max()))
    spread = np.abs(theirs - theirs.mean(axis=0)).mean()
    return bool(np.abs(ours - theirs).mean() <= 0.1 * spread + 1e-4)
