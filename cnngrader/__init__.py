"""Grade CNN coursework. pytest imports this on every run, so it loads nothing until asked."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cnngrader.grading.blame import Ungraded
    from cnngrader.grading.registry import Verdict
    from cnngrader.grading.work import Work

__all__ = ["Ungraded", "Verdict", "Work", "check"]


def check(assignment: str | os.PathLike[str]) -> None:
    """Show feedback on the models and answers in this notebook's memory. Nothing is trained.

    `assignment` is the name of a shipped assignment, or a folder. While the notebook is being
    graded, this does nothing.
    """
    from cnngrader.commands.inline.display import show_feedback

    show_feedback(os.fspath(assignment))


def __getattr__(name: str) -> object:
    if name == "datasets":
        return import_module("cnngrader.datasets")
    if module := {"Ungraded": "blame", "Verdict": "registry", "Work": "work"}.get(name):
        return getattr(import_module(f"cnngrader.grading.{module}"), name)
    raise AttributeError(f"module 'cnngrader' has no attribute {name!r}")
