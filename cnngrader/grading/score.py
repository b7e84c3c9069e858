"""Scores evidence against a rubric: choose the model, look for findings, judge each criterion.

One cause gives one failure. The other criteria that it affects are blocked, and point to that one.
An error fails none: all that it affects are blocked, and point to the error.
"""

import logging
import math
import traceback
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from cnngrader.common.places import CHECKS_FILE
from cnngrader.grading import blame, commentary
from cnngrader.grading.blame import LeftOut, Missing, Ungraded
from cnngrader.grading.choice import choose, work_for
from cnngrader.grading.errors import costliest_first, failed_statements, with_crashes
from cnngrader.grading.exhibits import exhibits, model_summaries
from cnngrader.grading.frameworks import WORDINGS
from cnngrader.grading.registry import Verdict, diagnose
from cnngrader.grading.steps import next_steps, said_once
from cnngrader.grading.topics.metrics import result_metrics
from cnngrader.grading.trials import judge_trial, on_public_cases
from cnngrader.grading.unfinished import Unfinished, left_unfinished, sound_findings
from cnngrader.grading.work import NEEDS_A_RUN, Work
from cnngrader.records.evidence import Evidence
from cnngrader.records.exhibits import Exhibits
from cnngrader.records.result import CriterionResult, Finding, Reason, Result, Status
from cnngrader.records.rubric import Assignment, Criterion

SEE_DOCTOR = "Run `cnngrader doctor` on the grading machine, and grade again with `--verbose`."
WITHHELD = "This is not right yet. The expected value is withheld for this criterion."


def score(assignment: Assignment, evidence: Evidence, id: str) -> Result:
    """The instructor's view, hidden criteria included."""
    if assignment.notebooks:
        return _joined(assignment, evidence, id)
    work, why = choose(Work(assignment, evidence))
    work = diagnose(work)
    unfinished = left_unfinished(work)
    criteria, crashes = with_crashes(work, judge_all(work, unfinished))
    work = replace(work, findings=sound_findings(work, unfinished))
    criteria = said_once(criteria, work.findings)
    result = Result(
        assignment=assignment.name,
        title=assignment.title,
        id=id,
        file_name=evidence.file_name,
        status="incomplete",
        score=0,
        max_score=0,
        findings=_weighed(work, criteria),
        metrics=result_metrics(work),
        notices=[*commentary.notices(work), *on_public_cases(work)],
        review=[*commentary.review(work, criteria), *on_public_cases(work)],
        errors=[*failed_statements(evidence), *crashes],
        models=list(model_summaries(work, why)),
        mode=evidence.mode,
        confined=evidence.confined,
        device=evidence.device,
        data=f"{evidence.data.name}, {evidence.data.copy_name}" if evidence.data else "",
        seconds=evidence.seconds,
        exhibits=exhibits(work),
    )
    return with_criteria(result, criteria)


def _weighed(work: Work, criteria: list[CriterionResult]) -> list[Finding]:
    """In a model that has met its targets, nothing that happened here is a cause of anything."""
    rows = {row.id for name in ("accuracy", "metric") for row in work.assignment.rows_using(name)}
    if {row.status for row in criteria if row.id in rows and not row.hidden} == {"passed"}:
        return [
            each if each.excused else each.model_copy(update={"harm": 0}) for each in work.findings
        ]
    return work.findings


def _joined(assignment: Assignment, evidence: Evidence, id: str) -> Result:
    """One result for several notebooks. Its metrics are those of the last that has a model."""
    results = [_score_notebook(part, evidence, id) for part in assignment.parts]
    shown = max(reversed(results), key=lambda each: (bool(each.models), bool(each.device)))
    judged = {row.id: row for each in results for row in each.criteria}
    lists = {
        name: [item for each in results for item in getattr(each, name)]
        for name in ("findings", "errors", "models", "notices", "review")
    }
    lists |= {name: list(dict.fromkeys(lists[name])) for name in ("notices", "review")}
    drawn = Exhibits(
        models=[model for each in results for model in each.exhibits.models],
        absent=[role for each in results for role in each.exhibits.absent],
        cells=evidence.cells,
    )
    whole = {"file_name": evidence.file_name, "seconds": evidence.seconds, "exhibits": drawn}
    criteria = [judged[row.id] for row in assignment.criteria if row.id in judged]
    return with_criteria(shown.model_copy(update=whole | lists), criteria)


