"""Saves a model so that a process without the notebook can load it."""

import json
import types
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import keras
import numpy as np

from cnngrader.confined.keras import private
from cnngrader.confined.notebook.answers import pickled
from cnngrader.confined.notebook.journal import Journal, replacing

# `activation=tf.nn.relu` is a name for Keras' own function, not code of the student's.
BACKEND_ACTIVATIONS = {
    "relu": "relu",
    "relu6": "relu6",
    "softmax_v2": "softmax",
    "sigmoid": "sigmoid",
    "tanh": "tanh",
    "elu": "elu",
    "selu": "selu",
    "gelu": "gelu",
    "swish": "silu",
    "leaky_relu": "leaky_relu",
}


def save_model(
    model: Any, serial: int, journal: Journal, details: dict[str, Any], *, weights: bool
) -> None:
    files = journal.files
    files.config(serial).unlink(missing_ok=True)  # a stale copy must not pass for this one
    with ExitStack() as undo:
        own_code = _own_code(model, undo)
        # Losses, optimizers and schedules may be the student's code, and predicting needs none.
        undo.enter_context(patch.object(keras.Model, "get_compile_config", lambda _: None))
        config = keras.saving.serialize_keras_object(model)
    if weights:
        with replacing(files.weights(serial)) as draft:
            model.save_weights(draft)
    if own_code:
        files.own_code(serial).write_bytes(pickled(own_code, journal))
        if weights and (shape := details.get("input_shape")):
            inputs = np.random.default_rng(0).random((4, *shape), "float32")
            outputs = keras.ops.convert_to_numpy(model(inputs, training=False))
            np.savez(files.own_outputs(serial), inputs=inputs, outputs=outputs)
    with replacing(files.config(serial)) as draft:
        draft.write_text(json.dumps({"model": config, **details}))


def _own_code(model: Any, undo: ExitStack) -> dict[str, Any]:
    """The classes and functions in the model that are not Keras', by the names in its config."""
    found: dict[str, Any] = {}
    for layer in private.sublayers(model):
        parts = [
            value
            for name, value in vars(layer).items()
            if name.endswith(("activation", "function", "regularizer", "initializer", "constraint"))
            or name in ("mask", "_output_shape")
            if not isinstance(layer, keras.Model)  # whose `train_function` is no part of it
        ]
        for part in (layer, *parts):
            code = part if isinstance(part, types.FunctionType) else type(part)
            package = (code.__module__ or "").partition(".")[0]
            # A lambda that Keras has loaded from a file passes for Keras' own.
            is_library = package in ("keras", "builtins") and code.__name__ != "<lambda>"
            if is_library or not callable(part):
                continue
            if package in ("tensorflow", "jax") and code.__name__ in BACKEND_ACTIVATIONS:
                continue
            # Keras would store a lambda's bytecode without the variables that it refers to.
            if code.__name__ == "<lambda>" or found.get(code.__name__, code) is not code:
                undo.callback(setattr, code, "__name__", code.__name__)
                code.__name__ = f"own_code_{id(code)}"
            found[code.__name__] = found[keras.saving.get_registered_name(code)] = code
    return found
