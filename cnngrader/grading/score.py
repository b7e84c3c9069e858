"""Scores evidence against an assignment."""

from dataclasses import replace

from cnngrader.grading import commentary
from cnngrader.grading.choice import choose
from cnngrader.grading.criteria import judge_all
from cnngrader.grading.diagnoses.registry import diagnose
from cnngrader.grading.exhibits import exhibits, model_summaries
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Evidence
from cnngrader.records.result import CriterionResult, Metrics, Result
from cnngrader.records.rubric import Assignment


def score(assignment: Assignment, evidence: Evidence, id: str) -> Result:
    """The instructor's view, hidden criteria included."""
    work, why = choose(Work(assignment, evidence))
    findings, faults = diagnose(work)
    work = replace(work, findings=findings, undiagnosed=faults)
    measured, criteria = work.examination, judge_all(work)
    result = Result(
        assignment=assignment.name,
        title=assignment.title,
        id=id,
        file_name=evidence.file_name,
        status="incomplete",
        score=0,
        max_score=0,
        findings=findings,
        metrics=Metrics(accuracy=measured.accuracy, training_accuracy=measured.training_accuracy),
        notices=list(commentary.notices(work)),
        review=commentary.review(work, criteria),
        errors=commentary.failed_statements(evidence),
        models=model_summaries(work, why),
        mode=evidence.mode,
        confined=evidence.confined,
        device=evidence.device,
        data=f"{evidence.data.name}, {evidence.data.copy_name}" if evidence.data else "",
        seconds=evidence.seconds,
        exhibits=exhibits(work),
    )
    return with_criteria(result, criteria)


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
            "next_steps": commentary.next_steps(criteria, result.findings),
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
