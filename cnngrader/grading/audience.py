"""What a student may see of a result."""

from cnngrader.records.result import Result


def for_student(result: Result) -> Result:
    """Without the notes for review, or the hidden criteria, whose points leave the totals too."""
    result = result.model_copy(update={"review": []})
    hidden = [criterion for criterion in result.criteria if criterion.hidden]
    if not hidden:
        return result
    points = sum(criterion.max_score for criterion in hidden)
    notice = f"Hidden criteria, worth {points:g} more points, are not shown or counted here."
    return result.model_copy(
        update={
            "criteria": [criterion for criterion in result.criteria if not criterion.hidden],
            "score": max(0, round(result.score - sum(criterion.score for criterion in hidden), 2)),
            "max_score": round(result.max_score - points, 2),
            "notices": [*result.notices, notice],
        }
    )
