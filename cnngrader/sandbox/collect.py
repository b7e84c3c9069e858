"""Runs and examines one submission in a given sandbox."""

import logging
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from cnngrader.common.phrases import reason_in
from cnngrader.records.evidence import MAX_TEXT, Data, Evidence, Halt
from cnngrader.records.messages import Fatal
from cnngrader.sandbox.config import RunConfig
from cnngrader.sandbox.examining import Examiners
from cnngrader.sandbox.gpus import gpu_cards
from cnngrader.sandbox.job import OnProgress
from cnngrader.sandbox.runner import Sandbox
from cnngrader.sandbox.running import Try, run
from cnngrader.sandbox.trials import TrialRunner
from cnngrader.submissions.reader import Submission

logger = logging.getLogger(__name__)

MOST_TRIES = 4
UNUSED_GPU = (
    "This machine has an NVIDIA card that could not be used, so training ran on the CPU. "
    "Whoever runs the grader can find out why with `cnngrader doctor`."
)


def collect_in(
    sandbox: Sandbox,
    submission: Submission,
    config: RunConfig,
    gpu: str | None,
    on_progress: OnProgress | None = None,
) -> Evidence:
    """Our own failure becomes `trouble`, never an exception."""
    started, evidence = time.monotonic(), blank_evidence(submission, config)
    logger.debug("running %s, in %s mode", submission.file_name, config.mode)
    try:
        with ExitStack() as scratches:

            def run_once(**options: Any) -> Try:
                scratch = scratches.enter_context(sandbox.scratch())
                done = run(submission, config, sandbox, scratch, gpu, on_progress, **options)
                evidence.logs[f"earlier kernel {len(evidence.logs) + 1}"] = done.log
                return done

            kept, earlier = _run_around_crashes(run_once, config, old_layout=False)
            if kept.may_need_old_layout:
                logger.debug("nothing was trained: trying the old layout of the data's archive")
                kept.seen.folders = [each for each in kept.seen.folders if each.use != "returned"]
                other = _run_around_crashes(run_once, config, old_layout=True)
                kept, earlier = max((kept, earlier), other, key=lambda ran: _progress(ran[0]))
            logs = {name: log for name, log in evidence.logs.items() if log is not kept.log}
            ran = dict(kept.seen, cells=kept.cells, halt=kept.halt, earlier_halts=earlier)
            evidence = evidence.model_copy(update=ran | {"logs": logs | {"kernel": kept.log}})
            Examiners(config, sandbox, kept.scratch, gpu).examine(evidence, submission)
            TrialRunner(config, sandbox, kept.scratch, gpu).fill_in(evidence)
    except Exception as error:
        evidence.trouble = f"{type(error).__name__}: {reason_in(error)}"[:500]
        evidence.logs["grader"] = traceback.format_exc()[-MAX_TEXT:]
    if evidence.fits and evidence.device == "CPU" and gpu != "" and gpu_cards():
        evidence.notes = [UNUSED_GPU, *evidence.notes[:29]]
    evidence.seconds = round(time.monotonic() - started, 2)
    logger.debug(
        "%s: %d errors, %d models and %d fits on the %s, in %.1f s",
        *(submission.file_name, len(evidence.errors), len(evidence.models), len(evidence.fits)),
        *(evidence.device, evidence.seconds),
    )
    if evidence.trouble or evidence.halt or evidence.faults or evidence.unsaved:
        logger.debug("%s", evidence.joined_logs)
    return evidence


def _run_around_crashes(
    run_once: Callable[..., Try], config: RunConfig, *, old_layout: bool
) -> tuple[Try, list[Halt]]:
    """The best try, and what ended the others.

    Where a statement ends the kernel, the notebook is run again with that statement failing as an
    ordinary error, so that it costs only what depends on it.
    """
    fatal: list[Fatal] = []
    again = partial(run_once, fatal=fatal, old_layout=old_layout)
    tries = [again()]
    if config.dataset and tries[0].ran_out_of_memory:  # perhaps for images that the probe kept
        logger.debug("out of memory: running again, with the probe holding less")
        again = partial(again, frugal=True)
        tries = [again()]
    while len(tries) < MOST_TRIES and (ending := tries[-1].fatal()):
        logger.debug("running again without statement %d", ending.at.statement)
        fatal.append(ending)
        tries.append(again())
    # The last, unless the statement that was left out had trained or built a model.
    kept = max(reversed(tries), key=lambda each: (each.trained, len(each.seen.models)))
    return kept, [each.halt for each in tries if each.halt and each is not kept]


def _progress(done: Try) -> tuple[int, ...]:
    epochs = sum(len(fit.epoch_steps) for fit in done.seen.fits)
    return epochs, len(done.seen.models), -len(done.seen.errors)


def blank_evidence(submission: Submission, config: RunConfig) -> Evidence:
    dataset = config.dataset
    return Evidence(
        mode=config.mode,
        confined=config.confine,
        framework=config.framework,
        file_name=submission.file_name,
        wanted=config.assignment.wanted,
        data=Data.model_validate(dataset, from_attributes=True) if dataset else None,
        bases=config.bases,
        cells=submission.cells,
    )
