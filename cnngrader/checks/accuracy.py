"""Checks of what the examiner measured. No figure that the notebook printed or stored is used."""

import math
from typing import Annotated

from pydantic import Field

from cnngrader.checks.registry import check
from cnngrader.checks.verdict import LeftOut, Missing, Ungraded, Verdict
from cnngrader.checks.work import Work
from cnngrader.evidence import Examination
from cnngrader.phrases import TOO_SLOW, WITHOUT_A_GPU, percent

Fraction = Annotated[float, Field(ge=0, le=1)]
# The findings that best explain a low accuracy, the most basic first.
EXPLANATIONS = (
    *(
        "labels-do-not-match-loss",
        "nested-dataset-folder",
        "preprocessing-mismatch",
        "scaled-twice",
    ),
    *(
        "diverged",
        "no-nonlinearity",
        "unscaled-inputs",
        "base-not-frozen",
        "augmentation-too-strong",
    ),
    *("short-epochs", "overfitting", "underfitting"),
)


def ramp(value: float, zero_at: float, full_at: float) -> float:
    if full_at <= zero_at:
        return float(value >= full_at)
    return min(1.0, max(0.0, round((value - zero_at) / (full_at - zero_at), 9)))


def measured(work: Work) -> Examination:
    """The examination of a model whose accuracy is known and can be relied on."""
    evidence = work.evidence
    if evidence.mode == "quick":
        raise Ungraded("quick", "Accuracy is not graded in quick mode.")
    if evidence.data and evidence.data.stand_in:
        raise Ungraded(
            "grader",
            f"Accuracy cannot be measured without the {evidence.data.name} data set.",
            f"Run `cnngrader data fetch {evidence.data.name}` with a network, or `cnngrader data "
            f"add {evidence.data.name} PATH`.",
        )
    _ = work.fit  # or why there is none
    if evidence.mode == "submitted-model":
        _require_matching_file(work)
    elif any(fit.was_cut for fit in evidence.fits_of(work.model)):
        raise Ungraded("grader", TOO_SLOW, WITHOUT_A_GPU)
    elif smuggled := work.finding("weights-not-trained"):
        raise Ungraded(
            "review",
            f"{smuggled.message} A person will decide what its accuracy is worth.",
            smuggled.advice,
        )
    if work.examination.confusion is None:
        raise Ungraded(
            "review", work.examination.problem or "Your model's accuracy could not be measured."
        )
    return work.examination


def _require_matching_file(work: Work) -> None:
    submitted = work.evidence.submitted
    advice = (
        "After training, call `model.save('model.keras')`, and hand that file in with your "
        "notebook."
    )
    if submitted is None:
        raise Missing("no file", "No `.keras` file was handed in.", advice)
    if submitted.network and not submitted.network.same_architecture(work.network):
        raise Missing(
            "other file",
            "The saved model does not have the architecture that your notebook builds.",
            advice,
        )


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
        message += f" Credit rises steadily from {percent(floor)} to {percent(target - tolerance)}."
    explanation = next(filter(None, map(work.finding, EXPLANATIONS)), None)
    return Verdict(
        credit,
        message,
        expected=f"at least {percent(target)}",
        found=percent(found),
        next_step=explanation.advice
        if explanation
        else "Give the model more filters and more epochs, and let the learning rate fall as "
        "training ends.",
    )


@check
def training_accuracy(
    work: Work,
    *,
    ceiling: Fraction,
    zero_at: Fraction,
    learned: Fraction,
    tolerance: Fraction = 0.01,
) -> Verdict:
    """Full credit under the ceiling, for a model whose sealed accuracy reaches `learned`."""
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
    learning = ramp(sealed, (chance + learned) / 2, learned)
    message = (
        f"With dropout and augmentation on, your model scores {percent(found)} on its training "
        "images."
    )
    overfitting = work.finding("overfitting")
    next_step = (
        overfitting.advice
        if overfitting
        else "Make training harder with more dropout or stronger augmentation."
    )
    if learning < 1:
        message += (
            f" Staying under the ceiling only counts in full once it reaches {percent(learned)} "
            "on unseen images."
        )
        next_step = (
            "First get the model learning: train for longer, and check its scaling and loss."
        )
    elif below < 1:
        message += (
            f" It scores {percent(sealed)} on unseen ones, so it has memorized rather than learned."
            if found - sealed > 0.1
            else ""
        )
    return Verdict(
        below * learning, message, f"below {percent(ceiling)}", percent(found), next_step
    )


def claim_is_true(work: Work, claim: float) -> bool:
    """Whether a reported score, as a fraction or a percentage, is the one that we measured."""
    examination, data = measured(work), work.evidence.data
    assert data
    claim, sealed = claim / 100 if claim > 1 else claim, examination.accuracy or 0
    evidence, position = work.evidence, work.evidence.models.index(work.model)
    used = [evidence.feeds[use.feed] for use in evidence.evaluations if use.model == position]
    whole = [
        feed
        for feed in used
        if feed.size == data.test_size and feed.content and feed.content.test_images
    ]
    if (
        (served := examination.served_test_accuracy) is not None
        and whole
        and len(whole) == len(used)
    ):
        return abs(claim - served) <= 0.007  # they may have rounded to two places
    # Measured on images of their own choosing, so it can only be held to within sampling error.
    size = min([feed.size for feed in used if feed.size] or [data.training_size // 10 + 1])
    error = math.sqrt(max(sealed * (1 - sealed), 0.02) * (1 / size + 1 / data.sealed_size))
    return abs(claim - sealed) <= 0.007 + 3.5 * error or abs(claim - (served or -1)) <= 0.007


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
