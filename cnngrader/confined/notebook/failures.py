"""Reads an exception for what the record says about it."""

import linecache
import re
import sys
import traceback
from difflib import get_close_matches
from types import FrameType, ModuleType
from typing import Any
from urllib.error import URLError

from cnngrader.confined.exporting import clip, message_of

CELL_FILE = "<code cell {}>"


def needs_outside(exception: BaseException) -> bool:
    """Keras and TensorFlow each have their own way to say that a file is not there."""
    outside = isinstance(
        exception, FileNotFoundError | PermissionError | URLError | ConnectionError
    )
    return outside or bool(
        re.search(
            "File not found|No such file or dir|Could not find directory", message_of(exception)
        )
    )


def missing_name(exception: BaseException) -> str | None:
    if isinstance(exception, ModuleNotFoundError) and exception.name:
        return clip(exception.name)
    # From the text, since TensorFlow raises a traced function's NameError anew, without its name.
    undefined = re.search(r"name '(\w+)' is not defined", message_of(exception))
    return clip(undefined[1]) if undefined and isinstance(exception, NameError) else None


def student_traceback(exception: BaseException, scratch: str) -> str:
    places = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(exception.__traceback__)
        if is_students(frame, scratch)
    ]
    return "\n".join(
        f"{file.removeprefix(f'{scratch}/content/').strip('<>')}, line {line}: "
        + linecache.getline(file, line).strip()[:200]
        for file, line in places[-5:]
    )


def is_students(frame: FrameType, scratch: str) -> bool:
    return frame.f_code.co_filename.startswith((CELL_FILE.partition("{")[0], scratch))


def likely_meant(exception: BaseException, namespace: dict[str, Any]) -> str | None:
    known: list[str] = []
    name = missing_name(exception) or ""
    if isinstance(exception, AttributeError) and isinstance(exception.obj, ModuleType):
        name, known = exception.name or "", list(vars(exception.obj))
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
