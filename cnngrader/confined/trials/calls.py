"""Notes how a trial calls the student's code: with what, and whether that came back changed.

It uses a trace function, since frameworks would notice a wrapper around a method.
"""

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

import numpy as np

from cnngrader.confined.exporting import clip
from cnngrader.confined.trials.plain import as_array, in_words
from cnngrader.records.evidence import Case

MOST_CALLS, MOST_CHANGES = 8, 20


class CallWatch:
    def __init__(self, objects: dict[str, Any]) -> None:
        self._names = {code: label for each in objects.items() for code, label in _entries(*each)}
        self._case = Case()
        self._inputs: dict[str, tuple[Any, np.ndarray]] | None = None  # of the call that is running
        self._is_raising = False
        self.gave_nothing = False  # the last call did

    @contextmanager
    def noting_in(self, case: Case) -> Iterator[None]:
        self._case, self._inputs, self.gave_nothing = case, None, False
        earlier = sys.gettrace()
        sys.settrace(self._enter)
        try:
            yield
        finally:
            sys.settrace(earlier)

    def _enter(self, frame: FrameType, *_: object) -> Any:
        # What the student's code calls in turn is its own business.
        if self._inputs is not None or not (name := self._names.get(frame.f_code)):
            return None
        case, given = self._case, _arguments(frame)
        arrays = {key: as_array(value) for key, value in given if hasattr(value, "shape")}
        self._inputs = {
            key: (value, array) for key, value in given if (array := arrays.get(key)) is not None
        }
        case.size += sum(array.size for _, array in self._inputs.values())
        words = ", ".join(f"{key}={in_words(value)}" for key, value in given)
        case.calls = list(dict.fromkeys([*case.calls, clip(f"{name}({words})", 400)]))[:MOST_CALLS]
        self._is_raising = self.gave_nothing = frame.f_trace_lines = False
        return self._leave

    def _leave(self, frame: FrameType, event: str, result: Any) -> Any:
        self._is_raising |= event == "exception"
        if event == "return":
            items = result if isinstance(result, tuple) and result else [result]
            is_blank = all(item is None or item is ... for item in items)
            is_asked = frame.f_code.co_name != "__init__" and not self._is_raising
            self.gave_nothing = is_blank and is_asked
            changed = [
                clip(f"{self._names[frame.f_code]}: {key}")
                for key, (value, before) in (self._inputs or {}).items()
                if (after := as_array(value)) is not None and after.tobytes() != before.tobytes()
            ]
            self._case.changed = list(dict.fromkeys([*self._case.changed, *changed]))[:MOST_CHANGES]
            self._inputs = None
        return self._leave


def _entries(name: str, thing: Any) -> Iterator[tuple[CodeType, str]]:
    """The code of a function, or of the public methods that the student gave a class."""
    if inspect.isfunction(thing):
        yield getattr(inspect.unwrap(thing), "__code__", thing.__code__), name
        return
    for kind in (thing if inspect.isclass(thing) else type(thing)).__mro__:
        for method, function in vars(kind).items() if not _is_imported(kind) else ():
            is_public = method in ("__init__", "__call__") or not method.startswith(("_", "build"))
            if is_public and inspect.isfunction(function):
                yield from _entries(name if method[0] == "_" else f"{name}.{method}", function)


def _is_imported(kind: type) -> bool:
    return getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind


def _arguments(frame: FrameType) -> list[tuple[str, Any]]:
    names, more, keywords, values = inspect.getargvalues(frame)
    given = [(name, values[name]) for name in names if name != "self" and name in values]
    given += [(f"{more}[{at}]", value) for at, value in enumerate(values.get(more or "", ()))]
    return [*given, *values.get(keywords or "", {}).items()]
