"""The pipeline: submission -> run -> examine -> evidence -> score -> result -> report."""

import time
from pathlib import Path

from cnngrader.collecting.examining import Examiners
from cnngrader.collecting.running import run
from cnngrader.collecting.setting import Setting
from cnngrader.collecting.share import Share, gpu_cards
from cnngrader.collecting.templates import Templates
from cnngrader.common.phrases import last_line
from cnngrader.evidence import Data, Evidence
from cnngrader.reports.files import write_reports
from cnngrader.result import Result
from cnngrader.rubric import Assignment
from cnngrader.sandbox.job import OnProgress
from cnngrader.scoring.audience import for_student
from cnngrader.scoring.score import score, unreadable
from cnngrader.submission.names import submission_id
from cnngrader.submission.reader import Submission, read_submission
from cnngrader.submission.unreadable import Unreadable

UNUSED_GPU = (
    "This machine has an NVIDIA card that Keras could not use, so training ran on the CPU. "
    "Install cnngrader with its `gpu` extra, and check the driver with `cnngrader doctor`."
)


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
    share: Share | None = None,
    on_progress: OnProgress | None = None,
) -> Evidence:
    """Run and examine a submission. Our own failure becomes `trouble`, never an exception."""
    started, share = time.monotonic(), share or Share()
    evidence = blank_evidence(submission, setting)
    try:
        sandbox = templates.sandbox_for(
            "\n".join(cell.source for cell in submission.cells if cell.number)
        )
        with sandbox.scratch() as scratch:
            seen, cells, halt = run(submission, setting, sandbox, scratch, share, on_progress)
            evidence = evidence.model_copy(update={**dict(seen), "cells": cells, "halt": halt})
            Examiners(setting, sandbox, scratch, share).examine(evidence, submission)
    except Exception as error:
        evidence.trouble = f"{type(error).__name__}: {last_line(error)}"[:500]
    if evidence.fits and evidence.device == "CPU" and share.gpu != "" and gpu_cards():
        evidence.notes = [UNUSED_GPU, *evidence.notes[:29]]
    evidence.seconds = round(time.monotonic() - started, 2)
    return evidence


def publish(result: Result, out: Path) -> Path:
    """Write the student's reports, and return their folder."""
    write_reports(for_student(result), out / result.id)
    return out / result.id


def blank_evidence(submission: Submission, setting: Setting) -> Evidence:
    dataset = setting.dataset
    return Evidence(
        mode=setting.mode,
        confined=setting.confine,
        file_name=submission.file_name,
        wanted=setting.assignment.wanted,
        data=Data.model_validate(dataset, from_attributes=True) if dataset else None,
        bases=setting.bases,
        cells=submission.cells,
    )
