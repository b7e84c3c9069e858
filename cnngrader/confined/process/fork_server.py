"""The process that imports everything once and then forks a child for each job.

It never sees a request: the grader hands it pipes, and only the child reads from them.
"""

import gc
import json
import os
import select
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from cnngrader.confined.process import child
from cnngrader.confined.process.confinement import PR_SET_CHILD_SUBREAPER, PR_SET_PDEATHSIG, prctl
from cnngrader.sandbox import scratch


class ForkServer:
    def __init__(self, setup: child.Setup) -> None:
        self._setup = setup
        self._statuses: dict[int, int] = {}  # each child's pipe, for its id and its exit code

    def serve(self, grader: socket.socket) -> bool:
        """Fork until told to stop, or, returning True, until the grader is gone."""
        prctl(PR_SET_CHILD_SUBREAPER, 1)
        signals, wake = os.pipe2(os.O_NONBLOCK)
        signal.set_wakeup_fd(wake)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        try:
            while True:
                ready = select.select([signals, grader.fileno()], [], [])[0]
                if signals in ready:
                    if signal.SIGTERM in os.read(signals, 65536):
                        return False
                    self._reap()
                if grader.fileno() in ready:
                    if not (pipes := socket.recv_fds(grader, 1, 3)[1]):
                        return True
                    self._fork(*pipes)
        finally:
            for pid in self._statuses:
                _end_group(pid)
            _end_strays(keep=set())

    def _fork(self, request: int, events: int, status: int) -> None:
        if pid := os.fork():
            os.close(request)
            os.close(events)
            self._statuses[pid] = status
            _write_number(status, pid)
            return
        try:
            os.setsid()
            prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
            prctl(PR_SET_CHILD_SUBREAPER, 1)
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGCHLD, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)
            os.dup2(request, 0)
            os.dup2(events, 1)
            os.closerange(3, max(int(path.name) for path in Path("/proc/self/fd").iterdir()) + 1)
            gc.enable()
            child.run(self._setup, *child.take_over_standard_streams())
        finally:
            os._exit(1)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if (status := self._statuses.pop(ended[0], None)) is None:
                    continue
                _end_group(ended[0])
                if not self._setup["grants"]:
                    _end_strays(keep=set(self._statuses))
                _write_number(status, os.waitstatus_to_exitcode(ended[1]))
                os.close(status)


def _write_number(pipe: int, number: int) -> None:
    with suppress(BrokenPipeError):
        os.write(pipe, b"%d\n" % number)


def _end_group(leader: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):
        os.killpg(leader, signal.SIGKILL)
        while True:
            os.waitpid(-leader, 0)


def _end_strays(keep: set[int]) -> None:
    """Unconfined processes can leave their group. As orphans they come to the fork server."""
    while strays := {process.pid for process in psutil.Process().children()} - keep:
        for pid in strays:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def main() -> None:
    root = Path.cwd()
    setup = json.loads((root / "setup.json").read_bytes())
    gc.disable()
    child.warm_up(setup)
    gc.freeze()  # or each child's first collection would copy every page
    sys.stdout.flush()
    if ForkServer(setup).serve(socket.socket(fileno=os.dup(0))):
        scratch.remove(root)
    os._exit(0)


if __name__ == "__main__":
    main()
