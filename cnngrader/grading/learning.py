"""How much each graded model has learned, and the measurements that tell why it is not more."""

from collections.abc import Iterator
from dataclasses import dataclass

from cnngrader.grading.fits import counted_fits, whole_training
from cnngrader.grading.work import Work
from cnngrader.records.evidence import DeadUnits, Examination, Fit, Layer, Model, Network, Quality
from cnngrader.records.tasks import METRICS, USUAL_METRIC

LUCK = 0.06  # of accuracy above guessing, or as much again where guessing scores less
NO_SKILL = 0.1  # for numbers and masks
USUAL_GOAL = 0.5  # the skill to expect where the rubric shows no target
FAR_SHORT = 0.75  # of the way from guessing to the goal
DEAD = 0.9  # of a layer's inputs; a sound network can lose half
HEAVY_PENALTY = 0.01
LEARNING = 0.995  # times the loss of the epoch before
# A rate at which each optimizer trains a small network from scratch. The rest are like Adam.
USUAL_RATES, ADAMS_RATE = {"SGD": 0.03, "Adagrad": 0.03, "Adadelta": 1.0, "Lion": 0.0003}, 0.001
ADAMS = {"Adam", "AdamW", "Adamax", "Nadam", "NAdam", "RAdam", "RMSprop"}


def skill_of(work: Work, value: float, quality: Quality | None = None) -> float:
    """A value of the task's usual metric, from 0 for guessing to 1 for perfect predictions."""
    assert work.evidence.data
    name = USUAL_METRIC[work.evidence.data.task]
    guessing = quality.guessing[name] if quality else 1 / len(work.evidence.data.classes)
    return (value - guessing) / (float(METRICS[name].is_share) - guessing)


@dataclass(frozen=True)
class Attempt:
    """A graded model that was trained to the end, and falls short even on its training images."""

    model: Model
    network: Network
    fit: Fit  # all of its training
    moved: float | None  # by the fit that moved its weights farthest
    reached: float  # of the way from guessing to the goal
    is_at_chance: bool

    @property
    def is_far_short(self) -> bool:
        return self.reached < FAR_SHORT

    @property
    def steps(self) -> int:
        return sum(self.fit.epoch_steps)

    @property
    def is_learning(self) -> bool:
        """Whether its last epoch still lowered the loss."""
        before, last = [None, None, *self.fit.history.get("loss", [])][-2:]
        return bool(before and last and last < LEARNING * before)

    @property
    def dead(self) -> DeadUnits | None:
        found = self.model.examination.dead_units
        return found if found and found.share >= DEAD and self.is_far_short else None

    @property
    def penalized(self) -> Layer | None:
        """A layer whose penalty can outweigh the labels."""
        layers = (each for each in self.network.layers if each.weight_penalty)
        return next((each for each in layers if (each.amount or 0) >= HEAVY_PENALTY), None)


def attempts(work: Work) -> Iterator[Attempt]:
    evidence = work.evidence
    for model in work.graded_models:
        fit, network = whole_training(evidence, model), model.examination.network
        if not fit or not network or fit.was_cut or not evidence.data:
            continue
        progress = _progress(work, model.examination)
        if progress and progress[0] < 1:
            moves = [each.moved for each in counted_fits(evidence, model) if each.moved is not None]
            yield Attempt(model, network, fit, max(moves, default=None), *progress)


def _progress(work: Work, examination: Examination) -> tuple[float, bool] | None:
    """How far it has come on its training images, and whether it only guesses."""
    data, quality = work.evidence.data, examination.quality
    assert data
    if quality:
        if (value := quality.training.get(USUAL_METRIC[data.task])) is None:
            return None
        learned = skill_of(work, value, quality)
        return learned / USUAL_GOAL, learned < NO_SKILL
    training, rows = examination.training_accuracy, examination.confusion
    if training is None or not rows:
        return None
    target = work.assignment.shown_option("accuracy", "target")
    tolerance = work.assignment.shown_option("accuracy", "tolerance") or 0
    goal = skill_of(work, target) if target else USUAL_GOAL
    if goal <= 0 or (target and (examination.accuracy or 0) >= target - tolerance):
        return None
    # Naming the commonest class can score well, but only for that class.
    recalls = [row[at] / sum(row) for at, row in enumerate(rows) if sum(row)]
    chance, commonest = 1 / len(data.classes), max(map(sum, rows)) / sum(map(sum, rows))
    luck = min(LUCK, chance)
    guesses = sum(recalls) / len(recalls) < chance + luck and training < commonest + luck
    return 0 if guesses else skill_of(work, training) / goal, guesses


def usual_rate(fit: Fit) -> float | None:
    """None for an optimizer that we do not know."""
    name = fit.compilation.optimizer
    return ADAMS_RATE if name in ADAMS else USUAL_RATES.get(name)


def peak_rate(fit: Fit) -> float | None:
    """The highest that it really used. Older evidence has only the one that it was given."""
    used = [rate for rate in fit.rates if rate is not None]
    return max(used) if used else fit.compilation.learning_rate
