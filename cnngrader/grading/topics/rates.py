"""The learning rate: too high, too low, or spent before the training is."""

import math
from itertools import groupby

from cnngrader.common.phrases import counted, percent
from cnngrader.grading.fits import counted_fits, joined_history
from cnngrader.grading.learning import ADAMS, ADAMS_RATE, Attempt, attempts, peak_rate, usual_rate
from cnngrader.grading.registry import Advice, Harm, finding, is_explained
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Fit

DIVERGED = 3  # times both the lowest loss and that of guessing, which no noisy epoch reaches
SPENT, SPENT_EARLY = 0.01, 0.25  # of its peak; of the steps: sooner than anyone means it to end
HIGHEST_PEAK = 3  # times the usual rate: the most that is safe to advise
# Times the usual rate. The milder ones are blamed only on more evidence.
HIGH, FAR_TOO_HIGH, LOW, LOW_FOR_FINE_TUNING = 3, 25, 1 / 4, 1 / 200
# How far the weights moved, as a share of their length.
UNMOVED, HARDLY_MOVED, LITTLE_MOVED, THROWN = 1e-7, 0.15, 0.4, 0.5
MOSTLY_DEAD = 0.75  # of a layer's inputs: a sound network can lose half
FEWEST_STEPS = 100  # with fewer, weights move little at any rate


def falling_rate(work: Work, in_place_of: float = ADAMS_RATE, usual: float = ADAMS_RATE) -> str:
    """Advice to use a schedule. It starts above a low rate, or the model would learn less."""
    return work.wording.falling_rate(max(in_place_of, HIGHEST_PEAK * min(in_place_of, usual)))


def _change(fit: Fit, rate: float, to: float) -> str:
    varies = fit.compilation.learning_rate is None or len(set(fit.rates) - {None}) > 1
    return (
        f"{'Raise' if to > rate else 'Lower'} the {'peak ' * varies}learning rate of "
        f"`{fit.compilation.optimizer}` from {rate:.2g} to {to:.2g}."
    )


@finding("Training diverged", harm=Harm.BROKEN_TRAINING, about="rate")
def diverged(work: Work) -> Advice | None:
    evidence, data = work.evidence, work.evidence.data
    for model in work.graded_models:
        fits = [fit for fit in counted_fits(evidence, model) if fit.history.get("loss")]
        if not fits or not data:
            continue
        losses = joined_history(fits)["loss"]
        # A cross-entropy starts at that of guessing. Other losses have no scale but their own.
        guessing = math.log(len(data.classes)) if data.task == "classes" else abs(losses[0] or 0)
        usual = max(min(filter(None, losses), default=0), guessing)
        if losses[-1] is None:
            # It stays NaN, so the fit to look at is the one in which that began.
            fit = next(fit for fit in fits if fit.history["loss"][-1] is None)
            symptom = "Your loss became NaN"
        elif not (fit := fits[-1]).was_cut and losses[-1] > DIVERGED * usual:
            symptom = f"Your loss climbed to {losses[-1]:.3g}"
        else:
            continue
        rate, suits = peak_rate(fit), usual_rate(fit)
        if rate and suits and rate >= HIGH * suits:
            advice = _change(fit, rate, suits)
        else:
            advice = (
                "Check that the inputs are scaled and hold no NaN, and that the loss never takes "
                "the logarithm of 0. Then divide the learning rate by 10."
            )
        return Advice(
            f"{symptom}: the weights were thrown further off at each step instead of settling.",
            work.wording.locate(fit),
            advice,
        )
    return None


