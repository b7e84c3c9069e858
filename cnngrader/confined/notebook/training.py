"""Records one training, whatever takes its steps: its start, curves, pace and deadline."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cnngrader.common.phrases import duration
from cnngrader.confined.notebook.feeds import FeedWatch
from cnngrader.confined.notebook.journal import Journal
from cnngrader.confined.notebook.models import ModelWatch
from cnngrader.confined.notebook.numbers import NumberWatch
from cnngrader.confined.notebook.statements import StatementRunner
from cnngrader.records.evidence import MAX_EPOCHS, MAX_FITS, Estimate, Fit
from cnngrader.records.limits import let_it_run, too_slow
from cnngrader.sandbox.environment import restore_malloc_thresholds

QUICK_STEPS = 3
WARM_UP_STEPS = 3  # which compile the step, and say nothing of its pace
TIMED_SECONDS = 8
# Only a run that needs this many times the time left clearly cannot finish.
HOPELESS = 1.5
WORTH_TELLING = 120  # seconds of training


@dataclass(frozen=True)
class Probe:
    """What a framework reports to."""

    journal: Journal
    runner: StatementRunner
    namespace: dict[str, Any]
    models: ModelWatch
    feeds: FeedWatch
    numbers: NumberWatch
    at_end: list[Callable[[], None]] = field(default_factory=list)  # after the last cell


class Training:
    def __init__(self, probe: Probe, model: Any, record: Fit) -> None:
        journal = self._journal = probe.journal
        self.record, self.watched, self.steps = record, probe.models.of(model), 0
        self._models, self._numbers, self._feeds = probe.models, probe.numbers, probe.feeds
        self.read_rate: Callable[[], Any] = lambda: None  # the optimizer's, as it is now
        self._timed_from = 0.0
        self._started_at = round(journal.plan.limits.seconds - journal.seconds_left)
        self._has_told = False
        journal.seen.fits[MAX_FITS - 1 :] = [record]
        self._position = len(journal.seen.fits) - 1

    def start(self, *, has_weights: bool = True) -> None:
        """Note the weights that it starts from, if they have been made yet."""
        journal, record, model = self._journal, self.record, self.watched.model
        kernels = self._models.framework.kernels(model) if has_weights else []
        if has_weights:
            self._models.save(self.watched)
        self._models.weights.begin_fit(model, kernels, record, self._position)
        if kernels and record.continues is None and not record.pretrained and not journal.was_cut:
            start = journal.files.starting_weights(self.watched.record.serial)
            np.savez(start, *self._models.framework.weights(model))

    def step(self, per_epoch: int | None, least_epochs: int) -> bool:
        """Count a step, and say whether to go on. Early stopping may end it at `least_epochs`."""
        journal, record = self._journal, self.record
        self.steps += 1
        if self.steps.bit_count() == 1:  # ever more seldom
            restore_malloc_thresholds()
        if self.steps == WARM_UP_STEPS:
            self._timed_from = time.monotonic()
        if record.ending != "finished":
            return record.ending == "quick"
        per_epoch = per_epoch or max(record.epoch_steps, default=None)
        left, at_least = journal.seconds_left, self._estimate(per_epoch, least_epochs)
        lacks_gpu = journal.plan.needs_gpu and journal.seen.device == "CPU"
        if lacks_gpu and (left < 0 or at_least > HOPELESS * left):
            record.ending = "too-slow"
        elif left < 0:
            record.ending = "time-limit"
        elif per_epoch:
            self._tell()
        return record.ending == "finished"

    def rate(self) -> float | None:
        with suppress(Exception):  # an optimizer or schedule of the student's own may not tell
            if math.isfinite(rate := float(self.read_rate())):
                return rate
        return None

    def add_epoch(self, steps: int, figures: dict[str, float], rate: float | None) -> None:
        record = self.record
        if len(record.epoch_steps) < MAX_EPOCHS:
            for name, value in self._shown(figures).items():
                curve = record.history.setdefault(name, [])
                curve += [None] * (len(record.epoch_steps) - len(curve)) + [value]
            record.epoch_steps.append(steps)
            record.rates.append(rate)

    def announce(self, epoch: int, epochs: int, figures: dict[str, float]) -> None:
        if not self._journal.was_cut:
            self._journal.announce(
                cell=self.record.cell, epoch=epoch, epochs=epochs, **self._shown(figures)
            )

    def finish(self, *, counts: bool) -> None:
        """With `counts`, it goes on the model's record even if no weight has moved."""
        journal, record, watched = self._journal, self.record, self.watched
        if record.is_loop and record.pretrained:  # an optimizer may hold the head alone
            record.pretrained_trainable = self._models.weights.base_changed(watched.model)
        record.moved = self._models.weights.end_fit(watched.model, stepped=self.steps > 0)
        record.outside_numbers = self._numbers.first_read()
        if record.ending == "finished" and len(record.epoch_steps) < record.epochs_asked:
            record.ending = "early-stopping"
        if record.ending == "too-slow":
            journal.was_cut = True
            journal.announce(notice=f"{too_slow(record.estimate)} {let_it_run(record.estimate)}")
        if feed := journal.seen.feed(record.training):
            watched.input_shape = [side or 1 for side in feed.image_shape]
        self._models.save(watched)
        if counts and self._position not in watched.record.fits:
            watched.record.fits.append(self._position)
            self._models.save(watched)
        self._feeds.let_go()
        journal.write()

    def withdraw(self) -> None:
        """It was no training after all."""
        self._models.weights.end_fit(self.watched.model, stepped=False)
        known = self._models.weights.trained.values()
        is_referred_to = any(self._position in lineage for lineage in known)
        if self._journal.seen.fits[-1] is self.record and not is_referred_to:
            self._journal.seen.fits.pop()

    def _estimate(self, per_epoch: int | None, least_epochs: int) -> float:
        """Record how long all epochs take. Returns the seconds left if it stops at its earliest."""
        elapsed = time.monotonic() - self._timed_from
        if self.steps <= WARM_UP_STEPS or elapsed < TIMED_SECONDS:
            return 0
        # Where the length of an epoch is not known yet, it is at least what has been seen of it.
        per_epoch, pace = per_epoch or self.steps, elapsed / (self.steps - WARM_UP_STEPS)
        seconds = min(round(pace * per_epoch * self.record.epochs_asked), 10**12)
        self.record.estimate = Estimate(seconds=seconds, started_at=self._started_at)
        return pace * (per_epoch * least_epochs - self.steps)

    def _tell(self) -> None:
        """Once, and early, so that nobody waits for a training that the limit will end."""
        if self._has_told or not (timed := self.record.estimate):
            return
        self._has_told = True
        limit = self._journal.plan.limits.seconds
        notice = f"All of this training's epochs will take about {duration(timed.seconds)} here."
        if timed.ends_at > limit:
            notice += f" The time limit is {duration(limit)}. {let_it_run(timed)}"
        if timed.seconds > WORTH_TELLING or timed.ends_at > limit:
            self._journal.announce(notice=notice)

    def _shown(self, figures: dict[str, float]) -> dict[str, float | None]:
        classifies = not self._journal.served or self._journal.served.task == "classes"
        return {
            name: value if math.isfinite(value) else None
            for name, value in figures.items()
            if classifies or not name.endswith("accuracy")
        }
