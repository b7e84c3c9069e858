"""Saves a model, and loads it in a process that has never seen the notebook.

A model of Keras' own parts is saved as its config and weights, and loading runs no code of the
student's. Any other is pickled as it stands, so no `__init__`, `get_config` or `from_config` of
theirs is needed.
"""

import json
import pickle
import random
import types
from contextlib import ExitStack
from functools import cached_property, partial
from typing import Any
from unittest.mock import patch

import keras
import numpy as np

from cnngrader.confined.exporting import replacing
from cnngrader.confined.framework import Convolution
from cnngrader.confined.keras import private
from cnngrader.confined.keras.layers import BACKEND_ACTIVATIONS
from cnngrader.confined.keras.network import has_graph, state_kept, trace
from cnngrader.confined.keras.pickling import ModelPickler
from cnngrader.confined.measure.reading import agree
from cnngrader.confined.notebook.models import Watched
from cnngrader.datasets.images import SIDE
from cnngrader.records.evidence import Network
from cnngrader.records.messages import Task

VALUES_IN_A_BATCH = 2**20


class Unfaithful(Exception):
    """The loaded model does not compute what it did in the notebook."""


def save(watched: Watched, *, with_weights: bool) -> None:
    model, files, serial = watched.model, watched.files, watched.record.serial
    files.config(serial).unlink(missing_ok=True)  # a stale copy must not pass for this one
    saved = {
        "input_shape": watched.input_shape or built_on(model) or watched.usual_shape,
        "pretrained": watched.pretrained,
        "switch": watched.switch,
    }
    if has_own_code(model):
        files.own_code(serial).write_bytes(ModelPickler.dumps(model, files.folder.parent))
        if with_weights and watched.input_shape:
            inputs = np.random.default_rng(0).random((4, *watched.input_shape), "float32")
            with state_kept(model):
                outputs = _first(_switched(model, watched.switch)(inputs, training=False))
            np.savez(files.own_outputs(serial), inputs=inputs, outputs=outputs)
    else:
        # Losses, optimizers and schedules may be the student's code, and predicting needs none.
        with patch.object(keras.Model, "get_compile_config", lambda _: None):
            saved["model"] = keras.saving.serialize_keras_object(model)
        if with_weights:
            with replacing(files.weights(serial)) as draft:
                model.save_weights(draft)
    with replacing(files.config(serial)) as draft:
        draft.write_text(json.dumps(saved))


def built_on(model: Any) -> list[int] | None:
    """The shape of the images that a subclassed model was first called on."""
    shape = None if has_graph(model) else (model.get_build_config() or {}).get("input_shape")
    return list(shape[1:]) if shape and all(isinstance(side, int) for side in shape[1:]) else None


def has_own_code(model: Any) -> bool:
    """Whether any class or function in it is not Keras'."""
    for layer in private.sublayers(model):
        parts = [
            value
            for name, value in vars(layer).items()
            if name.endswith(("activation", "function", "regularizer", "initializer", "constraint"))
            or name in ("mask", "_output_shape")
            if not isinstance(layer, keras.Model)  # whose `train_function` is no part of it
        ]
        if any(map(_is_own_code, filter(callable, (layer, *parts)))):
            return True
    return False


def trains_with_own_code(model: Any) -> bool:
    """As `has_own_code`, and counting its loss, metrics and optimizer, and what those call."""
    given = keras.tree.flatten([model.loss, private.given_metrics(model), model.optimizer])
    held = [value for each in given for value in getattr(each, "__dict__", {}).values()]
    parts = [*given, *filter(callable, held)]
    return has_own_code(model) or "train_step" in vars(model) or any(map(_is_own_code, parts))


def _is_own_code(part: Any) -> bool:
    code = part if isinstance(part, types.FunctionType) else type(part)
    package = (code.__module__ or "").partition(".")[0]
    # A lambda that Keras has loaded from a file passes for Keras' own.
    is_library = package in ("keras", "builtins") and code.__name__ != "<lambda>"
    is_alias = package in ("tensorflow", "jax") and code.__name__ in BACKEND_ACTIVATIONS
    return not is_library and not is_alias


