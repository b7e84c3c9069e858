"""Runs submissions on a Dask cluster. Workers need cnngrader, and are sent everything else."""

import hashlib
import json
import socket
import sys
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker
from distributed.client import ClosedClientError

from cnngrader.classroom.machine import wants_gpu
from cnngrader.classroom.runners import Stage
from cnngrader.classroom.runs import Run
from cnngrader.classroom.worker import GPU, Station, run_job
from cnngrader.common.errors import UserError
from cnngrader.records.evidence import Evidence
from cnngrader.sandbox.collect import blank_evidence
from cnngrader.sandbox.config import RunConfig
from cnngrader.submissions.reader import Submission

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
            self._client.register_plugin(Station(self._config), name=self._name)
        except ImportError as error:
            raise UserError(f"Install this version of cnngrader on each worker: {error}.") from None
        self._registered = True

    def width(self) -> int:
        workers = self._workers()
        hosts, threads = {each["host"] for each in workers}, [each["nthreads"] for each in workers]
        width = len(hosts) if self._alone else sum(threads)
        return max(1, min(width, self._jobs or width))

    def _workers(self) -> list[dict[str, Any]]:
        """Those that can take a job. Once one has offered a GPU, jobs that want one wait for it."""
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