@finding("The learning rate is too high", harm=Harm.BROKEN_TRAINING, about="rate")
def learning_rate_too_high(work: Work) -> Advice | None:
    if any(each.id == "diverged" for each in work.findings):
        return None
    for attempt in attempts(work):
        fit, dead = attempt.fit, attempt.model.examination.dead_units
        rate, usual = peak_rate(fit), usual_rate(fit)
        if not rate or not usual or not attempt.is_far_short:
            continue
        if attempt.moved is not None and attempt.moved < THROWN and not fit.pretrained:
            continue
        has_died = dead is not None and dead.share >= MOSTLY_DEAD
        is_stuck = (attempt.is_at_chance or has_died) and not attempt.is_learning
        is_suspect = is_stuck and not attempt.penalized and not is_explained(work)
        if rate < usual * (HIGH if is_suspect else FAR_TOO_HIGH):
            continue
        message = (
            f"{_outcome(attempt)} Its learning rate of {rate:.2g} is {rate / usual:,.0f} times "
            f"what suits `{fit.compilation.optimizer}`, so each step overshoots."
        )
        if dead and has_died:
            message += (
                f" {dead.share:.0%} of the units that feed layer `{dead.layer}` have died, and "
                "give the same value for every image."
            )
        return Advice(message, work.wording.locate(fit), _change(fit, rate, usual))
    return None


@finding("The learning rate runs out early", harm=Harm.BROKEN_TRAINING, about="rate")
def learning_rate_spent(work: Work) -> Advice | None:
    wording = work.wording
    spent = [
        (fit, fit.rate_spent_after, f"{wording.schedule_unit}:")
        for _, fit in work.graded_fits
        if fit.rate_spent_after is not None
    ]
    # A rate that is lowered whenever the loss stalls also runs out when something else is wrong.
    for attempt in [] if is_explained(work) else attempts(work):
        fits = [] if attempt.dead else counted_fits(work.evidence, attempt.model)
        # A loop of fits is one schedule, and another cell may well start another.
        for stage in (list(stage) for _, stage in groupby(fits, key=lambda fit: fit.cell)):
            spent.append((stage[0], _spent_after(stage), f"{wording.drop_schedule} Instead,"))
    for fit, share, lead in spent:
        if share <= SPENT_EARLY:
            usual = usual_rate(fit) or ADAMS_RATE
            return Advice(
                "Your schedule takes the learning rate to almost nothing within the first "
                f"{percent(share)} of training, so the rest changes little.",
                wording.locate(fit),
                f"{lead} {falling_rate(work, usual, usual)}.",
            )
    return None


def _spent_after(fits: list[Fit]) -> float:
    """The share of the epochs after which the rate stays far under its peak."""
    rates = [rate for fit in fits for rate in fit.rates]
    peak = max(filter(None, rates), default=0)
    alive = [at for at, rate in enumerate(rates) if rate is None or rate >= SPENT * peak]
    # A step down to a hundredth, between fits, is how fine-tuning begins.
    return (alive[-1] + 1) / len(rates) if alive and not fits[0].pretrained else 1


@finding("The learning rate is too low", harm=Harm.BROKEN_TRAINING, about="rate")
def learning_rate_too_low(work: Work) -> Advice | None:
    if any(each.about == "rate" for each in work.findings):
        return None
    for attempt in attempts(work):
        fit, moved = attempt.fit, attempt.moved
        fits = counted_fits(work.evidence, attempt.model)
        rates, usual = [rate for each in fits if (rate := peak_rate(each))], usual_rate(fit)
        if not rates or not usual or moved is None or attempt.dead:
            continue
        rate = max(rates)
        if fit.pretrained:  # whose weights are not meant to move, and would hide those that do
            is_low, better = rate <= LOW_FOR_FINE_TUNING * usual and attempt.is_far_short, usual
        elif rate <= LOW * usual:
            is_low, better = moved < LITTLE_MOVED, usual
        else:  # where steps grow with the gradient, no one rate suits every network
            is_slow = UNMOVED < moved < HARDLY_MOVED and attempt.steps >= FEWEST_STEPS
            is_low = is_slow and fit.compilation.optimizer not in ADAMS and not is_explained(work)
            better = 10 * rate
        if is_low:
            distance = "under 0.1%" if moved < 0.001 else f"only {percent(moved)}"
            return Advice(
                f"{_outcome(attempt)} In {counted(attempt.steps, 'step')} at a learning rate of "
                f"{rate:.2g}, its weights moved by {distance} of their size.",
                work.wording.locate(fit),
                _change(fit, rate, better),
            )
    return None


def _outcome(attempt: Attempt) -> str:
    if attempt.is_at_chance:
        return "Your model does no better than guessing."
    return "Your model falls short even on its training images."
