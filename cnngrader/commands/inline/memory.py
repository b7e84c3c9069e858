"""Takes evidence from a notebook's variables, and leaves them as they were."""

import io
import pickle
import sys
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any

import cloudpickle

from cnngrader.confined.measure.answers import to_answer, try_case
from cnngrader.confined.notebook.randomness import random_state_kept
from cnngrader.records.evidence import Call, Evidence
from cnngrader.records.rubric import Assignment


def evidence_in(namespace: dict[str, Any], assignment: Assignment) -> Evidence:
    started, wanted = time.monotonic(), assignment.wanted
    evidence = Evidence(
        mode="inline",
        confined=False,
        device="",
        file_name="this notebook",
        wanted=wanted,
        framework=assignment.frameworks[0],
    )
    # The students' own code runs here, and what it prints would show the cases.
    with random_state_kept(), redirect_stdout(io.StringIO()):
        for name in filter(namespace.__contains__, wanted.variables):
            evidence.answers[name] = to_answer(namespace[name])
        for name, cases in wanted.calls.items():
            if callable(namespace.get(name)):
                evidence.calls[name] = list(_calls(namespace[name], cases))
        for framework in assignment.frameworks if assignment.has_model else ():
            if framework in sys.modules and not evidence.models:
                import_module(f"{__package__}.{framework}").add_models(evidence, namespace)
                evidence.framework = framework
    evidence.seconds = time.monotonic() - started
    return evidence


def _calls(function: Any, cases: list[dict[str, Any]]) -> Iterator[Call]:
    try:
        # A copy, as in the examiner, so that it changes only copies of the notebook's variables.
        copy = pickle.loads(cloudpickle.dumps(function))
    except Exception:
        return
    for case in cases:
        call = try_case(copy, case)
        if (call.raised or "").startswith("KeyboardInterrupt"):
            raise KeyboardInterrupt  # one press of the stop button must be enough
        yield call
