"""The grader's handles on a child: forked from the fork server, or a plain subprocess."""

import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from cnngrader.sandbox.environment import starting_environment
from cnngrader.sandbox.job import SandboxError
from cnngrader.sandbox.processes import kill_group, kill_job


def _python(module: str, root: Path, **streams: Any) -> "subprocess.Popen[bytes]":
    # In a session of its own, so that Ctrl-C reaches only the grader, which then cleans up.
    return subprocess.Popen(
        [sys.executable, "-P", "-m", f"cnngrader.confined.process.{module}"],
        cwd=root,
        env=starting_environment(root),
        start_new_session=True,
        **streams,
    )


class ForkedChild:
    def __init__(self, pid: int, request: IO[bytes], events: IO[bytes], status: IO[bytes]) -> None:
        self.pid, self.request, self.events, self._status = pid, request, events, status
        self._reaped = False

    def kill(self) -> None:
        if not self._reaped:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
            kill_group(self.pid)

    def wait(self) -> int | None:
        """The exit code, once all its processes are gone. None if the fork server went first."""
        with self._status:
            line = self._status.readline()
        if not line:
            kill_group(self.pid)
        self._reaped = True
        return int(line) if line else None


class PlainChild:
    def __init__(self, root: Path) -> None:
        pipe = subprocess.PIPE
        self._process = _python("child", root, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        assert self._process.stdin and self._process.stdout
        self.pid = self._process.pid
        self.request, self.events = self._process.stdin, self._process.stdout

    def kill(self) -> None:
        if self._process.returncode is None:
            kill_job(self.pid)

    def wait(self) -> int | None:
        code = self._process.wait()
        kill_group(self.pid)
        return code


Child = ForkedChild | PlainChild


class ForkServerProcess:
    def __init__(self, root: Path) -> None:
        self._root, self._log = root, root / "fork-server.log"
        self._lock = threading.RLock()
        self._stopped = False
        self._start()

    def _start(self) -> None:
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs, self._log.open("wb") as log:
            self._process = _python("fork_server", self._root, stdin=theirs, stdout=log, stderr=log)

    def fork(self) -> ForkedChild:
        """Waits until the fork server is ready. One that has died is started again, once."""
        for is_retry in (False, True):
            process = self._process
            (their_request, request), (events, their_events) = os.pipe(), os.pipe()
            status, their_status = os.pipe()
            theirs = [their_request, their_events, their_status]
            with self._lock, suppress(OSError):
                socket.send_fds(self._socket, [b"f"], theirs)
            for descriptor in theirs:
                os.close(descriptor)
            ours = os.fdopen(request, "wb"), os.fdopen(events, "rb"), os.fdopen(status, "rb")
            if pid := ours[2].readline():
                return ForkedChild(int(pid), *ours)
            for file in ours:
                file.close()
            with self._lock:
                if self._stopped:
                    raise SandboxError("The sandbox was closed.")
                if process is self._process and not is_retry:
                    process.wait()
                    self._socket.close()
                    self._start()
        raise SandboxError(
            f"The fork server could not start:\n{self._log.read_text(errors='replace')[-4000:]}"
        )

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            self._socket.close()
            self._process.terminate()  # it may still be importing
            self._process.wait()
