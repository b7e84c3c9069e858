"""The pipeline: submission -> run -> examine -> evidence -> score -> result -> report."""

from pathlib import Path

from cnngrader.collecting.collect import blank_evidence, collect_in
from cnngrader.collecting.setting import Setting
from cnngrader.collecting.templates import Templates
from cnngrader.evidence import Evidence
from cnngrader.preflight.check import known_failure
from cnngrader.reports.files import write_reports
from cnngrader.result import Result
from cnngrader.rubric import Assignment
from cnngrader.sandbox.job import OnProgress
from cnngrader.scoring.audience import for_student
from cnngrader.scoring.score import score, unreadable
from cnngrader.submission.names import submission_id
from cnngrader.submission.reader import Submission, read_submission
from cnngrader.submission.unreadable import Unreadable


def grade(
    path: Path, setting: Setting, templates: Templates, on_progress: OnProgress | None = None
) -> Result:
    """Grade one student's own work, with the helper modules that lie beside it."""
    assignment = setting.assignment
    try:
        submission = read(path, assignment, neighbours=True)
    except Unreadable as error:
        return unreadable(assignment, submission_id(path), str(error))
    evidence = collect(submission, setting, templates, on_progress=on_progress)
    return score(assignment, evidence, submission.id)


def read(
    path: Path, assignment: Assignment, *, id: str | None = None, neighbours: bool = False
) -> Submission:
    return read_submission(
        path, id=id, neighbours=neighbours, prefer=assignment.name, starter=assignment.starter
    )


def collect(
    submission: Submission,
    setting: Setting,
    templates: Templates,
    gpu: str | None = None,
    on_progress: OnProgress | None = None,
) -> Evidence:
    """Run and examine a submission. Our own failure becomes `trouble`, never an exception.

    `gpu` is a value for CUDA_VISIBLE_DEVICES. None leaves every card in sight.
    """
    keras = templates.needs_keras(cell.source for cell in submission.cells if cell.number)
    try:
        sandbox = templates.sandbox(keras=keras)
        failure = known_failure(sandbox, gpu, keras=keras)
    except Exception as error:
        failure = f"{type(error).__name__}: {error}"
    if not failure:
        return collect_in(sandbox, submission, setting, gpu, on_progress)
    trouble = f"its own test notebook fails on this machine: {failure}"[:500]
    return blank_evidence(submission, setting).model_copy(update={"trouble": trouble})


def publish(result: Result, out: Path) -> Path:
    """Write the student's reports, and return their folder."""
    write_reports(for_student(result), out / result.id)
    return out / result.id
