"""Grades the built-in notebook through the real sandbox, and remembers where that went well."""

import hashlib
import json
import os
import platform
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from cnngrader.authoring.loader import load_assignment
from cnngrader.common.files import code_digest, write_atomically
from cnngrader.common.phrases import reason_in
from cnngrader.common.places import home
from cnngrader.grading.blame import machine_fault
from cnngrader.grading.score import score
from cnngrader.records.evidence import Evidence, FrameworkName
from cnngrader.sandbox.collect import collect_in
from cnngrader.sandbox.config import RunConfig
from cnngrader.sandbox.environment import passed_on
from cnngrader.sandbox.gpus import gpu_cards
from cnngrader.sandbox.runner import Sandbox
from cnngrader.submissions.reader import read_submission

_failures: WeakKeyDictionary[Sandbox, dict[str | None, str | None]] = WeakKeyDictionary()
_one_at_a_time = threading.Lock()


class Outcome(NamedTuple):
    evidence: Evidence
    failure: str | None


def known_failure(sandbox: Sandbox, gpu: str | None, framework: FrameworkName | None) -> str | None:
    """What is broken here. A pass is remembered on disk, and a failure only for this sandbox."""
    with _one_at_a_time:
        failures = _failures.setdefault(sandbox, {})
        if gpu not in failures:
            passed = _marker(sandbox, gpu, framework).exists()
            failures[gpu] = None if passed else try_out(sandbox, gpu, framework).failure
        return failures[gpu]


def try_out(sandbox: Sandbox, gpu: str | None, framework: FrameworkName | None) -> Outcome:
    """Grade the notebook now, whatever is remembered."""
    folder = Path(__file__).with_name("sandbox") / "preflight" / (framework or "kernel")
    assignment = load_assignment(folder)
    config = RunConfig(
        assignment, "full", assignment.limits, sandbox.confined, framework=framework or "keras"
    )
    evidence = collect_in(sandbox, read_submission(folder / "notebook.py"), config, gpu)
    failure = _failure(evidence, config)
    with suppress(OSError):  # with no home to write to, it is checked every time
        marker = _marker(sandbox, gpu, framework)
        if failure:
            marker.unlink(missing_ok=True)
        else:
            write_atomically(marker, "")
    return Outcome(evidence, failure and failure.replace("`", "'").rstrip("."))


def _failure(evidence: Evidence, config: RunConfig) -> str | None:
    if fault := evidence.trouble or machine_fault(evidence):
        return fault
    for error in evidence.errors:
        return f"{error.kind}: {reason_in(error.message)}"
    if halt := evidence.halt:
        return f"{halt.detail} in code cell {halt.cell}. {reason_in(halt.log)}".strip()
    missed = [
        row.message
        for row in score(config.assignment, evidence, "preflight").criteria
        if row.status != "passed"
    ]
    return next(iter([*evidence.faults, *evidence.unsaved, *missed]), None)


def _marker(sandbox: Sandbox, gpu: str | None, framework: FrameworkName | None) -> Path:
    """Named after all that could make the outcome differ."""
    driver = Path("/proc/driver/nvidia/version")
    environment = [
        [platform.node(), platform.release(), sys.executable, sys.version, code_digest()],
        sorted(name for folder in sys.path for name in _installed_in(folder)),
        [passed_on(), sandbox.confined, framework, sandbox.preload],
        framework and gpu != "" and [gpu, gpu_cards(), driver.exists() and driver.read_text()],
    ]
    digest = hashlib.sha256(json.dumps(environment, sort_keys=True).encode()).hexdigest()
    return home() / "preflight-v1" / digest[:32]


def _installed_in(folder: str) -> list[str]:
    """Names and versions, without the time that reading each package's metadata takes."""
    with suppress(OSError):
        names = os.listdir(folder)  # noqa: PTH208
        return [name for name in names if name.endswith((".dist-info", ".egg-info"))]
    return []
