"""How large a submission may be, and the exception for one that cannot be read."""

from collections.abc import Iterable

from cnngrader.submission.names import printable

MB = 1_000_000
MAX_TOTAL_BYTES = 1_000 * MB
MAX_FILES = 100_000
MAX_FOLDER_DEPTH = 32
MAX_NAME_BYTES = 255

MAX_NOTEBOOK_BYTES = 200 * MB
MAX_JSON_VALUES = 10_000_000
MAX_SOURCE = 5 * MB
MAX_LINES = 200_000
MAX_CELLS = 10_000

MAX_ZIP_DEPTH = 3
MAX_ZIP_INDEX_BYTES = 64 * MB
# Small files may compress as well as they like.
MAX_EXPANSION = 100
FREE_EXPANSION_BYTES = 200 * MB

HAND_IN = "Hand in the notebook itself (`.ipynb`) or a Python module (`.py`)."


class Unreadable(Exception):
    """There is nothing to grade. The message names the cause and what to hand in instead."""


def quoted(name: str) -> str:
    """A file's name, fit for a message whatever it holds."""
    return "`" + printable(name[-120:]).replace("`", "'") + "`"


def listed(names: Iterable[str]) -> str:
    ordered = sorted(names)
    more = f" and {len(ordered) - 8} more" if len(ordered) > 8 else ""
    return ", ".join(map(quoted, ordered[:8])) + more
