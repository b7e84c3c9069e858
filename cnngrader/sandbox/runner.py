"""Run cells and entry points in children that are confined and held to limits."""

import json
import logging
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Self

from cnngrader.common.phrases import reason_in
from cnngrader.common.places import home
from cnngrader.records.events import as_shown
from cnngrader.records.evidence import MAX_TEXT
from cnngrader.records.limits import GB
from cnngrader.records.messages import ERROR_STREAM
from cnngrader.sandbox.access import guest_access, shared_grants
from cnngrader.sandbox.job import Execution, Job, OnProgress, SandboxError
from cnngrader.sandbox.launch import Child, ForkServerProcess, PlainChild
from cnngrader.sandbox.listener import Listener
from cnngrader.sandbox.scratch import read_file, remove
from cnngrader.sandbox.watchdog import Watchdog, crash, out_of_memory

logger = logging.getLogger(__name__)

CAN_FORK = sys.platform == "linux"


class Sandbox:
    """Starts its fork server at once and waits for it on first use. Threads may share it.

    With `guest`, which is for root where it cannot confine, children run as another user.
    """

    def __init__(
        self, *, preload: Sequence[str], confine: bool, hidden: Sequence[Path], guest: bool = False
    ) -> None:
        if confine and not CAN_FORK:
            raise SandboxError("This system cannot confine.")
        temporary = Path(tempfile.gettempdir()).resolve()  # every sandbox's scratch is in it
        setup = {
            "preload": list(preload),
            "grants": shared_grants([*hidden, temporary]) if confine else None,
            "guest": guest,
            "fonts": str(home() / f"matplotlib-{version('matplotlib')}"),
        }
        self._root = Path(tempfile.mkdtemp(prefix="cnngrader-", dir=temporary))
        (self._root / "setup.json").write_text(json.dumps(setup))
        self.confined, self.preload = confine, list(preload)
        self._hidden_from_guest = [*hidden, self._root] if guest else None
        self._fork_server = ForkServerProcess(self._root) if CAN_FORK else None
        logger.debug("sandbox in %s, confined: %s, preloading %s", self._root, confine, preload)
        self._children: set[Child] = set()
        self._closed = False
        self._lock = threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End every child at once. The calls that were waiting for them raise SandboxError."""
        with self._lock:
            self._closed = True
            for child in self._children:
                child.kill()
            if self._fork_server:
                self._fork_server.stop()
            remove(self._root)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with self._lock:
            self._check_open()
            folder = Path(tempfile.mkdtemp(prefix="", dir=self._root))
        try:
            yield folder
        finally:
            remove(folder)

    def run_cells(
        self, sources: Sequence[str], job: Job, on_progress: OnProgress | None = None
    ) -> Execution:
        """Call `entry(shell, scratch)` in a kernel, run the cells, then call what it returned."""
        return self._run(job, list(sources), on_progress)

    def call(self, job: Job) -> Execution:
        """Call `entry(scratch)` in a child with no kernel."""
        return self._run(job, None, None)

    def _run(
        self, job: Job, sources: list[str] | None, on_progress: OnProgress | None
    ) -> Execution:
        if not self._hidden_from_guest:
            return self._run_child(job, sources, on_progress)
        with guest_access(job.scratch, _readable(job, self._root), self._hidden_from_guest):
            return self._run_child(job, sources, on_progress)

    def _run_child(
        self, job: Job, sources: list[str] | None, on_progress: OnProgress | None
    ) -> Execution:
        self._check_open()
        started = time.monotonic()
        child = self._fork_server.fork() if self._fork_server else PlainChild(self._root)
        watch = Watchdog(child, job, confined=self.confined)
        listener = Listener(child, watch, len(sources or []), on_progress)
        try:
            watch.start()
            with self._lock:
                self._check_open()
                self._children.add(child)
            with suppress(BrokenPipeError):
                child.request.write(_request(job, sources, self._root))
                child.request.flush()
            listener.listen()
        finally:
            watch.stop()
            code = child.wait()
            with self._lock:
                self._children.discard(child)
            child.events.close()
            with suppress(BrokenPipeError):
                child.request.close()
        self._check_open()
        if watch.error:
            raise SandboxError(f"The limits could not be watched: {watch.error!r}")
        halt, log = None, _log(job.scratch)
        if listener.ending != "done":
            halt = out_of_memory(job) if listener.ending == "memory" else watch.halt
            if not halt and code is None:
                raise SandboxError("The fork server died while a job was running.")
            halt = (halt or crash(code or 0)).model_copy(update={"cell": listener.cell, "log": log})
            if sources and not listener.reached:
                why = f"{halt.detail}. {reason_in(log)}"
                raise SandboxError(f"{log}\nThe kernel did not reach the first cell: {why}")
        seconds, ending = time.monotonic() - started, halt.detail if halt else "finished"
        logger.debug("child %d, %s: %s after %.2f s", child.pid, job.entry, ending, seconds)
        return Execution(listener.transcript.outputs(), halt, log)

    def _check_open(self) -> None:
        if self._closed:
            raise SandboxError("The sandbox was closed.")


def _log(scratch: Path) -> str:
    try:
        tail = read_file(scratch, ERROR_STREAM, MAX_TEXT, tail=True) or b""
    except ValueError:
        return ""
    return as_shown(tail.decode(errors="replace")).strip()


def _readable(job: Job, root: Path) -> list[Path]:
    # In a scratch folder, a link may be an earlier child's, made to open what it points at.
    return [
        path.resolve()
        for path in job.readable
        if root not in path.parents or path.resolve() == path
    ]


def _request(job: Job, sources: list[str] | None, root: Path) -> bytes:
    request = {
        "entry": job.entry,
        "scratch": str(job.scratch),
        "readable": list(map(str, _readable(job, root))),
        "memory": int(job.limits.memory_gb * GB),
        "disk": int(job.limits.disk_gb * GB),
        "threads": job.limits.threads,
        "gpu": job.gpu,
        "sources": sources,
    }
    return json.dumps(request).encode() + b"\n"
