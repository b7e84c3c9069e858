"""Turns one student's result into their reports and their row."""

from dataclasses import dataclass, replace
from pathlib import Path

from cnngrader.course.adjusting import adjusted
from cnngrader.course.graded import Mark, Row
from cnngrader.course.manual import ManualScores
from cnngrader.course.students import Student
from cnngrader.grading import publish
from cnngrader.result import CriterionResult, Result
from cnngrader.rubric import Assignment
from cnngrader.submission.ids import digest

STRANGER = "Nobody on the roster could be tied to this submission."
RESUBMITTED = "The work has changed since you gave it points. They still count: check them."


@dataclass(frozen=True)
class Marker:
    assignment: Assignment
    out: Path
    marks: dict[str, ManualScores]
    marked_before: dict[str, tuple[str, str]]

    def row(self, student: Student, result: Result, work: str = "") -> Row:
        """`work` is a digest of what was handed in."""
        entry = student.entry
        marks = self.marks.get(entry.id, ManualScores())
        if marks.days_late is None:
            marks = replace(marks, days_late=student.days_late)
        final = adjusted(result, marks, self.assignment, student)
        has_report = not student.missing or final.overridden or (self.out / entry.id).exists()
        if has_report:
            publish(final.model_copy(update={"review": []}), self.out)  # that goes in the row
        marked = self._marked(entry.id, marks, work)
        changed = bool(work and marked[1] != work)
        # A total set by hand leaves the hidden criteria out of the result, but not out of the row.
        criteria = {each.id: each for each in [*result.criteria, *final.criteria]}.values()
        ours = any(each.reason == "grader" for each in criteria) or not criteria
        return Row(
            entry=entry,
            name=student.name,
            status="missing" if student.missing and not final.overridden else final.status,
            score=final.score if final.status == "graded" else None,
            max_score=final.max_score,
            late=(entry.late or None) if marks.days_late is None else marks.days_late > 0,
            late_penalty=final.late_penalty,
            overridden=final.overridden,
            accuracy=final.metrics.accuracy,
            marks={each.id: _mark(each, marks) for each in criteria},
            findings={each.id: each.title for each in final.findings},
            message=final.message,
            review=final.review + [STRANGER] * student.stranger + [RESUBMITTED] * changed,
            trouble=ours and final.status == "incomplete",
            has_report=has_report,
            owners=list(student.owners),
            marked=marked,
        )

    def _marked(self, id: str, marks: ManualScores, work: str) -> tuple[str, str]:
        """The points given by hand, and the work that they were given for."""
        by_hand = marks.points or marks.total is not None
        points = digest(repr([sorted(marks.points.items()), marks.total])) if by_hand else ""
        earlier_points, earlier_work = self.marked_before.get(id, ("", ""))
        # First points were typed while the instructor looked at the work of the run before.
        if points and earlier_work and earlier_points in ("", points):
            return points, earlier_work
        return points, work


def _mark(criterion: CriterionResult, marks: ManualScores) -> Mark:
    return Mark(
        status=criterion.status,
        score=criterion.score,
        reason=criterion.reason,
        by_hand=criterion.id in marks.points,
        comment=criterion.comment,
        question=criterion.message if criterion.reason == "review" else "",
        written_answer=criterion.written_answer,
    )
