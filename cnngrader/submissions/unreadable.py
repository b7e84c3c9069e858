"""The exception for a submission that cannot be read, and the pieces of its messages."""

from collections.abc import Iterable

from cnngrader.common.phrases import some_of
from cnngrader.submissions.names import legible

HAND_IN = "Hand in the notebook itself (`.ipynb`) or a Python module (`.py`)."


class Unreadable(Exception):
    """There is nothing to grade. The message names the cause and what to hand in instead."""


def quoted(name: str) -> str:
    """A file's name, fit for a message whatever it holds."""
    return "`" + legible(name[-120:]).replace("`", "'") + "`"


def listed(names: Iterable[str]) -> str:
    return some_of(map(quoted, sorted(names)))