def _score_notebook(part: Assignment, evidence: Evidence, id: str) -> Result:
    if own := evidence.parts.get(str(part.part)):
        cells = [cell for cell in evidence.cells if cell.notebook == part.part]
        return score(part, own.model_copy(update={"cells": cells}), id)
    if not evidence.parts:  # nothing was run, or it was read for a rubric of other notebooks
        unread = "it was read for other notebooks, so give it again" if evidence.cells else None
        return score(part, evidence.model_copy(update={"trouble": evidence.trouble or unread}), id)
    message, step = (
        f"There is no `{part.file_name}`.",
        "Hand in all notebooks, in one folder or zip.",
    )
    rows = [
        _result(row, "failed", message, next_step=step, is_missing=True) for row in part.criteria
    ]
    return with_criteria(unreadable(part, id, "").model_copy(update={"review": [message]}), rows)


def with_criteria(result: Result, criteria: list[CriterionResult]) -> Result:
    """The result with these criteria, and the totals, status and next steps that follow."""
    open_ = [criterion for criterion in criteria if criterion.status == "ungraded"]
    unexpected = [criterion for criterion in open_ if criterion.is_open_unasked]
    return result.model_copy(
        update={
            "criteria": criteria,
            "score": round(sum(criterion.score for criterion in criteria), 2),
            "max_score": round(sum(criterion.max_score for criterion in criteria), 2),
            "status": "incomplete" if open_ else "graded",
            "message": next((c.message for c in unexpected or open_ if not c.hidden), ""),
            "errors": costliest_first(result.errors, criteria),
            "next_steps": next_steps(criteria, result.findings),
        }
    )


def unreadable(assignment: Assignment, id: str, message: str) -> Result:
    return Result(
        assignment=assignment.name,
        title=assignment.title,
        id=id,
        status="unreadable",
        score=0,
        max_score=assignment.max_score,
        message=message,
    )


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


def judge_all(work: Work, unfinished: Sequence[Unfinished] = ()) -> list[CriterionResult]:
    results: dict[str, CriterionResult] = {}
    first_failures: dict[str, CriterionResult] = {}  # by cause
    for row in work.assignment.criteria:
        try:
            results[row.id] = _judge(row, work_for(row, work), results)
            results[row.id] = _charged_to_errors(results[row.id], row, unfinished)
        except LeftOut:
            continue
        except Ungraded as open_:
            results[row.id] = _result(
                row,
                "ungraded",
                str(open_),
                reason=open_.reason,
                next_step=open_.next_step
                if open_.error
                else _addressed(open_.reason, open_.next_step),
                written_answer=open_.written_answer,
                error=open_.error,
            )
        except Missing as missing:
            if missing.error:
                results[row.id] = _result(
                    row,
                    "blocked",
                    str(missing),
                    next_step=missing.next_step,
                    error=missing.error,
                    is_missing=True,
                )
            elif first := first_failures.get(missing.cause):
                results[row.id] = _result(
                    row,
                    "blocked",
                    f"This cannot be judged either. {missing}",
                    blocked_by=first.id,
                    is_missing=True,
                )
            else:
                results[row.id] = _result(
                    row,
                    "failed",
                    str(missing),
                    next_step=missing.next_step,
                    is_missing=True,
                    about="unstarted" if missing.cause == "no model" else "",
                )
                if not row.hidden:
                    first_failures[missing.cause] = results[row.id]
        except Exception as error:
            logging.getLogger(__name__).debug("`%s` failed", row.id, exc_info=True)
            reason = type(error).__name__ + ("" if row.withhold_expected else f": {error}")
            message = (
                f"The check itself failed{_place(error, row)}, which is not your fault: `{reason}`."
            )
            results[row.id] = _result(row, "ungraded", message, reason="grader")
    if fault := blame.machine_fault(work.raw_evidence):
        why = f"The grading machine failed, which is not your fault: `{fault.replace('`', '')}`."
        return reopened(results.values(), "grader", why, SEE_DOCTOR)
    if fault := blame.probe_fault(work.raw_evidence.faults):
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
        "next_step": _addressed(reason, next_step),
        "about": "",
        "same_step_as": None,
        "blocked_by": None,
        "error": None,
        "is_missing": False,
        "crashed": False,
    }
    return [
        row if row.status == "passed" or row.is_open_as_asked else row.model_copy(update=open_)
        for row in criteria
    ]


