"""Stands in, in the students' copy of a rubric, for a check that they may not see."""

from cnngrader.checks.registry import check
from cnngrader.facts.verdict import Ungraded, Verdict
from cnngrader.facts.work import Work


@check
def instructor_only(work: Work) -> Verdict:
    raise Ungraded("manual", "Only your instructor's copy of the rubric can judge this.")
