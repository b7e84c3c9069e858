"""The accuracy that the examiner measured, or why there is none to rely on."""

import math

from cnngrader.grading.causes import ended_its_training, from_error
from cnngrader.grading.errors import explain
from cnngrader.grading.verdict import Missing, Ungraded
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Examination
from cnngrader.records.slowness import let_it_run, too_slow


def measured(work: Work) -> Examination:
    """The examination of a model whose accuracy is known and can be relied on."""
    evidence = work.evidence
    if evidence.mode == "quick":
        ended = [
            explain(error, evidence)
            for error in evidence.errors
            if error.halt and error.would_train
        ]
        raise Ungraded("quick", "Accuracy is not graded in quick mode.", *ended[:1])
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
        # Every fit after the one that was too slow is cut as well.
        timed = next((fit.estimate for fit in evidence.fits if fit.ending == "too-slow"), None)
        raise Ungraded("grader", too_slow(timed), let_it_run(timed))
    elif smuggled := work.finding("weights-not-trained"):
        raise Ungraded(
            "review",
            f"{smuggled.message} A person will decide what its accuracy is worth.",
            smuggled.advice,
        )
    elif error := ended_its_training(evidence, work.model):
        raise from_error(evidence, work.assignment, error)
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


def claim_is_true(work: Work, claim: float) -> bool:
    """Whether a reported score, as a fraction or a percentage, is the one that we measured."""
    examination, data = measured(work), work.evidence.data
    assert data
    claim, sealed = claim / 100 if claim > 1 else claim, examination.accuracy or 0
    if not 0 <= claim <= 1:
        return False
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
    return abs(claim - sealed) <= 0.007 + 3.5 * error or (
        served is not None and abs(claim - served) <= 0.007
    )
