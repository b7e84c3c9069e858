"""Shows training as it goes, on a terminal or in a log."""

import shutil
import time
from typing import Annotated, TextIO

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from cnngrader.common.text import log_safe, one_line


class _Epoch(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)

    cell: Annotated[int, Field(ge=0, le=10**6)]
    epoch: Annotated[int, Field(ge=0, le=10**9)]
    epochs: Annotated[int, Field(ge=1, le=10**9)]
    accuracy: Annotated[float, Field(ge=0, le=1)] | None = None
    val_accuracy: Annotated[float, Field(ge=0, le=1)] | None = None
    loss: float | None = None
    val_loss: float | None = None

    def line(self) -> str:
        parts = [f"code cell {self.cell}", f"epoch {self.epoch}/{self.epochs}"]
        for name, form, training, validation in (
            ("accuracy", ".1%", self.accuracy, self.val_accuracy),
            ("loss", ".3g", self.loss, self.val_loss),
        ):
            if training is not None:
                beside = "" if validation is None else f" (val {validation:{form}})"
                parts.append(f"{name} {training:{form}}{beside}")
        return "  ".join(parts)


class EpochProgress:
    """Events come from the student's process, so none is trusted."""

    MAX_NOTICES = 10
    MAX_LOG_LINES = 40  # after these, a log gets a line only when it has been quiet
    QUIET_SECONDS = 30

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._live = stream.isatty()
        self._notices: set[str] = set()
        self._on_screen = 0  # the length of the line being updated
        self._logged = 0
        self._logged_at = time.monotonic()

    def __call__(self, event: object) -> None:
        if isinstance(event, dict) and isinstance(event.get("notice"), str):
            self.notice(event["notice"])
            return
        try:
            epoch = _Epoch.model_validate(event)
        except ValidationError:
            return
        if epoch.epoch > epoch.epochs:
            return
        if self._live:
            # A line that wraps could not be overwritten.
            line = epoch.line()[: shutil.get_terminal_size().columns - 1]
            self._write("\r" + line.ljust(self._on_screen))
            self._on_screen = len(line)
        elif self._worth_logging(epoch):
            self._write(epoch.line() + "\n")
            self._logged += 1
            self._logged_at = time.monotonic()

    def close(self) -> None:
        """Wipe the updating line, leaving the terminal to whatever is printed next."""
        if self._on_screen:
            self._write("\r" + " " * self._on_screen + "\r")
            self._on_screen = 0

    def notice(self, notice: str) -> None:
        notice = one_line(notice[:1000])
        if notice and notice not in self._notices and len(self._notices) < self.MAX_NOTICES:
            self._notices.add(notice)
            self.close()
            self._write(log_safe(notice) + "\n")

    def _worth_logging(self, epoch: _Epoch) -> bool:
        fifth = -(-epoch.epochs // 5)
        milestone = epoch.epoch in (1, epoch.epochs) or epoch.epoch % fifth == 0
        quiet = time.monotonic() - self._logged_at > self.QUIET_SECONDS
        return quiet or (milestone and self._logged < self.MAX_LOG_LINES)

    def _write(self, text: str) -> None:
        self._stream.write(text)
        self._stream.flush()
