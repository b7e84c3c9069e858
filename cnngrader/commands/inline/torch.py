"""Describes the PyTorch models in a notebook's variables, without changing them."""

from typing import Any

from cnngrader.commands.inline.models import add_each
from cnngrader.confined.torch.loops import is_model, loss_made_in
from cnngrader.confined.torch.saving import trace_a_copy
from cnngrader.records.evidence import Evidence

HINT = "It was given images of 32x32. If it takes another size, run the grader instead."


def add_models(evidence: Evidence, namespace: dict[str, Any]) -> None:
    for _, record in add_each(evidence, namespace, is_model, trace_a_copy, HINT):
        record.compilation = loss_made_in(namespace)
