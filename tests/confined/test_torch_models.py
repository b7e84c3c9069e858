"""A PyTorch model reaches the examiner as data where it can, and may be handed in as a file."""

from textwrap import dedent

import pytest

from tests.helpers.collected import Grader
from tests.helpers.entry_points import assignment, grade_all
from tests.helpers.torch_snippets import needs_torch, without_errors

pytestmark = needs_torch
NET = """
    import random, torch, torchvision
    import torch.nn.functional as F
    from torch import nn

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.out, self.calls = nn.Conv2d(3, 4, 3), nn.Linear(4, 10), 0
            self.more = nn.ModuleList([nn.Conv2d(4, 4, 1), nn.Conv2d(4, 4, 1)])
        def forward(self, x, features=False):
            x = self.more[0](torch.relu(self.a(x)))
            {}
            return self.out(x.view(x.size(0), 4, -1).mean(-1))

    model, loss_of = Net(), nn.CrossEntropyLoss()
"""
AS_DATA = {
    "dropout": "x = F.dropout(x, 0.3, self.training)",
    "dropout-always-on": "x = F.dropout(x)",
    "slices": "b, c, _, _ = x.shape; x = x[..., 1:, :] * x.mean((2, 3)).view(b, c, 1, 1)",
    "on-a-card": "x = x.cuda().to(x.device)",
}
AS_CODE = {
    "a-draw": "x = x.flip(3) if random.random() < 0.01 else x",
    "a-counter": "self.calls += 1; x = x * (self.calls < 1000)",
    "by-mode": "x = x if self.training else self.more[1](x)",
    "hidden-from-a-trace": "x = x + self.more[1](x) * (x.size(0) > 16)",
    "numpy": "x = torch.from_numpy(x.numpy())",
}
OTHERS = {
    "resnet": ["import torchvision", "model = torchvision.models.resnet18(num_classes=10)"],
    "linear": [NET.format("").replace("torch.relu", "")],
}


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("torch-models")
    task = assignment(folder / "task", 'extends = "regularized-cnn"\nframeworks = ["torch"]')
    cells = {id: [NET.format(line)] for id, line in (AS_DATA | AS_CODE).items()}
    with Grader(folder, task, cells | OTHERS) as grader:
        yield grader


@pytest.mark.parametrize("id", [*AS_DATA, *AS_CODE, "resnet"])
def test_only_a_model_that_needs_its_own_code_is_marked_for_review(graded, id):
    collected = without_errors(graded(id))
    assert len(collected.network.having("convolution")) == (20 if id == "resnet" else 2)
    assert len(collected.network.having("dropout")) == id.startswith("dropout")
    assert any("own code" in note for note in collected.result.review) == (id in AS_CODE)


def test_a_model_with_no_activation_is_told_so(graded):
    assert "no-nonlinearity" in graded("linear").findings - graded("dropout").findings


@pytest.mark.parametrize(
    "call",
    [
        ("call_function", "getattr", "__class__"),
        ("call_function", "torch.save", "file"),
        ("call_method", "__reduce_ex__", 2),
    ],
)
def test_a_recording_may_only_compute_with_tensors(tmp_path, call):
    import torch

    from cnngrader.confined.torch.recording import Recorded, load_recorded

    (kind, target, argument), recorded = call, Recorded("Net")
    recorded.recorded_inputs = 0
    recorded.recorded_calls = [(kind, target, (torch.ones(1), argument), {})]
    torch.save(recorded, tmp_path / "model.pt")
    with pytest.raises((TypeError, KeyError), match=target):
        load_recorded(tmp_path / "model.pt")()


TRAINING = """
    import torch, cnngrader
    from torch import nn
    (x, y), (x_test, y_test) = cnngrader.datasets.load("patterns")
    x, y = torch.tensor(x).permute(0, 3, 1, 2) / 127.5 - 1, torch.tensor(y[:, 0]).long()
    def build(width):
        convolutions = nn.Conv2d(3, 8, 3, 2), nn.ReLU(), nn.Conv2d(8, width, 5), nn.ReLU()
        pooling = nn.AdaptiveMaxPool2d(1), nn.Flatten()
        return nn.Sequential(*convolutions, *pooling, nn.Linear(width, 10))
    torch.manual_seed(0)
    optimizer = torch.optim.Adam((model := build(24)).parameters(), 0.01)
    for epoch in range(6):
        for rows in torch.randperm(1500).split(50):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
            optimizer.step()
"""


def test_a_state_dict_is_graded_as_a_submitted_model(tmp_path):
    import torch

    exec(dedent(TRAINING), made := {})
    model = made["model"]
    wrapped = {f"net.{name}": values for name, values in model.state_dict().items()}
    files = {
        "plain.pt": model.state_dict(),
        "checkpoint.ckpt": {"epoch": 5, "state_dict": wrapped},
        "whole.pth": model,
        "wider.pt": made["build"](32).state_dict(),
    }
    for name, content in files.items():
        torch.save(content, tmp_path / name)
    cells = {name.partition(".")[0]: [TRAINING] for name in files}
    graded = grade_all(tmp_path, "overfitting-mini-torch", cells, "--cnn-submitted-model")
    images = torch.tensor(made["x_test"]).permute(0, 3, 1, 2) / 127.5 - 1
    own = (model(images).argmax(1).numpy() == made["y_test"][:, 0]).mean()
    assert graded["plain"]["metrics"]["accuracy"] == pytest.approx(own, abs=0.06)
    assert (
        graded["plain"]["metrics"]["accuracy"] == graded["checkpoint"]["metrics"]["accuracy"] > 0.3
    )
    assert "state_dict" in graded["whole"].criteria["accuracy"]["message"]
    assert "size mismatch" in graded["wider"].criteria["accuracy"]["message"]


def test_parameters_count_however_they_reach_the_output():
    import torch
    from torch import nn

    from cnngrader.confined.torch.network import trace

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.convolution = nn.utils.parametrizations.weight_norm(nn.Conv2d(3, 4, 3))
            self.listed = nn.ParameterList([torch.randn(4, 10), torch.randn(10)])

        def forward(self, x):
            return self.convolution(x).relu().amax((2, 3)) @ self.listed[0] + self.listed[1]

    network = trace(model := Net(), (8, 8, 3), {}, training=True).network
    assert network.parameters == sum(each.numel() for each in model.parameters())
