"""What an export format is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from cnngrader.classroom.graded import GradedClass
from cnngrader.classroom.roster import Roster
from cnngrader.common.discovery import import_all


@dataclass(frozen=True)
class Request:
    graded: GradedClass
    out: Path  # the folder that holds each student's reports
    gradebook: Roster | None  # the instructor's download, if one was given
    column: str | None


@dataclass(frozen=True)
class Exported:
    file_name: str
    content: str | bytes
    summary: str
    lists: dict[str, list[str]]  # people whom the instructor should know about, by the reason


Export = Callable[[Request], Exported | None]
_FORMATS: list[Export] = []


def export(function: Export) -> Export:
    """It is tried on every export, and returns None for a request that is not its own."""
    _FORMATS.append(function)
    return function


def known_formats() -> list[Export]:
    import_all("cnngrader.classroom.exports")
    return _FORMATS
