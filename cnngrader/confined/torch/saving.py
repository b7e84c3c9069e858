"""Saves a PyTorch model, and loads it in a process that has never seen the notebook."""

import json
import os
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cnngrader.confined.exporting import Pickler, replacing, same
from cnngrader.confined.measure.dataflow import Step
from cnngrader.confined.notebook.models import Watched
from cnngrader.confined.torch.network import (
    channels_first,
    channels_last,
    in_mode,
    tensors_in,
    trace,
)
from cnngrader.datasets.images import SIDE
from cnngrader.records.evidence import Network
from cnngrader.records.messages import Task

VALUES_IN_A_BATCH = 2**19
LEFT_BEHIND = (torch.optim.Optimizer, torch.utils.data.DataLoader, torch.utils.data.Dataset)


def save(watched: Watched, *, with_weights: bool) -> None:
    files, serial = watched.files, watched.record.serial
    files.config(serial).unlink(missing_ok=True)  # a stale copy must not pass for this one
    files.own_code(serial).write_bytes(_ModelPickler.dumps(watched.model, files.folder.parent))
    saved = {"input_shape": watched.input_shape, "pretrained": watched.pretrained}
    with replacing(files.config(serial)) as draft:
        draft.write_text(json.dumps(saved))


def trace_a_copy(model: Any) -> Network:
    copy = pickle.loads(_ModelPickler.dumps(model, Path(os.devnull)))
    with torch.random.fork_rng():
        return trace(copy, _usual_input(copy), {}, training=True)[0]


def _usual_input(model: Any) -> tuple[int, ...]:
    """For a model that has not been seen with images."""
    first = next(each for each in model.parameters() if each.ndim > 1)
    return SIDE, SIDE, first.shape[1] if first.ndim == 4 else 3


class _ModelPickler(Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, LEFT_BEHIND):
            return same, (None,)
        if isinstance(value, torch.Tensor) and not value.is_leaf:  # an output that it has kept
            return same, (value.detach(),)
        if isinstance(value, type(same)) and hasattr(value, "cnngrader_hook"):
            return same, (vars(value)["__wrapped__"],)
        return super().reducer_override(value)


class LoadedTorchModel:
    def __init__(self, task: Task) -> None:
        assert task.model
        saved = json.loads(task.files.config(task.model.serial).read_bytes())
        self._model = pickle.loads(task.files.own_code(task.model.serial).read_bytes())
        self._device = next(self._model.parameters()).device
        self._pretrained = saved["pretrained"]
        self._shape = tuple(saved["input_shape"] or _usual_input(self._model))
        self._steps: list[Step] = []

    def trace(self, *, training: bool = True) -> Network:
        network, self._steps = trace(self._model, self._shape, self._pretrained, training=training)
        for layer, step in zip(network.layers, self._steps, strict=True):
            if layer.role == "dropout" and not layer.active and hasattr(step.scope, "p"):
                step.scope.p = 0
        torch.manual_seed(0)
        return network

    def predict(
        self, inputs: np.ndarray, *, training: bool = False, batch_size: int | None = None
    ) -> np.ndarray:
        rows = batch_size or max(8, min(256, VALUES_IN_A_BATCH // inputs[0].size))
        # A lone last image would lose its batch axis in a model that squeezes.
        batches = np.array_split(inputs, max(1, len(inputs) // rows))
        with in_mode(self._model, training=training):
            outputs = [self._model(channels_first(batch).to(self._device)) for batch in batches]
        return np.concatenate(
            [channels_last(tensors_in(each)[0]) for each in outputs], dtype="float32"
        )

    def input_of(self, layer: int, images: np.ndarray, *, training: bool) -> np.ndarray | None:
        def stop(_: Any, inputs: Any) -> None:
            raise _Reached(channels_last(inputs[0]))

        if any((module := self._steps[layer].scope).children()):
            return None
        try:
            with module.register_forward_pre_hook(stop), in_mode(self._model, training=training):
                self._model(channels_first(images).to(self._device))
        except _Reached as reached:
            return np.asarray(reached.args[0], "float32")
        return None

    def set_weights(self, weights: list[np.ndarray]) -> None:
        names = self._model.state_dict()
        self._model.load_state_dict(dict(zip(names, map(torch.as_tensor, weights), strict=True)))


class _Reached(BaseException):
    """Carries a layer's input out of the model."""
