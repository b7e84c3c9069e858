"""Tells weights that an optimizer made from those that were loaded or assigned."""

from collections.abc import Callable
from typing import Any

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from cnngrader.confined.notebook.journal import Journal
from cnngrader.confined.notebook.numbers import SMALLEST_SMUGGLED
from cnngrader.confined.notebook.weights import WeightWatch, fingerprint
from cnngrader.confined.patching import wrap_method

SAMPLED = 16  # numbers of each kernel, which are compared between one step and the next


class UpdateWatch:
    """A write through `.data` leaves no trace, so kernels are compared instead."""

    def __init__(self, journal: Journal, weights: WeightWatch) -> None:
        self._journal, self._weights = journal, weights
        self._left: dict[Any, Any] = {}  # each kernel's sample, as the last step left it
        wrap_method(torch.nn.Module, "state_dict", self._export)
        wrap_method(torch.nn.Module, "load_state_dict", self._restore)
        register_optimizer_step_pre_hook(self._look_for_assignments)
        register_optimizer_step_post_hook(self._stepped)
        weights.before_witness.append(self._look_for_assignments)

    def _export(self, export: Callable[..., Any], module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not args and "destination" not in kwargs:  # which is how it asks its parts
            self._weights.exported(module)
        return export(module, *args, **kwargs)

    def _restore(self, load: Callable[..., Any], module: Any, /, *args: Any, **kwargs: Any) -> Any:
        outcome = load(module, *args, **kwargs)
        self._weights.loaded(module, None)
        return outcome

    def _stepped(self, optimizer: Any, *_: Any) -> None:
        with self._journal.watching("an update"):
            for group in optimizer.param_groups if self._weights.running else ():
                for each in group["params"]:
                    if each.ndim > 1 and each.numel() >= SMALLEST_SMUGGLED:
                        self._left[each] = _sample(each).clone()

    def _look_for_assignments(self, *_: Any) -> None:
        with self._journal.watching("an update"):
            for kernel, left in list(self._left.items()):
                now = _sample(kernel).to(left)
                if not torch.equal(now, left) and now.isfinite().all():
                    self._weights.arrive(fingerprint(kernel.detach().float().cpu().numpy()))
            if not self._weights.running:
                self._left.clear()


def _sample(kernel: Any) -> Any:
    return kernel.detach().flatten()[:: kernel.numel() // SAMPLED + 1][:SAMPLED]
