"""Reports a PyTorch training loop, batch by batch, and notes the slips that are made in one."""

import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim.optimizer import register_optimizer_step_post_hook

from cnngrader.confined.notebook.batches import Batch, are_probabilities
from cnngrader.confined.notebook.loops import LoopTraining, LoopWatch
from cnngrader.confined.notebook.losses import weigh_loss
from cnngrader.confined.notebook.training import Probe
from cnngrader.confined.patching import wrap_method, wrapped
from cnngrader.confined.torch.lightning import watch_lightning
from cnngrader.confined.torch.loaders import LoaderWatch
from cnngrader.confined.torch.models import (
    LOSSES,
    TorchModelWatch,
    current_rate,
    describe_optimizer,
    holds,
    is_model,
    kernels_of,
)
from cnngrader.confined.torch.network import channels_last, subclasses, tensors_in
from cnngrader.records.evidence import Compilation

REAL_ANSWERS = 256  # images that a cut model is scored on in one loop; the rest repeat them
CALLS_IN_A_STEP = 8  # after this many without a gradient, a loop is only scoring


@dataclass(eq=False)
class _Call:
    """A call of a model, and what the student's code then did with its outputs."""

    model: Any
    outputs: Any
    batch: Batch
    in_training_mode: bool
    loss: tuple[str, bool] | None = None
    loss_values: Any = None


@dataclass
class _Steps:
    """What is counted over one training."""

    loss: tuple[str, bool] | None
    modes: Counter[bool] = field(default_factory=Counter)
    optimizer: Any = None
    is_updated: bool = False  # since its last gradient
    cleared: Counter[bool] = field(default_factory=Counter)  # the gradients, after each update


