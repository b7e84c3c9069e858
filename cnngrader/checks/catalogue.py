"""Every built-in check. A new module of checks is found by being in this folder."""

import pkgutil
from functools import cache
from importlib import import_module

from cnngrader import checks
from cnngrader.checks.registry import BUILT_IN, Check


@cache
def built_in_checks() -> dict[str, Check]:
    for module in pkgutil.iter_modules(checks.__path__):
        import_module(f"{checks.__name__}.{module.name}")
    return BUILT_IN
