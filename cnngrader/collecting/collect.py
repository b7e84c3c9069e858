"""Runs and examines one submission in a given sandbox."""

import time

from cnngrader.collecting.examining import Examiners
from cnngrader.collecting.running import run
from cnngrader.collecting.setting import Setting
from cnngrader.common.phrases import reason_in
from cnngrader.evidence import Data, Evidence
from cnngrader.sandbox.gpus import gpu_cards
from cnngrader.sandbox.job import OnProgress
from cnngrader.sandbox.runner import Sandbox
from cnngrader.submission.reader import Submission

UNUSED_GPU = (
    "This machine has an NVIDIA card that Keras could not use, so training ran on the CPU. "
    "Install cnngrader with its `gpu` extra, and check the driver with `cnngrader doctor`."
)


def collect_in(
    sandbox: Sandbox,
    submission: Submission,
    setting: Setting,
    gpu: str | None,
    on_progress: OnProgress | None = None,
) -> Evidence:
    """Our own failure becomes `trouble`, never an exception."""
    started, evidence = time.monotonic(), blank_evidence(submission, setting)
    try:
        with sandbox.scratch() as scratch:
            seen = run(submission, setting, sandbox, scratch, gpu, on_progress)
            evidence = evidence.model_copy(update=seen)
            Examiners(setting, sandbox, scratch, gpu).examine(evidence, submission)
    except Exception as error:
        evidence.trouble = f"{type(error).__name__}: {reason_in(error)}"[:500]
    if evidence.fits and evidence.device == "CPU" and gpu != "" and gpu_cards():
        evidence.notes = [UNUSED_GPU, *evidence.notes[:29]]
    evidence.seconds = round(time.monotonic() - started, 2)
    return evidence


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
