"""The callback that follows a fit: its curves, its pace and its deadline."""

import math
import time
from collections.abc import Callable
from typing import Any

import keras

from cnngrader.common.phrases import duration
from cnngrader.confined.notebook.journal import Journal
from cnngrader.records.evidence import MAX_EPOCHS, Estimate, Fit
from cnngrader.records.slowness import let_it_run

WARM_UP_STEPS = 3
TIMED_SECONDS = 8
# Only a run that needs this many times the time left clearly cannot finish.
HOPELESS = 1.5
WORTH_TELLING = 120  # seconds of training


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
        self._started_at = round(journal.plan.limits.seconds - journal.seconds_left)
        self._has_told = False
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
        left, at_least = self._journal.seconds_left, self._estimate()
        if self._lacks_gpu and (left < 0 or at_least > HOPELESS * left):
            self._fit.ending = "too-slow"
        elif left < 0:
            self._fit.ending = "time-limit"
        else:
            self._tell()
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

    def _estimate(self) -> float:
        """Record how long all epochs take. Returns the seconds left if it stops at its earliest."""
        elapsed = time.monotonic() - self._timed_from
        if self.steps <= WARM_UP_STEPS or elapsed < TIMED_SECONDS:
            return 0
        # Where the length of an epoch is not known yet, it is at least what has been seen of it.
        per_epoch = self.params["steps"] or max(self._fit.epoch_steps, default=self.steps)
        pace = elapsed / (self.steps - WARM_UP_STEPS)
        seconds = min(round(pace * per_epoch * self._fit.epochs_asked), 10**12)
        self._fit.estimate = Estimate(seconds=seconds, started_at=self._started_at)
        return float(pace * (per_epoch * self._least_epochs - self.steps))

    def _tell(self) -> None:
        """Once, and early, so that nobody waits for a training that the limit will end."""
        timed = self._fit.estimate
        if self._has_told or not timed or not (self.params["steps"] or self._fit.epoch_steps):
            return
        self._has_told = True
        limit = self._journal.plan.limits.seconds
        notice = f"All of this training's epochs will take about {duration(timed.seconds)} here."
        if timed.ends_at > limit:
            notice += f" The time limit is {duration(limit)}. {let_it_run(timed)}"
        if timed.seconds > WORTH_TELLING or timed.ends_at > limit:
            self._journal.announce(notice=notice)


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
