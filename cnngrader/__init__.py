"""Grade CNN coursework. pytest imports this on every run, so it loads nothing until asked."""

from importlib import import_module
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    if name == "datasets":
        return import_module("cnngrader.datasets")
    raise AttributeError(f"module 'cnngrader' has no attribute {name!r}")
