"""Runs submissions on a Dask cluster. Workers need cnngrader, and are sent everything else."""

import hashlib
import io
import json
import socket
import sys
import tempfile
import threading
import zipfile
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from distributed import Client, KilledWorker, Reschedule, WorkerPlugin, get_worker
from distributed.client import ClosedClientError
from filelock import FileLock

from cnngrader.classroom.runners import Machine, Slots, Stage, wants_gpu
from cnngrader.common.errors import UserError
from cnngrader.common.places import home
from cnngrader.datasets.store import Dataset
from cnngrader.pipeline import collect
from cnngrader.records.evidence import Evidence
from cnngrader.runs import Run, libraries
from cnngrader.sandbox.access import why_cannot_confine
from cnngrader.sandbox.collect import blank_evidence
from cnngrader.sandbox.config import RunConfig
from cnngrader.sandbox.fork_servers import ForkServers
from cnngrader.submissions.reader import Submission

GPU = "GPU"
NO_GPU = f'No worker offers the resource "{GPU}", so jobs may run on workers with no card.'


class Cluster:
    def __init__(self, config: RunConfig, address: str, out: Path, jobs: int | None) -> None:
        self._config, self._address, self._jobs = config, address, jobs
        # After `kill -9`, the same command replaces what the killed one left on the workers.
        place = f"{socket.gethostname()}:{out.resolve()}".encode(errors="replace")
        self._name = f"cnngrader-{hashlib.sha256(place).hexdigest()[:12]}"
        try:
            self._client = Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UserError(f"Cannot reach a Dask scheduler at {address}: {error}.") from None
        self._registered = self._gpu = False

    def begin(self, stage: Stage, count: int) -> None:
        self._alone = stage != "together"
        if self._registered:
            return
        if not self._client.nthreads():
            print("Waiting for a worker to join the scheduler.", file=sys.stderr)
            self._client.wait_for_workers(1)
        self._workers()
        if wants_gpu(self._config) and not self._gpu:
            print(NO_GPU, file=sys.stderr)
        try:
            self._client.register_plugin(GradingPlugin(self._config), name=self._name)
        except ImportError as error:
            raise UserError(f"Install this version of cnngrader on each worker: {error}.") from None
        self._registered = True

    def width(self) -> int:
        workers = self._workers()
        hosts, threads = {each["host"] for each in workers}, [each["nthreads"] for each in workers]
        width = len(hosts) if self._alone else sum(threads)
        return max(1, min(width, self._jobs or width))

    def _workers(self) -> list[dict[str, Any]]:
        """The workers that can take a job: only those with a GPU, if it is wanted and on offer."""
        try:
            workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        except Exception:  # the jobs that are going will say that the scheduler is lost
            return []
        with_cards = [each for each in workers if each["resources"].get(GPU)]
        self._gpu |= wants_gpu(self._config) and bool(with_cards)
        return with_cards if self._gpu else list(workers)

    def run(self, submission: Submission) -> Run:
        try:
            reply = self._client.submit(
                run_job,
                self._name,
                submission,
                self._alone,
                resources={GPU: 1} if self._gpu else None,
                pure=False,
            ).result()
            evidence = Evidence.model_validate(json.loads(reply))
        except KilledWorker:
            evidence = blank_evidence(submission, self._config)
            evidence.trouble = "every worker that ran it was lost"
        except (CancelledError, ClosedClientError, OSError) as error:
            raise UserError(
                f"The cluster at {self._address} failed ({error}). The same command resumes."
            ) from None
        return Run(evidence=evidence, shared=not self._alone)

    def close(self) -> None:
        if self._registered and self._client.status == "running":
            self._client.unregister_worker_plugin(self._name)
        self._client.close()


def run_job(plugin: str, submission: Submission, alone: bool) -> str:
    """The evidence, as JSON."""
    return cast(GradingPlugin, get_worker().plugins[plugin]).run(plugin, submission, alone)


class GradingPlugin(WorkerPlugin):
    """Runs the jobs on one worker. Dask copies it to every worker, even one that joins later."""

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
        if alone:  # every job of this stage takes the lock, so a machine runs one at a time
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
    """The config with this machine's paths. They are in its home, which no submission can read."""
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
