"""An ipykernel in the child's main thread, with sockets that never leave the process."""

import io
import os
import subprocess
import sys
import threading
from contextlib import nullcontext
from itertools import groupby
from operator import itemgetter
from typing import Any

import zmq
from ipykernel import zmqshell
from ipykernel.iostream import IOPubThread
from ipykernel.kernelapp import IPKernelApp
from traitlets.config import Config

from cnngrader.sandbox.outputs import MAX_TEXT, as_shown, shorten

ADDRESS = "inproc://kernel-{}"
MAX_PENDING_WRITES = 50_000


class Printed:
    """Sends what is printed in batches, since a message for each flush slows training down."""

    def __init__(self, app: "Kernel") -> None:
        self.parent: Any = {}
        self._pending: list[tuple[str, str]] = []
        self._size = 0
        self._lock = threading.RLock()
        self._pid = os.getpid()
        self._socket = app.iopub_socket
        self._send = app.session.send

    def write(self, name: str, text: str) -> None:
        self._pending.append((name, shorten(text, 10 * MAX_TEXT)))
        self._size += len(text)
        if self._size > 50 * MAX_TEXT or len(self._pending) > MAX_PENDING_WRITES:
            self.drain()

    def drain(self) -> None:
        if os.getpid() != self._pid:  # a worker cannot use the kernel's sockets
            self._pending.clear()
            return
        with self._lock:
            batch, self._size = self._pending[:], 0
            del self._pending[: len(batch)]
            for name, writes in groupby(batch, itemgetter(0)):
                text = "".join(map(itemgetter(1), writes))
                content = {"name": name, "text": shorten_stream(text)}
                self._send(self._socket, "stream", content, parent=self.parent)

    def send_in_order(self, *arguments: Any, **options: Any) -> Any:
        self.drain()
        return self._send(*arguments, **options) if os.getpid() == self._pid else None


def shorten_stream(text: str) -> str:
    """Progress bars are resolved first, so that they do not crowd out the lines between them."""
    return text if len(text) <= MAX_TEXT else shorten(as_shown(text))


class Stream(io.TextIOBase):
    encoding = "UTF-8"

    def __init__(self, name: str, printed: Printed) -> None:
        self.name, self._printed = name, printed

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        self._printed.write(self.name, text)
        return len(text)

    def writable(self) -> bool:
        return True

    def set_parent(self, parent: Any) -> None:
        self._printed.parent = parent


class Kernel(IPKernelApp):
    """Without the connection file, heartbeat, configuration files and history."""

    def _skip(self, *_: object, **__: object) -> None:
        pass

    load_config_file = init_connection_file = write_connection_file = _skip
    log_connection_info = init_heartbeat = init_code = init_path = _skip

    def _bind_socket(self, socket: Any, port: int) -> int:
        socket.bind(ADDRESS.format(port))
        return port

    def init_iopub(self, context: Any) -> None:
        socket = context.socket(zmq.XPUB)
        socket.hwm = 0  # never drop the message that ends a cell
        self._bind_socket(socket, self.iopub_port)
        self.iopub_thread = IOPubThread(socket, pipe=False, session=self.session)
        self.iopub_thread.start()
        self.iopub_socket = self.iopub_thread.background_socket

    def init_io(self) -> None:
        self.outstream_class = None
        super().init_io()
        self.printed = Printed(self)
        self.session.send = self.printed.send_in_order  # type: ignore[method-assign]
        sys.stdout, sys.stderr = Stream("stdout", self.printed), Stream("stderr", self.printed)


def start_kernel() -> Any:
    config = Config()
    config.HistoryManager.enabled = False
    config.Session.key = b""
    config.Kernel._execute_sleep = 0
    config.InteractiveShell.colors = "nocolor"
    config.InteractiveShell.xmode = "Plain"
    ports = {"shell_port": 1, "iopub_port": 2, "stdin_port": 3, "control_port": 4}
    app: Any = Kernel.instance(config=config, transport="ipc", **ports)
    app.initialize([])
    app.shell.ask_exit = lambda: None  # `exit()` must not take the later cells with it
    app.shell._tee = lambda channel: nullcontext()  # it would keep all that is ever printed
    zmqshell.system = _run_shell_line  # type: ignore[attr-defined]
    return app


def _run_shell_line(command: str) -> int:
    """IPython's own way needs a terminal device."""
    with subprocess.Popen(
        command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    ) as process:
        assert process.stdout
        try:
            while text := process.stdout.readline(MAX_TEXT):
                sys.stdout.write(text)
        except BaseException:
            process.kill()
            raise
    return process.returncode
