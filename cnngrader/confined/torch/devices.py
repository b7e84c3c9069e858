"""Lets a notebook that insists on a card run on a machine that has none."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from cnngrader.confined.patching import wrapped

TAKE_A_DEVICE = "tensor as_tensor zeros ones empty full rand randn randint randperm arange load"


@cache
def make_do_without_a_card() -> None:
    if torch.cuda.is_available():
        return
    to = torch.Tensor.to
    torch.Tensor.to = lambda tensor, *args, **kwargs: _call(
        to, tensor, *map(_on_cpu, args), **kwargs
    )
    torch.Tensor.cuda = lambda tensor, *_, **__: tensor
    torch.cuda.synchronize = lambda *_: None
    torch.compile = lambda model=None, **_: model or (lambda given: given)  # needs a compiler
    for name in TAKE_A_DEVICE.split():
        setattr(torch, name, wrapped(getattr(torch, name), _call))


def _on_cpu(value: Any) -> Any:
    is_card = isinstance(value, str | torch.device) and re.match("cuda|mps", str(value))
    return "cpu" if is_card else value


def _call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **{name: _on_cpu(value) for name, value in kwargs.items()})