def _addressed(reason: Reason, step: str) -> str:
    """The grader's own trouble is not for a student to put right, unless it is their machine."""
    return f"For whoever runs the grader: {step}" if step and reason == "grader" else step


def _judge(row: Criterion, work: Work, earlier: dict[str, CriterionResult]) -> CriterionResult:
    if work.raw_evidence.trouble:
        message = f"The grader could not finish: `{work.raw_evidence.trouble}`."
        raise Ungraded("grader", message, SEE_DOCTOR)
    if work.assignment.has_model and work.raw_evidence.framework not in work.assignment.frameworks:
        allowed = " or ".join(WORDINGS[name].name for name in work.assignment.frameworks)
        message = f"This is written for {work.wording.name}, and the assignment asks for {allowed}."
        raise Ungraded("review", f"{message} It was not run.", f"Do the work in {allowed}.")
    for name in (*row.roles, row.options.get("variable")):
        if name and name not in work.raw_evidence.wanted.names:  # the rubric has changed since
            raise Ungraded("grader", f"`{name}` was not collected when this ran. Run it again.")
    verdict = judge_trial(work, row) if row.is_recorded else row.check(work, **row.options)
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
        if work.is_inline and row.is_own and work.assignment.weights:
            raise Ungraded("quick", NEEDS_A_RUN)  # only a run tells which layers are pretrained
        named = work.role is not None
        blame.rule_out_lost_training(work.raw_evidence, work.assignment, work.chosen, named=named)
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
        about=verdict.about,
        crashed=verdict.crashed,
        **details,
    )


def _charged_to_errors(
    judged: CriterionResult, row: Criterion, unfinished: Sequence[Unfinished]
) -> CriterionResult:
    """A loss that may come of a failed statement is the error's, and no fault against this rule."""
    if judged.status not in ("failed", "partial") or row.is_recorded:
        return judged

    def points(work: Work) -> float:
        return _judge(row, work_for(row, work), {}).score

    if not (cause := next((u for u in unfinished if u.explains(judged.score, points)), None)):
        return judged
    why = cause.work.blame_for(cause.error)
    told = {"message": f"{why} {cause.effect}", "next_step": why.next_step, "error": why.error}
    unjudged = {} if judged.score else {"status": "blocked", "expected": "", "found": ""}
    return judged.model_copy(update=told | unjudged | {"about": ""})


def _place(error: Exception, row: Criterion) -> str:
    """Where in an assignment's own checks the error arose, for their author."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename.endswith(CHECKS_FILE)]
    return f" in line {lines[-1]} of {CHECKS_FILE}" if row.is_own and lines else ""


def _blocked(row: Criterion, cause: CriterionResult) -> CriterionResult:
    if cause.hidden:
        return _result(row, "blocked", "This depends on a hidden criterion that was not met.")
    if cause.error:
        same = {name: getattr(cause, name) for name in ("next_step", "error", "is_missing")}
        return _result(row, "blocked", cause.message, **same)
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
    ask = None if row.is_secret else vars(row.check).get("question")
    return CriterionResult(
        id=row.id,
        title=row.title,
        status=status,
        score=score,
        max_score=row.points,
        message=message,
        question=ask(**row.options) if ask else "",
        hidden=row.hidden,
        **details,
    )
