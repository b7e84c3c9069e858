"""How many submissions this machine can run at once, and what each of them gets."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

from cnngrader.records.limits import GB
from cnngrader.sandbox.config import RunConfig
from cnngrader.sandbox.gpus import gpu_cards

THREADS_ON_A_CORE = 2  # much of a run, such as tracing, keeps only one of its threads busy
JOBS_ON_A_CARD = 3  # a small CNN leaves a card idle between steps
CORES_TO_FEED_A_CARD = 2
# With no data set, a notebook uses far less than its limit.
QUESTIONS_GB = 0.5
KERAS_GB = 1.5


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
        """CUDA_VISIBLE_DEVICES for each job, spread evenly. A card that we missed is not hidden."""
        cards: list[str | None] = ([*self.cards] or [None]) if wants_gpu(config) else [""]
        return [cards[job % len(cards)] for job in range(jobs)]


def wants_gpu(config: RunConfig) -> bool:
    return config.assignment.gpu and config.trains_fully
