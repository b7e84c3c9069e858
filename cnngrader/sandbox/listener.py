"""Follows a child's events. Student code could write any of them, so none is trusted."""

import os
from contextlib import suppress

from cnngrader.records.events import read_events
from cnngrader.sandbox.job import OnProgress, SandboxError
from cnngrader.sandbox.launch import Child, PlainChild
from cnngrader.sandbox.processes import in_group
from cnngrader.sandbox.transcript import Transcript
from cnngrader.sandbox.watch import Watch


class Listener:
    def __init__(self, child: Child, watch: Watch, cells: int, on_progress: OnProgress | None):
        self._child, self._watch, self._cells, self._on_progress = child, watch, cells, on_progress
        self.transcript = Transcript(cells)
        self.cell: int | None = None
        self.reached = 0
        self.ending: str | None = None

    def listen(self) -> None:
        for position, event in enumerate(read_events(self._child.events)):
            match event:
                case ["started"] if position == 0 and isinstance(self._child, PlainChild):
                    self._watch.restart_clock()  # its imports are not the student's time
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
