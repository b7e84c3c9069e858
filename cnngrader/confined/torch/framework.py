"""PyTorch's implementation of `confined/framework.py`. Importing it loads torch and torchvision."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch._dynamo  # which the first optimizer would otherwise import, slowly, in every kernel

from cnngrader.confined.exporting import clip
from cnngrader.confined.framework import Kernel
from cnngrader.confined.notebook.statements import Verbs
from cnngrader.confined.notebook.training import Probe
from cnngrader.confined.patching import wrapped
from cnngrader.confined.torch import data
from cnngrader.confined.torch.loops import TorchLoopWatch, is_model
from cnngrader.confined.torch.saving import LoadedTorchModel as load
from cnngrader.confined.torch.saving import save
from cnngrader.confined.torch.updates import UpdateWatch

__all__ = ["is_model", "kernels", "load", "outline", "save", "watch", "weights"]

VERBS = Verbs(
    build={"Sequential", "Conv2d", "Linear", "to", "cuda"},
    train={"backward", "step", "fit"},
    load_weights={"load_state_dict"},
    use_gpu={"get_device_name", "get_device_properties", "current_device", "set_device"},
)
TAKE_A_DEVICE = "tensor as_tensor zeros ones empty full rand randn randint randperm arange load"


def kernels(model: Any) -> list[Kernel]:
    return [
        Kernel(
            weight.detach().flatten(1).float().cpu().numpy(),  # a row for each filter
            weight.requires_grad,
            name.rpartition(".")[0],
        )
        for name, weight in model.named_parameters()
        if not torch.nn.parameter.is_lazy(weight) and weight.ndim > 1
    ]


def weights(model: Any) -> list[np.ndarray]:
    return [values.cpu().numpy() for values in model.state_dict().values()]


def outline(model: Any) -> object:
    return [id(module) for module in model.modules()], len(kernels(model))


def watch(probe: Probe) -> None:
    journal, history = probe.journal, probe.models.weights
    if torch.cuda.is_available():
        journal.seen.device = clip(torch.cuda.get_device_name())
    else:
        _keep_to_the_cpu()
        torch.compile = lambda model=None, **_: model or (lambda given: given)  # needs a compiler
    torch.manual_seed(journal.plan.seed)
    torch.set_num_threads(journal.plan.limits.threads)
    data.serve(journal)
    probe.feeds.kinds[torch.utils.data.DataLoader] = data.LoaderTap
    TorchLoopWatch(probe, data.LoaderWatch(journal))
    UpdateWatch(journal, history)
    probe.runner.verbs = VERBS
    probe.runner.after_failure.append(
        lambda statement, _, __, spoiled: probe.models.drop_half_built(statement, spoiled)
    )


def _keep_to_the_cpu() -> None:
    """A notebook that insists on a card runs all the same."""

    def on_cpu(value: Any) -> Any:
        is_card = isinstance(value, str | torch.device) and re.match("cuda|mps", str(value))
        return "cpu" if is_card else value

    def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return function(*args, **{name: on_cpu(value) for name, value in kwargs.items()})

    to = torch.Tensor.to
    torch.Tensor.to = lambda tensor, *args, **kwargs: call(to, tensor, *map(on_cpu, args), **kwargs)
    torch.Tensor.cuda = lambda tensor, *_, **__: tensor
    torch.cuda.synchronize = lambda *_: None
    for name in TAKE_A_DEVICE.split():
        setattr(torch, name, wrapped(getattr(torch, name), call))
