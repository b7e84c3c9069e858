"""Follows where weights come from, through checkpoints, clones and shared layers."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

from cnngrader.confined.probe.journal import Journal
from cnngrader.confined.probe.patching import Exported, wrap_method
from cnngrader.evidence import Fit

# A smaller kernel may be a hand-made edge filter, and cannot carry a trained network.
SMALLEST_SMUGGLED = 1_000
_LOAD_MODEL = Exported(keras.saving.load_model)
Print = tuple[int, int]  # a kernel's size and checksum


def kernels(layer: Any) -> list[Any]:
    return [weight for weight in layer.weights if len(weight.shape) > 1]


def fingerprints(layer: Any) -> list[Print]:
    arrays = (np.ascontiguousarray(keras.ops.convert_to_numpy(kernel)) for kernel in kernels(layer))
    return [(array.size, zlib.crc32(array.view("uint8").data)) for array in arrays]


class WeightWatch:
    def __init__(self, journal: Journal) -> None:
        self.trained: dict[Print, list[int]] = {}  # the fits that made each kernel
        self.outside: set[Print] = set()
        self.pretrained: dict[Print, str] = {}
        self._running: tuple[Any, set[Print], list[int]] | None = None  # model, start, lineage
        self._own: set[Print] = set()
        self._journal = journal
        for name in ("save", "save_weights"):
            wrap_method(keras.Model, name, self._export)
        wrap_method(keras.Layer, "get_weights", self._export)
        wrap_method(keras.Layer, "set_weights", self._import)
        wrap_method(keras.Model, "load_weights", self._import)
        _LOAD_MODEL.wrap(self._load_model)

    def fits_behind(self, prints: list[Print]) -> list[int]:
        return sorted({fit for kernel in prints for fit in self.trained.get(kernel, [])})

    def is_known(self, kernel: Print) -> bool:
        return kernel in self.trained or kernel in self.pretrained or kernel in self._own

    def arrive(self, kernel: Print) -> None:
        if not self.is_known(kernel) and kernel[0] >= SMALLEST_SMUGGLED:
            self.outside.add(kernel)

    def begin_fit(self, model: Any, record: Fit, position: int) -> None:
        start = fingerprints(model)
        earlier = self.fits_behind(start)
        self._running = model, set(start), [*earlier, position]
        record.continues = max(earlier, default=None)
        base = {
            mark: kernel.trainable
            for kernel, mark in zip(kernels(model), start, strict=True)
            if mark in self.pretrained
        }
        if base:
            record.pretrained = self.pretrained[next(iter(base))]
            free = sum(size for (size, _), trainable in base.items() if trainable)
            record.pretrained_trainable = free / sum(size for size, _ in base)

    def witness(self) -> None:
        """Note the kernels that the running fit has made so far, as a checkpoint may keep them."""
        if self._running:
            model, start, lineage = self._running
            changed = set(fingerprints(model)) - start - self.outside
            self.trained.update(dict.fromkeys(changed - self.trained.keys(), lineage))
            if self.outside & start:
                self.outside |= changed

    def end_fit(self, *, stepped: bool) -> None:
        try:
            if stepped:
                self.witness()
        finally:
            self._running = None

    def _export(self, export: Callable[..., Any], layer: Any, *args: Any, **kwargs: Any) -> Any:
        exported = export(layer, *args, **kwargs)
        if not self._journal.busy:
            with self._journal.watching("saved weights"):
                self._own.update(set(fingerprints(layer)) - self.outside)
                self.witness()
        return exported

    def _import(self, load: Callable[..., Any], layer: Any, *args: Any, **kwargs: Any) -> Any:
        outcome = load(layer, *args, **kwargs)
        self._arrived(layer, [*args, *kwargs.values()][0])
        return outcome

    def _load_model(self, load: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        model = load(*args, **kwargs)
        self._arrived(model, [*args, *kwargs.values()][0])
        return model

    def _arrived(self, layer: Any, origin: Any) -> None:
        with self._journal.watching("loaded weights"):
            path = Path(origin) if isinstance(origin, str | Path) else None
            allowed = [
                w.name for w in self._journal.plan.weights.values() if path and w.path == path
            ]
            for kernel in fingerprints(layer):
                if allowed:
                    self.pretrained[kernel] = allowed[0]
                else:
                    self.arrive(kernel)
