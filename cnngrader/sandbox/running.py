"""Runs a submission in a confined kernel, with the probe beside it."""

import logging
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from PIL import Image

from cnngrader.common.places import DATA, SHIPPED
from cnngrader.datasets.catalogue import SOURCES
from cnngrader.datasets.images import Served
from cnngrader.records.evidence import Cell, Examination, Halt, Observations
from cnngrader.records.messages import PLAN, Fatal, KernelFiles, Plan, Position
from cnngrader.sandbox.config import RunConfig
from cnngrader.sandbox.job import Job, OnProgress
from cnngrader.sandbox.runner import Sandbox
from cnngrader.sandbox.scratch import read_file
from cnngrader.submissions.names import is_code
from cnngrader.submissions.reader import Submission

logger = logging.getLogger(__name__)

MAX_OBSERVATIONS_BYTES = 20 * 2**20
SMALLEST_DATA_FILE = 2_000  # bytes: a smaller one cannot hold a trained layer


@dataclass(frozen=True)
class Try:
    """One run of the notebook from its top."""

    scratch: Path
    seen: Observations
    cells: list[Cell]
    halt: Halt | None
    log: str

    @property
    def trained(self) -> int:
        """The number of fits that have shaped a model."""
        return len({fit for model in self.seen.models for fit in model.fits})

    @property
    def may_need_old_layout(self) -> bool:
        """It unpacked the data set, whose place differs between versions, and trained nothing."""
        unpacked = any(folder.use == "returned" for folder in self.seen.folders)
        is_late = bool(self.halt and self.halt.kind == "time")
        return unpacked and not is_late and not any(fit.epoch_steps for fit in self.seen.fits)

    @property
    def ran_out_of_memory(self) -> bool:
        is_halted = bool(self.halt and self.halt.kind == "memory")
        return is_halted or any("MemoryError" in error.kind for error in self.seen.errors)

    def fatal(self) -> Fatal | None:
        """The statement that ended the kernel, if running again without it could gain anything."""
        if not self.halt or self.halt.kind == "time":
            return None
        try:
            at = Position.model_validate_json(
                _read(self.scratch, KernelFiles(self.scratch).position)
            )
        except ValueError:
            return None
        later = [cell for cell in self.cells if (cell.number or 0) > (self.halt.cell or 0)]
        is_last = at.ends_cell and not any(cell.source.strip() for cell in later)
        # Streams are measured after the last cell, so they need a run that gets there.
        has_streams = any(feed.kind != "arrays" for feed in self.seen.feeds)
        if self.halt.cell is None or (is_last and at.fit is None and not has_streams):
            return None
        return Fatal(at=at, halt=self.halt.model_copy(update={"log": ""}))


def run(
    submission: Submission,
    config: RunConfig,
    sandbox: Sandbox,
    scratch: Path,
    gpu: str | None,
    on_progress: OnProgress | None,
    *,
    fatal: list[Fatal],
    old_layout: bool,
    frugal: bool = False,
) -> Try:
    cells = [cell.model_copy() for cell in submission.cells]
    code = [cell for cell in cells if cell.kind == "code"]
    plan = _plan(config)
    plan.fatal, plan.old_layout, plan.frugal = fatal, old_layout, frugal
    own = _lay_out(submission, config, scratch / "content")
    plan.pictures = list(filter(_is_picture, own))
    plan.data_files = [
        name
        for name, content in own.items()
        if len(content) >= SMALLEST_DATA_FILE and not (is_code(name) or _is_picture(name))
    ]
    (scratch / PLAN).write_text(plan.model_dump_json(), "utf-8")
    readable = [path for path in (plan.served, *(w.path for w in plan.weights.values())) if path]
    job = Job("cnngrader.confined.notebook.session:install", scratch, readable, config.limits, gpu)
    execution = sandbox.run_cells([cell.source for cell in code], job, on_progress)
    for cell, outputs in zip(code, execution.outputs, strict=True):
        cell.outputs = outputs
    return Try(scratch, _observations(scratch), cells, execution.halt, execution.log)


def _lay_out(submission: Submission, config: RunConfig, folder: Path) -> dict[str, bytes]:
    """Write what lay beside the student's notebook. Returns those files that are their own."""
    files, dataset = submission.files, config.dataset
    starter = config.assignment.starter
    is_downloaded = (
        starter and starter.is_relative_to(SHIPPED) and dataset and dataset.name in SOURCES
    )
    if dataset and dataset.kind == "folder" and not is_downloaded:
        ours = PurePosixPath(DATA, dataset.name)
        tree = Served(dataset.served_folder).tree
        shutil.copytree(tree, folder / ours, copy_function=shutil.copyfile)
        files = {
            name: content
            for name, content in files.items()
            if name != DATA and not PurePosixPath(name).is_relative_to(ours)
        }
    elif dataset and dataset.kind == "arrays":
        archive = f"{dataset.name}.npz"
        files = {n: content for n, content in files.items() if n not in (DATA, f"{DATA}/{archive}")}
        if any(archive in cell.source for cell in submission.cells if cell.kind == "code"):
            Served(dataset.served_folder).save_arrays(folder / DATA / archive)
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        os.utime(path, (0, time.time()))  # the probe sees by this time whether it has been read
    return files


def _is_picture(name: str) -> bool:
    kind = Image.registered_extensions().get(PurePosixPath(name).suffix.lower(), "")
    return Image.MIME.get(kind, "").startswith("image/")


def _plan(config: RunConfig) -> Plan:
    assignment, wanted = config.assignment, config.assignment.wanted
    trials = list(wanted.trials.values())
    return Plan(
        quick=not config.trains_fully or not config.dataset,  # where no accuracy is measured
        needs_gpu=assignment.gpu,
        seed=assignment.seed,
        limits=config.limits,
        framework=config.framework if assignment.has_model else None,
        served=config.dataset.served_folder if config.dataset else None,
        weights=config.weights,
        variables=sorted({*wanted.variables, *(name for names in trials for name in names)}),
        models=wanted.models,
        trials=trials,
    )


class DamagedRecord(Exception):
    """The probe's record was removed or overwritten, which only the submission can have done."""


def _read(scratch: Path, file: Path) -> bytes:
    return read_file(scratch, str(file.relative_to(scratch)), MAX_OBSERVATIONS_BYTES) or b""


def _observations(scratch: Path) -> Observations:
    try:
        seen = Observations.model_validate_json(_read(scratch, KernelFiles(scratch).observations))
    except ValueError as error:
        logger.debug("the probe's record is not valid: %s", error)
        raise DamagedRecord("the run removed or overwrote the grader's record of it") from error
    # These are the examiner's to write, so whatever the kernel put there is dropped.
    for model in seen.models:
        model.examination = Examination()
    for feed in seen.feeds:
        feed.content = None
    return seen
