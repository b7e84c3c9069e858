"""The same networks as in test_structure.py, in PyTorch, have the same figures."""

import pytest

from tests.helpers.structures import FACTS, assert_facts, assert_sequences, judged

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional


class Net(nn.Module):
    def __init__(self, flow, *parts):
        super().__init__()
        self.flow, self.parts = flow, nn.ModuleList(parts)

    def forward(self, x):
        return self.flow(x, *self.parts)


def conv(channels, filters, kernel=3, stride=1, dilation=1):
    return nn.Conv2d(channels, filters, kernel, stride, dilation * (kernel // 2), dilation)


def head(channels):
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 10))


def lenet(x, first, second, dense):
    x = F.relu(F.max_pool2d(first(x / 255), 2))
    x = F.max_pool2d(second(x).relu(), 2)
    return F.log_softmax(dense(x.view(len(x), -1)), dim=1)


def residual(x, stem, a, b, c, d, projection, end):
    x = stem(x)
    out = b(F.relu(a(x)))
    out += x
    return end(projection(out := F.relu(out)) + d(c(out)))


def u_net(x, a, b, up, end):
    skip = a(x)
    return end(torch.cat([up(b(F.max_pool2d(skip, 2))), skip], dim=1))


NETWORKS = {
    "lenet": lambda: Net(lenet, nn.Conv2d(3, 6, 5), nn.Conv2d(6, 16, 5), nn.Linear(400, 10)),
    "residual": lambda: Net(
        residual,
        nn.Sequential(conv(3, 8), nn.BatchNorm2d(8)),
        *(conv(8, 8), conv(8, 8), conv(8, 16, stride=2), conv(16, 16), conv(8, 16, 1, 2), head(16)),
    ),
    "around-the-image": lambda: Net(lambda x, a, end: end(x + a(x)), conv(3, 3), head(3)),
    "u-net": lambda: Net(u_net, conv(3, 4), conv(4, 8), nn.ConvTranspose2d(8, 4, 2, 2), conv(8, 2)),
    "dilated": lambda: nn.Sequential(conv(3, 4, stride=2), conv(4, 4, dilation=3), head(4)),
    "gated": lambda: Net(
        lambda x, a, b, c, end: end(b(y := a(x)) * c(y).sigmoid()),
        *(conv(3, 4), conv(4, 4), conv(4, 4), head(4)),
    ),
    "inception": lambda: Net(
        lambda x, a, b, end: end(torch.cat([a(x), b(x)], 1)), conv(3, 4, 1), conv(3, 4), head(8)
    ),
}


def traced(model):
    from cnngrader.confined.torch.network import trace

    return trace(model, (32, 32, 3), {}, training=True).network


@pytest.mark.parametrize("name", FACTS)
def test_each_figure_is_the_one_worked_out_by_hand(tmp_path, name):
    model = NETWORKS[name]()
    assert sum(each.numel() for each in model.parameters()) == FACTS[name][0]
    assert_facts(tmp_path, name, traced(model))


@pytest.mark.parametrize("name", FACTS)
def test_the_field_is_the_patch_that_gradients_reach(name):
    torch.manual_seed(0)
    model, maps = NETWORKS[name](), []
    for weight in model.parameters():
        weight.data.abs_()  # so that no ReLU is shut for every image
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            module.register_forward_hook(lambda _, __, output: maps.append(output.clone()))
    images = torch.randn(64, 3, 32, 32, requires_grad=True)
    model.eval()(images)

    def side(output, at):
        (gradient,) = torch.autograd.grad(output[..., at, at].sum(), images, retain_graph=True)
        rows = gradient.abs().sum((0, 1, 3)).nonzero()
        return int(rows.max() - rows.min()) + 1

    sides = [side(output, output.shape[-1] // 2 + at) for output in maps for at in (0, 1)]
    assert max(sides) == FACTS[name][3]


def test_a_sequence_is_met_in_any_spelling_and_its_first_difference_is_named(tmp_path):
    assert_sequences(tmp_path, traced(NETWORKS["lenet"]()))


def test_parameters_that_a_module_uses_by_hand_are_counted(tmp_path):
    model = Net(lambda x, a: a(x).mean((2, 3)) @ model.weight, conv(3, 4))
    model.weight = nn.Parameter(torch.randn(4, 10))
    assert judged(tmp_path, traced(model), "parameters at_most = 1").found == "152"
