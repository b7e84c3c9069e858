"""Follows where weights come from, through checkpoints, clones and shared layers."""

import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import keras
import numpy as np

from cnngrader.confined.keras.patching import Exported, wrap_method
from cnngrader.confined.notebook.failures import is_students
from cnngrader.confined.notebook.journal import Journal
from cnngrader.confined.notebook.numbers import SMALLEST_SMUGGLED
from cnngrader.records.evidence import Fit

# Of random numbers, the largest singular value is within a few percent of a known size.
LEAST_STRUCTURE = 1.12
MOST_COMPARED = 1_024  # rows or columns of a kernel
LOAD_MODEL = Exported(keras.saving.load_model)
Fingerprint = tuple[int, int]  # a kernel's size and checksum


def kernels(layer: Any) -> list[Any]:
    return [weight for weight in layer.weights if len(weight.shape) > 1]


def _values(kernel: Any) -> np.ndarray:
    return np.ascontiguousarray(keras.ops.convert_to_numpy(kernel))


def _fingerprint(array: np.ndarray) -> Fingerprint:
    return array.size, zlib.crc32(array.view("uint8").data)


def fingerprints(layer: Any) -> list[Fingerprint]:
    return [_fingerprint(_values(kernel)) for kernel in kernels(layer)]


def looks_trained(kernel: np.ndarray) -> bool:
    """Whether its numbers have more in common than any initializer's independent draws do."""
    matrix = kernel.reshape(-1, kernel.shape[-1])[:MOST_COMPARED, :MOST_COMPARED].astype("float64")
    matrix = matrix - matrix.mean()
    # Nearly all zeros is an identity or a hand-made filter.
    if not np.isfinite(matrix).all() or len(np.unique(matrix)) < 16:
        return False
    if len(matrix) < matrix.shape[1]:
        matrix = matrix.T
    largest = np.sqrt(np.linalg.eigvalsh(matrix.T @ matrix)[-1])
    return bool(largest > LEAST_STRUCTURE * matrix.std() * np.sqrt(matrix.shape).sum())


def _glimpse(model: Any) -> np.ndarray:
    """An even sample of each kernel, which is enough to see how far they move."""
    arrays = [_values(kernel).ravel() for kernel in kernels(model)]
    return np.concatenate([[], *(array[:: array.size // 4_096 + 1] for array in arrays)])


class WeightWatch:
    def __init__(self, journal: Journal) -> None:
        self.trained: dict[Fingerprint, list[int]] = {}  # the fits that made each kernel
        self.outside: set[Fingerprint] = set()
        self.pretrained: dict[Fingerprint, str] = {}
        self._running: tuple[Any, set[Fingerprint], list[int]] | None = (
            None  # model, start, lineage
        )
        self._own: set[Fingerprint] = set()
        self._start = np.zeros(0)
        self._is_tainted = False  # the running fit has had weights from elsewhere
        self._journal = journal
        for name in ("save", "save_weights"):
            wrap_method(keras.Model, name, self._export)
        wrap_method(keras.Layer, "get_weights", self._export)
        wrap_method(keras.Layer, "set_weights", self._import)
        wrap_method(keras.Model, "load_weights", self._import)
        for name in ("assign", "assign_add", "assign_sub"):
            wrap_method(keras.Variable, name, self._assign)
        LOAD_MODEL.wrap(self._load_model)

    def fits_behind(self, prints: list[Fingerprint]) -> list[int]:
        return sorted({fit for kernel in prints for fit in self.trained.get(kernel, [])})

    def is_known(self, kernel: Fingerprint) -> bool:
        return kernel in self.trained or kernel in self.pretrained or kernel in self._own

    def arrive(self, kernel: Fingerprint) -> None:
        if not self.is_known(kernel) and kernel[0] >= SMALLEST_SMUGGLED:
            self.outside.add(kernel)

    def begin_fit(self, model: Any, record: Fit, position: int) -> None:
        start = fingerprints(model)
        for kernel, mark in zip(kernels(model), start, strict=True):
            if (
                mark[0] >= SMALLEST_SMUGGLED
                and not self.is_known(mark)
                and looks_trained(_values(kernel))
            ):
                self.outside.add(mark)
        self._start, self._is_tainted = _glimpse(model), bool(self.outside.intersection(start))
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
            if self._is_tainted:
                self.outside |= changed

    def end_fit(self, *, stepped: bool) -> float | None:
        """Returns how far the fit moved the kernels, as a share of their length."""
        try:
            if not stepped or not self._running:
                return None
            self.witness()
            end = _glimpse(self._running[0])
            if end.shape != self._start.shape:  # the fit built the model
                return None
            moved = np.linalg.norm(end - self._start) / (np.linalg.norm(end) + 1e-12)
            return float(moved) if np.isfinite(moved) else None
        finally:
            self._running = None

    def _assign(self, assign: Callable[..., Any], variable: Any, *args: Any, **kwargs: Any) -> Any:
        """In a fit, a student's code may give a kernel only values that the run has made."""
        outcome = assign(variable, *args, **kwargs)
        is_kernel = self._running and len(variable.shape) > 1
        if is_kernel and is_students(sys._getframe(2), str(self._journal.scratch)):
            with suppress(Exception):  # a traced step has no values to read
                self._arrive_at(variable, _fingerprint(_values(variable)))
        return outcome

    def _arrive_at(self, kernel: Any, mark: Fingerprint) -> None:
        self.arrive(mark)
        if self._running and mark in self.outside:
            self._is_tainted |= any(kernel is own for own in kernels(self._running[0]))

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
            for kernel, mark in zip(kernels(layer), fingerprints(layer), strict=True):
                if allowed:
                    self.pretrained[mark] = allowed[0]
                else:
                    self._arrive_at(kernel, mark)
