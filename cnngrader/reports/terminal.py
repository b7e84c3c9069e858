"""What a terminal or a CI log shows. Our own marks are ASCII, which every console can print."""

import shutil
import textwrap
import time
from collections.abc import Iterator
from typing import Annotated, TextIO

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from cnngrader.common.text import log_safe, one_line
from cnngrader.reports import wording
from cnngrader.result import CriterionResult, Result

_BOLD = "1"
_COLOURS = {"passed": "32", "partial": "33", "failed": "31", "blocked": "2", "ungraded": "36"}
_Line = tuple[str, str]  # text, and its ANSI style


def render_text(result: Result, *, width: int, colour: bool) -> str:
    width = min(max(width, 40), 100)
    blocks = [_scores(result, width), _standing(result, width), *_advice(result, width)]
    return "\n\n".join(
        "\n".join(
            f"\x1b[{style}m{log_safe(text)}\x1b[0m" if colour and style else log_safe(text)
            for text, style in block
        )
        for block in blocks
    )


def criterion_text(criterion: CriterionResult) -> str:
    facts = [f"{label + ':':<11}{text}" for label, text in wording.particulars(criterion)]
    return log_safe("\n".join([criterion.message, *facts]))


def _wrap(text: str, width: int, lead: str = "", style: str = "") -> list[_Line]:
    lines = textwrap.wrap(
        one_line(text),
        width,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_on_hyphens=False,  # options such as --cnn-quick stay whole
    )
    return [(line, style) for line in lines]


def _scores(result: Result, width: int) -> list[_Line]:
    lines = _wrap(f"{result.title}: {result.file_name or result.id}", width, style=_BOLD)
    marks_width = max((len(wording.marks(each)) for each in result.criteria), default=0)
    for each in result.criteria:
        lead = f"  {wording.status_label(each):<10}  {wording.marks(each):>{marks_width}}  "
        lines += _wrap(each.title or each.id, width, lead, _COLOURS[each.status])
        if each.status in ("failed", "partial"):
            lines += _wrap(each.message, width, " " * len(lead))
    return lines


def _standing(result: Result, width: int) -> list[_Line]:
    standing = wording.standing(result)
    accuracies = " ".join(f"{label}: {share}." for label, share in wording.accuracies(result))
    lines = _wrap(f"{standing.label}: {standing.headline}.", width, style=_BOLD)
    for text in (standing.detail, result.message, accuracies):
        lines += _wrap(text, width)
    return lines


def _advice(result: Result, width: int) -> Iterator[list[_Line]]:
    findings = []
    for finding in result.findings:
        where = f" ({finding.where})" if finding.where else ""
        findings += _wrap(finding.title + where, width, "  - ", _COLOURS["partial"])
        findings += _wrap(f"{finding.message} {finding.advice}", width, "    ")
    sections = {
        "About this grading": [line for n in result.notices for line in _wrap(n, width, "  - ")],
        "Findings": findings,
        "What to do next": [
            line
            for number, step in enumerate(result.next_steps, 1)
            for line in _wrap(step, width, f"  {number}. ")
        ],
    }
    return ([(title, _BOLD), *lines] for title, lines in sections.items() if lines)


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
    """Shows training as it goes. Events come from the student's process, so none is trusted."""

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
            self._notice(one_line(event["notice"][:1000]))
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

    def _notice(self, notice: str) -> None:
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