class LoadedKerasModel:
    def __init__(self, task: Task) -> None:
        assert task.model
        files, serial = task.files, task.model.serial
        saved = json.loads(files.config(serial).read_bytes())
        self._shape = tuple(saved["input_shape"] or (SIDE, SIDE, 3))
        self._pretrained: dict[str, str] = saved["pretrained"]
        self._has_own_code = task.own_code
        self._layers: list[Any] = []
        random.seed(0)  # a random layer takes its seed from here when it is made
        if task.own_code:
            model = pickle.loads(files.own_code(serial).read_bytes())
        else:
            model = _from_config(saved["model"], task)
        self._model = _switched(model, saved["switch"])
        if not has_graph(self._model):
            with state_kept(self._model):
                self._model(np.zeros((1, *self._shape), "float32"))
        elif not self._model.built:
            self._model.build((None, *self._shape))
        if task.file and task.own_code:  # the file cannot carry the student's code, only weights
            model.load_weights(task.file)
        elif not task.file and files.weights(serial).exists():
            model.load_weights(files.weights(serial))
        elif not task.file and files.own_outputs(serial).exists():
            with np.load(files.own_outputs(serial)) as own, state_kept(self._model):
                ours = _first(self._model(own["inputs"], training=False))
                if not agree(ours, own["outputs"], exact=True):
                    raise Unfaithful("once saved and loaded, it gives other outputs")

    def trace(self, *, training: bool = True) -> Network:
        network, self._layers = trace(self._model, self._shape, self._pretrained, training=training)
        for layer, operation in zip(network.layers, self._layers, strict=True):
            if layer.role == "dropout" and not layer.active and operation is not None:
                operation.rate = 0
        keras.utils.set_random_seed(0)
        return network

    def predict(
        self, inputs: np.ndarray, *, training: bool = False, batch_size: int | None = None
    ) -> np.ndarray:
        model = self._in_training if training else self._predicting
        rows = batch_size or max(8, min(256, VALUES_IN_A_BATCH // inputs[0].size))
        batches = (inputs[at : at + rows] for at in range(0, len(inputs), rows))
        return np.concatenate([_first(model.predict_on_batch(batch)) for batch in batches])

    @cached_property
    def _predicting(self) -> Any:
        if self._has_own_code:
            try:
                self._model.predict_on_batch(np.zeros((2, *self._shape), "float32"))
            except Exception:  # their own loop may have called it eagerly, and never traced it
                return _InMode(self._model, training=False, eagerly=True)
        return self._model

    @cached_property
    def _in_training(self) -> Any:
        return _InMode(self._model, training=True, eagerly=self._has_own_code)

    def input_of(self, layer: int, images: np.ndarray, *, training: bool) -> np.ndarray | None:
        def stop(inputs: Any, *_: Any, **__: Any) -> None:
            raise _Reached(inputs)

        if (
            isinstance(operation := self._layers[layer], keras.Layer)
            and operation is not self._model
        ):
            try:
                with patch.dict(vars(operation), call=stop):
                    self._model(images, training=training)
            except _Reached as reached:
                return _first(reached.args[0])
        return None

    def convolutions(self, images: np.ndarray) -> dict[int, Convolution]:
        found: dict[int, Convolution] = {}
        layers = {at: each for at, each in enumerate(self._layers) if hasattr(each, "kernel_size")}

        def keep(layer: Any, call: Any, *args: Any, **kwargs: Any) -> Any:
            output = call(*args, **kwargs)
            places = [at for at in layers if layers[at] is layer and at not in found]
            if places and layer.data_format == "channels_last":
                kernel = _first(layer.kernel) if type(layer) is keras.layers.Conv2D else None
                found[places[0]] = Convolution(kernel, _first(output))
            return output

        with ExitStack() as stack:
            for layer in set(layers.values()):
                stack.enter_context(patch.dict(vars(layer), call=partial(keep, layer, layer.call)))
            self._model(images, training=False)
        return found

    def set_weights(self, weights: list[np.ndarray]) -> None:
        self._model.set_weights(weights)


def _from_config(config: dict[str, Any], task: Task) -> Any:
    assert task.model
    objects = {alias: keras.activations.get(name) for alias, name in BACKEND_ACTIVATIONS.items()}
    # Describing an untrained model needs no values, and making them would start the backend.
    outline = not task.file and not task.files.weights(task.model.serial).exists()
    values = keras.StatelessScope(initialize_variables=False) if outline else _blank_weights()
    with keras.saving.custom_object_scope(objects), values:
        if task.file:
            return keras.saving.load_model(task.file, compile=False)
        return keras.saving.deserialize_keras_object(config, safe_mode=True)


def _blank_weights() -> Any:
    """For weights that are about to be loaded. JAX would compile a random draw for each shape."""
    add_weight = keras.Layer.add_weight

    def add_zeros(layer: Any, *args: Any, **options: Any) -> Any:
        blank = {"initializer": "zeros"} if "initializer" in options else {}
        return add_weight(layer, *args, **options | blank)

    return patch.object(keras.Layer, "add_weight", add_zeros)


def _first(outputs: Any) -> np.ndarray:
    return np.asarray(keras.ops.convert_to_numpy(keras.tree.flatten(outputs)[0]), "float32")


class _Reached(BaseException):
    """Carries a layer's input out of the model, past Keras' own handling of errors."""


def _switched(model: Any, switch: str | None) -> Any:
    return _Switched(model, switch) if switch else model


class _Switched(keras.Model):
    """Takes Keras' `training`, for a model that has an argument of its own for that."""

    def __init__(self, model: Any, switch: str) -> None:
        super().__init__(name="switched")
        self.model, self.switch, self.built = model, switch, True

    def call(self, inputs: Any, training: bool = False) -> Any:
        return self.model(inputs, training=False, **{self.switch: bool(training)})


class _InMode(keras.Model):
    """So that a pass in training mode is compiled as a prediction is."""

    def __init__(self, model: Any, *, training: bool, eagerly: bool) -> None:
        super().__init__(name="in_mode")
        self.model, self.built, self.run_eagerly, self.mode = model, True, eagerly, training

    def call(self, inputs: Any) -> Any:
        return self.model(inputs, training=self.mode)
