"""Wraps a framework's functions and methods without changing how they are called."""

import functools
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any

Wrapper = Callable[..., Any]  # takes the original, then the original's arguments


def wrap_method(owners: type | tuple[type, ...], name: str, wrapper: Wrapper) -> None:
    """On the class that defines it: Keras acts differently when it finds a method overridden."""
    for definer in {
        next(base for base in owner.__mro__ if name in vars(base))
        for owner in (owners if isinstance(owners, tuple) else [owners])
    }:
        setattr(definer, name, wrapped(vars(definer)[name], wrapper))


class Exported:
    """A function, and every module of Keras or these packages that offers it, found once."""

    def __init__(self, function: Callable[..., Any], *packages: str) -> None:
        self._function = function
        self._modules: list[ModuleType] = [
            module
            for name, module in list(sys.modules.items())
            if not set(packages or ["keras"]).isdisjoint(name.split(".")[:2])
            and vars(module).get(function.__name__) is function
        ]

    def wrap(self, wrapper: Wrapper) -> None:
        self._function = wrapped(self._function, wrapper)
        for module in self._modules:
            setattr(module, self._function.__name__, self._function)


def wrapped(original: Callable[..., Any], wrapper: Wrapper) -> Callable[..., Any]:
    @functools.wraps(original)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return wrapper(original, *arguments, **keywords)

    with suppress(ValueError):  # a built-in has none
        vars(call)["__signature__"] = inspect.signature(original)  # Keras builds configs from it
    return call
