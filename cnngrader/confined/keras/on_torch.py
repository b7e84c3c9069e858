"""What Keras needs on the PyTorch backend: loaders, `backward` and PyTorch's optimizers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from cnngrader.confined.keras.augmenters import AugmenterWatch
from cnngrader.confined.keras.loops import KerasLoopWatch
from cnngrader.confined.measure.samples import to_array
from cnngrader.confined.notebook.training import Probe
from cnngrader.confined.patching import wrap_method
from cnngrader.confined.torch.framework import prepare
from cnngrader.confined.torch.loaders import LoaderTap
from cnngrader.confined.torch.models import current_rate, describe_optimizer


def watch(probe: Probe, loops: KerasLoopWatch, augmenters: AugmenterWatch) -> None:
    loaders = prepare(probe)
    LoaderTap.as_array = to_array  # its images have their channels last already

    def note(loader: Any, batch: Any) -> None:
        loops.drew(loader, batch)
        if augmenters.training:
            loaders.trained()

    def backward(run: Callable[..., Any], total: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not (last := loops.awaiting_gradient()):
            return run(total, *args, **kwargs)
        pairs: list[tuple[Any, Any]] = []
        for part in last.loss_values or [last.outputs]:
            if getattr(part, "requires_grad", False):
                part.register_hook(partial(lambda part, slope: pairs.append((part, slope)), part))
        outcome = run(total, *args, **kwargs)
        if pairs:
            loaders.trained()
            loops.took_gradient(last, total.sum(), pairs, graph=True)
        return outcome

    def updated(optimizer: Any, *_: Any) -> None:
        own = {id(each) for group in optimizer.param_groups for each in group["params"]}
        models = [watched.model for watched in probe.models.watched]
        models += [training.watched.model for training in loops.loops.trainings.values()]
        loops.updated(optimizer, [v for m in models for v in m.weights if id(v.value) in own])

    loaders.on_batch.append(note)
    loops.describers[torch.optim.Optimizer] = describe_optimizer, current_rate
    wrap_method(torch.Tensor, "backward", backward)
    register_optimizer_step_post_hook(updated)
    probe.runner.after_statement.append(loaders.end_statement)
