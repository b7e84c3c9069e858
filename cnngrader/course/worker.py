"""What lives on each Dask worker while a class is graded."""

import hashlib
import io
import json
import socket
import tempfile
import threading
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from distributed import Reschedule, WorkerPlugin, get_worker
from filelock import FileLock

from cnngrader.collecting.setting import Setting
from cnngrader.collecting.templates import Templates
from cnngrader.common.errors import UserError
from cnngrader.common.places import home
from cnngrader.course.keys import libraries
from cnngrader.course.machine import Machine, wants_gpu
from cnngrader.course.runners import Slots
from cnngrader.datasets.copies import Dataset
from cnngrader.grading import collect
from cnngrader.sandbox.support import why_unavailable
from cnngrader.submission.reader import Submission

GPU = "GPU"


def run_job(station: str, submission: Submission, alone: bool) -> str:
    """The evidence, as JSON."""
    return cast(Station, get_worker().plugins[station]).run(station, submission, alone)


class Station(WorkerPlugin):
    """The scheduler hands a copy to every worker, even to one that joins later."""

    def __init__(self, setting: Setting) -> None:
        self._setting, self._libraries = setting, libraries(setting)
        self._parcel = _packed(setting)
        self._templates: Templates | None = None
        self._closed = False

    def setup(self, worker: Any) -> None:
        self._lock = threading.Lock()
        threads, cards = worker.state.nthreads, worker.state.total_resources.get(GPU, 0)
        jobs = min(threads, int(cards)) if cards >= 1 and wants_gpu(self._setting) else threads
        gpus = Machine.here().gpus(jobs, self._setting)
        self._slots, self._first_gpu = Slots(gpus), gpus[0]

    def teardown(self, worker: Any) -> None:
        self._closed = True
        if self._templates:
            self._templates.close()

    def run(self, name: str, submission: Submission, alone: bool) -> str:
        templates = self._ready()
        if alone:  # then all jobs are, so one lock for the machine is enough
            with FileLock(Path(tempfile.gettempdir(), f"{name}.lock")):
                evidence = collect(submission, self._setting, templates, self._first_gpu)
        else:
            evidence = self._slots.collect(submission, self._setting, templates)
        if self._closed:  # the worker is leaving, and cut the run short
            raise Reschedule
        return json.dumps(evidence.model_dump())

    def _ready(self) -> Templates:
        with self._lock:
            if not self._templates:
                self._check()
                self._setting = _unpacked(self._setting, self._parcel)
                self._parcel = b""
                self._templates = Templates(self._setting.assignment, confine=self._setting.confine)
            return self._templates

    def _check(self) -> None:
        worker = f"The worker on {socket.gethostname()}"
        if self._setting.confine and (why := why_unavailable()):
            raise UserError(f"{worker} cannot confine submissions: {why}.")
        for name, version in libraries(self._setting).items():
            if (ours := self._libraries.get(name, version)) != version:
                raise UserError(f"{worker} has {name} {version}, but this machine has {ours}.")


def _packed(setting: Setting) -> bytes:
    parcel = io.BytesIO()
    with zipfile.ZipFile(parcel, "w") as archive:
        if dataset := setting.dataset:
            for path in sorted(dataset.folder.rglob("*")):
                archive.write(path, "data" / path.relative_to(dataset.folder))
        for name, weights in setting.weights.items():
            if weights.path:
                archive.write(weights.path, f"weights/{name}")
    return parcel.getvalue()


def _unpacked(setting: Setting, parcel: bytes) -> Setting:
    """The setting with this machine's paths. They are in its home, which no submission can read."""
    folder = home() / "from-cluster" / hashlib.sha256(parcel).hexdigest()[:24]
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            (draft := Path(scratch, "draft")).mkdir()
            zipfile.ZipFile(io.BytesIO(parcel)).extractall(draft)
            with suppress(OSError):  # another worker was first
                draft.rename(folder)
    return replace(
        setting,
        dataset=setting.dataset and Dataset(folder / "data"),
        weights={
            name: each.model_copy(update={"path": each.path and folder / "weights" / name})
            for name, each in setting.weights.items()
        },
    )
