"""Turns the batches of a hand-written loop into the record that a framework's own loop leaves.

A framework reports each batch that a model is given. Those that lead to a gradient are steps. A
round of the loop around their own loop is an epoch. Batches that the model is only scored on are
validation if it then trains on, and otherwise an evaluation.
"""

import math
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from cnngrader.confined.measure.samples import (
    TRAINING_SAMPLE,
)
from cnngrader.confined.notebook.batches import Batch, Figures, Pass, Scoring
from cnngrader.confined.notebook.feeds import OTHER_SAMPLE
from cnngrader.confined.notebook.rounds import (
    Loop,
    LoopRewriter,
    Rounds,
    length,
    rewrite_helper_modules,
)
from cnngrader.confined.notebook.statements import TimeLimit
from cnngrader.confined.notebook.training import QUICK_STEPS, Probe, Training
from cnngrader.confined.notebook.weights import sum_of_squares
from cnngrader.records.evidence import MAX_FITS, Compilation, Evaluation, Fit, Observations

FEWEST_SCORED = 16  # fewer images are a demonstration, not a measurement
# Cut short, a loop of epochs still goes round, for the sake of the curves that it draws afterwards,
# until its model has been given this many images.
QUICK_IMAGES = 4_096
USUAL_WEIGHTS = 500_000  # an image counts once more for each time that a model has this many
# A cut loop's validation is cut too, unless it has at most this many images. Its predictions may be
# compared with all of its labels.
WHOLE_VALIDATION = 5_120
MOST_DISTINCT = 0.6  # of the images shown, if two or more epochs showed the same ones
MOST_ACCUMULATED = 32  # gradients that a cut loop may add up before its first update
RATE_STEPS = 16  # between readings of the learning rate, which each epoch's start adds to
ROUNDING = 1e-4  # a loss that exceeds its labels' term by less than this share holds no penalty
RESOLUTION = 2e-6  # of a loss of the usual size, in single precision