class TorchLoopWatch:
    def __init__(self, probe: Probe, loaders: LoaderWatch, models: TorchModelWatch) -> None:
        self._models = models
        self._probe, self._journal, self._loaders = probe, probe.journal, loaders
        self._loops = LoopWatch(probe, self._finished)
        self._thread, self._depth = threading.get_ident(), 0
        self._last: _Call | None = None
        self._steps: dict[LoopTraining, _Steps] = {}
        self._schedulers: list[Any] = []
        self._answers: dict[object, list[Any]] = {}  # of a cut model, since the last gradient
        # `forward` and not `__call__`, since notebooks call it directly too.
        for kind in (nn.Sequential, *subclasses(nn.Module)):
            if kind is nn.Sequential or kind.__module__.startswith("torchvision.models"):
                self._watch_forward(kind)
        nn.Module.__init_subclass__ = classmethod(lambda kind, **_: self._watch_forward(kind))  # type: ignore[assignment, method-assign, unused-ignore]
        for name in LOSSES:
            function = getattr(nn.functional, name)
            setattr(nn.functional, name, wrapped(function, partial(self._loss, name)))
        wrap_method(torch.Tensor, "backward", self._backward)
        wrap_method(torch.optim.lr_scheduler.LRScheduler, "__init__", self._schedule)
        register_optimizer_step_post_hook(self._updated)
        probe.runner.after_statement.append(self._end_statement)
        watch_lightning(self._loops.rounds)

    def _watch_forward(self, kind: Any) -> None:
        forward = vars(kind).get("forward")
        if callable(forward) and not hasattr(forward, "cnngrader_hook"):
            kind.forward = wrapped(forward, self._forward)
            vars(kind.forward)["cnngrader_hook"] = True

    @property
    def _listens(self) -> bool:
        return not (self._depth or self._journal.busy or threading.get_ident() != self._thread)

    def _forward(
        self, forward: Callable[..., Any], model: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        if not self._listens or not (id(model) in self._loops.trainings or is_model(model)):
            return forward(model, *args, **kwargs)
        self._settle_mode()
        images = [tensor.detach() for tensor in tensors_in([args, kwargs])[:1]]
        self._depth += 1
        try:
            results = self._answer(model, images, partial(forward, model, *args, **kwargs))
        finally:
            self._depth -= 1
        if images and images[0].ndim > 1 and (outputs := tensors_in(results)):
            with self._journal.watching("a call of a model"):
                self._given(model, images[0], outputs[0])
        return results

    def _answer(self, model: Any, images: list[Any], compute: Callable[[], Any]) -> Any:
        """What a cut model answers means nothing, and can take minutes for a whole test set."""
        running, has_graph = self._loops.rounds.running, torch.is_grad_enabled()
        journal = self._journal
        may_cut = journal.was_cut or (journal.plan.quick and journal.served)  # before training too
        if not may_cut or not running or not (images and images[0].ndim):
            return compute()
        size, *shape = images[0].shape
        real = self._answers.setdefault((id(model), running[-1], has_graph, *shape), [])
        if sum(map(len, real)) >= REAL_ANSWERS and (len(real) >= CALLS_IN_A_STEP or not has_graph):
            journal.was_cut = True
            return real[-1][torch.arange(size) % len(real[-1])]
        results = compute()
        if isinstance(results, torch.Tensor) and size and results.shape[:1] == (size,):
            real.append(results.detach().clone())
        return results

    def _given(self, model: Any, images: Any, outputs: Any) -> None:
        batch = Batch(channels_last(images), channels_last(outputs))
        (loader, drawn), self._loaders.drawn = self._loaders.drawn, (None, None)
        parts = tensors_in(drawn)
        if parts and parts[0].ndim > 1 and len(parts[0]) == len(images):
            batch.stream, batch.original = loader, channels_last(parts[0])
            if len(parts) > 1:
                batch.label(channels_last(parts[1]))
        watched = self._probe.models.of(model)
        watched.input_shape = watched.input_shape or list(batch.images.shape[1:])
        self._last = _Call(model, outputs, batch, model.training)
        self._loops.given(model, batch)

    def _settle_mode(self) -> None:
        """The last call led to no gradient, so it was scoring. Dropout should have been off."""
        last, self._last = self._last, None
        if last and last.in_training_mode and last.batch.labels is not None:
            is_trained = any(last.model is model for model in self._models.trained)
            if is_trained and any(isinstance(m, _MODAL) for m in last.model.modules()):
                self._journal.slip("scored-in-training-mode")

    def _loss(self, name: str, compute: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        last = self._last if self._listens else None
        self._depth += 1
        try:
            value = compute(*args, **kwargs)
        finally:
            self._depth -= 1
        given = dict(zip(("input", "target"), args, strict=False)) | kwargs
        if last and not last.loss and len(tensors_in(given.get("target"))) == 1:
            with self._journal.watching("a loss"):
                last.loss, last.loss_values = _describe_loss(name, given, last.batch), value
                last.batch.label(channels_last(given["target"]))
                last.batch.figures["loss"] = float(channels_last(value).mean())
        return value

    def _backward(
        self, backward: Callable[..., Any], total: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        last = self._last if self._listens else None
        if not last or not last.outputs.requires_grad:
            return backward(total, *args, **kwargs)
        self._last, slopes = None, []
        self._answers.clear()
        part = last.outputs if last.loss_values is None else last.loss_values
        is_known = id(last.model) in self._loops.trainings
        is_cleared = self._is_cleared(last.model)
        if part.requires_grad:
            part.register_hook(lambda slope: slopes.append(channels_last(slope)))
        outcome = backward(total, *args, **kwargs)
        if is_known or any(each.requires_grad for each in kernels_of(last.model)):
            with self._journal.watching("a gradient"):
                training = self._loops.training(last.model)
                steps = self._steps.setdefault(training, _Steps(last.loss))
                steps.modes[last.in_training_mode] += 1
                steps.cleared[is_cleared] += steps.is_updated
                steps.is_updated = False
                parts = [channels_last(part), slopes[0]] if slopes else []
                value, is_own = float(channels_last(total).sum()), last.loss_values is None
                by_hand = weigh_loss(training, last.batch, value, parts, is_own=is_own)
                steps.loss = steps.loss or by_hand
                self._loaders.trained()
                self._loops.stepped(has_updated=steps.optimizer is not None)
        return outcome

    def _is_cleared(self, model: Any) -> bool:
        """Only gradients that its optimizer uses count. One of them tells."""
        training = self._loops.trainings.get(id(model))
        steps = self._steps.get(training) if training else None
        groups = steps.optimizer.param_groups if steps and steps.optimizer else []
        gradients = (each.grad for each in groups[-1]["params"][::-1]) if groups else ()
        return not next((each.any() for each in gradients if each is not None), False)

    def _updated(self, optimizer: Any, *_: Any) -> None:
        with self._journal.watching("an update"):
            for training, steps in self._steps.items():
                model = training.watched.model
                if steps.optimizer is None and holds(optimizer, model):
                    steps.optimizer = optimizer
                    self._models.trained.append(model)
                    training.describe(self._describe(steps), partial(current_rate, optimizer))
                steps.is_updated |= steps.optimizer is optimizer
            self._loops.updated()
            if self._steps and all(steps.optimizer is None for steps in self._steps.values()):
                self._journal.slip("optimizer-of-another-model")

    def _describe(self, steps: _Steps) -> Compilation:
        (loss, from_logits), optimizer = steps.loss or ("custom", False), steps.optimizer
        described = describe_optimizer(optimizer, loss, from_logits=from_logits)
        if any(each.optimizer is optimizer for each in self._schedulers):
            described.learning_rate = None
        return described

    def _schedule(self, make: Callable[..., None], made: Any, /, *args: Any, **kwargs: Any) -> None:
        make(made, *args, **kwargs)
        self._schedulers.append(made)

    def _finished(self, training: LoopTraining) -> None:
        self._settle_mode()
        steps, record = self._steps.pop(training, None), training.record
        if not steps or not record.epoch_steps:
            return
        record.training_mode = steps.modes[True] >= steps.modes[False]
        if steps.modes[False] and steps.modes[True]:
            self._journal.slip("training-mode-not-restored")
        if steps.cleared[False] > steps.cleared[True]:
            self._journal.slip("gradients-not-cleared")
        own = [each for each in self._schedulers if each.optimizer is steps.optimizer]
        if own and len(record.epoch_steps) > 1 and not any(each.last_epoch > 0 for each in own):
            self._journal.slip("scheduler-not-stepped")

    def _end_statement(self) -> None:
        self._settle_mode()
        self._loaders.end_statement()
        self._answers.clear()


_MODAL = nn.modules.dropout._DropoutNd, nn.modules.batchnorm._BatchNorm


def _describe_loss(name: str, given: dict[str, Any], batch: Batch) -> tuple[str, bool]:
    """As it reads the model's own outputs, whatever the loop has done to them on the way."""
    (loss, from_logits), scores = LOSSES[name], channels_last(given["input"])
    assert batch.outputs is not None
    if name == "nll_loss" and not are_probabilities(np.exp(scores.clip(max=1))):
        return "negative_log_likelihood", False  # of what are no log-probabilities
    if name == "cross_entropy" and given["target"].is_floating_point():
        loss = "categorical_crossentropy"
    if name in ("nll_loss", "binary_cross_entropy"):
        from_logits = not are_probabilities(batch.outputs)
    return loss, from_logits
