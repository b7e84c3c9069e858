"""Finds the models in a notebook's variables, in any framework."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from cnngrader.confined.exporting import clip
from cnngrader.records.evidence import MAX_MODELS, Evidence, Examination, Model, Network


def add_each(
    evidence: Evidence,
    namespace: dict[str, Any],
    is_model: Callable[[Any], bool],
    trace: Callable[[Any], Network],
    hint: str,
) -> Iterator[tuple[Any, Model]]:
    """Gives each model with its new record. `hint` is the advice for one that cannot be traced."""
    held: dict[int, list[str]] = {}
    for name, value in list(namespace.items()):
        if not name.startswith("_") and is_model(value):
            held.setdefault(id(value), []).append(name)
    # In the order in which the grader would have seen them built, or trained.
    use = r"\s*=[^=]|\.(fit|train)\("
    ordered = sorted(held.values(), key=lambda names: last_use(namespace, names, use))
    for names in ordered[-MAX_MODELS:]:
        model = namespace[names[0]]
        try:
            examination = Examination(network=trace(model))
        except Exception as error:
            problem = f"Your model could not be examined from here (`{type(error).__name__}`)."
            examination = Examination(problem=f"{problem} {hint}")
        record = Model(
            cell=last_use(namespace, names, r"\s*=[^=]")[0],
            names=[clip(name) for name in names[:20]],
            examination=examination,
        )
        for role in set(names).intersection(evidence.wanted.models):
            evidence.roles[role] = len(evidence.models)
        evidence.models.append(record)
        yield model, record


def last_use(namespace: dict[str, Any], names: list[str], followed_by: str) -> tuple[int, int]:
    """The last run cell that has one of the names in this use, and the place within it."""
    use = re.compile(rf"(?<![\w.])({'|'.join(map(re.escape, names))})({followed_by})")
    inputs = namespace.get("_ih", [])  # IPython's record of the cells that were run
    places = (
        (cell, found.start()) for cell, text in enumerate(inputs) for found in use.finditer(text)
    )
    return max(places, default=(0, 0))
