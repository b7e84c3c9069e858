"""Applies the rubric, row by row. One cause gives one failure, and its dependants are blocked."""

import math
import traceback
from collections.abc import Iterable
from typing import Any

from cnngrader.common.places import CHECKS_FILE
from cnngrader.grading import causes
from cnngrader.grading.choice import work_for
from cnngrader.grading.retry_policy import machine_fault
from cnngrader.grading.verdict import LeftOut, Missing, Ungraded, Verdict
from cnngrader.grading.work import Work
from cnngrader.records.result import CriterionResult, Reason, Status
from cnngrader.records.rubric import Criterion

SEE_DOCTOR = "Run `cnngrader doctor` on the grading machine, and grade again."
WITHHELD = "This is not right yet. The expected value is withheld for this criterion."


def judge_all(work: Work) -> list[CriterionResult]:
    results: dict[str, CriterionResult] = {}
    carriers: dict[str, CriterionResult] = {}  # the criterion that failed for each cause
    for row in work.assignment.criteria:
        try:
            results[row.id] = _judge(row, work_for(row, work), results)
        except LeftOut:
            continue
        except Ungraded as open_:
            results[row.id] = _result(
                row,
                "ungraded",
                str(open_),
                reason=open_.reason,
                next_step=open_.next_step,
                written_answer=open_.written_answer,
            )
        except Missing as missing:
            if carrier := carriers.get(missing.cause):
                results[row.id] = _result(
                    row,
                    "blocked",
                    f"This cannot be judged either. {missing}",
                    blocked_by=carrier.id,
                    is_missing=True,
                )
            else:
                results[row.id] = _result(
                    row, "failed", str(missing), next_step=missing.next_step, is_missing=True
                )
                if not row.hidden:
                    carriers[missing.cause] = results[row.id]
        except Exception as error:
            reason = type(error).__name__ + ("" if row.withhold_expected else f": {error}")
            message = (
                f"The check itself failed{_place(error, row)}, which is not your fault: `{reason}`."
            )
            results[row.id] = _result(row, "ungraded", message, reason="grader")
    if fault := machine_fault(work.evidence):
        why = f"The grading machine failed, which is not your fault: `{fault.replace('`', '')}`."
        return reopened(results.values(), "grader", why, SEE_DOCTOR)
    if fault := causes.probe_fault(work.evidence):
        return reopened(results.values(), "grader", fault)
    return list(results.values())


def reopened(
    criteria: Iterable[CriterionResult], reason: Reason, why: str, next_step: str = ""
) -> list[CriterionResult]:
    """What was earned in full stands. Any loss may come from the same cause, so it is left open."""
    open_: dict[str, Any] = {"status": "ungraded", "reason": reason, "score": 0, "message": why}
    open_ |= {
        "expected": "",
        "found": "",
        "next_step": next_step,
        "blocked_by": None,
        "is_missing": False,
    }
    return [
        row if row.status == "passed" or row.is_open_as_asked else row.model_copy(update=open_)
        for row in criteria
    ]


def _judge(row: Criterion, work: Work, earlier: dict[str, CriterionResult]) -> CriterionResult:
    if work.evidence.trouble:
        message = f"The grader could not finish: `{work.evidence.trouble}`."
        raise Ungraded("grader", message, SEE_DOCTOR)
    if lacking := work.lacks(row):
        raise Ungraded("grader", f"`{lacking}` was not collected when this ran. Run it again.")
    verdict = row.check(work, **row.options)
    if not isinstance(verdict, Verdict):
        if verdict not in (True, False):  # NumPy's are equal to these
            raise TypeError(f"it returned {verdict!r:.40}, and not a Verdict, True or False")
        verdict = Verdict(bool(verdict), "This is right." if verdict else "This is not right yet.")
    if not math.isfinite(verdict.credit):
        raise ValueError("its credit is not a number")
    for required in (earlier[id] for id in row.requires if id in earlier):
        if required.status in ("failed", "blocked"):
            return _blocked(row, earlier.get(required.blocked_by or "", required))
    credit = min(1.0, max(0.0, float(verdict.credit)))
    if credit < 1 and not row.answer:
        named = work.role is not None
        causes.rule_out_lost_training(work.evidence, work.assignment, work.chosen, named=named)
    status: Status = "passed" if credit == 1 else "partial" if credit > 0 else "failed"
    # Rounding must not turn a near miss into full marks.
    points = row.points if credit == 1 else math.floor(row.points * credit * 10 + 1e-9) / 10
    if row.withhold_expected:
        return _result(
            row,
            status,
            "This is right." if credit == 1 else WITHHELD,
            points,
            found=str(verdict.found),
        )
    details = {"expected": str(verdict.expected), "found": str(verdict.found)}
    return _result(
        row,
        status,
        verdict.message,
        points,
        next_step=verdict.next_step if credit < 1 else "",
        **details,
    )


def _place(error: Exception, row: Criterion) -> str:
    """For the author of a check."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename.endswith(CHECKS_FILE)]
    return f" in line {lines[-1]} of {CHECKS_FILE}" if row.is_own and lines else ""


def _blocked(row: Criterion, cause: CriterionResult) -> CriterionResult:
    if cause.hidden:
        return _result(row, "blocked", "This depends on a hidden criterion that was not met.")
    return _result(
        row,
        "blocked",
        f"This cannot count until “{cause.title}” is put right.",
        blocked_by=cause.id,
        is_missing=cause.is_missing,
    )


def _result(
    row: Criterion, status: Status, message: str, score: float = 0, **details: Any
) -> CriterionResult:
    return CriterionResult(
        id=row.id,
        title=row.title,
        status=status,
        score=score,
        max_score=row.points,
        message=message,
        hidden=row.hidden,
        **details,
    )
