"""Runs a submission in a confined kernel, with the probe beside it."""

from pathlib import Path
from typing import Any

from cnngrader.collecting.setting import Setting
from cnngrader.evidence import Examination, Observations
from cnngrader.handover.files import Handover
from cnngrader.handover.plan import PLAN, PREPROCESS, Plan
from cnngrader.sandbox.job import Job, OnProgress
from cnngrader.sandbox.runner import Sandbox
from cnngrader.sandbox.scratch import read_file
from cnngrader.submission.reader import Submission

MAX_OBSERVATIONS_BYTES = 20 * 2**20


def run(
    submission: Submission,
    setting: Setting,
    sandbox: Sandbox,
    scratch: Path,
    gpu: str | None,
    on_progress: OnProgress | None,
) -> dict[str, Any]:
    """The fields of the evidence that running fills in."""
    plan = _plan(setting)
    (scratch / PLAN).write_text(plan.model_dump_json(), "utf-8")
    for name, content in submission.files.items():
        path = scratch / "content" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    readable = [path for path in (plan.served, *(w.path for w in plan.weights.values())) if path]
    job = Job("cnngrader.confined.probe.session:install", scratch, readable, setting.limits, gpu)
    cells = [cell.model_copy() for cell in submission.cells]
    code = [cell for cell in cells if cell.kind == "code"]
    execution = sandbox.run_cells([cell.source for cell in code], job, on_progress)
    for cell, outputs in zip(code, execution.outputs, strict=True):
        cell.outputs = outputs
    return dict(_observations(scratch), cells=cells, halt=execution.halt, log=execution.log)


def _plan(setting: Setting) -> Plan:
    assignment, wanted = setting.assignment, setting.assignment.wanted
    return Plan(
        quick=not setting.trains_fully or not setting.dataset,  # where no accuracy is measured
        needs_gpu=assignment.gpu,
        seed=assignment.seed,
        limits=setting.limits,
        watch_keras=assignment.has_model,
        served=setting.dataset.served_folder if setting.dataset else None,
        weights=setting.weights,
        variables=wanted.variables,
        models=wanted.models,
        functions=[*wanted.calls, PREPROCESS],
    )


class DamagedRecord(Exception):
    """The probe's record was removed or overwritten, which only the submission can have done."""


def _observations(scratch: Path) -> Observations:
    name = Handover(scratch).observations.relative_to(scratch)
    try:
        record = read_file(scratch, str(name), MAX_OBSERVATIONS_BYTES)
        seen = Observations.model_validate_json(record or b"")
    except ValueError as error:
        raise DamagedRecord("the run removed or overwrote the grader's record of it") from error
    # These are the examiner's to write, so whatever the kernel put there is dropped.
    for model in seen.models:
        model.examination = Examination()
    for feed in seen.feeds:
        feed.content = None
    return seen
