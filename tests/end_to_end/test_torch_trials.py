"""Trials of PyTorch modules and tensors. These need the `torch` extra."""

import pytest

from tests.helpers.collected import Grader
from tests.helpers.torch_snippets import needs_torch
from tests.helpers.trials import checked_inline, validated

pytestmark = needs_torch
ROWS = {
    "block": "cases = 2",
    "conv": 'cases = 2\nforbid = ["torch.nn.functional.conv2d"]',
    "built": "cases = 2",
}
CHECKS = """
@cnngrader.trial
def block(Block, rng):
    return cnngrader.forward(Block(3), rng.normal(size=(2, 3, 5, 5)), rng, training=True)

@cnngrader.trial
def conv(conv, rng):
    import torch

    x = torch.tensor(rng.normal(size=(1, 2, 4, 4)), requires_grad=True)
    out = conv(x, torch.tensor(rng.normal(size=(3, 2, 1, 1))))
    out.square().sum().backward()
    return out, x.grad

@cnngrader.trial
def built(model, rng):
    return cnngrader.forward(model, rng.normal(size=(1, 3, 4, 4)), rng)
"""
RIGHT = """
import torch
from torch import nn

class Block(nn.Module):
    def __init__(self, filters):
        super().__init__()
        self.a, self.b = nn.Conv2d(filters, filters, 3, padding=1), nn.Conv2d(filters, filters, 1)
        self.norm = nn.BatchNorm2d(filters)
    def forward(self, x):
        return torch.relu(x + self.b(self.norm(self.a(x))))

def conv(x, w):
    return torch.einsum("nchw,fc->nfhw", x, w[..., 0, 0])

model = nn.Sequential(Block(3), nn.Flatten(), nn.Linear(48, 2))
"""
OTHERWISE = """
class Block(nn.Module):
    def __init__(self, n):
        super().__init__()
        last = nn.Conv2d(n, n, 1)
        self.path = nn.Sequential(nn.Conv2d(n, n, 3, padding="same", bias=False), nn.BatchNorm2d(n), last)
    def forward(self, x):
        out = self.path(x)
        out += x
        return out.relu_()
"""  # noqa: E501
FAULTY = """
Block.forward = lambda self, x: x + self.b(self.norm(self.a(x))).relu()
def conv(x, w):
    layer = nn.Conv2d(2, 3, 1, bias=False).double()
    layer.weight.data = w
    return layer(x)
model = nn.Sequential(nn.Flatten(), nn.Linear(50, 2))
"""
IN_KERAS = "import keras\nBlock = keras.layers.Conv2D\nconv = model = keras.layers.Dense(2)"


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    top = 'frameworks = ["torch", "keras"]'
    return validated(tmp_path_factory.mktemp("torch"), ROWS, CHECKS, RIGHT, top=top)


def test_only_what_a_module_computes_and_calls_decides(own):
    students = {"otherwise": [RIGHT, OTHERWISE], "faulty": [RIGHT, FAULTY], "keras": [IN_KERAS]}
    students["card"] = [RIGHT, "right = conv\ndef conv(x, w): return right(x.cuda(), w.cuda())"]
    with Grader(own.parent, own, students) as graded:
        assert graded("otherwise").result.score == 30
        assert {row.reason for row in graded("keras").result.criteria} == {"review"}
        assert graded("card").criteria["conv"].status in ("ungraded", "passed")
        faulty = graded("faulty")
    assert (faulty.result.status, faulty.result.score) == ("graded", 0)
    assert "It calls `torch.nn.functional.conv2d`" in faulty.criteria["conv"].message
    assert "shapes cannot be multiplied" in faulty.criteria["built"].message


def test_the_inline_check_leaves_the_notebook_as_it_was(own):
    state = "[Block.forward, model[2].weight.sum().item(), torch.get_rng_state().tolist()]"
    cells = RIGHT, f"before = {state}", f"print(before == {state})"
    assert checked_inline(own.parent, *cells) == (dict.fromkeys(ROWS, "passed"), "True")
