"""Runs many submissions at once, as many as the machine has room for."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Literal, Protocol, Self

import psutil

from cnngrader.pipeline import collect
from cnngrader.records.evidence import Evidence
from cnngrader.records.limits import GB
from cnngrader.runs import Run
from cnngrader.sandbox.config import RunConfig
from cnngrader.sandbox.fork_servers import ForkServers
from cnngrader.sandbox.gpus import gpu_cards
from cnngrader.submissions.reader import Submission

THREADS_ON_A_CORE = 2  # much of a run, such as tracing, keeps only one of its threads busy
JOBS_ON_A_CARD = 3  # a small CNN leaves a card idle between steps
CORES_TO_FEED_A_CARD = 2
# With no data set, a notebook uses far less than its limit.
QUESTIONS_GB = 0.5
KERAS_GB = 1.5
MOST_AT_ONCE = 512
CROWDED = 0.75  # the share of the cores in use past which a "spaced" run does not count

# Everyone runs "together". Time-outs are retried "spaced", on half of the cores, and then "alone".
Stage = Literal["together", "spaced", "alone"]


@dataclass(frozen=True)
class Machine:
    cores: int
    memory_gb: float
    cards: list[str]

    @classmethod
    def here(cls) -> Self:
        """What this process may use, which in a container is less than what it can see."""
        cores = getattr(os, "sched_getaffinity", lambda _: range(os.cpu_count() or 1))(0)
        count, memory = len(cores), psutil.virtual_memory().available
        with suppress(OSError, ValueError):  # no control group, or its limit is "max"
            quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
            count = max(1, min(count, quota // period))
        with suppress(OSError, ValueError):
            memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
        return cls(count, memory / GB, gpu_cards())

    def jobs(self, config: RunConfig) -> int:
        each_gb = config.limits.memory_gb
        if not config.dataset:
            each_gb = min(each_gb, KERAS_GB if config.assignment.has_model else QUESTIONS_GB)
        jobs = min(self.cores, int(self.memory_gb / each_gb))
        if wants_gpu(config) and self.cards:
            jobs = min(jobs, JOBS_ON_A_CARD * len(self.cards), self.cores // CORES_TO_FEED_A_CARD)
        elif config.dataset and config.trains_fully:
            jobs = min(jobs, THREADS_ON_A_CORE * self.cores // config.limits.threads)
        return max(1, jobs)

    def gpus(self, jobs: int, config: RunConfig) -> list[str | None]:
        """CUDA_VISIBLE_DEVICES for each job, spread evenly. None hides no card."""
        cards: list[str | None] = ([*self.cards] or [None]) if wants_gpu(config) else [""]
        return [cards[job % len(cards)] for job in range(jobs)]


def wants_gpu(config: RunConfig) -> bool:
    return config.assignment.gpu and config.trains_fully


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
    """Runs on this machine. Each thread only waits for a child of the shared fork server."""

    def __init__(
        self, config: RunConfig, fork_servers: Callable[[], ForkServers], jobs: int | None
    ) -> None:
        self._config, self._start_fork_servers, self._machine = config, fork_servers, Machine.here()
        self._jobs = jobs or self._machine.jobs(config)

    def begin(self, stage: Stage, count: int) -> None:
        most = {"together": self._jobs, "spaced": self._machine.cores // 2, "alone": 1}[stage]
        gpus = self._machine.gpus(max(1, min(most, self._jobs, count)), self._config)
        self._stage, self._slots, self._fork_servers = (
            stage,
            Slots(gpus),
            self._start_fork_servers(),
        )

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
    """The CPU time that all processes have spent on the cores that this one may use."""
    cores = psutil.cpu_times(percpu=True)
    ours = getattr(os, "sched_getaffinity", lambda _: range(len(cores)))(0)
    return float(sum(sum(core) - core.idle for at, core in enumerate(cores) if at in ours))
