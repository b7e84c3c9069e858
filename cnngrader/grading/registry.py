"""How a check or a finding is declared, and what it returns.

A check is a function under `@check` that returns a `Verdict`, which decides points. A finding is a
function under `@finding` that returns `Advice` or None. Either takes its public name from the
function's, with hyphens for underscores, and may be in any module of `topics/`.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Annotated, Any

from pydantic import Field, JsonValue

from cnngrader.common.discovery import import_all
from cnngrader.grading.blame import Missing, Ungraded
from cnngrader.grading.work import Work
from cnngrader.records.result import Finding, Subject

# Findings are looked for and shown in this order, and each sees those before it. Any that is not
# listed comes after them, alphabetically.
FINDING_ORDER = """
    trained-on-test-data extra-training-data validation-overlaps-training test-set-as-validation
    nested-dataset-folder weights-not-trained
    too-few-outputs batches-sorted classes-missing labels-mismatched labels-do-not-match-loss
    unscaled-inputs scaled-twice
    outputs-do-not-match-loss softmax-twice softmax-before-cross-entropy softmax-with-logits
    optimizer-of-another-model gradients-not-cleared
    diverged learning-rate-too-high learning-rate-spent learning-rate-too-low
    validation-augmented augmentation-unused augmentation-frozen augmentation-too-strong
    model-not-fresh confounded-comparison claim-mismatch base-not-frozen old-keras-api
    over-regularized dead-units weights-unchanged
    preprocessing-mismatch no-nonlinearity batch-statistics-lag at-chance
    training-mode-off training-mode-not-restored short-epochs
    overfitting underfitting
""".split()  # noqa: SIM905


@dataclass(frozen=True)
class Verdict:
    credit: float  # from 0 to 1; True and False will do
    message: str
    expected: str = ""
    found: str = ""
    next_step: str = ""
    crashed: bool = False  # points were lost to an exception in the student's code
    about: Subject = ""


@dataclass(frozen=True)
class Advice:
    message: str  # what went wrong, and how we know
    where: str
    advice: str  # what to try
    excused: bool = False  # it did no harm in this run, so it costs no points
    about: Subject = ""  # where that is not always the finding's own


Check = Callable[..., Verdict]
Look = Callable[[Work], Advice | None]
Cases = list[dict[str, JsonValue]]
Fraction = Annotated[float, Field(ge=0, le=1)]


class Harm(IntEnum):
    """How a finding lowers accuracy. A low accuracy is explained by the most basic one found."""

    MISREAD_DATA = 1
    BROKEN_TRAINING = 2
    POOR_FIT = 3


@dataclass(frozen=True)
class FindingRule:
    title: str
    look: Look
    harm: Harm | None
    about: Subject
    for_review: bool  # the accuracy may not be honestly earned, so an instructor should see it


_CHECKS: dict[str, Check] = {}
_FINDINGS: dict[str, FindingRule] = {}


def check[AnyCheck: Check](function: AnyCheck) -> AnyCheck:
    """Offer `function(work, *, options...)` to rubrics.

    An option called `variable` names a notebook variable, which is then collected.
    """
    _CHECKS[_public_name(function)] = function
    return function


def architecture_rule[AnyCheck: Check](function: AnyCheck) -> AnyCheck:
    """A check that also helps to decide which of a notebook's models is the one to grade."""
    vars(function)["architecture_rule"] = True
    vars(function).setdefault("suits_any_model", lambda options: True)
    return check(function)


def for_any_model[AnyCheck: Check](
    when: Callable[[dict[str, Any]], bool] = lambda options: True,
) -> Callable[[AnyCheck], AnyCheck]:
    """Where a comparison lacks the model that a criterion names, judge it on one that it has."""
    return _marked("suits_any_model", when)


def good_enough_at[AnyCheck: Check](credit: float) -> Callable[[AnyCheck], AnyCheck]:
    """When the graded model is chosen, this much credit counts as meeting an architecture rule."""
    return _marked("enough", credit)


def tries[AnyCheck: Check](cases: Callable[[], Cases]) -> Callable[[AnyCheck], AnyCheck]:
    """Make it a trial of the function that its `function` option names, which a formula judges."""
    return _marked("cases", cases)


def finding(
    title: str, *, harm: Harm | None = None, about: Subject = "", for_review: bool = False
) -> Callable[[Look], Look]:
    """Give this finding whenever the function returns advice."""

    def register(function: Look) -> Look:
        _FINDINGS[_public_name(function)] = FindingRule(title, function, harm, about, for_review)
        return function

    return register


def built_in_checks() -> dict[str, Check]:
    _import_topics()
    return _CHECKS


def known_findings() -> dict[str, FindingRule]:
    _import_topics()
    return {id: _FINDINGS[id] for id in [*FINDING_ORDER, *sorted(_FINDINGS)]}


def diagnose(work: Work) -> Work:
    """The work with its findings, and with the reason for each that could not be looked for."""
    findings: list[Finding] = []
    undiagnosed = {}
    for id, rule in ({} if work.raw_evidence.trouble else known_findings()).items():
        try:
            if advice := rule.look(replace(work, findings=findings)):
                # Data that only the grader put right is still misread in the student's own runs.
                is_harmless = advice.excused and rule.harm != Harm.MISREAD_DATA
                harm = 0 if is_harmless else rule.harm or 0
                fields = vars(advice) | {"about": advice.about or rule.about, "harm": harm}
                findings.append(Finding(id=id, title=rule.title, **fields))
        except (Missing, Ungraded) as reason:
            if work.is_inline:  # anywhere else, there is nothing to look at
                undiagnosed[id] = str(reason)
        except Exception as error:
            logging.getLogger(__name__).debug("`%s` failed", id, exc_info=True)
            undiagnosed[id] = f"{type(error).__name__}: {error}"[:200]
    return replace(work, findings=findings, undiagnosed=undiagnosed)


def for_review(findings: list[Finding]) -> list[Finding]:
    return [finding for finding in findings if known_findings()[finding.id].for_review]


def most_harmful(findings: list[Finding]) -> Finding | None:
    harmful = [finding for finding in findings if finding.harm and not finding.excused]
    return min(harmful, key=lambda finding: finding.harm, default=None)


def _marked[AnyCheck: Check](name: str, value: object) -> Callable[[AnyCheck], AnyCheck]:
    def mark(function: AnyCheck) -> AnyCheck:
        vars(function)[name] = value
        return function

    return mark


def is_explained(work: Work) -> bool:
    """Whether a finding so far keeps the model from learning. Then its symptoms are not news."""
    cause = most_harmful(work.findings)
    return cause is not None and cause.harm < Harm.POOR_FIT


def _public_name(function: Callable[..., object]) -> str:
    return function.__name__.replace("_", "-")


def _import_topics() -> None:
    import_all("cnngrader.grading.topics")
    import_all("cnngrader.grading.topics.questions")
