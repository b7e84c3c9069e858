"""What a child tells the grader as it runs: lines of JSON, each an event's name and its values.

The child bounds what a cell prints and draws, and the grader does so again.
"""

import json
import os
import re
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, NoReturn

MAX_TEXT = 20_000
MAX_IMAGE = 2_000_000  # characters of base64
LEFT_OUT = "\n[... output left out ...]\n"
SIGNATURES = {"image/png": b"\x89PNG\r\n\x1a\n", "image/jpeg": b"\xff\xd8\xff"}
ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
UNPRINTABLE = re.compile(r"[\x00-\x07\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")


def shorten(text: str, limit: int = MAX_TEXT) -> str:
    half = (limit - len(LEFT_OUT)) // 2
    return text if len(text) <= limit else text[:half] + LEFT_OUT + text[-half:]


def as_shown(text: str) -> str:
    """What a terminal would be left showing. A last carriage return waits for what follows."""
    text = UNPRINTABLE.sub("", ESCAPES.sub("", text))
    if "\r" not in text and "\b" not in text:
        return text
    lines = []
    for line in text.split("\n"):
        kept: list[str] = []
        for character in line.rstrip("\r").rpartition("\r")[2]:
            if character != "\b":
                kept.append(character)
            elif kept:
                kept.pop()
        lines.append("".join(kept))
    return "\n".join(lines) + "\r" * text.endswith("\r")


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
