"""PyTorch's implementation of `confined/framework.py`. Importing it loads torch and torchvision."""

import os
from functools import partial
from typing import Any

import numpy as np
import torch
import torch._dynamo  # which the first optimizer would otherwise import, slowly, in every kernel

from cnngrader.confined.exporting import clip
from cnngrader.confined.framework import Kernel
from cnngrader.confined.notebook.stand_ins import imitate_package
from cnngrader.confined.notebook.statements import Verbs
from cnngrader.confined.notebook.training import Probe
from cnngrader.confined.torch.devices import make_do_without_a_card
from cnngrader.confined.torch.loaders import LoaderWatch
from cnngrader.confined.torch.loops import TorchLoopWatch
from cnngrader.confined.torch.models import TorchModelWatch, is_model
from cnngrader.confined.torch.network import as_kernel
from cnngrader.confined.torch.saving import LoadedTorchModel as load
from cnngrader.confined.torch.saving import save, save_as_data
from cnngrader.confined.torch.serving import Server

__all__ = ["is_model", "kernels", "load", "outline", "save", "watch", "weights"]

VERBS = Verbs(
    build={"Sequential", "Conv2d", "Linear", "to", "cuda"},
    train={"backward", "step", "fit"},
    load_weights={"load_state_dict", "load_from_checkpoint"},
    freeze={"requires_grad", "requires_grad_"},
    switch_mode={"eval"},
    use_gpu={"get_device_name", "get_device_properties", "current_device", "set_device"},
)


def kernels(model: Any) -> list[Kernel]:
    return [
        Kernel(as_kernel(weight), weight.requires_grad, name.rpartition(".")[0])
        for name, weight in model.named_parameters()
        if not torch.nn.parameter.is_lazy(weight) and weight.ndim > 1
    ]


def weights(model: Any) -> list[np.ndarray]:
    return [values.cpu().numpy() for values in model.state_dict().values()]


def outline(model: Any) -> object:
    return [id(module) for module in model.modules()], len(kernels(model))


def watch(probe: Probe) -> None:
    journal = probe.journal
    if torch.cuda.is_available():
        journal.seen.device = clip(torch.cuda.get_device_name())
    loaders = prepare(probe)
    imitate_package("tensorboard.compat.notf")  # which keeps TensorBoard from loading TensorFlow
    TorchLoopWatch(probe, loaders, TorchModelWatch(probe))
    probe.runner.verbs = VERBS
    probe.at_end.append(partial(save_as_data, probe))


def prepare(probe: Probe) -> LoaderWatch:
    """All that Keras needs too, when it runs on PyTorch."""
    make_do_without_a_card()
    torch.manual_seed(probe.journal.plan.seed)
    # Its convolutions spin while they wait, so more threads than cores are many times slower.
    torch.set_num_threads(min(probe.journal.plan.limits.threads, os.cpu_count() or 1))
    Server(probe)
    return LoaderWatch(probe)
