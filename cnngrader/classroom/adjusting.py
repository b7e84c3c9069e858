"""The instructor's last word on a result: points, comments, lateness and the total."""

import math
from collections.abc import Iterator

from cnngrader.classroom.manual import TOTAL, ManualScores
from cnngrader.classroom.students import Student
from cnngrader.common.phrases import counted, points, some_of
from cnngrader.grading.score import with_criteria
from cnngrader.records.result import CriterionResult, Result
from cnngrader.records.rubric import Assignment, LatePolicy

HOW_LATE = "This is marked as late. It becomes a grade once your instructor has said by how long."


def adjusted(
    result: Result, marks: ManualScores, assignment: Assignment, student: Student
) -> Result:
    if result.criteria and (marks.points or marks.comments):
        result = with_criteria(result, [_marked(each, marks) for each in result.criteria])
    result = result.model_copy(
        update={"remarks": [*filter(None, map(marks.comments.get, ("", TOTAL)))]}
    )
    unused = marks.points.keys() - {each.id for each in result.criteria}
    if marks.total is not None:
        return _with_total(result, marks.total, assignment.max_score)
    if unused and not student.missing:
        note = f"Your points for {', '.join(sorted(unused))} are not used. Give a `total` instead."
        result.review = [*result.review, note]
    result.review = [*result.review, *_still_blocked(result, marks)]
    if result.criteria:
        _charge_lateness(result, marks, assignment.late, student)
    return result


def _marked(criterion: CriterionResult, marks: ManualScores) -> CriterionResult:
    criterion = criterion.model_copy(update={"comment": marks.comments.get(criterion.id, "")})
    if (given := marks.points.get(criterion.id)) is None:
        return criterion
    if criterion.status == "ungraded":
        criterion.message, criterion.next_step = "Marked by your instructor.", ""
    elif given != criterion.score:
        criterion.message = (
            f"Your instructor changed this from {points(criterion.score)} to "
            f"{counted(given, 'point')}. The grader had said: {criterion.message}"
        )
    criterion.score, criterion.reason, criterion.blocked_by = given, None, None
    criterion.status = "partial" if given else "failed"
    if given == criterion.max_score:
        criterion.status, criterion.next_step = "passed", ""
    return criterion


def _still_blocked(result: Result, marks: ManualScores) -> Iterator[str]:
    """Nothing says what a blocked criterion would have earned, so a person must."""
    for id in (id for id, given in marks.points.items() if given):
        if blocked := some_of(each.id for each in result.criteria if each.blocked_by == id):
            yield f"You gave points for {id}, but what it blocked still has 0: {blocked}."


def _with_total(result: Result, total: float, possible: float) -> Result:
    remark = f"Your instructor set your total to {counted(total, 'point')}."
    return result.model_copy(
        update={
            "status": "graded",
            "score": total,
            "max_score": possible,  # even in a mode that leaves a criterion out
            "overridden": True,
            "message": "" if result.criteria else result.message,
            "remarks": [*result.remarks, remark],
            # The total is shown whole, so there are no hidden points to take out of it.
            "criteria": [each for each in result.criteria if not each.hidden],
        }
    )


def _charge_lateness(
    result: Result, marks: ManualScores, policy: LatePolicy, student: Student
) -> None:
    days, extension = marks.days_late, marks.extension or 0
    # Neither says by how long, and only the LMS's own mark is certain.
    marked_late, seems_late = student.entry.late, any(owner.seems_late for owner in student.owners)
    if not ((marked_late or seems_late) if days is None else days):
        return
    if extension >= (math.inf if days is None else days):
        result.remarks.append("Your extension covers your late hand-in, so nothing is taken off.")
        return
    if not (policy.percent or policy.percent_per_day):
        return
    if days is None and (policy.percent_per_day or extension or not marked_late):
        result.status, result.message = "incomplete", result.message or HOW_LATE
        result.review = [
            *result.review,
            "Late by an unknown time. Fill in its `days late` in manual-scores.csv.",
        ]
        return
    begun = math.ceil(round((days or 0) - extension, 6))
    percent = min(policy.max_percent, policy.percent + policy.percent_per_day * begun)
    penalty = round(result.max_score * percent / 100, 2)
    result.late_penalty = min(result.score, penalty)
    result.score = round(result.score - result.late_penalty, 2)
    late = "late" if days is None else f"{counted(begun, 'day')} late"
    result.remarks.append(
        f"This was {late}{', after your extension' if extension else ''}. That costs "
        f"{points(percent)}% of the points possible, which is {counted(penalty, 'point')}."
    )
