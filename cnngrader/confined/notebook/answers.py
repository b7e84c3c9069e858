"""Takes answers out of a notebook as plain values, and its functions as pickles."""

import functools
import io
import math
import sys
from collections.abc import Iterator
from typing import Any

import cloudpickle
import numpy as np
from pydantic import JsonValue

from cnngrader.confined.notebook.journal import Journal, clip, replacing
from cnngrader.records.evidence import Answer

MAX_VALUES = 2_000
MAX_DEPTH = 6
COMPILERS = {"tensorflow", "jax", "jaxlib", "numba"}
_CACHED: Any = type(functools.cache(len))


def to_answer(value: Any) -> Answer:
    type_name = clip(type(value).__name__)
    try:
        return Answer(type_name=type_name, value=_plain(value, 0, iter(range(MAX_VALUES))))
    except Exception:
        return Answer(type_name=type_name, plain=False)


def _plain(value: Any, depth: int, allowance: Iterator[int]) -> JsonValue:
    """Only the value is copied, so an object that claims to equal everything gains nothing."""
    next(allowance)
    if value is None or value is ...:
        return None
    if isinstance(value, bool):
        return bool(value)
    if isinstance(value, int) and int.bit_length(value) < 64:
        return int.__int__(value)
    if isinstance(value, float) and math.isfinite(value):
        return float.__float__(value)
    if isinstance(value, str):
        return clip(value, 2_000)
    if depth < MAX_DEPTH:
        if isinstance(value, dict):
            return {clip(key): _plain(item, depth + 1, allowance) for key, item in value.items()}
        if isinstance(value, list | tuple) or type(value).__name__ == "TensorShape":
            return [_plain(item, depth + 1, allowance) for item in value]
        if hasattr(value, "__array__") and math.prod(value.shape) <= MAX_VALUES:
            return _plain(np.asarray(value).tolist(), depth + 1, allowance)
    raise ValueError("not a plain value")


def pickled(value: Any, journal: Journal) -> bytes:
    """With the student's helper modules inside it, since the examiner cannot import them."""
    for module in list(sys.modules.values()):
        file = getattr(module, "__dict__", {}).get("__file__")
        is_helper = isinstance(file, str) and file.startswith(str(journal.scratch))
        if is_helper and module.__name__ in sys.modules:
            cloudpickle.register_pickle_by_value(module)
    _Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    """Decorators that only speed a function up refer to it by name, or hold compiled code."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, _CACHED):
            return _cached, (value.__wrapped__, value.cache_parameters())
        package = type(value).__module__.partition(".")[0]
        if package in COMPILERS and (plain := getattr(value, "__wrapped__", None)):
            return _same, (plain,)
        return super().reducer_override(value)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _same(function: Any) -> Any:
    return function


class AnswerWatch:
    def __init__(self, journal: Journal, namespace: dict[str, Any]) -> None:
        self._journal = journal
        self._namespace = namespace
        self._functions: dict[str, Any] = {}

    def collect(self, *, final: bool = False) -> None:
        answers = self._journal.seen.answers
        self._journal.seen.answers = {
            name: self._follow(answers.get(name), to_answer(self._namespace[name]))
            for name in self._journal.plan.variables
            if name in self._namespace
        }
        for name in self._journal.plan.functions:
            function = self._namespace.get(name)
            # Again at the end, for the helpers and constants that were defined after it.
            if final or function is not self._functions.get(name):
                self._functions[name] = function
                self._save(name, function)

    def _follow(self, before: Answer | None, now: Answer) -> Answer:
        """Keep what earlier cells left in a variable, in case a later one has reused its name."""
        if before and (before.plain, before.value) == (now.plain, now.value):
            return before.model_copy(update={"type_name": now.type_name})
        now.cell, now.overwrote = self._journal.cell, before.overwrote if before else []
        if before and before.cell != now.cell:
            now.overwrote = [*now.overwrote, before.model_copy(update={"overwrote": []})][-5:]
        return now

    def _save(self, name: str, function: Any) -> None:
        path = self._journal.files.function(name)
        path.unlink(missing_ok=True)
        if callable(function):
            path.touch()  # stays empty if it cannot be pickled
            with self._journal.saving(f"`{name}`"), replacing(path) as draft:
                draft.write_bytes(pickled(function, self._journal))
