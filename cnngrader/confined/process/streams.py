"""A kernel's `sys.stdout` and `sys.stderr`, bounded before anything is sent."""

import io
import os
import threading
from itertools import groupby
from operator import itemgetter
from typing import Any

from cnngrader.records.outputs import MAX_TEXT, as_shown, shorten

MAX_PENDING_WRITES = 50_000


class Printed:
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

    def __init__(self, name: str, printed: Printed) -> None:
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
