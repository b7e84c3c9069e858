"""The diagnoses, by the id of the finding that each gives."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from cnngrader.evidence import Fit, Model
from cnngrader.facts.work import Work


@dataclass(frozen=True)
class Advice:
    message: str  # what went wrong, and how we know
    where: str
    advice: str  # what to try


Diagnosis = Callable[[Work], Advice | None]
DIAGNOSES: dict[str, tuple[str, Diagnosis]] = {}


def diagnosis(title: str) -> Callable[[Diagnosis], Diagnosis]:
    """Give the finding that is the function's name, with hyphens, whenever it returns advice."""

    def register(function: Diagnosis) -> Diagnosis:
        DIAGNOSES[function.__name__.replace("_", "-")] = title, function
        return function

    return register


def graded_fits(work: Work) -> Iterator[tuple[Model, Fit]]:
    """The fits that shaped the graded models. A side experiment is the student's own business."""
    for model in work.graded_models:
        for fit in work.evidence.fits_of(model):
            yield model, fit


def at(fit: Fit) -> str:
    return f"the `fit` in code cell {fit.cell}"
