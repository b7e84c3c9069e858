"""Runs every diagnosis. A new module of them is found by being in this folder."""

import pkgutil
from functools import cache
from importlib import import_module

from cnngrader import diagnoses
from cnngrader.diagnoses.registry import DIAGNOSES, Diagnosis
from cnngrader.facts.verdict import Missing, Ungraded
from cnngrader.facts.work import Work
from cnngrader.result import Finding


@cache
def known_diagnoses() -> dict[str, tuple[str, Diagnosis]]:
    for module in pkgutil.iter_modules(diagnoses.__path__):
        import_module(f"{diagnoses.__name__}.{module.name}")
    return DIAGNOSES


def diagnose(work: Work) -> tuple[list[Finding], list[str]]:
    """The findings, and the ids of the diagnoses that broke."""
    findings, broken = [], []
    for id, (title, look) in ({} if work.evidence.trouble else known_diagnoses()).items():
        try:
            if advice := look(work):
                findings.append(Finding(id=id, title=title, **vars(advice)))
        except (Missing, Ungraded):
            continue  # there is nothing to look at
        except Exception:
            broken.append(id)
    return findings, broken
