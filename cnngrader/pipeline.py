"""The pipeline: submission -> run -> examine -> evidence -> score -> result -> report."""

from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from cnngrader.common.logs import keep_log
from cnngrader.grading.illustrations import illustrate
from cnngrader.grading.score import for_student, score, unreadable
from cnngrader.preflight import known_failure
from cnngrader.records.evidence import MAX_TEXT, Cell, Evidence, FrameworkName
from cnngrader.records.result import Result
from cnngrader.records.rubric import Assignment
from cnngrader.reports.files import write_reports
from cnngrader.runs import LastCheck
from cnngrader.sandbox.collect import blank_evidence, collect_in
from cnngrader.sandbox.config import RunConfig
from cnngrader.sandbox.fork_servers import ForkServers
from cnngrader.sandbox.job import OnProgress
from cnngrader.sandbox.runner import Sandbox
from cnngrader.submissions.files import Unreadable
from cnngrader.submissions.frameworks import framework_of, on_torch, why_not_gradable
from cnngrader.submissions.names import submission_id
from cnngrader.submissions.notebooks import one_notebook, read_notebooks
from cnngrader.submissions.pictures import pasted_in
from cnngrader.submissions.reader import Submission, read_submission

UNCHANGED = "The code is as it was, so its last run is used. To run it again, delete {}."


def grade(
    path: Path,
    config: RunConfig,
    fork_servers: ForkServers,
    out: Path,
    on_progress: OnProgress | None = None,
) -> Result:
    """Grade one student's own work, with the helper modules that lie beside it."""
    assignment = config.assignment
    try:
        submission = read(path, assignment, neighbours=True)
    except Unreadable as error:
        return unreadable(assignment, submission_id(path), str(error))
    # Without a data set nothing trains, and a run takes little longer than looking one up.
    last = LastCheck(config, submission, out / submission.id) if config.dataset else None
    if not (evidence := last and last.evidence()):
        evidence = collect(submission, config, fork_servers, on_progress=on_progress)
        if last:
            last.keep(evidence)
    elif on_progress:
        on_progress({"notice": UNCHANGED.format(out / submission.id)})
    with suppress(OSError):  # writing the reports will say so
        keep_log(out, submission.id, evidence.joined_logs)
    return illustrate(score(assignment, evidence, submission.id), assignment, pasted_in(submission))


def read(
    path: Path, assignment: Assignment, *, id: str | None = None, neighbours: bool = False
) -> Submission:
    if assignment.notebooks:
        starters = {str(part.part): part.starter for part in assignment.parts}
        return read_notebooks(path, starters, id=id, neighbours=neighbours)
    return read_submission(
        path, id=id, neighbours=neighbours, prefer=assignment.name, starter=assignment.starter
    )


def collect(
    submission: Submission,
    config: RunConfig,
    fork_servers: ForkServers,
    gpu: str | None = None,
    on_progress: OnProgress | None = None,
) -> Evidence:
    """Run and examine a submission. Our own failure becomes `trouble`, never an exception.

    `gpu` is a value for CUDA_VISIBLE_DEVICES. None leaves every card in sight.
    """
    assignment = config.assignment
    if assignment.notebooks:
        return _collect_each(submission, config, fork_servers, gpu, on_progress)
    config, framework = for_framework(submission, config)
    if assignment.has_model:
        if config.framework not in assignment.frameworks:
            return blank_evidence(submission, config)  # which the scoring leaves to a person
        if trouble := why_not_gradable(submission, config.framework):
            return blank_evidence(submission, config).model_copy(update={"trouble": trouble})
    try:
        sandbox = sandbox_for(submission, framework, fork_servers)
        failure = known_failure(sandbox, gpu, framework)
    except Exception as error:
        failure = f"{type(error).__name__}: {error}"
    if not failure:
        return collect_in(sandbox, submission, config, gpu, on_progress)
    trouble = f"its own test notebook fails on this machine: {failure}"[:500]
    return blank_evidence(submission, config).model_copy(update={"trouble": trouble})


def _collect_each(
    submission: Submission,
    config: RunConfig,
    fork_servers: ForkServers,
    gpu: str | None,
    on_progress: OnProgress | None,
) -> Evidence:
    """Each notebook runs by itself, with the assignment's limits."""
    whole, ran = blank_evidence(submission, config), dict[int | None, Cell]()
    for name in config.assignment.notebooks:
        if any(cell.notebook == name for cell in submission.cells):
            narrowed = replace(config, assignment=config.assignment.only(name))
            evidence = collect(
                one_notebook(submission, name), narrowed, fork_servers, gpu, on_progress
            )
            ran |= {cell.number: cell for cell in evidence.cells if cell.notebook and cell.number}
            whole.parts[name] = evidence.model_copy(update={"cells": []})
            whole.logs[name] = evidence.joined_logs[-MAX_TEXT:]
            whole.seconds += evidence.seconds
    whole.cells = [ran.get(cell.number, cell) for cell in submission.cells]
    return whole


def for_framework(
    submission: Submission, config: RunConfig
) -> tuple[RunConfig, FrameworkName | None]:
    """The config for this submission, and the framework to have loaded before it runs."""
    assignment = config.assignment
    used = framework_of(submission, assignment.frameworks)
    config = replace(config, framework=used or assignment.frameworks[0])
    if assignment.has_model:
        return config, config.framework
    # With no model to watch, loading it beforehand only saves time.
    return config, used if used and used in assignment.frameworks and find_spec(used) else None


def sandbox_for(
    submission: Submission, framework: FrameworkName | None, fork_servers: ForkServers
) -> Sandbox:
    return fork_servers.sandbox(framework, on_torch=framework == "keras" and on_torch(submission))


def publish(result: Result, out: Path) -> Path:
    """Write the student's reports, and return their folder."""
    write_reports(for_student(result), out / result.id)
    return out / result.id
