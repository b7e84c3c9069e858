"""Reports a PyTorch training loop, batch by batch, and notes the slips that are made in one."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim.optimizer import register_optimizer_step_post_hook

from cnngrader.confined.exporting import clip
from cnngrader.confined.notebook.batches import Batch, are_probabilities
from cnngrader.confined.notebook.loops import LoopTraining, LoopWatch
from cnngrader.confined.notebook.losses import weigh_loss
from cnngrader.confined.notebook.training import Probe
from cnngrader.confined.patching import wrap_method, wrapped
from cnngrader.confined.torch.data import LoaderWatch
from cnngrader.confined.torch.network import channels_last, tensors_in
from cnngrader.records.evidence import Compilation

# Each function that the usual losses end in: its name in the evidence, and whether it takes logits.
LOSSES = {
    "cross_entropy": ("sparse_categorical_crossentropy", True),
    "nll_loss": ("sparse_categorical_crossentropy", True),
    "binary_cross_entropy_with_logits": ("binary_crossentropy", True),
    "binary_cross_entropy": ("binary_crossentropy", False),
    "mse_loss": ("mean_squared_error", False),
}
LOSS_CLASSES = dict(
    zip(
        [nn.CrossEntropyLoss, nn.NLLLoss, nn.BCEWithLogitsLoss, nn.BCELoss, nn.MSELoss],
        LOSSES,
        strict=True,
    )
)


def is_model(value: Any) -> bool:
    """One of PyTorch's own layers by itself is not."""
    if not isinstance(value, nn.Module) or not hasattr(value, "_modules"):
        return False
    is_layer = type(value).__module__.startswith("torch.nn") and not any(value.children())
    return not is_layer and any(len(each.size()) > 1 for each in _made(value))


def loss_made_in(namespace: dict[str, Any]) -> Compilation | None:
    """The last of PyTorch's loss objects among these variables."""
    made = [LOSS_CLASSES[type(each)] for each in namespace.values() if type(each) in LOSS_CLASSES]
    if not made:
        return None
    loss, from_logits = LOSSES[made[-1]]
    return Compilation(loss=loss, from_logits=from_logits, optimizer="none")


def _made(model: Any) -> list[Any]:
    return [each for each in model.parameters() if not nn.parameter.is_lazy(each)]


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
    def __init__(self, probe: Probe, loaders: LoaderWatch) -> None:
        self._probe, self._journal, self._loaders = probe, probe.journal, loaders
        self._loops = LoopWatch(probe, self._finished)
        self._thread, self._depth = threading.get_ident(), 0
        self._last: _Call | None = None
        self._steps: dict[LoopTraining, _Steps] = {}
        self._schedulers: list[Any] = []
        self._stepped_models: list[Any] = []
        # `forward` and not `__call__`, since notebooks call it directly too.
        for kind in (nn.Sequential, *_subclasses(nn.Module)):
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
        probe.runner.after_cell.append(self._note_unused_loss)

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
            results = forward(model, *args, **kwargs)
        finally:
            self._depth -= 1
        if images and images[0].ndim > 1 and (outputs := tensors_in(results)):
            with self._journal.watching("a call of a model"):
                self._given(model, images[0], outputs[0])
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
            is_trained = any(last.model is model for model in self._stepped_models)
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
                last.batch.figures["loss"] = float(value.detach().float().mean())
        return value

    def _backward(
        self, backward: Callable[..., Any], total: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        last = self._last if self._listens else None
        if not last or not last.outputs.requires_grad:
            return backward(total, *args, **kwargs)
        self._last, slopes = None, []
        part = last.outputs if last.loss_values is None else last.loss_values
        kernels = [each for each in _made(last.model) if each.requires_grad and each.ndim > 1]
        gradients = [each.grad for each in kernels if each.grad is not None]
        is_cleared = not gradients or not gradients[-1].any()
        if part.requires_grad:
            part.register_hook(lambda slope: slopes.append(channels_last(slope)))
        outcome = backward(total, *args, **kwargs)
        if kernels:
            with self._journal.watching("a gradient"):
                training = self._loops.training(last.model)
                steps = self._steps.setdefault(training, _Steps(last.loss))
                steps.modes[last.in_training_mode] += 1
                steps.cleared[is_cleared] += steps.is_updated
                steps.is_updated = False
                parts = [channels_last(part), slopes[0]] if slopes else []
                value, is_own = float(total.detach().sum()), last.loss_values is None
                by_hand = weigh_loss(training, last.batch, value, parts, is_own=is_own)
                steps.loss = steps.loss or by_hand
                self._loaders.trained()
                self._loops.stepped(has_updated=steps.optimizer is not None)
        return outcome

    def _updated(self, optimizer: Any, *_: Any) -> None:
        with self._journal.watching("an update"):
            own = {id(each) for group in optimizer.param_groups for each in group["params"]}
            for training, steps in self._steps.items():
                model = training.watched.model
                if steps.optimizer is None and not own.isdisjoint(map(id, model.parameters())):
                    steps.optimizer = optimizer
                    self._stepped_models.append(model)
                    training.describe(self._describe(steps))
                steps.is_updated |= steps.optimizer is optimizer
            self._loops.updated()
            if self._steps and all(steps.optimizer is None for steps in self._steps.values()):
                self._journal.slip("optimizer-of-another-model")

    def _describe(self, steps: _Steps) -> Compilation:
        (loss, from_logits), optimizer = steps.loss or ("custom", False), steps.optimizer
        group = max(optimizer.param_groups, key=lambda g: sum(p.numel() for p in g["params"]))
        is_scheduled = any(each.optimizer is optimizer for each in self._schedulers)
        # Unless it is decoupled, as in AdamW, PyTorch's weight decay is an L2 penalty.
        is_decay = group.get("decoupled_weight_decay") or isinstance(optimizer, torch.optim.AdamW)
        decay = float(group.get("weight_decay") or 0)
        return Compilation(
            loss=loss,
            from_logits=from_logits,
            optimizer=clip(type(optimizer).__name__),
            learning_rate=None if is_scheduled or not group.get("lr") else float(group["lr"]),
            weight_decay=decay if is_decay else 0,
            weight_penalty=0 if is_decay else decay,
        )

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

    def _note_unused_loss(self) -> None:
        """Where nothing is trained, a model's loss is the one that the notebook has made."""
        if not self._journal.seen.fits and (made := loss_made_in(self._probe.namespace)):
            for watched in self._probe.models.watched:
                watched.record.compilation = made

    def _end_statement(self) -> None:
        self._settle_mode()
        self._loaders.end_statement()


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


def _subclasses(kind: type) -> Iterator[type]:
    subclasses: list[type] = type.__subclasses__(kind)
    for subclass in subclasses:
        yield subclass
        yield from _subclasses(subclass)
