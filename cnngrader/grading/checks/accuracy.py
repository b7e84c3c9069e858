"""Checks of what the examiner measured. No figure that the notebook printed or stored is used."""

from typing import Annotated

from pydantic import Field

from cnngrader.common.phrases import percent
from cnngrader.grading.accuracy import claim_is_true, measured
from cnngrader.grading.checks.registry import check
from cnngrader.grading.diagnoses.registry import most_harmful
from cnngrader.grading.terms import falling_rate
from cnngrader.grading.verdict import LeftOut, Ungraded, Verdict
from cnngrader.grading.work import Work

Fraction = Annotated[float, Field(ge=0, le=1)]
LEARNED = 0.55  # what counts as having learned, where the rubric has no target to go by
HARDER = "Make training harder with more dropout or stronger augmentation."


def ramp(value: float, zero_at: float, full_at: float) -> float:
    if full_at <= zero_at:
        return float(value >= full_at)
    return min(1.0, max(0.0, round((value - zero_at) / (full_at - zero_at), 9)))


@check
def accuracy(
    work: Work, *, target: Fraction, floor: Fraction, tolerance: Fraction = 0.01
) -> Verdict:
    """Full credit within `tolerance` of the target, falling steadily to none at `floor`."""
    found = measured(work).accuracy or 0
    credit = ramp(found, floor, target - tolerance)
    message = f"Your model scores {percent(found)} on images that it has not seen."
    if credit == 1 and found < target:
        message += " That is within the allowance for chance."
    elif credit < 1:
        message += f" Credit rises steadily from {percent(floor)} to {percent(target - tolerance)}"
        message += ", which is the target less an allowance for chance." if tolerance else "."
    explanation = most_harmful(work.findings)
    return Verdict(
        credit,
        message,
        expected=f"at least {percent(target)}",
        found=percent(found),
        next_step=explanation.advice if explanation else _last_points(work),
    )


def _last_points(work: Work) -> str:
    """For a model that falls short with nothing to be found wrong."""
    if rate := work.fit.compilation.learning_rate:
        return f"Let the learning rate fall, with no callback to change it: {falling_rate(rate)}."
    return "Train for half as many epochs again, with slightly stronger augmentation."


@check
def training_accuracy(
    work: Work,
    *,
    ceiling: Fraction,
    zero_at: Fraction,
    learned: Fraction | None = None,
    tolerance: Fraction = 0.01,
    gap: Fraction | None = None,
    gap_zero_at: Fraction = 0.2,
) -> Verdict:
    """Credit for not memorizing, in proportion to what the model has learned."""
    if work.evidence.mode == "submitted-model":
        raise LeftOut
    examination = measured(work)
    found, sealed = examination.training_accuracy, examination.accuracy or 0
    if found is None:
        raise Ungraded(
            "review", "What `fit` was given could not be sampled, so training accuracy is unknown."
        )
    below = ramp(-found, -zero_at, -(ceiling + tolerance))
    chance = 1 / len(examination.confusion or [0])
    enough = _accuracy_for_full_marks(work) if learned is None else learned
    halfway = (chance + enough) / 2
    # The longer a slope, the less a lucky seed is worth.
    learning = ramp(sealed, min(2 * chance, halfway) if learned is None else halfway, enough)
    plain, narrow = examination.plain_accuracy, 1.0
    if gap is not None and plain is not None:
        # However well it knows its training images, a model that meets the target is cured.
        narrow = ramp(sealed - min(plain, enough + gap), -gap_zero_at, -gap)
    message = (
        f"Measured as `fit` does it, your model scores {percent(found)} on its training images."
    )
    if below == 1 and found > ceiling:
        message += " That is over the ceiling, but within the allowance for chance."
    overfitting, explanation = work.finding("overfitting"), most_harmful(work.findings)
    next_step = overfitting.advice if overfitting else HARDER
    if narrow < 1:
        message += (
            f" With dropout and augmentation off it scores {percent(plain or 0)} on them, and "
            f"{percent(sealed)} on unseen ones, so it is still memorizing. A gap of up to "
            f"{percent(gap or 0)} costs nothing."
        )
    elif below < 1 and found - sealed > 0.1:
        message += (
            f" It scores {percent(sealed)} on unseen ones, so it has memorized rather than learned."
        )
    if learning < 1:
        goal = "the accuracy target" if learned is None else f"{percent(learned)} on new images"
        message += f" Staying under the ceiling counts in full once it reaches {goal}."
        if learning < min(below, narrow):
            next_step = explanation.advice if explanation else _last_points(work)
    return Verdict(
        min(below, narrow) * learning,
        message,
        f"below {percent(ceiling)}",
        percent(found),
        next_step,
    )


def _accuracy_for_full_marks(work: Work) -> float:
    for row in work.assignment.rows_using("accuracy"):
        return float(row.options["target"] - row.options["tolerance"])
    if work.assignment.rows_using("instructor_only"):  # a handout, whose target is secret
        raise Ungraded("quick", "This depends on a target that only your instructor has.")
    return LEARNED


@check
def reported_accuracy(work: Work, *, variable: str) -> Verdict:
    """The score in `variable` is the model's real one, be it good or bad."""
    claim = work.answer(variable).value
    advice = f"Set `{variable}` from what `evaluate` returns for this model on the held-out images."
    if isinstance(claim, bool) or not isinstance(claim, int | float):
        return Verdict(0, f"`{variable}` is not a number.", "one accuracy", next_step=advice)
    true = claim_is_true(work, claim)
    examination = work.examination
    real = percent(examination.served_test_accuracy or examination.accuracy or 0)
    message = (
        f"`{variable}` is the score that we measure too."
        if true
        else f"`{variable}` is {claim:.4g}, but the model scores {real}."
    )
    return Verdict(true, message, f"the measured score, {real}", f"{claim:.4g}", advice)
