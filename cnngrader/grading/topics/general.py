"""Checks with no topic of their own."""

from typing import Annotated

from pydantic import AfterValidator

from cnngrader.grading.blame import Ungraded
from cnngrader.grading.registry import Verdict, check, for_any_model, known_findings, most_harmful
from cnngrader.grading.topics.accuracy import underfits
from cnngrader.grading.topics.augmentation import is_augmented, measured_augmentations
from cnngrader.grading.work import Work

# With one of its models missing, a comparison has not avoided these.
ABOUT_A_COMPARISON = {
    *("model-not-fresh", "confounded-comparison", "claim-mismatch"),
    *("augmentation-too-strong", "augmentation-frozen", "augmentation-unused"),
}


def _known_finding(id: str) -> str:
    if id not in known_findings():
        raise ValueError(f"there is no finding called {id!r}")
    return id


@check
@for_any_model(lambda options: ABOUT_A_COMPARISON.isdisjoint(options["findings"]))
def avoids(
    work: Work, *, findings: list[Annotated[str, AfterValidator(_known_finding)]]
) -> Verdict:
    """Points for the absence of findings. A model that is never trained has not avoided them."""
    if work.assignment.dataset:
        work.content(work.feed)  # raises if there was no training to look at
    elif work.assignment.has_model:
        _ = work.network
    found = [each for id in findings if (each := work.finding(id)) and not each.excused]
    if "underfitting" in findings and not found and underfits(work):  # it gave way to its cause
        found = list(filter(None, [most_harmful(work.findings)]))
    if not found:
        if "augmentation-too-strong" in findings and is_augmented(work.evidence, work.model):
            measured_augmentations(work)  # raises if its strength is not known
        return Verdict(1, "We found nothing wrong here.")
    message = " ".join(each.message for each in found)
    return Verdict(
        0, message, found="; ".join(each.title for each in found), next_step=found[0].advice
    )


@check
def instructor_only(work: Work) -> Verdict:
    """Stands in, in the students' copy of a rubric, for a check that they may not see."""
    raise Ungraded("manual", "Only your instructor's copy of the rubric can judge this.")
