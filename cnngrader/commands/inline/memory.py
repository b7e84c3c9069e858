"""Takes evidence from a notebook's variables, and leaves them as they were."""

import io
import os
import sys
import time
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import Any

from cnngrader.confined.measure.answers import to_answer
from cnngrader.confined.notebook.randomness import random_state_kept
from cnngrader.confined.trials import objects
from cnngrader.confined.trials.running import run_cases
from cnngrader.datasets import store
from cnngrader.records.evidence import Evidence, TrialRun
from cnngrader.records.rubric import Assignment
from cnngrader.records.trials import GradedTrial
from cnngrader.sandbox.comparing import compared


def evidence_in(namespace: dict[str, Any], assignment: Assignment) -> Evidence:
    started, wanted = time.monotonic(), assignment.wanted
    evidence = Evidence(
        mode="inline",
        confined=False,
        device="",
        file_name="this notebook",
        wanted=wanted,
        framework=max(assignment.frameworks, key=sys.modules.__contains__),
    )
    # The students' own code runs here, and what it prints would show the cases.
    with random_state_kept(), redirect_stdout(io.StringIO()):
        tried = [name for names in wanted.trials.values() for name in names]
        for name in filter(namespace.__contains__, [*wanted.variables, *tried]):
            evidence.answers[name] = to_answer(namespace[name])
        for graded in filter(None, (row.trial for row in assignment.criteria)):
            if objects.are_defined(graded.trial.names, namespace) and (
                run := _run(graded, namespace, assignment.limits.seconds)
            ):
                evidence.trials[graded.key] = run
        for framework in assignment.frameworks if assignment.has_model else ():
            if framework in sys.modules and not evidence.models:
                models = import_module(f"{__package__}.{framework}")
                models.add_models(evidence, namespace, _image_shape(assignment))
                evidence.framework = framework
    evidence.seconds = time.monotonic() - started
    return evidence


def _image_shape(assignment: Assignment) -> tuple[int, ...] | None:
    """Of the served images, for a model that has not been given any."""
    source = store.describe(assignment.dataset) if assignment.dataset else None
    return (*source.image_shape, 1)[:3] if source and source.kind == "arrays" else None


def _run(graded: GradedTrial, namespace: dict[str, Any], seconds: float) -> TrialRun | None:
    try:
        # A copy, as in the grader, so that it changes only copies of the notebook's variables.
        saved = objects.dumps(graded.trial.names, namespace, Path(os.devnull))
    except Exception:
        return None
    return compared(graded, run_cases(graded.trial, saved, seconds))
