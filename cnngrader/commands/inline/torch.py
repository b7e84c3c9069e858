"""Describes the PyTorch models in a notebook's variables, without changing them."""

from functools import partial
from typing import Any

from cnngrader.commands.inline.models import add_each
from cnngrader.confined.torch.models import is_model, loss_made_in
from cnngrader.confined.torch.saving import trace_a_copy
from cnngrader.records.evidence import Evidence

HINT = "If it takes images of another size than the served ones, run the grader instead."


def add_models(
    evidence: Evidence, namespace: dict[str, Any], shape: tuple[int, ...] | None = None
) -> None:
    for _, record in add_each(
        evidence, namespace, is_model, partial(trace_a_copy, usual=shape), HINT
    ):
        record.compilation = loss_made_in(namespace)
