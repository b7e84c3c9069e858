"""Errors in PyTorch notebooks are told as those in Keras ones are."""

import pytest

from tests.helpers.collected import Grader
from tests.helpers.errors import held_up, the_fault
from tests.helpers.torch_snippets import FLIPS, LOOP, OPTIMIZER, START, TEST, needs_torch

pytestmark = needs_torch
FAULTS = {
    "worker": [
        START.replace("int(self.y[at, 0])", "int(self.y[at, 1])  # FAULT"),
        *(FLIPS.format("T.RandomHorizontalFlip()"), OPTIMIZER, LOOP, TEST),
    ],
    "early-stopping": [
        START.replace("range(960)", "range(64)"),
        OPTIMIZER,
        f"{LOOP}        if accuracy < best:  # FAULT\n            break",
        "model.train()\nmodel.evl()\nscore(DataLoader(Images(x_test[:600], y_test), 100))",
    ],
}


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    with Grader(tmp_path_factory.mktemp("errors"), "overfitting-mini-torch", FAULTS) as grader:
        yield grader


def test_an_error_in_a_loaders_worker_is_found_in_the_data_set(graded):
    error = the_fault(graded("worker"))
    assert error.summary.startswith("`IndexError: index 1 is out of bounds")
    assert set(held_up(graded("worker")).values()) == {"blocked"}


def test_an_error_is_not_taken_for_early_stopping_or_for_a_forgotten_call(graded):
    collected = graded("early-stopping")
    the_fault(collected)
    assert [(fit.ending, fit.epochs_asked) for fit in collected.evidence.fits] == [("error", 3)]
    assert held_up(collected).keys() == {"accuracy", "training-accuracy"}
    assert "scored-in-training-mode" in {slip.name for slip in collected.evidence.slips}
    assert not collected.findings
