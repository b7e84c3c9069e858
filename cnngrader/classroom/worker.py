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

from cnngrader.classroom.keys import libraries
from cnngrader.classroom.machine import Machine, wants_gpu
from cnngrader.classroom.runners import Slots
from cnngrader.common.errors import UserError
from cnngrader.common.places import home
from cnngrader.datasets.store import Dataset
from cnngrader.pipeline import collect
from cnngrader.sandbox.access import why_cannot_confine
from cnngrader.sandbox.config import RunConfig
from cnngrader.sandbox.fork_servers import ForkServers
from cnngrader.submissions.reader import Submission

GPU = "GPU"


def run_job(station: str, submission: Submission, alone: bool) -> str:
    """The evidence, as JSON."""
    return cast(Station, get_worker().plugins[station]).run(station, submission, alone)


class Station(WorkerPlugin):
    """The scheduler hands a copy to every worker, even to one that joins later."""

    def __init__(self, config: RunConfig) -> None:
        self._config, self._libraries = config, libraries(config)
        self._parcel = _packed(config)
        self._fork_servers: ForkServers | None = None
        self._closed = False

    def setup(self, worker: Any) -> None:
        self._lock = threading.Lock()
        threads, cards = worker.state.nthreads, worker.state.total_resources.get(GPU, 0)
        jobs = min(threads, int(cards)) if cards >= 1 and wants_gpu(self._config) else threads
        gpus = Machine.here().gpus(jobs, self._config)
        self._slots, self._first_gpu = Slots(gpus), gpus[0]

    def teardown(self, worker: Any) -> None:
        self._closed = True
        if self._fork_servers:
            self._fork_servers.close()

    def run(self, name: str, submission: Submission, alone: bool) -> str:
        fork_servers = self._ready()
        if alone:  # then all jobs are, so one lock for the machine is enough
            with FileLock(Path(tempfile.gettempdir(), f"{name}.lock")):
                evidence = collect(submission, self._config, fork_servers, self._first_gpu)
        else:
            evidence = self._slots.collect(submission, self._config, fork_servers)
        if self._closed:  # the worker is leaving, and cut the run short
            raise Reschedule
        return json.dumps(evidence.model_dump())

    def _ready(self) -> ForkServers:
        with self._lock:
            if not self._fork_servers:
                self._check()
                self._config = _unpacked(self._config, self._parcel)
                self._parcel = b""
                self._fork_servers = ForkServers(
                    self._config.assignment, confine=self._config.confine
                )
            return self._fork_servers

    def _check(self) -> None:
        worker = f"The worker on {socket.gethostname()}"
        if self._config.confine and (why := why_cannot_confine()):
            raise UserError(f"{worker} cannot confine submissions: {why}.")
        for name, version in libraries(self._config).items():
            if (ours := self._libraries.get(name, version)) != version:
                raise UserError(f"{worker} has {name} {version}, but this machine has {ours}.")


def _packed(config: RunConfig) -> bytes:
    parcel = io.BytesIO()
    with zipfile.ZipFile(parcel, "w") as archive:
        if dataset := config.dataset:
            for path in sorted(dataset.folder.rglob("*")):
                archive.write(path, "data" / path.relative_to(dataset.folder))
        for name, weights in config.weights.items():
            if weights.path:
                archive.write(weights.path, f"weights/{name}")
    return parcel.getvalue()


def _unpacked(config: RunConfig, parcel: bytes) -> RunConfig:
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
        config,
        dataset=config.dataset and Dataset(folder / "data"),
        weights={
            name: each.model_copy(update={"path": each.path and folder / "weights" / name})
            for name, each in config.weights.items()
        },
    )
