"""All that a child tells the grader: lines of JSON, each an event's name and its values."""

import json
import os
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, NoReturn

PROGRESS = "application/vnd.cnngrader.progress+json"  # the probe's kind of display data
MAX_LINE = 2_100_000  # room for the largest image


class Reporter:
    """The child's end."""

    def __init__(self, descriptor: int) -> None:
        self._file = os.fdopen(descriptor, "wb")
        self._lock = threading.RLock()
        if hasattr(os, "register_at_fork"):  # so that the pipe ends when this process does
            os.register_at_fork(after_in_child=self._file.raw.close)

    def send(self, *event: object) -> None:
        if not self._file.closed:
            with self._lock:
                self._file.write(f"\n{json.dumps(event)}\n".encode())
                self._file.flush()

    @contextmanager
    def last_step(self) -> Iterator[None]:
        """Report how the block ended, and exit."""
        try:
            yield
            self.send("done")
        except MemoryError:
            self.send("memory")
        except BaseException:
            self.send("trouble", traceback.format_exc()[-20_000:])
        finally:
            os._exit(0)

    def give_up(self) -> NoReturn:
        os._exit(1)


def read_events(file: IO[bytes]) -> Iterator[Any]:
    """The grader's end. A line that is too long or is not JSON is passed over."""
    while line := file.readline(MAX_LINE):
        if line.startswith(b"["):
            event = None
            with suppress(ValueError, RecursionError):
                event = json.loads(line)
            yield event
