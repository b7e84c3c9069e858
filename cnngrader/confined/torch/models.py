"""Watches PyTorch models being made, and tells weights that they learned from others."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from cnngrader.confined.exporting import clip
from cnngrader.confined.notebook.models import Watched
from cnngrader.confined.notebook.numbers import SMALLEST_SMUGGLED
from cnngrader.confined.notebook.training import Probe
from cnngrader.confined.notebook.weights import fingerprint
from cnngrader.confined.patching import wrap_method
from cnngrader.confined.torch.network import as_kernel
from cnngrader.records.evidence import Compilation

WITHOUT_FORWARD = "torch.nn.modules.module", "lightning.", "pytorch_lightning."
# Each function that the usual losses end in: its name in the evidence, and whether it takes logits.
LOSSES = {
    "cross_entropy": ("sparse_categorical_crossentropy", True),
    "nll_loss": ("sparse_categorical_crossentropy", True),
    "binary_cross_entropy_with_logits": ("binary_crossentropy", True),
    "binary_cross_entropy": ("binary_crossentropy", False),
    "mse_loss": ("mean_squared_error", False),
    "l1_loss": ("mean_absolute_error", False),
    "smooth_l1_loss": ("huber", False),
    "huber_loss": ("huber", False),
}
LOSS_CLASSES = {
    nn.CrossEntropyLoss: "cross_entropy",
    nn.NLLLoss: "nll_loss",
    nn.BCEWithLogitsLoss: "binary_cross_entropy_with_logits",
    nn.BCELoss: "binary_cross_entropy",
    nn.MSELoss: "mse_loss",
    nn.L1Loss: "l1_loss",
    nn.SmoothL1Loss: "smooth_l1_loss",
    nn.HuberLoss: "huber_loss",
}
SAMPLED = 16  # numbers of each kernel, which are compared between one step and the next


def is_model(value: Any) -> bool:
    """One of PyTorch's own layers by itself is not, nor is a module that only holds others."""
    if not isinstance(value, nn.Module) or not hasattr(value, "_modules"):
        return False
    kind = type(value)
    is_layer = kind.__module__.startswith("torch.nn") and not any(value.children())
    owner = getattr(kind.forward, "__module__", None) or ""
    is_holder = owner.startswith(WITHOUT_FORWARD) and kind.__call__ is nn.Module.__call__
    return not is_layer and not is_holder and bool(kernels_of(value))


def kernels_of(model: Any) -> list[Any]:
    made = (each for each in model.parameters() if not nn.parameter.is_lazy(each))
    return [each for each in made if each.ndim > 1]


def holds(optimizer: Any, model: Any) -> bool:
    own = {id(each) for group in optimizer.param_groups for each in group["params"]}
    return not own.isdisjoint(map(id, model.parameters()))


def current_rate(optimizer: Any) -> Any:
    """Of its fastest group, since a slow one may be a base that is only fine-tuned."""
    return max(group["lr"] for group in optimizer.param_groups)


def describe_optimizer(optimizer: Any, loss: str, *, from_logits: bool) -> Compilation:
    group = max(optimizer.param_groups, key=lambda g: sum(p.numel() for p in g["params"]))
    # Unless it is decoupled, as in AdamW, PyTorch's weight decay is an L2 penalty.
    is_decay = group.get("decoupled_weight_decay") or isinstance(optimizer, torch.optim.AdamW)
    decay = float(group.get("weight_decay") or 0)
    return Compilation(
        loss=loss,
        from_logits=from_logits,
        optimizer=clip(type(optimizer).__name__),
        learning_rate=float(group["lr"]) if group.get("lr") else None,
        weight_decay=decay if is_decay else 0,
        weight_penalty=0 if is_decay else decay,
    )


def loss_made_in(namespace: dict[str, Any]) -> Compilation | None:
    """The last of PyTorch's loss objects among these variables."""
    made = [LOSS_CLASSES[type(each)] for each in namespace.values() if type(each) in LOSS_CLASSES]
    if not made:
        return None
    loss, from_logits = LOSSES[made[-1]]
    return Compilation(loss=loss, from_logits=from_logits, optimizer="none")


