"""Saves a PyTorch model, and loads it in a process that has never seen the notebook."""

import json
import pickle
import random
import zlib
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cnngrader.confined.exporting import Pickler, loads, replacing, same
from cnngrader.confined.framework import Convolution
from cnngrader.confined.measure.dataflow import Step
from cnngrader.confined.notebook.models import Watched
from cnngrader.confined.notebook.training import Probe
from cnngrader.confined.torch.devices import make_do_without_a_card
from cnngrader.confined.torch.models import kernels_of
from cnngrader.confined.torch.network import (
    channels_first,
    channels_last,
    in_mode,
    tensors_in,
    trace,
)
from cnngrader.confined.torch.recording import load_recorded, record
from cnngrader.datasets.images import SIDE
from cnngrader.records.evidence import Network
from cnngrader.records.messages import KernelFiles, Task

VALUES_IN_A_BATCH = 2**19
LEFT_BEHIND = (torch.optim.Optimizer, torch.utils.data.DataLoader, torch.utils.data.Dataset)
LEFT_BEHIND_NAMES = {"Trainer", "SummaryWriter"}  # of packages that need not be installed


def save(watched: Watched, *, with_weights: bool) -> None:
    files, serial = watched.files, watched.record.serial
    files.config(serial).unlink(missing_ok=True)  # a stale copy must not pass for this one
    files.own_code(serial).write_bytes(ModelPickler.dumps(watched.model, files.folder.parent))
    saved = {"input_shape": _input_shape(watched), "pretrained": watched.pretrained}
    with replacing(files.config(serial)) as draft:
        draft.write_text(json.dumps(saved))


def save_as_data(probe: Probe) -> None:
    """After the last cell, replace each pickle by a recording, where that is the same model."""
    journal = probe.journal
    for watched in reversed(probe.models.watched):
        if journal.seconds_left > -journal.plan.limits.grace_seconds / 2:
            pickled = watched.files.own_code(serial := watched.record.serial)
            with suppress(Exception):  # then the examiner runs the student's code, and says so
                model, file = loads(pickled.read_bytes()), _recording(watched.files, serial)
                before = _state(model, journal.scratch)
                torch.save(record(model), file)
                # A recording would keep one outcome of a draw or a counter for ever.
                is_steady = _state(model, journal.scratch) == before
                shape = _input_shape(watched)
                if is_steady and _is_faithful(load_recorded(file), model, shape):
                    pickled.unlink()


def _recording(files: KernelFiles, serial: int) -> Path:
    return files.folder / f"model-{serial}.pt"


def _state(model: Any, scratch: Path) -> int:
    draws = random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()
    return hash(_StatePickler.dumps((model, draws), scratch))


def _is_faithful(recorded: Any, model: Any, shape: tuple[int, ...]) -> bool:
    device = next(model.parameters()).device
    images = channels_first(np.random.default_rng(0).random((2, *shape))).to(device)

    def outputs(network: Any, training: bool) -> Any:
        torch.manual_seed(0)
        with in_mode(network, training=training):
            return tensors_in(network(images.clone()))[0]

    return trace(recorded, shape, {}, training=True).is_whole and all(
        torch.allclose(outputs(recorded, mode), outputs(model, mode), 1e-4, 1e-6, equal_nan=True)
        for mode in (True, False)
    )


def trace_a_copy(model: Any, usual: tuple[int, ...] | None) -> Network:
    copy = ModelPickler.copy(model)
    with torch.random.fork_rng():
        return trace(copy, _usual_input(copy, usual), {}, training=True).network


def _input_shape(watched: Watched) -> tuple[int, ...]:
    return tuple(watched.input_shape or _usual_input(watched.model, watched.usual_shape))


def _usual_input(model: Any, usual: tuple[int, ...] | None) -> tuple[int, ...]:
    """For a model that has not been seen with images."""
    first = kernels_of(model)[0]
    height, width, channels = usual or (SIDE, SIDE, 3)
    return height, width, first.shape[1] if first.ndim == 4 else channels


class ModelPickler(Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, LEFT_BEHIND) or type(value).__name__ in LEFT_BEHIND_NAMES:
            return same, (None,)
        if isinstance(value, torch.Tensor) and not value.is_leaf:  # an output that it has kept
            return same, (value.detach(),)
        if isinstance(value, type(same)) and hasattr(value, "cnngrader_hook"):
            return same, (vars(value)["__wrapped__"],)
        return super().reducer_override(value)


class _StatePickler(ModelPickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return same, (zlib.crc32(channels_last(value).tobytes()),)
        return super().reducer_override(value)


def _weights_for(model: Any, file: Path) -> dict[str, Any]:
    """From a `state_dict`, or a checkpoint that holds one, under any wrapper's prefix."""
    try:
        saved = torch.load(file, "cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise ValueError("the file holds more than weights: save `model.state_dict()`") from None
    names = list(model.state_dict())
    for state in [saved, *saved.values()] if isinstance(saved, Mapping) else []:
        keys = list(map(str, state)) if isinstance(state, Mapping) else []
        for prefix in (key.removesuffix(names[0]) for key in keys if key.endswith(names[0])):
            if {key for key in keys if key.startswith(prefix)} == {prefix + n for n in names}:
                return {name: state[prefix + name] for name in names}
    raise ValueError("the file holds no weights for the layers of your notebook's model")


class LoadedTorchModel:
    def __init__(self, task: Task) -> None:
        assert task.model
        saved = json.loads(task.files.config(task.model.serial).read_bytes())
        make_do_without_a_card()
        if task.own_code:
            self._model = pickle.loads(task.files.own_code(task.model.serial).read_bytes())
        else:
            self._model = load_recorded(_recording(task.files, task.model.serial))
        if task.file:
            self._model.load_state_dict(_weights_for(self._model, task.file))
        self._device = next(self._model.parameters()).device
        self._pretrained = saved["pretrained"]
        self._shape = tuple(saved["input_shape"])
        self._steps: list[Step] = []

    def trace(self, *, training: bool = True) -> Network:
        traced = trace(self._model, self._shape, self._pretrained, training=training)
        network, self._steps = traced.network, traced.steps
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

    def convolutions(self, images: np.ndarray) -> dict[int, Convolution]:
        found: dict[int, Convolution] = {}
        kinds = torch.nn.Conv2d, torch.nn.ConvTranspose2d
        layers = {at: s.scope for at, s in enumerate(self._steps) if isinstance(s.scope, kinds)}

        def keep(layer: Any, _: Any, output: Any) -> None:
            if places := [at for at in layers if layers[at] is layer and at not in found]:
                is_ordinary = isinstance(layer, torch.nn.Conv2d) and layer.groups == 1
                kernel = np.moveaxis(channels_last(layer.weight), 0, 3) if is_ordinary else None
                found[places[0]] = Convolution(kernel, channels_last(output).copy())

        with ExitStack() as stack, in_mode(self._model, training=False):
            for layer in set(layers.values()):
                stack.enter_context(layer.register_forward_hook(keep))
            self._model(channels_first(images).to(self._device))
        return found

    def set_weights(self, weights: list[np.ndarray]) -> None:
        names = self._model.state_dict()
        self._model.load_state_dict(dict(zip(names, map(torch.as_tensor, weights), strict=True)))


class _Reached(BaseException):
    """Carries a layer's input out of the model."""
