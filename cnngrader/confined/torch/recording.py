"""Turns a model into data, so that an examiner can run it with none of the student's code.

PyTorch's and torchvision's modules stay as they are. One of the student's own becomes the list of
calls that its `forward` makes.
"""

import inspect
import operator
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import fx, nn, overrides

from cnngrader.confined.torch.network import subclasses

LIBRARIES = "torch.nn.modules.", "torchvision.models.", "torchvision.ops."
OPERATORS = "add sub mul truediv floordiv mod pow neg matmul getitem lt le gt ge eq ne"
# All that compute with tensors, by name, as they are before the probe wraps any.
FUNCTIONS = {
    overrides.resolve_name(function): function
    for group in overrides.get_overridable_functions().values()
    for function in group
} | {name: getattr(operator, name) for name in OPERATORS.split()}
ATTRIBUTES = {"shape", "ndim", "dtype", "device", "T"}
Call = tuple[str, Any, Any, Any]  # fx's kind of node, its target, and its arguments


class Result:
    """Stands for what an earlier call gave. The first is the module's inputs."""

    def __init__(self, position: int) -> None:
        self.position = position


class Recorded(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.__dict__.update(recorded_name=name, recorded_inputs=-1, recorded_calls=[])

    def _get_name(self) -> str:
        return str(self.recorded_name)

    def forward(self, *inputs: Any) -> Any:
        if len(inputs) != self.recorded_inputs:
            raise TypeError("this call was not recorded")
        results: list[Any] = []

        def resolve(value: Any) -> Any:
            return results[value.position] if isinstance(value, Result) else value

        for kind, target, args, kwargs in self.recorded_calls:
            args, kwargs = _mapped(resolve, (args, kwargs))
            if kwargs.get("training", False) is None:
                kwargs["training"] = self.training
            results.append(
                inputs if kind == "placeholder" else self._run(kind, target, args, kwargs)
            )
        return results[-1]

    def _run(self, kind: str, target: Any, args: Any, kwargs: Any) -> Any:
        """The calls come from a student's process, so they may only compute with tensors."""
        if kind in ("get_attr", "output"):
            return args[0]
        if kind == "call_module":
            return self.get_submodule(target)(*args, **kwargs)
        if kind == "call_function" and target != "getattr":
            return FUNCTIONS[target](*args, **kwargs)
        if isinstance(args[0], torch.Tensor):
            if kind == "call_function" and args[1] in ATTRIBUTES:
                return getattr(*args)
            if not target.startswith("_") and f"torch.Tensor.{target}" in FUNCTIONS:
                return getattr(args[0], target)(*args[1:], **kwargs)
        raise TypeError(f"{target} is no operation on a tensor")


def record(model: Any) -> Any:
    """A model that shares its weights. Only running it shows whether it computes the same."""
    made: dict[Any, Any] = {}

    def plain(module: Any) -> Any:
        if module is None or module in made:
            return made.get(module)
        kind = type(module)
        if kind.__module__.startswith(LIBRARIES):
            copy = object.__new__(kind)
            vars(copy).update(vars(module) | vars(nn.Module()))  # without its hooks
        else:
            copy = Recorded(kind.__name__)
            with suppress(Exception):  # it may never be called
                copy.recorded_inputs, copy.recorded_calls = _calls(module)
        made[module] = copy
        for name in ("training", "_parameters", "_buffers", "_non_persistent_buffers_set"):
            vars(copy)[name] = vars(module)[name]
        vars(copy)["_modules"] = {name: plain(part) for name, part in module._modules.items()}
        return copy

    return plain(model)


def load_recorded(file: Path) -> Any:
    # Only those that it names, since PyTorch goes through the whole list for each object.
    named = set(torch.serialization.get_unsafe_globals_in_checkpoint(file))
    known = {f"{kind.__module__}.{kind.__qualname__}": kind for kind in subclasses(nn.Module)}
    modules = [known[name] for name in named & known.keys() if name.startswith(LIBRARIES)]
    others = [nn.Module, Recorded, Result, slice, (..., "builtins.Ellipsis")]
    with torch.serialization.safe_globals([*modules, *others]):
        return torch.load(file, weights_only=True)


class _Caller(nn.Module):
    """The root of a trace, which fx changes."""

    def __init__(self, module: Any) -> None:
        super().__init__()
        parameters = inspect.signature(module.forward).parameters.values()
        required = [each for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD]
        self.module, self.inputs = module, sum(each.default is each.empty for each in required) or 1

    def forward(self, inputs: Any) -> Any:
        return self.module.forward(*(inputs[at] for at in range(self.inputs)))


class _OneLevel(fx.Tracer):
    def is_leaf_module(self, *_: Any) -> bool:
        return True


def _calls(module: Any) -> tuple[int, list[Call]]:
    caller, was_training = _Caller(module), module.training
    try:
        graphs = []
        for mode in (True, False):
            module.training = mode
            graphs.append(list(_OneLevel().trace(caller).nodes))
    finally:
        module.training = was_training
    positions, calls = {node: at for at, node in enumerate(graphs[0])}, []
    for node, in_evaluation in zip(*graphs, strict=True):
        target, args, kwargs = node.target, node.args, dict(node.kwargs)
        if kwargs.get("training") is True and in_evaluation.kwargs.get("training") is False:
            kwargs["training"] = None
        if node.op == "get_attr":
            args = (operator.attrgetter(target)(caller),)
        elif node.op == "call_function":
            target = overrides.resolve_name(target) or target.__name__
        args, kwargs = _mapped(
            lambda value: Result(positions[value]) if isinstance(value, fx.Node) else value,
            (args, kwargs),
        )
        calls.append((node.op, target.removeprefix("module."), args, kwargs))
    return caller.inputs, calls


def _mapped(change: Callable[[Any], Any], nest: Any) -> Any:
    if isinstance(nest, dict):
        return {name: _mapped(change, part) for name, part in nest.items()}
    if isinstance(nest, slice):
        return slice(*_mapped(change, (nest.start, nest.stop, nest.step)))
    if isinstance(nest, list | tuple):
        parts = [_mapped(change, part) for part in nest]
        return parts if isinstance(nest, list) else tuple(parts)
    return change(nest)
