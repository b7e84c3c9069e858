"""Runs many submissions at once. Only those that are running are held in memory."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from queue import SimpleQueue
from typing import Literal, Protocol

import psutil

from cnngrader.classroom.machine import Machine
from cnngrader.classroom.runs import Run
from cnngrader.pipeline import collect
from cnngrader.records.evidence import Evidence
from cnngrader.sandbox.config import RunConfig
from cnngrader.sandbox.fork_servers import ForkServers
from cnngrader.submissions.reader import Submission

# Only so many "spaced" runs start that half of the cores should stay idle.
Stage = Literal["together", "spaced", "alone"]
MOST_AT_ONCE = 512
CROWDED = 0.75  # of the cores


class Runner(Protocol):
    def begin(self, stage: Stage, count: int) -> None: ...

    def width(self) -> int:
        """How many to have going at this moment."""

    def run(self, submission: Submission) -> Run:
        """Called from many threads."""


def run_all(runner: Runner, jobs: Iterable[tuple[str, Submission]]) -> Iterator[tuple[str, Run]]:
    """Each job's key and its run, as they finish."""
    waiting, pool = iter(jobs), ThreadPoolExecutor(MOST_AT_ONCE)
    going: dict[Future[Run], str] = {}
    finished: list[tuple[str, Future[Run]]] = []
    try:
        while True:
            width = runner.width()
            while len(going) < width and (job := next(waiting, None)):
                going[pool.submit(runner.run, job[1])] = job[0]
            yield from ((key, future.result()) for key, future in finished)
            if not going:
                return
            done, _ = wait(going, timeout=5, return_when=FIRST_COMPLETED)  # a cluster may grow
            finished = [(going.pop(future), future) for future in done]
    finally:
        pool.shutdown(wait=False)  # closing the runner ends what is still going


class Slots:
    """The places for jobs on one machine, each with its GPU."""

    def __init__(self, gpus: list[str | None]) -> None:
        self.count = len(gpus)
        self._free: SimpleQueue[str | None] = SimpleQueue()
        for gpu in gpus:
            self._free.put(gpu)

    def collect(
        self, submission: Submission, config: RunConfig, fork_servers: ForkServers
    ) -> Evidence:
        gpu = self._free.get()
        try:
            return collect(submission, config, fork_servers, gpu)
        finally:
            self._free.put(gpu)


class Local:
    """Threads that share one warm template. The work is done in its forks."""

    def __init__(
        self, config: RunConfig, fork_servers: Callable[[], ForkServers], jobs: int | None
    ) -> None:
        self._config, self._start_templates, self._machine = config, fork_servers, Machine.here()
        self._jobs = jobs or self._machine.jobs(config)

    def begin(self, stage: Stage, count: int) -> None:
        most = {"together": self._jobs, "spaced": self._machine.cores // 2, "alone": 1}[stage]
        gpus = self._machine.gpus(max(1, min(most, self._jobs, count)), self._config)
        self._stage, self._slots, self._fork_servers = stage, Slots(gpus), self._start_templates()

    def width(self) -> int:
        return self._slots.count

    def run(self, submission: Submission) -> Run:
        started, busy = time.monotonic(), _busy_seconds()
        evidence = self._slots.collect(submission, self._config, self._fork_servers)
        cores_used = (_busy_seconds() - busy) / (time.monotonic() - started)
        had_room = not evidence.fits and cores_used <= CROWDED * self._machine.cores
        alone = self._slots.count == 1 or (self._stage == "spaced" and had_room)
        return Run(evidence=evidence, shared=not alone)


def _busy_seconds() -> float:
    """Of the cores that this process may use, by anyone."""
    cores = psutil.cpu_times(percpu=True)
    ours = getattr(os, "sched_getaffinity", lambda _: range(len(cores)))(0)
    return float(sum(sum(core) - core.idle for at, core in enumerate(cores) if at in ours))
