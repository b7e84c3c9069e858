"""The probe's notes on one run, written out often enough to survive a crash."""

import os
import time
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from IPython.display import publish_display_data

from cnngrader.confined.exporting import clip, replacing
from cnngrader.datasets.images import Served
from cnngrader.records.events import PROGRESS
from cnngrader.records.evidence import MAX_TEXT, Halt, Observations, OldIdiom, Slip, SlipName
from cnngrader.records.messages import PLAN, KernelFiles, Plan, Position

POSITION_WIDTH = 100


class KernelEnded(BaseException):
    """Raised in place of what crashed an earlier try. `except` must not hide it."""

    def __init__(self, halt: Halt) -> None:
        super().__init__(halt.detail)
        self.halt = halt


class Journal:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.plan = Plan.model_validate_json((scratch / PLAN).read_bytes())
        self.served = Served(self.plan.served) if self.plan.served else None
        self.files = KernelFiles(scratch)
        self.files.folder.mkdir(exist_ok=True)
        self.files.position.touch()
        self.seen = Observations()
        self.cell = 0
        self.position = Position(statement=0, ends_cell=False)
        self.was_cut = False  # some training has been cut short
        self.asked_a_person = 0  # times that the running statement has
        self.busy = 0  # the probe's own code is running, and must not be interrupted
        self._deadline = time.monotonic() + self.plan.limits.seconds
        self._written = ""

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def note(self, text: str) -> None:
        if text not in self.seen.notes and len(self.seen.notes) < 30:
            self.seen.notes.append(text[:MAX_TEXT])

    def old_idiom(self, name: str, *values: object) -> None:
        idiom = OldIdiom(cell=self.cell, name=name, values=list(map(clip, values)))
        known = [(each.name, each.values) for each in self.seen.old_idioms]
        if (idiom.name, idiom.values) not in known and len(known) < 50:
            self.seen.old_idioms.append(idiom)

    def slip(self, name: SlipName) -> None:
        if all(slip.name != name or slip.cell != self.cell for slip in self.seen.slips):
            self.seen.slips = [*self.seen.slips, Slip(cell=self.cell, name=name)][:50]

    def move_to(self, **position: Any) -> Halt | None:
        """Note where the kernel is. Returns what ended an earlier try there."""
        self.position = self.position.model_copy(update=position)
        # Written over, since emptying a file for each statement would wait for the disk.
        with suppress(OSError), self.files.position.open("r+") as file:
            file.write(self.position.model_dump_json().ljust(POSITION_WIDTH))
        return next((fatal.halt for fatal in self.plan.fatal if fatal.at == self.position), None)

    def announce(self, **progress: Any) -> None:
        publish_display_data({PROGRESS: progress})

    @contextmanager
    def watching(self, what: str, faults: list[str] | None = None) -> Iterator[None]:
        """A fault of ours is recorded as ours, never raised into the student's code."""
        faults = self.seen.faults if faults is None else faults
        self.busy += 1
        try:
            yield
        except Exception as error:
            fault = clip(f"{what}: {type(error).__name__}: {error}", 300)
            with suppress(OSError):  # the kernel's error stream, which the instructor can read
                os.write(2, f"cnngrader: {what}\n{traceback.format_exc()}".encode(errors="replace"))
            if fault not in faults and len(faults) < 10:
                faults.append(fault)
        finally:
            self.busy -= 1

    def saving(self, what: str) -> AbstractContextManager[None]:
        """As `watching`, where a fault loses nothing but what is being saved."""
        return self.watching(f"saving {what}", self.seen.unsaved)

    def write(self) -> None:
        text = self.seen.model_dump_json()
        if text != self._written:
            with replacing(self.files.observations) as draft:
                draft.write_text(text, "utf-8")
            self._written = text
