"""Follows a child's events and gathers its outputs. Student code could have forged any of them."""

import base64
import os
from contextlib import suppress

from cnngrader.records.events import LEFT_OUT, MAX_IMAGE, SIGNATURES, as_shown, read_events, shorten
from cnngrader.records.evidence import Output
from cnngrader.sandbox.job import OnProgress, SandboxError
from cnngrader.sandbox.launch import Child, PlainChild
from cnngrader.sandbox.processes import in_group
from cnngrader.sandbox.watchdog import Watchdog

MAX_CELL_OUTPUTS = 60
MAX_NOTEBOOK = {"text": 1_000_000, "image": 20_000_000}


class Transcript:
    """The outputs of each cell, bounded however much is added."""

    def __init__(self, cells: int) -> None:
        self._cells: list[list[Output]] = [[] for _ in range(cells)]
        self._room = dict(MAX_NOTEBOOK)
        self._cut: set[int] = set()

    def add(self, cell: int, kind: str, content: str) -> None:
        """ValueError if there is no such kind, or an image is not one."""
        outputs = self._cells[cell - 1]
        output = Output.model_validate({"kind": kind, "content": ""})
        if kind in SIGNATURES:
            content = "".join(content.split())
            if not base64.b64decode(content, validate=True).startswith(SIGNATURES[kind]):
                raise ValueError("not an image")
            output.content = content
        else:
            if kind != "error" and outputs and outputs[-1].kind == kind and cell not in self._cut:
                earlier = outputs.pop()
                self._room["text"] += len(earlier.content)
                content = earlier.content + content
            output.content = shorten(as_shown(content))
        size, budget = len(output.content), _budget(output)
        if size > min(MAX_IMAGE, self._room[budget]) or len(outputs) >= MAX_CELL_OUTPUTS:
            self._cut.add(cell)
        elif size:
            outputs.append(output)
            self._room[budget] -= size

    def clear(self, cell: int) -> None:
        for output in self._cells[cell - 1]:
            self._room[_budget(output)] += len(output.content)
        self._cells[cell - 1].clear()
        self._cut.discard(cell)

    def outputs(self) -> list[list[Output]]:
        note = Output(kind="text", content=LEFT_OUT.lstrip())
        return [
            [Output(kind=output.kind, content=output.content.rstrip("\r")) for output in outputs]
            + [note] * (cell in self._cut)
            for cell, outputs in enumerate(self._cells, 1)
        ]


def _budget(output: Output) -> str:
    return "image" if output.kind in SIGNATURES else "text"


class Listener:
    def __init__(
        self, child: Child, watchdog: Watchdog, cells: int, on_progress: OnProgress | None
    ):
        self._child, self._watchdog = child, watchdog
        self._cells, self._on_progress = cells, on_progress
        self.transcript = Transcript(cells)
        self.cell: int | None = None
        self.reached = 0
        self.ending: str | None = None

    def listen(self) -> None:
        for position, event in enumerate(read_events(self._child.events)):
            match event:
                case ["started"] if position == 0 and isinstance(self._child, PlainChild):
                    self._watchdog.restart_clock()  # its imports are not the student's time
                case ["cell", int(number)] if number == self.reached + 1 <= self._cells:
                    self.cell = self.reached = self.reached + 1
                case ["cell", None]:
                    self.cell = None
                case ["output", str(kind), str(content)] if self.cell:
                    with suppress(ValueError):
                        self.transcript.add(self.cell, kind, content)
                case ["clear"] if self.cell:
                    self.transcript.clear(self.cell)
                case ["progress", dict(progress)] if self._on_progress:
                    self._on_progress(progress)
                case ["signal", int(pid), int(number)] if pid > 0:
                    with suppress(OSError, OverflowError):
                        if in_group(pid, self._child.pid):
                            os.kill(pid, number)
                case ["trouble", str(trace)]:
                    raise SandboxError(trace)
                case ["done" | "memory" as ending]:
                    self.ending = ending
                    return
