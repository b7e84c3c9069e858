"""Turns one student's result into their reports and their row."""

from dataclasses import dataclass, replace
from pathlib import Path

from cnngrader.classroom.adjusting import adjusted
from cnngrader.classroom.graded import Mark, Row
from cnngrader.classroom.history import RESUBMITTED, History
from cnngrader.classroom.manual import ManualScores, most_points
from cnngrader.classroom.students import Student
from cnngrader.pipeline import publish
from cnngrader.records.result import CriterionResult, Result
from cnngrader.records.rubric import Assignment

STRANGER = "Nobody on the roster could be tied to this submission."
SET_ASIDE = "This becomes a grade once your instructor has looked at it again."


@dataclass(frozen=True)
class Marker:
    assignment: Assignment
    out: Path
    marks: dict[str, ManualScores]
    histories: dict[str, History]

    def row(self, student: Student, result: Result, work: str) -> Row:
        """`work` is a digest of what was handed in."""
        entry = student.entry
        marks = self.marks.get(entry.id, ManualScores())
        if marks.days_late is None:
            marks = replace(marks, days_late=student.days_late)
        possible = most_points(self.assignment)
        history = self.histories.get(entry.id, History()).then(marks, work, possible)
        outdated = history.outdated(marks, possible)
        marks = marks.without(outdated)
        final = adjusted(result, marks, self.assignment, student)
        if outdated and not final.overridden and final.status == "graded":
            final = final.model_copy(update={"status": "incomplete", "message": SET_ASIDE})
        has_report = not student.missing or final.overridden or (self.out / entry.id).exists()
        if has_report:
            publish(final, self.out)
        changed = any(map(history.is_resubmitted, marks.points))
        notes = [*outdated.values(), *[STRANGER] * student.stranger, *[RESUBMITTED] * changed]
        # A total set by hand leaves the hidden criteria out of the result, but not out of the row.
        criteria = {each.id: each for each in [*result.criteria, *final.criteria]}.values()
        ours = any(each.reason == "grader" for each in criteria) or not criteria
        return Row(
            entry=entry,
            name=student.name,
            status="missing" if student.missing and not final.overridden else final.status,
            score=final.score if final.status == "graded" else None,
            so_far=final.score if final.status == "incomplete" and final.criteria else None,
            max_score=final.max_score,
            late=(entry.late or None) if marks.days_late is None else marks.days_late > 0,
            late_penalty=final.late_penalty,
            overridden=final.overridden,
            accuracy=final.metrics.accuracy,
            marks={each.id: _mark(each, marks) for each in criteria},
            findings={each.id: each.title for each in final.findings},
            message=final.message,
            review=[*final.review, *notes],
            trouble=ours and final.status == "incomplete",
            has_report=has_report,
            owners=list(student.owners),
            history=history,
        )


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
