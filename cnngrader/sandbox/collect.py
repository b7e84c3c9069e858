"""Runs and examines one submission in a given sandbox."""

import time
from contextlib import ExitStack

from cnngrader.common.phrases import reason_in
from cnngrader.records.evidence import Data, Evidence
from cnngrader.records.plan import Fatal
from cnngrader.sandbox.config import RunConfig
from cnngrader.sandbox.examining import Examiners
from cnngrader.sandbox.gpus import gpu_cards
from cnngrader.sandbox.job import OnProgress
from cnngrader.sandbox.runner import Sandbox
from cnngrader.sandbox.running import Try, run
from cnngrader.submissions.reader import Submission

MOST_TRIES = 4
UNUSED_GPU = (
    "This machine has an NVIDIA card that Keras could not use, so training ran on the CPU. "
    "Install cnngrader with its `gpu` extra, and check the driver with `cnngrader doctor`."
)


def collect_in(
    sandbox: Sandbox,
    submission: Submission,
    config: RunConfig,
    gpu: str | None,
    on_progress: OnProgress | None = None,
) -> Evidence:
    """Our own failure becomes `trouble`, never an exception.

    Where a statement ends the kernel, the notebook is run again with that statement failing as an
    ordinary error, so that it costs only what depends on it.
    """
    started, evidence = time.monotonic(), blank_evidence(submission, config)
    try:
        with ExitStack() as scratches:
            fatal: list[Fatal] = []
            tries: list[Try] = []
            while True:
                scratch = scratches.enter_context(sandbox.scratch())
                tries.append(run(submission, config, sandbox, scratch, gpu, fatal, on_progress))
                if len(tries) == MOST_TRIES or not (ending := tries[-1].fatal()):
                    break
                fatal.append(ending)
            # The last, unless the statement that was left out had trained or built a model.
            kept = max(reversed(tries), key=lambda each: (each.trained, len(each.seen.models)))
            earlier = [each.halt for each in tries if each.halt and each is not kept]
            ran = dict(kept.seen, cells=kept.cells, halt=kept.halt, log=kept.log)
            evidence = evidence.model_copy(update=ran | {"earlier_halts": earlier})
            Examiners(config, sandbox, kept.scratch, gpu).examine(evidence, submission)
    except Exception as error:
        evidence.trouble = f"{type(error).__name__}: {reason_in(error)}"[:500]
    if evidence.fits and evidence.device == "CPU" and gpu != "" and gpu_cards():
        evidence.notes = [UNUSED_GPU, *evidence.notes[:29]]
    evidence.seconds = round(time.monotonic() - started, 2)
    return evidence


def blank_evidence(submission: Submission, config: RunConfig) -> Evidence:
    dataset = config.dataset
    return Evidence(
        mode=config.mode,
        confined=config.confine,
        file_name=submission.file_name,
        wanted=config.assignment.wanted,
        data=Data.model_validate(dataset, from_attributes=True) if dataset else None,
        bases=config.bases,
        cells=submission.cells,
    )
