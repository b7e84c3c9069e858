"""A thread that kills a child once it passes a limit on time, memory, disk or processes."""

import signal
import threading
import time

from cnngrader.records.evidence import Halt
from cnngrader.records.limits import GB, MAX_THREADS
from cnngrader.sandbox import processes, scratch
from cnngrader.sandbox.job import Job
from cnngrader.sandbox.launch import Child

POLL_SECONDS = 0.1
DISK_PAUSE = 30  # times as long as the last disk check took, so a big folder costs little


class Watchdog(threading.Thread):
    def __init__(self, child: Child, job: Job, *, confined: bool) -> None:
        super().__init__(daemon=True)
        self._child, self._job, self._confined = child, job, confined
        self._over = threading.Event()
        self._next_disk_check = 0.0
        self.halt: Halt | None = None
        self.error: Exception | None = None
        self.restart_clock()

    def restart_clock(self) -> None:
        limits = self._job.limits
        self._deadline = time.monotonic() + limits.seconds + limits.grace_seconds

    def run(self) -> None:
        try:
            while not self.halt and not self._over.wait(POLL_SECONDS):
                self.halt = self._breach()
        except Exception as error:
            self.error = error
        finally:
            self._child.kill()

    def stop(self) -> None:
        self._over.set()
        self.join()

    def _breach(self) -> Halt | None:
        limits = self._job.limits
        if (now := time.monotonic()) > self._deadline:
            return Halt(kind="time", detail=f"it ran for more than {limits.seconds:g} seconds")
        pids = processes.members(self._child.pid, may_stray=not self._confined)
        if len(pids) > limits.processes:
            return Halt(
                kind="processes", detail=f"it started more than {limits.processes} processes"
            )
        if processes.threads_of(pids) > MAX_THREADS:
            return Halt(kind="processes", detail=f"it started more than {MAX_THREADS} threads")
        memory = limits.memory_gb * GB
        if all(processes.memory_of(pids, exact=exact) > memory for exact in (False, True)):
            return out_of_memory(self._job)
        if now < self._next_disk_check:
            return None
        started = time.thread_time()
        halt = self._disk_breach(pids)
        self._next_disk_check = now + DISK_PAUSE * (time.thread_time() - started)
        return halt

    def _disk_breach(self, pids: set[int]) -> Halt | None:
        allowed = self._job.limits.disk_gb
        try:
            used = scratch.size_of(self._job.scratch, allowed * GB)
        except OSError:
            return Halt(kind="disk", detail="it made a folder whose size cannot be measured")
        if used + processes.unlinked_bytes_of(pids) > allowed * GB:
            return Halt(kind="disk", detail=f"it wrote more than {allowed:g} GB of files")
        return None


def out_of_memory(job: Job) -> Halt:
    return Halt(kind="memory", detail=f"it used more than {job.limits.memory_gb:g} GB of memory")


def crash(code: int) -> Halt:
    if code >= 0:
        return Halt(kind="crash", detail=f"it ended Python with exit code {code}")
    detail = f"it crashed Python ({signal.strsignal(-code)})"
    return Halt(kind="killed" if -code == signal.SIGKILL else "crash", detail=detail)
