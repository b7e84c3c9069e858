"""Checks of how the work was done."""

from typing import Annotated

from pydantic import AfterValidator

from cnngrader.grading.checks.pipeline import content_of
from cnngrader.grading.checks.registry import check, for_any_model
from cnngrader.grading.diagnoses.registry import known_diagnoses
from cnngrader.grading.verdict import Verdict
from cnngrader.grading.work import Work

# With one of its models missing, a comparison has not avoided these.
ABOUT_A_COMPARISON = {
    *("model-not-fresh", "confounded-comparison", "claim-mismatch"),
    *("augmentation-too-strong", "augmentation-frozen", "augmentation-unused"),
}


def _known_finding(id: str) -> str:
    if id not in known_diagnoses():
        raise ValueError(f"there is no finding called {id!r}")
    return id


@check
@for_any_model(lambda options: ABOUT_A_COMPARISON.isdisjoint(options["findings"]))
def avoids(
    work: Work, *, findings: list[Annotated[str, AfterValidator(_known_finding)]]
) -> Verdict:
    """Points for the absence of findings. A model that is never trained has not avoided them."""
    if work.assignment.dataset:
        content_of(work.feed)
    elif work.assignment.has_model:
        _ = work.network
    found = [finding for id in findings if (finding := work.finding(id)) and not finding.excused]
    if not found:
        return Verdict(1, "We found nothing wrong here.")
    message = " ".join(finding.message for finding in found)
    return Verdict(
        0, message, found="; ".join(finding.title for finding in found), next_step=found[0].advice
    )