class TorchModelWatch:
    def __init__(self, probe: Probe) -> None:
        self.trained: list[Any] = []  # those that a loop was seen to train
        self._probe, self._journal, self._weights = probe, probe.journal, probe.models.weights
        self._optimizers: set[Any] = set()  # all that have taken a step
        self._left: dict[Any, Any] = {}  # each kernel's sample, as the last step left it
        probe.runner.after_cell += [self._find_copies, self._complete_records]
        probe.runner.after_failure.append(
            lambda statement, _, __, spoiled: probe.models.drop_half_built(statement, spoiled)
        )
        wrap_method(torch.nn.Module, "state_dict", self._export)
        wrap_method(torch.nn.Module, "load_state_dict", self._restore)
        register_optimizer_step_pre_hook(self._look_for_assignments)
        register_optimizer_step_post_hook(self._stepped)
        self._weights.before_witness.append(self._look_for_assignments)

    def _find_copies(self) -> None:
        """A new instance that was given trained weights has had the training of the first."""
        models, kinds = self._probe.models, {type(each) for each in self.trained}
        held = [each for each in self._probe.namespace.values() if isinstance(each, nn.Module)]
        for copy in (part for each in held for part in each.modules() if type(part) in kinds):
            names = [name for name, _ in copy.named_modules()]
            for first in (each for each in models.watched[::-1] if each.record.compilation):
                is_alike = type(first.model) is type(copy) and first.model is not copy
                if is_alike and names == [name for name, _ in first.model.named_modules()]:
                    self._inherit(copy, first)

    def _inherit(self, copy: Any, first: Watched) -> None:
        models = self._probe.models
        if any(each.model is copy and each.record.compilation for each in models.watched):
            return
        fits = self._weights.fits_behind(self._weights.fingerprints(copy))
        if fits and fits[:1] == first.record.fits[:1]:
            watched = models.of(copy)
            watched.record.compilation = self._journal.seen.fits[fits[-1]].compilation
            watched.input_shape, watched.pretrained = first.input_shape, first.pretrained
            watched.saved_as = None
            models.save(watched)

    def _complete_records(self) -> None:
        # Where nothing is trained, a model's loss is the one that the notebook has made.
        made = None if self._journal.seen.fits else loss_made_in(self._probe.namespace)
        for watched in self._probe.models.watched:
            record = watched.record
            record.compilation = made or record.compilation
            record.unwatched_training = (
                record.outside_weights
                and not record.fits
                and any(holds(each, watched.model) for each in self._optimizers)
            )

    def _export(self, export: Callable[..., Any], module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not args and "destination" not in kwargs:  # which is how it asks its parts
            self._weights.exported(module)
        return export(module, *args, **kwargs)

    def _restore(self, load: Callable[..., Any], module: Any, /, *args: Any, **kwargs: Any) -> Any:
        outcome = load(module, *args, **kwargs)
        self._weights.loaded(module, None)
        return outcome

    def _stepped(self, optimizer: Any, *_: Any) -> None:
        self._optimizers.add(optimizer)
        with self._journal.watching("an update"):
            for group in optimizer.param_groups if self._weights.running else ():
                for each in group["params"]:
                    if each.ndim > 1 and each.numel() >= SMALLEST_SMUGGLED:
                        self._left[each] = _sample(each).clone()

    def _look_for_assignments(self, *_: Any) -> None:
        """A write through `.data` leaves no trace, so kernels are compared instead."""
        with self._journal.watching("an update"):
            for kernel, left in list(self._left.items()):
                now = _sample(kernel)
                if not torch.equal(now.to(left), left) and now.isfinite().all():
                    self._weights.arrive(fingerprint(as_kernel(kernel)))
            if not self._weights.running:
                self._left.clear()


def _sample(kernel: Any) -> Any:
    """In the order of its memory, since flattening another layout would copy all of it."""
    return kernel.detach().as_strided([SAMPLED], [kernel.numel() // SAMPLED - 1])
