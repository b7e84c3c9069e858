"""Reads an exception for what the record says about it."""

import linecache
import re
import sys
import traceback
from contextlib import suppress
from difflib import get_close_matches
from types import FrameType
from typing import Any
from urllib.error import URLError

from cnngrader.confined.exporting import clip, message_of

CELL_FILE = "<code cell {}>"
MOST_FRAMES = 6
_NO_FILE = re.compile(
    "File not found|No such file or dir|Could not find directory|Permission denied"
)
_QUOTED_FRAME = re.compile(r'File "([^"\n]+)", line (\d{1,6})\b')


def needs_outside(exception: BaseException) -> bool:
    """Each framework has its own way to say that a file is not there, or is closed to it."""
    outside = isinstance(
        exception, FileNotFoundError | PermissionError | URLError | ConnectionError
    )
    return outside or bool(_NO_FILE.search(message_of(exception)))


def missing_name(exception: BaseException) -> str | None:
    if isinstance(exception, ModuleNotFoundError) and exception.name:
        return clip(exception.name)
    # From the text, since TensorFlow raises a traced function's NameError anew, without its name.
    undefined = re.search(r"name '(\w+)' is not defined", message_of(exception))
    return clip(undefined[1]) if undefined and isinstance(exception, NameError) else None


def student_traceback(exception: BaseException, scratch: str) -> str:
    """The student's own lines, from the statement that failed down to where the error arose."""
    frames = traceback.walk_tb(exception.__traceback__)
    places = [(frame.f_code.co_filename, line) for frame, line in frames]
    if isinstance(exception, SyntaxError):
        places.append((exception.filename or "", exception.lineno or 1))
    # A loader's worker, a tf.data pipeline and a traced function only quote their frames.
    places += [(file, int(line)) for file, line in _QUOTED_FRAME.findall(message_of(exception))]
    own = (CELL_FILE.partition("{")[0], f"{scratch}/content/")
    places = list(dict.fromkeys(place for place in places if place[0].startswith(own)))
    del places[1 : 1 - MOST_FRAMES]
    return "\n".join(
        f"{file.removeprefix(f'{scratch}/content/').strip('<>')}, line {line}: "
        + linecache.getline(file, line).strip()[:200]
        for file, line in places
    )


def is_students(frame: FrameType, scratch: str) -> bool:
    return frame.f_code.co_filename.startswith((CELL_FILE.partition("{")[0], scratch))


def likely_meant(exception: BaseException, namespace: dict[str, Any]) -> str | None:
    known: list[str] = []
    name = missing_name(exception) or ""
    if isinstance(exception, AttributeError):
        # Not `dir`, which could run the student's code or load a module.
        owners = exception.obj, *type(exception.obj).__mro__
        with suppress(Exception):
            known = [each for owner in owners for each in getattr(owner, "__dict__", ())]
        name = exception.name or ""
        known = [each for each in known if each != name and not str(each).startswith("_")]
    elif isinstance(exception, NameError):
        if name[:1].isupper() and hasattr(sys.modules.get("keras.layers"), name):
            return f"{'layers' if 'layers' in namespace else 'keras.layers'}.{name}"
        known = [
            each for each in namespace if isinstance(each, str) and not _are_siblings(name, each)
        ]
    return next(map(clip, get_close_matches(name, known, 1, 0.82)), None)


def _are_siblings(one: str, other: str) -> bool:
    """As `x_test` and `y_test`, or `model1` and `model2`, which are different things."""
    one, other = one.lower(), other.lower()
    return one != other and len({re.sub(r"^[xy]|\d", "", name) for name in (one, other)}) == 1
