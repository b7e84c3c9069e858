"""The callback that follows a fit: its curves, its pace and its deadline."""

import math
import time
from collections.abc import Callable
from typing import Any

import keras

from cnngrader.confined.probe.journal import Journal
from cnngrader.evidence import MAX_EPOCHS, Fit

WARM_UP_STEPS = 3
TIMED_SECONDS = 8
# Only a run that needs this many times the time left clearly cannot finish.
HOPELESS = 1.5


class Pacer(keras.callbacks.Callback):
    async_safe = True  # otherwise Keras would wait for the GPU after every step

    def __init__(
        self,
        journal: Journal,
        fit: Fit,
        least_epochs: int,
        at_start: Callable[[], None],
        at_epoch_end: Callable[[], None],
    ) -> None:
        super().__init__()
        self._at_start, self._at_epoch_end = at_start, at_epoch_end
        self.steps = 0
        self._journal = journal
        self._fit = fit
        self._least_epochs = least_epochs
        self._epoch_steps = 0
        self._timed_from = 0.0
        self._lacks_gpu = journal.plan.needs_gpu and journal.seen.device == "CPU"

    def on_train_begin(self, logs: Any = None) -> None:
        with self._journal.watching("the start of a fit"):
            self._at_start()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.steps += 1
        self._epoch_steps = max(self._epoch_steps, batch + 1)
        if self.steps == WARM_UP_STEPS:
            self._timed_from = time.monotonic()
        if self._fit.ending != "finished":
            return
        if self._lacks_gpu and self._cannot_finish():
            self._fit.ending = "too-slow"
        elif self._journal.seconds_left < 0:
            self._fit.ending = "time-limit"
        else:
            return
        self.model.stop_training = True

    def on_test_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._fit.ending in ("too-slow", "time-limit") and batch >= 2:
            self.model.stop_evaluating = True

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        with self._journal.watching("an epoch"):
            figures = _figures(logs or {})
            if len(self._fit.epoch_steps) < MAX_EPOCHS:
                for name, value in figures.items():
                    curve = self._fit.history.setdefault(name, [])
                    curve += [None] * (len(self._fit.epoch_steps) - len(curve)) + [value]
                self._fit.epoch_steps.append(self._epoch_steps)
            self._epoch_steps = 0
            self._at_epoch_end()
            if not self._journal.was_cut:
                epochs = self.params["epochs"]
                self._journal.announce(
                    cell=self._fit.cell, epoch=epoch + 1, epochs=epochs, **figures
                )

    def _cannot_finish(self) -> bool:
        if self._journal.seconds_left < 0:
            return True
        elapsed = time.monotonic() - self._timed_from
        if self.steps <= WARM_UP_STEPS or elapsed < TIMED_SECONDS:
            return False
        # Where the length of an epoch is not known yet, it is at least what has been seen of it.
        per_epoch = self.params["steps"] or max(self._fit.epoch_steps, default=self.steps)
        steps_left = per_epoch * self._least_epochs - self.steps
        needed = steps_left * elapsed / (self.steps - WARM_UP_STEPS)
        return bool(needed > HOPELESS * self._journal.seconds_left)


def _figures(logs: dict[str, Any]) -> dict[str, float | None]:
    figures = {}
    for name, value in logs.items():
        prefix = "val_" if name.startswith("val_") else ""
        metric = name.removeprefix(prefix)
        if metric == "acc" or (metric.endswith("accuracy") and "top" not in metric):
            metric = "accuracy"
        if metric in ("loss", "accuracy"):
            figures[prefix + metric] = float(value) if math.isfinite(value) else None
    return figures
