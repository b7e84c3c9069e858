"""Notes how a trial calls the student's code: with what, and whether that came back changed."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from cnngrader.confined.exporting import clip
from cnngrader.confined.trials.forbidden import unheard
from cnngrader.confined.trials.plain import as_array, in_words
from cnngrader.records.evidence import Case

MOST_CALLS, MOST_CHANGES = 8, 20
_GIVE_NOTHING = ("__init__", "build")


class CallWatch:
    def __init__(self) -> None:
        self._case: Case | None = None
        self.gave_nothing = False  # the last call did

    @contextmanager
    def noting_in(self, case: Case) -> Iterator[None]:
        self._case, self.gave_nothing = case, False
        try:
            yield
        finally:
            self._case = None

    def watched(self, name: str, thing: Any) -> Any:
        """A class is changed in place, so it must be the trial's own copy."""
        if inspect.isfunction(thing):
            return self._wrapped(name, thing, is_method=False)
        if inspect.isclass(thing) and not _is_imported(thing):
            for method, function in list(vars(thing).items()):
                is_public = method in ("__init__", "__call__") or not method.startswith("_")
                if is_public and inspect.isfunction(function):
                    label = name if method == "__init__" else f"{name}.{method}"
                    setattr(thing, method, self._wrapped(label, function, is_method=True))
        return thing

    def _wrapped(self, name: str, function: Callable[..., Any], *, is_method: bool) -> Any:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if (case := self._case) is None:
                return function(*args, **kwargs)
            with unheard():
                given = _by_name(function, args, kwargs)[is_method:]
                before = {key: as_array(value) for key, value in given if hasattr(value, "shape")}
                case.size += sum(array.size for array in before.values() if array is not None)
                words = ", ".join(f"{key}={in_words(value)}".lstrip("=") for key, value in given)
                if (text := clip(f"{name}({words})", 400)) not in case.calls:
                    case.calls = [*case.calls, text][:MOST_CALLS]
            self._case, self.gave_nothing = None, False  # what it calls in turn is its own business
            try:
                result = function(*args, **kwargs)
            finally:
                self._case = case
            items = result if isinstance(result, tuple) and result else [result]
            is_blank = all(item is None or item is ... for item in items)
            self.gave_nothing = is_blank and function.__name__ not in _GIVE_NOTHING
            with unheard():
                changed = [
                    clip(f"{name}: {key}")
                    for key, value in given
                    if _differs(before.get(key), value)
                ]
            case.changed = list(dict.fromkeys([*case.changed, *changed]))[:MOST_CHANGES]
            return result

        return call


def _is_imported(kind: type) -> bool:
    return getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind


def _by_name(function: Any, args: Any, kwargs: Any) -> list[tuple[str, Any]]:
    names: list[str] = []
    with suppress(TypeError, ValueError):
        parameters = inspect.signature(function).parameters.values()
        names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return [*zip([*names, *[""] * len(args)], args, strict=False), *kwargs.items()]


def _differs(before: np.ndarray | None, thing: Any) -> bool:
    after = None if before is None else as_array(thing)
    return before is not None and after is not None and before.tobytes() != after.tobytes()
