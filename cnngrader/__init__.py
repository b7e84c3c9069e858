"""Grade CNN coursework. pytest imports this on every run, so it loads nothing until asked."""

import os
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cnngrader.confined.trials.layers import forward
    from cnngrader.confined.trials.objects import wrong_version
    from cnngrader.grading.blame import Ungraded
    from cnngrader.grading.registry import Verdict
    from cnngrader.grading.work import Work

__all__ = ["Ungraded", "Verdict", "Work", "check", "forward", "trial", "wrong_version"]
_MODULES = {
    "Ungraded": "grading.blame",
    "Verdict": "grading.registry",
    "Work": "grading.work",
    "forward": "confined.trials.layers",
    "wrong_version": "confined.trials.objects",
}


def trial[Function: Callable[..., object]](function: Function, /) -> Function:
    """In checks.py, mark a function whose result must be the same as on the solution.

    Its arguments are the notebook's objects of those names, but for `rng`, a NumPy generator, and
    `case`, which counts from 0. Those with a default, or after a `*`, are the criterion's options.
    """
    vars(function)["is_trial"] = True
    return function


def check(assignment: str | os.PathLike[str], notebook: str | None = None) -> None:
    """Show feedback on the models and answers in this notebook's memory. Nothing is trained.

    `assignment` is the name of a shipped assignment, or a folder, and `notebook` says which this
    is, if it has several. While the notebook is being graded, this does nothing.
    """
    from cnngrader.commands.inline.display import show_feedback

    show_feedback(os.fspath(assignment), notebook)


def __getattr__(name: str) -> object:
    if name == "datasets":
        return import_module("cnngrader.datasets")
    if name in _MODULES:
        return getattr(import_module(f"cnngrader.{_MODULES[name]}"), name)
    raise AttributeError(f"module 'cnngrader' has no attribute {name!r}")
