"""Follows where weights come from, through checkpoints, clones and shared layers."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cnngrader.confined.framework import Kernel
from cnngrader.confined.notebook.journal import Journal
from cnngrader.confined.notebook.numbers import SMALLEST_SMUGGLED
from cnngrader.confined.notebook.stand_ins import NotAllowed, NotAvailable
from cnngrader.records.evidence import Fit
from cnngrader.records.messages import Weights

# Of random numbers, the largest singular value is within a few percent of a known size.
LEAST_STRUCTURE = 1.12
MOST_COMPARED = 1_024  # rows or columns of a kernel
Fingerprint = tuple[int, int]  # a kernel's size and checksum


def allowed_weights(journal: Journal, file: str) -> Weights:
    """Those that a framework downloads under this name."""
    offered = journal.plan.weights
    if file not in offered:
        allowed = ", ".join(sorted({weights.name for weights in offered.values()})) or "none"
        raise NotAllowed(f"this assignment allows these pretrained weights: {allowed}")
    if offered[file].path is None:
        name = offered[file].name
        raise NotAvailable(
            f"The grading machine lacks the `{name}` weights. "
            f"Run `cnngrader data fetch {name}` there."
        )
    return offered[file]


def fingerprint(values: np.ndarray) -> Fingerprint:
    return values.size, zlib.crc32(np.ascontiguousarray(values).view("uint8").data)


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


def sum_of_squares(kernels: list[Kernel]) -> float:
    return sum(float(np.vdot(each.values, each.values)) for each in kernels if each.trainable)


def _glimpse(kernels: list[Kernel]) -> np.ndarray:
    """An even sample of each kernel, which is enough to see how far they move."""
    arrays = [kernel.values.ravel() for kernel in kernels]
    return np.concatenate([[], *(array[:: array.size // 4_096 + 1] for array in arrays)])


@dataclass
class _Running:
    model: Any
    start: set[Fingerprint]
    glimpse: np.ndarray
    lineage: list[int]  # this fit, and those that it continues
    sum_of_squares: float
    is_tainted: bool  # it has had weights from elsewhere

    @property
    def size(self) -> int:
        return sum(size for size, _ in self.start)


class WeightWatch:
    def __init__(self, journal: Journal, kernels: Callable[[Any], list[Kernel]]) -> None:
        self.trained: dict[Fingerprint, list[int]] = {}  # the fits that made each kernel
        self.outside: set[Fingerprint] = set()
        self.pretrained: dict[Fingerprint, str] = {}
        self.running: dict[int, _Running] = {}  # by the model's id: one loop may train several
        self.before_witness: list[Callable[[], None]] = []  # where assignments cannot be hooked
        self._idle: set[Fingerprint] = set()  # a fit left them as they were: frozen, or unused
        self._own: set[Fingerprint] = set()  # untrained, but made and saved by this run
        self._journal, self._kernels = journal, kernels

    def fingerprints(self, model: Any) -> list[Fingerprint]:
        return [fingerprint(kernel.values) for kernel in self._kernels(model)]

    def fits_behind(self, prints: list[Fingerprint]) -> list[int]:
        return sorted({fit for kernel in prints for fit in self.trained.get(kernel, [])})

    def has_trained_head(self, prints: list[Fingerprint]) -> bool:
        """The last kernel that takes part tells a trained model from a new head on its layers."""
        last = [mark for mark in prints if mark in self.trained or mark not in self._idle][-1:]
        return any(mark in self.trained for mark in last)

    def is_known(self, kernel: Fingerprint) -> bool:
        return kernel in self.trained or kernel in self.pretrained or kernel in self._own

    def arrive(self, *marks: Fingerprint) -> None:
        """These kernels were given to a model, and not learned by it."""
        foreign = {m for m in marks if not self.is_known(m) and m[0] >= SMALLEST_SMUGGLED}
        self.outside |= foreign
        for fit in self.running.values() if foreign else ():
            fit.is_tainted |= not foreign.isdisjoint(self.fingerprints(fit.model))

    def loaded(self, layer: Any, origin: Any) -> None:
        """It has been given weights, from a file or from arrays."""
        with self._journal.watching("loaded weights"):
            path = Path(origin) if isinstance(origin, str | Path) else None
            allowed = [w for w in self._journal.plan.weights.values() if path and w.path == path]
            if allowed:
                self.pretrained |= dict.fromkeys(self.fingerprints(layer), allowed[0].name)
            else:
                self.arrive(*self.fingerprints(layer))

    def exported(self, layer: Any) -> None:
        """The notebook has taken a copy of its weights, which may come back later."""
        if not self._journal.busy:
            with self._journal.watching("saved weights"):
                self.witness()
                for kernel in self._kernels(layer):
                    mark = fingerprint(kernel.values)
                    if mark not in self.outside and not self._is_smuggled(mark, kernel):
                        self._own.add(mark)

    def _is_smuggled(self, mark: Fingerprint, kernel: Kernel) -> bool:
        is_new = mark[0] >= SMALLEST_SMUGGLED and not self.is_known(mark)
        return is_new and looks_trained(kernel.values)

    def begin_fit(self, model: Any, kernels: list[Kernel], record: Fit, position: int) -> None:
        start = {fingerprint(kernel.values): kernel for kernel in kernels}
        self.outside |= {mark for mark in start if self._is_smuggled(mark, start[mark])}
        earlier, is_tainted = self.fits_behind(list(start)), not self.outside.isdisjoint(start)
        self.running[id(model)] = _Running(
            model,
            set(start),
            _glimpse(kernels),
            [*earlier, position],
            sum_of_squares(kernels),
            is_tainted,
        )
        record.continues = max(earlier, default=None)
        if base := [mark for mark in start if mark in self.pretrained]:
            record.pretrained = self.pretrained[base[0]]
            free = sum(mark[0] for mark in base if start[mark].trainable)
            record.pretrained_trainable = free / sum(size for size, _ in base)

    def has_moved(self, model: Any) -> bool:
        return not self.running[id(model)].start.issuperset(self.fingerprints(model))

    def base_changed(self, model: Any) -> float:
        """The share of its pretrained weights that the running fit has changed."""
        base = self.running[id(model)].start & self.pretrained.keys()
        changed = base.difference(self.fingerprints(model))
        return sum(size for size, _ in changed) / sum(size for size, _ in base)

    def witness(self) -> None:
        """Note the kernels that running fits have made so far, as a checkpoint may keep them."""
        for look_for_assignments in self.before_witness:
            look_for_assignments()
        for fit in self.running.values():
            changed = set(self.fingerprints(fit.model)) - fit.start - self.outside
            self.trained.update(dict.fromkeys(changed - self.trained.keys(), fit.lineage))
            if fit.is_tainted:
                self.outside |= changed

    def end_fit(self, model: Any, *, stepped: bool) -> float | None:
        """Returns how far the fit moved the kernels, as a share of their length."""
        try:
            if not stepped or not (fit := self.running.get(id(model))):
                return None
            self.witness()
            self._idle |= fit.start.intersection(self.fingerprints(model))
            end = _glimpse(self._kernels(model))
            if end.shape != fit.glimpse.shape:  # the fit built the model
                return None
            moved = np.linalg.norm(end - fit.glimpse) / (np.linalg.norm(end) + 1e-12)
            return float(moved) if np.isfinite(moved) else None
        finally:
            self.running.pop(id(model), None)