class LoopTraining(Training):
    """One model's training in a loop."""

    def __init__(self, probe: Probe, model: Any) -> None:
        journal, unknown = probe.journal, Compilation(loss="custom", optimizer="custom")
        journal.was_cut |= journal.plan.quick
        record = Fit(
            cell=journal.cell,
            is_loop=True,
            compilation=unknown,
            training=None,
            epochs_asked=1,
            ending="quick" if journal.was_cut else "finished",
            training_mode=False,
        )
        super().__init__(probe, model, record)
        self.is_described = self.is_stopping = False
        self.images_since_cut = 0
        self.loops: list[Loop] = []  # around its last step, the outermost first
        self.rounds: Counter[Loop] = Counter()  # of each of `loops`, those that have ended
        self.scorings: list[Scoring] = []  # since its last step
        self.first_pass: Pass | None = None
        self._probe = probe
        self._figures: list[Figures] = []
        self._epoch_ends: list[int] = []  # in steps
        self._per_epoch: int | None = None
        self._excess: list[float] = []  # at its first step and its last
        self._second_pass: set[int] = set()
        self._validation: Scoring | None = None
        self._validated: dict[int, dict[str, float]] = {}  # by the number of steps before it
        self._rates: dict[int, float] = {}  # likewise

    @property
    def batch_loop(self) -> Loop | None:
        return self.loops[-1] if self.loops else None

    @property
    def epoch_loop(self) -> Loop | None:
        return self.loops[-2] if len(self.loops) > 1 else None

    def describe(self, compilation: Compilation, read_rate: Callable[[], Any]) -> None:
        self.record.compilation = self.watched.record.compilation = compilation
        self.is_described, self.read_rate = True, read_rate
        self.note_rate(0)

    def note_rate(self, steps: int) -> None:
        if (rate := self.rate()) is not None:
            self._rates[steps] = rate

    def add_excess(self, excess: float, term: float) -> None:
        """The next step's loss holds this much beyond its labels' `term`, whoever added it."""
        if not self.steps and excess >= -ROUNDING * term:
            self._excess = [excess * (excess > ROUNDING * term)] * 2
        elif self._excess:
            self._excess[1] = excess

    def _penalty(self) -> float | None:
        """That excess as the factor of an L2 penalty. A constant in the loss is none."""
        if not self._excess:
            return None
        model, (first, last) = self.watched.model, self._excess
        before = self._probe.models.weights.running[id(model)].sum_of_squares
        after = sum_of_squares(self._probe.models.framework.kernels(model))
        factor = first / (before or after or 1)
        should_change = before and factor * abs(after - before) > 20 * RESOLUTION
        return 0 if should_change and abs(last - first) < RESOLUTION else factor

    def add_step(self, batch: Batch, loops: list[Loop], *, has_updated: bool) -> None:
        record, self.loops = self.record, list(loops)
        if not self.first_pass:
            self.first_pass = Pass(batch, TRAINING_SAMPLE)
            self._per_epoch = (length(loops[-1].items) if loops else None) or length(batch.stream)
            record.batch_size = len(batch.images)
            record.epochs_asked = (length(self.epoch_loop.items) if self.epoch_loop else 1) or 1
        elif self.scorings:
            self._pick_validation(self.scorings)
        self.scorings = []
        if not self._epoch_ends:
            self.first_pass.add(batch)
        else:
            self.first_pass.add_later(batch)
        if len(self._epoch_ends) == 1 and len(self._second_pass) < TRAINING_SAMPLE:
            self._second_pass.update(batch.marks())
        self._figures.append(batch.measured())
        record.training_mode |= batch.in_training_mode
        may_stop_early = bool(self.epoch_loop and self.epoch_loop.may_end_early)
        goes_on = self.step(self._per_epoch, 1 if may_stop_early else record.epochs_asked)
        size = self._probe.models.weights.running[id(self.watched.model)].size
        cost = len(batch.images) * (1 + size // USUAL_WEIGHTS)
        enough = min(QUICK_STEPS, QUICK_IMAGES // cost) if has_updated else MOST_ACCUMULATED
        self.is_stopping |= not goes_on or (record.ending == "quick" and self.steps >= enough)
        self.images_since_cut += cost * self.is_stopping

    def end_epoch(self) -> None:
        start = self._epoch_ends[-1] if self._epoch_ends else 0
        if self.steps > start:
            self._epoch_ends.append(self.steps)
            self.note_rate(self.steps)
            epoch, figures = len(self._epoch_ends), _mean(self._figures[start:])
            self.announce(epoch, max(epoch, self.record.epochs_asked), figures)

    def _pick_validation(self, scorings: list[Scoring]) -> Scoring | None:
        """Which of these is the validation. A loop may score its training images too."""
        assert self.first_pass
        trained, known = self.first_pass, self._validation
        if known:
            scorings = [
                scoring for scoring in scorings if scoring.is_like(known) or not scoring.is_whole
            ]
        else:
            scorings = [x for x in scorings if not (x.images and trained.is_same_as(x.images))]
        if not scorings:
            return None
        self._validation = known or scorings[-1]
        self._validated[self.steps] = _mean(scorings[-1].figures)
        evaluations = self._probe.journal.seen.evaluations
        evaluations[:] = [use for use in evaluations if use is not scorings[-1].evaluation]
        return scorings[-1]

    def close(self) -> list[Scoring]:
        """Returns the scorings after its last step that were no validation."""
        probe, record, first = self._probe, self.record, self.first_pass
        # Gradients may have been taken only to look at them.
        if not first or not (
            self.is_described or probe.models.weights.has_moved(self.watched.model)
        ):
            self.withdraw()
            return self.scorings
        # A scoring after the last step may be the final test. It is validation only if it lies
        # inside the epoch loop, and earlier epochs had one too, or there were no earlier epochs.
        is_only_epoch = record.epochs_asked == 1 or record.ending == "time-limit"
        is_only_epoch |= bool(self.epoch_loop) and len(self._epoch_ends) < 2
        inside = [scoring for scoring in self.scorings if scoring.is_within_epoch]
        last = self._pick_validation(inside) if self._validation or is_only_epoch else None
        is_flat, ends = len(self._epoch_ends) < 2, self._epochs_found(first)
        for start, end in pairwise([0, *ends]):
            scored = [self._validated[at] for at in self._validated if start < at <= end]
            figures = {f"val_{name}": value for name, value in (scored or [{}])[-1].items()}
            rates = (self._rates[at] for at in range(start, end) if at in self._rates)
            figures = _mean(self._figures[start:end]) | figures
            self.add_epoch(end - start, figures, max(rates, default=None))
        planned = (self._per_epoch or 0) * record.epochs_asked * (record.batch_size or 1)
        shown = sum(size for size, _ in self._figures)
        record.planned_images = min(max(shown, planned * record.was_cut), 10**15)
        keeps_plan = self.is_stopping or not is_flat
        record.epochs_asked = max(len(ends), record.epochs_asked * keeps_plan)
        repeats = first.holds(self._second_pass) and not record.was_cut
        if is_flat and len(ends) > 1:  # the first pass was all of its epochs
            repeats, first.size = len(first.marks) < MOST_DISTINCT * shown, shown // len(ends)
        whole = not self.is_stopping or (not record.was_cut and len(ends) > 1)
        record.training = first.record(probe, training=True, whole=whole, repeats=repeats)
        record.validation = self._validation.feed(probe) if self._validation else None
        record.penalty = self._penalty()
        self.finish(counts=True)
        return [scoring for scoring in self.scorings if scoring is not last]

    def _epochs_found(self, first: Pass) -> list[int]:
        """The step that ends each. With no inner loop, an epoch is a pass over the images."""
        if len(self._epoch_ends) > 1:
            return sorted({*self._epoch_ends, self.steps})
        served = self._probe.journal.served
        size = min(len(first.marks), served.training_size if served else first.size)
        per_epoch = -(-size // (self.record.batch_size or 1))
        return [*range(per_epoch, self.steps - per_epoch // 2, per_epoch), self.steps]


def _mean(batches: list[Figures]) -> dict[str, float]:
    totals: dict[str, np.ndarray] = {}
    for size, figures in batches:
        for name, value in figures.items():
            totals[name] = totals.get(name, 0) + np.array([value * size, size])
    return {name: float(total / size) for name, (total, size) in totals.items()}


class LoopWatch:
    def __init__(self, probe: Probe, at_finish: Callable[[LoopTraining], None]) -> None:
        self.rounds = Rounds()
        self.trainings: dict[int, LoopTraining] = {}  # by the model's id
        self.batch: Batch | None = None  # the last one given, until we know what it was for
        self._model: Any = None  # that it was given to
        self._probe, self._at_finish = probe, at_finish
        self._scorings: list[Scoring] = []  # at models that are not in training
        # Loops that this statement left early, each with its training and its planned epochs.
        self._left: dict[tuple[int, int], tuple[Fit, int]] = {}
        probe.runner.rewriters.append(LoopRewriter())
        probe.runner.after_failure.append(self._after_failure)
        probe.runner.after_statement.insert(0, self._end_statement)
        rewrite_helper_modules(probe.journal.scratch)

    @property
    def is_stopping(self) -> bool:
        return any(training.is_stopping for training in self.trainings.values())

    def training(self, model: Any, *, has_weights: bool = True) -> LoopTraining:
        """The model's running training. To start one, call this before its weights change."""
        if id(model) not in self.trainings:
            if self._probe.journal.plan.frugal:  # or they hold their images until later
                for other in [each.watched.model for each in self.trainings.values()]:
                    if self.is_between_steps(other):
                        self._close(other)
            self._record_scorings()
            self.trainings[id(model)] = LoopTraining(self._probe, model)
            self.trainings[id(model)].start(has_weights=has_weights)
        return self.trainings[id(model)]

    def is_between_steps(self, model: Any) -> bool:
        """Whether the model is in training, and the innermost loop is not one that trains it."""
        training, running = self.trainings.get(id(model)), self.rounds.running
        return bool(training and running and running[-1] not in training.loops)

    def given(self, model: Any, batch: Batch) -> None:
        self._settle()
        self._model, self.batch = model, batch
        for loop in self.rounds.running:
            loop.goes_on, loop.at_end = self._goes_on, self._end

    def stepped(self, *, has_updated: bool = True) -> None:
        """The last batch led to a gradient, which may only have been put aside so far."""
        if batch := self.batch:
            self.batch = None
            self.training(self._model).add_step(batch, self.rounds.running, has_updated=has_updated)

    def updated(self) -> None:
        """Kernels were updated. If the steps could not be followed, quick mode still ends them."""
        journal, trainings = self._probe.journal, self.trainings.values()
        if journal.plan.quick and not any(training.steps for training in trainings):
            journal.was_cut = True
            for loop in self.rounds.running[-2:]:  # of epochs and of batches
                loop.is_ended = True

    def evaluated(self, model: Any, use: Evaluation | None, figures: dict[str, float]) -> None:
        """The framework's own evaluation has run, and may turn out to be a loop's validation."""
        if training := self.trainings.get(id(model)):
            training.images_since_cut += QUICK_IMAGES // 16 * training.is_stopping
            training.scorings.append(scoring := self._new_scoring(model, object()))
            scoring.evaluation, scoring.figures = use, [(1, figures)]

    def finish(self, model: Any) -> None:
        self._settle()
        self._close(model)
        self._record_scorings()

    def _close(self, model: Any) -> None:
        if training := self.trainings.pop(id(model), None):
            self._scorings += training.close()
            self._at_finish(training)

    def _settle(self, ended: Loop | None = None) -> None:
        """No gradient came of the last batch, so the model was only scored on it."""
        batch, model = self.batch, self._model
        if not batch or batch.in_training_mode:
            return
        self.batch, training = None, self.trainings.get(id(model))
        loop = ended or next(reversed(self.rounds.running), None)
        trains = any(loop in each.loops for each in self.trainings.values())
        scorings = training.scorings if training else self._scorings
        if (
            not loop
            or trains
            or not scorings
            or (scorings[-1].loop, id(scorings[-1].model)) != (loop, id(model))
        ):
            self._record_scorings()
            scorings.append(self._new_scoring(model, loop))
        scoring = scorings[-1]
        scoring.images = scoring.images or Pass(batch, OTHER_SAMPLE)
        scoring.images.add(batch)
        scoring.figures.append(batch.measured())
        if training and training.is_stopping:
            training.images_since_cut += len(batch.images)
            batches = length(loop and loop.items) or length(batch.stream) or math.inf
            is_small = batches * len(batch.images) <= WHOLE_VALIDATION
            scoring.is_whole = (
                trains or not scoring.is_within_epoch or (is_small and training.record.was_cut)
            )

    def _new_scoring(self, model: Any, loop: object) -> Scoring:
        journal, training = self._probe.journal, self.trainings.get(id(model))
        outer = training and (training.epoch_loop or training.batch_loop)
        return Scoring(
            model, loop, journal.cell, len(journal.seen.fits), outer in self.rounds.running
        )

    def _goes_on(self, loop: Loop) -> bool:
        with self._probe.journal.watching("a loop"):
            self._settle()
            for training in self.trainings.values():
                if loop is training.epoch_loop:
                    training.end_epoch()
                elif loop is training.batch_loop and training.steps % RATE_STEPS == 0:
                    training.note_rate(training.steps)
        verdicts = []
        for training in self.trainings.values():
            if loop is training.batch_loop:
                verdicts.append(not training.is_stopping)
            elif loop in training.loops:
                training.rounds[loop] += 1
                # Where each round has a new model, the loop is a series of experiments.
                is_spent = training.rounds[loop] > 1 and training.images_since_cut > QUICK_IMAGES
                is_late = training.record.ending == "time-limit" and loop is training.epoch_loop
                verdicts.append(not is_spent and not is_late)
            elif training.scorings and training.scorings[-1].loop is loop:
                verdicts.append(training.scorings[-1].is_whole)
        return any(verdicts) or not verdicts

    def _end(self, loop: Loop) -> None:
        with self._probe.journal.watching("a training loop"):
            self._settle(loop)
            for training in list(self.trainings.values()):
                if loop is training.batch_loop:
                    self._probe.models.weights.witness()
                if loop is (training.epoch_loop or training.batch_loop):
                    training.end_epoch()
                if loop.has_failed and loop in training.loops and not training.is_stopping:
                    training.record.ending = "error"
                if loop.left_at and loop in training.loops and not training.is_stopping:
                    self._left[loop.left_at] = training.record, training.record.epochs_asked
                if training.loops[:1] == [loop]:
                    self.finish(training.watched.model)

    def _after_failure(self, _: object, exception: BaseException, *__: object) -> None:
        """Only now can an exception be told from early stopping."""
        entry = exception.__traceback__
        while entry:
            if left := self._left.get((id(entry.tb_frame), entry.tb_lasti)):
                record, planned = left
                record.ending = "time-limit" if isinstance(exception, TimeLimit) else "error"
                record.epochs_asked = max(record.epochs_asked, planned)
            entry = entry.tb_next

    def _end_statement(self) -> None:
        self._left.clear()
        self.rounds.end_all()
        for training in list(self.trainings.values()):
            self.finish(training.watched.model)
        self.finish(None)
        self.batch = self._model = None

    def _record_scorings(self) -> None:
        seen, scorings = self._probe.journal.seen, list(self._scorings)
        self._scorings.clear()
        for scoring in scorings:
            if not scoring.images or not is_worth_recording(
                seen, scoring.cell, scoring.images.size
            ):
                continue
            if (feed := scoring.feed(self._probe)) is not None:
                seen.evaluations.append(
                    Evaluation(
                        cell=scoring.cell,
                        call="predict" if scoring.images.first.labels is None else "evaluate",
                        model=self._probe.models.position(scoring.model),
                        feed=feed,
                        fits_before=min(scoring.fits_before, len(seen.fits)),
                    )
                )


def is_worth_recording(seen: Observations, cell: int, size: int | None) -> bool:
    """Whether scoring that many images is a measurement, and not one of a run of small ones."""
    if len(seen.evaluations) == MAX_FITS or (size is not None and size < FEWEST_SCORED):
        return False
    return (size or 0) >= 500 or sum(use.cell == cell for use in seen.evaluations) < 8
