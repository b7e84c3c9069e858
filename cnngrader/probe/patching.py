"""Wraps Keras' functions and methods without changing how they are called."""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

Wrapper = Callable[..., Any]  # takes the original, then the original's arguments


def wrap_method(owner: type, name: str, wrapper: Wrapper) -> None:
    setattr(owner, name, _wrapped(getattr(owner, name), wrapper))


class Exported:
    """A function, and every Keras module that offers it. Found once, in the template."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._modules: list[ModuleType] = [
            module
            for name, module in list(sys.modules.items())
            if name.startswith(("keras", "tensorflow.keras"))
            and vars(module).get(function.__name__) is function
        ]

    def wrap(self, wrapper: Wrapper) -> None:
        wrapped = _wrapped(self._function, wrapper)
        for module in self._modules:
            setattr(module, self._function.__name__, wrapped)


def _wrapped(original: Callable[..., Any], wrapper: Wrapper) -> Callable[..., Any]:
    @functools.wraps(original)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return wrapper(original, *arguments, **keywords)

    return call
