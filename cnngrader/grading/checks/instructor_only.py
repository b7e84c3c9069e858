"""Stands in, in the students' copy of a rubric, for a check that they may not see."""

from cnngrader.grading.checks.registry import check
from cnngrader.grading.verdict import Ungraded, Verdict
from cnngrader.grading.work import Work


@check
def instructor_only(work: Work) -> Verdict:
    raise Ungraded("manual", "Only your instructor's copy of the rubric can judge this.")
