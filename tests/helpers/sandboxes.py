"""Helpers that the sandbox's tests share."""

import time
from contextlib import contextmanager

import psutil
import pytest

from cnngrader.records.limits import Limits
from cnngrader.sandbox.access import why_cannot_confine
from cnngrader.sandbox.job import Job
from cnngrader.sandbox.runner import Sandbox

CAN_CONFINE = why_cannot_confine() is None
needs_confinement = pytest.mark.skipif(not CAN_CONFINE, reason=str(why_cannot_confine()))
DO_NOTHING = "def start(*arguments): pass"


def open_sandbox(preload=(), confine=CAN_CONFINE, hidden=()):
    return Sandbox(preload=preload, confine=confine, hidden=hidden)


@contextmanager
def job_in(sandbox, entry=DO_NOTHING, readable=(), gpu=None, **limits):
    """A job whose entry point is the function `start` in the source `entry`."""
    with sandbox.scratch() as scratch:
        (scratch / "content").mkdir()
        (scratch / "content" / "hooks.py").write_text(entry)
        yield Job("hooks:start", scratch, readable, Limits(**limits), gpu)


def run(sandbox, *sources, on_progress=None, **options):
    with job_in(sandbox, **options) as job:
        return sandbox.run_cells(sources, job, on_progress)


def texts(execution):
    return ["".join(output.content for output in cell).strip() for cell in execution.outputs]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()
