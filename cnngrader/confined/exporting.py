"""Makes things fit to leave a child: bounded text, whole files, and the student's code."""

import builtins
import functools
import io
import os
import pickle
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any
from unittest.mock import patch

import cloudpickle
import numpy as np

from cnngrader.records.events import shorten

MAX_MESSAGE = 1_500
_NATIVE_STACK = re.compile(r"(?m)^Detected at node .*\n(?:(?: .*)?\n)*")
COMPILERS = {"tensorflow", "jax", "jaxlib", "numba"}
_CACHED: Any = type(functools.cache(len))
# The probe rewrites a notebook's code to call these, so they must exist wherever that code runs.
SCALAR, ROUNDS = "__cnngrader_scalar__", "__cnngrader_rounds__"
vars(builtins)[SCALAR] = lambda v: v.item() if isinstance(v, np.ndarray) and v.size == 1 else v
vars(builtins)[ROUNDS] = lambda iterable, *_: iterable


def clip(text: object, length: int = 200) -> str:
    """Student text that fits a field and encodes as UTF-8, without Keras' codes for bold."""
    return re.sub("\x1b\\[[01]m", "", str(text)[:length]).encode(errors="replace").decode()


def message_of(exception: BaseException) -> str:
    if isinstance(exception, SyntaxError):
        return exception.msg
    try:
        # TensorFlow lists its own stack first, and gives the reason last.
        text = _NATIVE_STACK.sub("", clip(exception, 200_000)).strip()
        return shorten(text, MAX_MESSAGE)
    except Exception:
        return ""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A kill in mid-write leaves the earlier file whole."""
    draft = path.with_name(f"draft-{path.name}")
    yield draft
    draft.replace(path)


class Pickler(cloudpickle.Pickler):
    scratch: Path

    @classmethod
    def dumps(cls, value: Any, scratch: Path) -> bytes:
        """With the student's helper modules inside it, since the examiner cannot import them."""
        pickler = cls(buffer := io.BytesIO())
        pickler.scratch = scratch
        pickler.dump(value)
        return buffer.getvalue()

    @classmethod
    def copy(cls, value: Any) -> Any:
        return loads(cls.dumps(value, Path(os.devnull)))

    def reducer_override(self, value: Any) -> Any:
        # As each is met, since a look at every loaded module would copy most of a fork's pages.
        is_defined = isinstance(value, FunctionType | type)
        home = sys.modules.get(value.__module__) if is_defined else value
        if isinstance(home, ModuleType) and self._is_helper(home):
            cloudpickle.register_pickle_by_value(home)
        if isinstance(value, ModuleType) and type(value) is not ModuleType:  # as `torch.ops` is
            return import_module, (value.__name__,)
        # Decorators that only speed a function up refer to it by name, or hold compiled code.
        if isinstance(value, _CACHED):
            return _cached, (value.__wrapped__, value.cache_parameters())
        package = type(value).__module__.partition(".")[0]
        if package in COMPILERS and (plain := getattr(value, "__wrapped__", None)):
            return same, (plain,)
        return super().reducer_override(value)

    def _is_helper(self, module: ModuleType) -> bool:
        file = vars(module).get("__file__")
        is_beside = isinstance(file, str) and file.startswith(str(self.scratch))
        return is_beside and module.__name__ in sys.modules


def loads(data: bytes) -> Any:
    """With classes of its own. Otherwise the notebook's would be given methods with old globals."""
    known = cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID
    with patch.dict(known, clear=True):
        return pickle.loads(data)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def same(function: Any) -> Any:
    return function
