"""The diagnoses, by the id of the finding that each gives."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum

from cnngrader.common.discovery import import_all
from cnngrader.grading.verdict import Missing, Ungraded
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Fit, Model
from cnngrader.records.result import Finding


@dataclass(frozen=True)
class Advice:
    message: str  # what went wrong, and how we know
    where: str
    advice: str  # what to try
    excused: bool = False  # it did no harm in this run, so it costs no points


Look = Callable[[Work], Advice | None]


class Harm(IntEnum):
    """How a finding lowers accuracy. A low accuracy is explained by the most basic one found."""

    MISREAD_DATA = 1
    BROKEN_TRAINING = 2
    POOR_FIT = 3


@dataclass(frozen=True)
class Diagnosis:
    title: str
    look: Look
    harm: Harm | None
    for_review: bool  # the accuracy may not be honestly earned, so an instructor should see it


_KNOWN: dict[str, Diagnosis] = {}


def diagnosis(
    title: str, *, harm: Harm | None = None, for_review: bool = False
) -> Callable[[Look], Look]:
    """Give the finding that is the function's name, with hyphens, whenever it returns advice."""

    def register(function: Look) -> Look:
        _KNOWN[function.__name__.replace("_", "-")] = Diagnosis(title, function, harm, for_review)
        return function

    return register


def known_diagnoses() -> dict[str, Diagnosis]:
    import_all("cnngrader.grading.diagnoses")
    return _KNOWN


def diagnose(work: Work) -> tuple[list[Finding], dict[str, str]]:
    """The findings, and the error of each diagnosis that broke."""
    findings, broken = [], {}
    for id, each in ({} if work.evidence.trouble else known_diagnoses()).items():
        try:
            if advice := each.look(work):
                findings.append(Finding(id=id, title=each.title, **vars(advice)))
        except (Missing, Ungraded):
            continue  # there is nothing to look at
        except Exception as error:
            broken[id] = f"{type(error).__name__}: {error}"[:200]
    return findings, broken


def for_review(findings: list[Finding]) -> list[Finding]:
    return [finding for finding in findings if known_diagnoses()[finding.id].for_review]


def most_harmful(findings: list[Finding]) -> Finding | None:
    harms = {finding.id: known_diagnoses()[finding.id].harm or 0 for finding in findings}
    harmful = [finding for finding in findings if harms[finding.id] and not finding.excused]
    return min(harmful, key=lambda finding: harms[finding.id], default=None)


def graded_fits(work: Work) -> Iterator[tuple[Model, Fit]]:
    """The fits that shaped the graded models. A side experiment is the student's own business."""
    for model in work.graded_models:
        for fit in work.evidence.fits_of(model):
            yield model, fit


def at(fit: Fit) -> str:
    return f"the `fit` in code cell {fit.cell}"
