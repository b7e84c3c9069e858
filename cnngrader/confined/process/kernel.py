"""An ipykernel in the child's main thread, with sockets that never leave the process.

The private parts of IPython and ipykernel are used only here.
"""
# ruff: noqa: E402

import io
import json
import os
import subprocess
import sys
import threading
from contextlib import nullcontext
from datetime import UTC, datetime
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

# Or ipykernel would load the whole debugger, which is slow.
sys.modules["debugpy"] = None  # type: ignore[assignment]

import jupyter_client.session
import wrapt
import zmq
from ipykernel import ipkernel, kernelbase, zmqshell
from ipykernel.iostream import IOPubThread
from ipykernel.kernelapp import IPKernelApp
from jupyter_client.jsonutil import json_default
from traitlets.config import Config

from cnngrader.records.events import MAX_TEXT, as_shown, shorten

ADDRESS = "inproc://kernel-{}"
MAX_PENDING_WRITES = 50_000


class PrintBuffer:
    """Sends what is printed in batches, since a message for each flush slows training down."""

    def __init__(self, session: Any, socket: Any) -> None:
        self.parent: Any = {}
        self._pending: list[tuple[str, str]] = []
        self._size = 0
        self._lock = threading.RLock()
        self._pid = os.getpid()
        self._socket = socket
        self._send = session.send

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
                content = {"name": name, "text": _shorten_stream(text)}
                self._send(self._socket, "stream", content, parent=self.parent)

    def send_in_order(self, *arguments: Any, **options: Any) -> Any:
        self.drain()
        return self._send(*arguments, **options) if os.getpid() == self._pid else None


def _shorten_stream(text: str) -> str:
    """Progress bars are resolved first, so that they do not crowd out the lines between them."""
    return text if len(text) <= MAX_TEXT else shorten(as_shown(text))


class Stream(io.TextIOBase):
    encoding = "UTF-8"

    def __init__(self, name: str, printed: PrintBuffer) -> None:
        self.name, self._printed = name, printed

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        self._printed.write(self.name, text)
        return len(text)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 1  # the null device

    def close(self) -> None:
        pass

    def set_parent(self, parent: Any) -> None:
        self._printed.parent = parent


class Kernel(IPKernelApp):
    """Without the connection file, heartbeat, configuration files and history."""

    outstream_class = None  # type: ignore[assignment]  # `init_io` puts ours in place

    def _skip(self, *_: object, **__: object) -> None:
        pass

    load_config_file = init_connection_file = write_connection_file = _skip
    log_connection_info = init_heartbeat = init_code = init_path = _skip
    parse_command_line = init_config_files = init_extensions = _skip

    def _bind_socket(self, socket: Any, port: int) -> int:
        socket.bind(ADDRESS.format(port))
        return port

    def init_iopub(self, context: Any) -> None:
        socket = context.socket(zmq.PUB)
        socket.hwm = 0  # never drop the message that ends a cell
        self._bind_socket(socket, self.iopub_port)
        self.iopub_thread = IOPubThread(socket, pipe=False)
        self.iopub_thread.start()
        self.iopub_socket = self.iopub_thread.background_socket

    def init_io(self) -> None:
        super().init_io()
        self.printed = PrintBuffer(self.session, self.iopub_socket)
        self.session.send = self.printed.send_in_order
        sys.stdout, sys.stderr = Stream("stdout", self.printed), Stream("stderr", self.printed)

    def reopen_streams(self) -> None:
        """The kernel would hang after a cell that left `sys.stdout` or `sys.stderr` closed."""
        for name in ("stdout", "stderr"):
            if getattr(getattr(sys, name), "closed", False):
                setattr(sys, name, Stream(name, self.printed))


def prepare_shell() -> None:
    """Make the IPython shell, which is slow to make and is safe to fork."""
    config = Config()
    config.HistoryManager.enabled = False
    shell: Any = zmqshell.ZMQInteractiveShell.instance(config=config, colors="nocolor")
    shell.InteractiveTB.set_mode("Plain")
    shell.db = {}  # a folder of the fork server's, which `%cd` would write to
    shell.ask_exit = lambda: None  # `exit()` must not take the later cells with it
    shell._tee = lambda channel: nullcontext()  # it would keep all that is ever printed
    shell.transform_cell("x = 1")  # compiles the tokenizer's patterns
    # Older versions call the deprecated `utcnow`, which fails if a cell makes warnings errors.
    vars(jupyter_client.session)["utcnow"] = vars(kernelbase)["now"] = partial(datetime.now, UTC)
    vars(zmqshell)["system"] = _run_shell_line
    Kernel()  # fills the caches of its classes


def forget_shell() -> None:
    zmqshell.ZMQInteractiveShell.clear_instance()


def start_kernel() -> Any:
    ports = {"shell_port": 1, "iopub_port": 2, "stdin_port": 3, "control_port": 4}
    shell: Any = zmqshell.ZMQInteractiveShell.instance()
    app: Any = Kernel.instance(transport="ipc", profile_dir=shell.profile_dir, **ports)
    app.session.key = b""
    # Escaped, since half of an emoji, as "\ud83d" gives, cannot be sent as UTF-8.
    app.session.pack = lambda message: json.dumps(message, default=json_default).encode()
    # ipykernel's debugger touches every module, which would copy most of the forked pages.
    vars(ipkernel)["sys"] = SimpleNamespace(**vars(sys) | {"modules": {}})
    app.initialize([])
    vars(ipkernel)["sys"] = sys
    app.log.disabled = True
    app.kernel._execute_sleep = 0
    shell.events.register("post_execute", app.reopen_streams)
    shell.parent = shell.kernel = app.kernel
    shell.user_ns["_dh"][:] = [Path.cwd()]
    wrapt.register_post_import_hook(_draw_only_when_shown, "matplotlib.pyplot")
    return app


def _draw_only_when_shown(pyplot: Any) -> None:
    """After each cell, pyplot would also draw every figure for a window that does not exist."""
    pyplot.draw_all = lambda force=False: None


def _run_shell_line(command: str) -> int:
    """Runs a `!command`. IPython's own runner needs a terminal device."""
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
