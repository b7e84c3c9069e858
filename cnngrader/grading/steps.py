"""The next steps: what to do first, and what to leave unsaid until then.

Criteria and findings each offer a step. Those about one subject would repeat or contradict each
other, so the most urgent speaks for them all, and carries all their points.
"""

from collections import defaultdict
from typing import NamedTuple

from cnngrader.common.text import split_code
from cnngrader.grading.registry import Harm
from cnngrader.records.result import CriterionResult, Finding

NEXT_STEPS = 3
ERROR, NO_CAUSE = 0, max(Harm) + 1  # ranks, on either side of every `Harm`


class _Step(NamedTuple):
    text: str
    subject: str
    rank: int  # the more basic its cause, the lower
    points: float


def next_steps(criteria: list[CriterionResult], findings: list[Finding]) -> list[str]:
    """By cause first: errors, misread data, broken training, a poor fit. Then by points."""
    shown = [row for row in criteria if not row.hidden]
    causes = {each.advice: _of_finding(each) for each in findings if each.advice}
    offered = [_of_criterion(row, shown, causes) for row in shown if row.next_step]
    subjects: defaultdict[str, list[_Step]] = defaultdict(list)
    for step in (*offered, *causes.values()):
        subjects[step.subject].append(step)
    steps = sorted(map(_speaking_for, subjects.values()), key=_urgency)
    fixes = {code for step in steps if step.rank == ERROR for code in _code_in(step)}
    fresh = (s for s in steps if s.rank == ERROR or not _code_in(s) or _code_in(s) - fixes)
    said: list[str] = []
    for step in fresh:
        if not any(step.text in earlier for earlier in said):
            said.append(step.text)
    return said[:NEXT_STEPS]


def said_once(criteria: list[CriterionResult], findings: list[Finding]) -> list[CriterionResult]:
    """Where several criteria have one piece of advice, the later ones only point to it."""
    advice = {finding.advice for finding in findings}
    first: dict[str, CriterionResult] = {}

    def shortened(row: CriterionResult) -> CriterionResult:
        if row.hidden or not row.next_step or not (row.about or row.next_step in advice):
            return row
        if (earlier := first.setdefault(row.next_step, row)) is row:
            return row
        pointer = f"The step for “{earlier.title}” helps here too."
        return row.model_copy(update={"next_step": pointer, "same_step_as": earlier.id})

    return list(map(shortened, criteria))


def at_stake(criterion: CriterionResult, criteria: list[CriterionResult]) -> float:
    """The points that it lost, and those of the criteria that it blocks."""
    held_up = sum(other.max_score for other in criteria if other.blocked_by == criterion.id)
    return criterion.lost + held_up


def _of_finding(finding: Finding) -> _Step:
    return _Step(finding.advice, finding.about or finding.advice, finding.harm or NO_CAUSE, 0)


def _of_criterion(
    row: CriterionResult, shown: list[CriterionResult], causes: dict[str, _Step]
) -> _Step:
    points = at_stake(row, shown)
    text = next((each for each in shown if each.id == row.same_step_as), row).next_step
    if row.error and row.status != "ungraded":
        return _Step(text, f"error {row.error}", ERROR, points)
    step = causes.get(text) or _Step(text, row.about or text, NO_CAUSE, points)
    is_cause = any(other.blocked_by == row.id for other in shown)
    rank = min(step.rank, Harm.BROKEN_TRAINING) if is_cause else step.rank
    return step._replace(rank=rank, points=points)


def _code_in(step: _Step) -> set[str]:
    """A step whose every line of code is in an error's fix would only repeat that."""
    return {part for part, is_code in split_code(step.text) if is_code and not part.isidentifier()}


def _urgency(step: _Step) -> tuple[int, float, int]:
    """A poor fit that costs nothing, as in an experiment's baseline, causes nothing."""
    is_free = step.rank == Harm.POOR_FIT and not step.points
    return NO_CAUSE if is_free else step.rank, -step.points, step.rank


def _speaking_for(steps: list[_Step]) -> _Step:
    """What is not started yet is best done in the assignment's order."""
    is_ordered = steps[0].subject == "unstarted"
    first = steps[0] if is_ordered else min(steps, key=lambda step: (step.rank, -step.points))
    return first._replace(points=sum(step.points for step in steps))
