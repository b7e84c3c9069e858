"""The lines that `doctor` and `validate` print."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from cnngrader.common.text import log_safe


class Remark(NamedTuple):
    level: Literal["ok", "note", "warning", "problem"]
    topic: str
    text: str
    fix: str = ""


def report(remarks: Iterable[Remark]) -> int:
    """Print each as it comes. Returns the exit status, which only a problem makes 1."""
    status = 0
    for level, topic, text, fix in remarks:
        lines = [f"{level:<9}{topic}: {text}", *([f"{'':<9}{fix}"] if fix else [])]
        print(*map(log_safe, lines), sep="\n", flush=True)
        status |= level == "problem"
    return status
