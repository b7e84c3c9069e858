"""The built-in checks, by the name that a rubric row gives."""

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import JsonValue

from cnngrader.common.discovery import import_all
from cnngrader.grading.verdict import Verdict

Check = Callable[..., Verdict]
Cases = list[dict[str, JsonValue]]
AnyCheck = TypeVar("AnyCheck", bound=Check)

_BUILT_IN: dict[str, Check] = {}


def built_in_checks() -> dict[str, Check]:
    import_all("cnngrader.grading.checks")
    return _BUILT_IN


def check(function: AnyCheck) -> AnyCheck:
    """Offer `function(work, *, options...)` to rubrics, with hyphens for underscores.

    An option called `variable` names a notebook variable, which is then collected.
    """
    _BUILT_IN[function.__name__.replace("_", "-")] = function
    return function


def architecture_rule(function: AnyCheck) -> AnyCheck:
    """A check that also helps to decide which of a notebook's models is the one to grade."""
    vars(function)["architecture_rule"] = True
    vars(function).setdefault("suits_any_model", lambda options: True)
    return check(function)


def for_any_model(
    when: Callable[[dict[str, Any]], bool] = lambda options: True,
) -> Callable[[AnyCheck], AnyCheck]:
    """Where a comparison lacks the model that a row names, judge this on one that it has."""

    def mark(function: AnyCheck) -> AnyCheck:
        vars(function)["suits_any_model"] = when
        return function

    return mark


def tries(cases: Callable[[], Cases]) -> Callable[[AnyCheck], AnyCheck]:
    """Have the examiner call the function named by the check's `function` option on `cases()`."""

    def attach(function: AnyCheck) -> AnyCheck:
        vars(function)["cases"] = cases
        return function

    return attach
