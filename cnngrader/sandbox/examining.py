"""Sends examiners to what a run left behind, each in a fresh child with only what it needs."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from cnngrader.records.evidence import (
    Evidence,
    Examination,
    Halt,
    Model,
    Observations,
)
from cnngrader.records.messages import (
    PREDICTIONS,
    PREPROCESS,
    REPLY,
    TASK,
    KernelFiles,
    Reply,
    Task,
)
from cnngrader.sandbox.config import RunConfig
from cnngrader.sandbox.job import Job, SandboxError
from cnngrader.sandbox.predictions import Scorer
from cnngrader.sandbox.runner import Sandbox
from cnngrader.sandbox.scratch import read_file
from cnngrader.submissions.names import SAVED_AS
from cnngrader.submissions.reader import Submission

MAX_REPLY_BYTES = 20 * 2**20
LEAST_MODEL_SECONDS = 300
MAX_PREDICTIONS_BYTES = 2**31
# An examiner may run the student's code, so whatever it puts in these is dropped.
SCORED_HERE = {"confusion", "served_test_accuracy", "mistakes", "quality", "own_metrics"}


class Examiners:
    def __init__(self, config: RunConfig, sandbox: Sandbox, kernel: Path, gpu: str | None) -> None:
        self._config = config
        self._sandbox = sandbox
        self._kernel = kernel
        self._files = KernelFiles(kernel)
        self._gpu = gpu
        self._halts: list[Halt] = []
        self._logs: dict[str, str] = {}

    def examine(self, evidence: Evidence, submission: Submission) -> None:
        """Fill in all that the examiner, and not the probe, is trusted with."""
        evidence.examiner_halts, self._logs = self._halts, evidence.logs
        with self._read_feeds(evidence) as contents:
            for model in evidence.models:
                learned = bool(model.fits or model.outside_weights)
                cut = any(fit.was_cut for fit in evidence.fits_of(model))
                measure = learned and self._config.trains_fully and not cut
                model.examination = self._model(evidence, model, contents, measure=measure)
            if self._config.mode == "submitted-model":
                evidence.submitted = self._submitted(evidence, submission, contents)

    @contextmanager
    def _read_feeds(self, evidence: Evidence) -> Iterator[Path | None]:
        if not evidence.feeds or not self._config.dataset:
            yield None
            return
        with self._sandbox.scratch() as scratch:
            reply, halt = self._ask(scratch, "contents:read_feeds", seen=_seen(evidence))
            if halt:
                raise SandboxError(
                    f"{halt.log}\nThe training data could not be examined: {halt.detail}"
                )
            for feed, content in zip(evidence.feeds, reply.contents, strict=True):
                feed.content = content
            yield scratch

    def _model(
        self,
        evidence: Evidence,
        model: Model,
        contents: Path | None,
        *,
        measure: bool,
        file: Path | None = None,
    ) -> Examination:
        task: dict[str, Any] = {
            "seen": _seen(evidence),
            "model": model,
            "contents": contents,
            "file": file,
            "own_code": self._files.own_code(model.serial).exists(),
            "own_preprocessing": measure and self._files.function(PREPROCESS).exists(),
        }
        reply, halt, served = self._predict("examiner:examine", measure=measure, **task)
        found = reply.examination or Examination()
        found = Examination(**{name: value for name, value in found if name not in SCORED_HERE})
        found.own_code = task["own_code"] or task["own_preprocessing"]
        if (dataset := self._config.dataset) and measure and reply.reading and not halt:
            rows = self._config.assignment.criteria
            scorer = Scorer(dataset, [row.metric for row in rows if row.metric])
            halt = self._score_sealed(found, scorer, reading=reply.reading, **task)
            scorer.score_served(found, reply, served)
        if halt:
            found.problem = f"Your model could not be examined: {halt.detail.rstrip('.')}."
        return found

    def _score_sealed(self, found: Examination, scorer: Scorer, **task: Any) -> Halt | None:
        dataset = self._config.dataset
        assert dataset
        try:
            _, halt, predictions = self._predict(
                "examiner:predict_sealed", sealed=dataset.sealed_folder, **task
            )
        except SandboxError:  # its text could carry sealed pixels
            halt, predictions = None, np.zeros(0)
        if halt:
            halt.log = ""  # and so could this
        elif scorer.accepts(predictions, dataset.sealed_size):
            scorer.score_sealed(found, predictions)
        else:
            self._halts.append(halt := Halt(kind="crash", detail="it failed on the sealed images"))
        return halt

    def _predict(self, entry: str, **details: Any) -> tuple[Reply, Halt | None, np.ndarray]:
        """The array is empty where the examiner left no valid one."""
        with self._sandbox.scratch() as scratch:
            reply, halt = self._ask(scratch, entry, **details)
            try:
                content = read_file(scratch, PREDICTIONS, MAX_PREDICTIONS_BYTES) or b""
                return reply, halt, np.lib.format.read_array(io.BytesIO(content))
            except Exception:  # a made-up header can raise nearly anything
                return reply, halt, np.zeros(0)

    def _submitted(
        self, evidence: Evidence, submission: Submission, contents: Path | None
    ) -> Examination | None:
        suffixes = SAVED_AS[self._config.framework]
        saved = {
            name: file for name, file in submission.files.items() if name.lower().endswith(suffixes)
        }
        stem = submission.file_name.partition(".")[0]
        named = [
            first + suffix
            for first in (stem, "final_model", "model")
            for suffix in suffixes
            if first + suffix in saved
        ]
        trained = [
            model for model in reversed(evidence.models) if model.fits and model.examination.network
        ]
        if not saved or not trained:
            return None
        if len(saved) > 1 and not named:
            return Examination(
                problem=f"There are several saved models. Name yours `{stem}{suffixes[0]}`."
            )
        with self._sandbox.scratch() as scratch:
            # Our own copy: the notebook may have overwritten the one beside it.
            file = scratch / f"submitted{suffixes[0]}"
            file.write_bytes(saved[(named or list(saved))[0]])
            # It is fed as the notebook feeds the model that it matches.
            for model in trained:
                found = self._model(evidence, model, contents, measure=False, file=file)
                own = model.examination.network
                if found.network and own and found.network.same_architecture(own):
                    stand_in = self._config.dataset and self._config.dataset.stand_in
                    return self._model(evidence, model, contents, measure=not stand_in, file=file)
        return found

    def _ask(self, scratch: Path, entry: str, **details: Any) -> tuple[Reply, Halt | None]:
        dataset, limits = self._config.dataset, self._config.limits
        task = Task(
            kernel=self._kernel,
            framework=self._config.framework,
            served=dataset.served_folder if dataset else None,
            **details,
        )
        (scratch / TASK).write_text(task.model_dump_json(), "utf-8")
        paths = (self._files.folder, task.served, task.contents, task.file, task.sealed)
        # A short limit for the notebook must not keep us from measuring what it did finish.
        limits = limits.model_copy(update={"seconds": max(limits.seconds, LEAST_MODEL_SECONDS)})
        job = Job(
            f"cnngrader.confined.measure.{entry}",
            scratch,
            list(filter(None, paths)),
            limits,
            self._gpu,
        )
        execution = self._sandbox.call(job)
        # What the student's code prints beside the sealed images could carry their pixels.
        if not (task.sealed and (task.own_code or task.own_preprocessing)):
            subject = task.model.label if task.model else ""
            self._logs[f"{entry.partition(':')[2]} {subject}".strip()] = execution.log
        if halt := execution.halt:
            self._halts.append(halt)
        try:
            return Reply.model_validate_json(
                read_file(scratch, REPLY, MAX_REPLY_BYTES) or b""
            ), halt
        except ValueError:
            return Reply(), halt or Halt(kind="crash", detail="its examiner gave no valid answer")


def _seen(evidence: Evidence) -> Observations:
    """What an examiner needs of the evidence. Other models' results are not its business."""
    models = [
        model.model_copy(update={"examination": Examination(), "compile_error": None})
        for model in evidence.models
    ]
    return Observations(
        models=models,
        fits=evidence.fits,
        feeds=evidence.feeds,
        evaluations=evidence.evaluations,
        augmenters=evidence.augmenters,
    )
