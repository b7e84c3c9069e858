"""Traces a PyTorch model: one forward pass, function by function.

Modules and `torch.nn.functional` end in the same functions, so those are the layers. Shapes are
given with channels last, as all evidence is.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from cnngrader.confined.exporting import clip
from cnngrader.confined.measure.dataflow import (
    BATCH,
    SMALLEST_RATE,
    DataFlow,
    Fields,
    Step,
    acting_on,
    ignore_late_dropout,
)
from cnngrader.records.evidence import Layer, Network, Role

ACTIVATIONS = (
    "relu leaky_relu prelu elu selu celu gelu silu mish hard softplus sigmoid tanh softmax"
    " log_softmax"
)
# A function's role and arguments, by the start of its name.
LAYERS: dict[str, tuple[Role, str]] = {
    "conv_transpose": ("convolution", "input weight bias stride padding more groups dilation"),
    "conv": ("convolution", "input weight bias stride padding dilation"),
    "linear": ("dense", "input weight bias"),
    "batch_norm": ("batch-normalization", "input mean variance weight bias training momentum"),
    **dict.fromkeys(["dropout", "alpha_dropout", "feature_"], ("dropout", "input p training")),
    **dict.fromkeys(["max_pool", "avg_pool", "lp_pool"], ("pooling", "input kernel_size stride")),
    "adaptive_": ("pooling", "input"),
    **dict.fromkeys(ACTIVATIONS.split(), ("activation", "input")),
    **dict.fromkeys(["layer_norm", "group_norm", "instance_norm", "pad"], ("other", "input")),
}


def channels_last(tensor: Any) -> np.ndarray:
    array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
    return np.asarray(array.transpose(0, 2, 3, 1) if array.ndim == 4 else array)


def as_kernel(weight: Any) -> np.ndarray:
    """With a row for each filter."""
    return np.asarray(weight.detach().flatten(1).float().cpu().numpy())


def subclasses(kind: type) -> Iterator[type]:
    found: list[type] = type.__subclasses__(kind)
    for subclass in found:
        yield subclass
        yield from subclasses(subclass)


def channels_first(array: np.ndarray) -> Any:
    turned = array.transpose(0, 3, 1, 2) if array.ndim == 4 else array
    return torch.from_numpy(np.array(turned, "float32", order="C"))


def tensors_in(nest: Any) -> list[Any]:
    if isinstance(nest, dict | list | tuple):
        parts = nest.values() if isinstance(nest, dict) else nest
        return [tensor for part in parts for tensor in tensors_in(part)]
    return [nest] if isinstance(nest, torch.Tensor) else []


@contextmanager
def in_mode(model: Any, *, training: bool) -> Iterator[None]:
    """Its batch statistics are left as they were."""
    buffers = [(buffer, buffer.clone()) for buffer in model.buffers()]
    model.train(training)
    with torch.no_grad():
        try:
            yield
        finally:
            for buffer, values in buffers:
                buffer.copy_(values)


class Trace(NamedTuple):
    network: Network
    steps: list[Step]
    is_whole: bool  # every layer with a kernel that ran reached the output


def trace(
    model: Any, shape: tuple[int, ...], pretrained: dict[str, str], *, training: bool
) -> Trace:
    flow = DataFlow(each.shape for each in model.parameters() if each.ndim > 1)
    image = Step([], shape)
    device = next(model.parameters()).device
    images = channels_first(flow.output_of(image, (BATCH, *shape))).to(device)
    with in_mode(model, training=training), np.errstate(all="ignore"):
        with _Listener(model, flow):
            output = channels_last(tensors_in(model(images))[0])
        last = next(iter(flow.sources([output])), image)
    steps = acting_on(last, flow.steps)
    layers = list(_described(model, steps, pretrained))
    ignore_late_dropout(layers)
    ends = [layer for layer in layers if layer.role not in ("flatten", "dropout")][-1:]
    network = Network(
        style="sequential" if type(model) is torch.nn.Sequential else "subclassed",
        input_shape=list(shape),
        output_shape=list(output.shape[1:]),
        output_activation=ends[0].activation if ends else "linear",
        layers=layers,
    )
    weighted = {step for step in flow.steps if step.found.get("role") in ("convolution", "dense")}
    return Trace(network, steps, is_whole=weighted.issubset(steps))


class FunctionReporter(TorchFunctionMode):
    """For Keras, which moves the channels to the front only for convolutions and pooling."""

    def __init__(self, report: Callable[[str, Any, Any], None]) -> None:
        super().__init__()
        self._report = report

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, results = getattr(function, "__name__", ""), function(*args, **kwargs or {})
        parts = [tensors_in([args, kwargs]), tensors_in(results)]
        if "conv" in name or "pool" in name:
            parts = [list(map(channels_last, part)) for part in parts]
        if name != "__get__" and parts[1]:
            self._report(name, *parts)
        return results


class _Listener(TorchFunctionMode):
    def __init__(self, model: Any, flow: DataFlow) -> None:
        super().__init__()
        self._model, self._flow, self._undo = model, flow, ExitStack()
        self._modules = [model]  # those that are running, the innermost last
        self._loose: list[Any] = []  # parameters that other operations have used since a layer

    def __enter__(self) -> Any:
        for module in self._model.modules():
            self._undo.enter_context(module.register_forward_pre_hook(self._enter))
            self._undo.enter_context(module.register_forward_hook(self._leave))
        self._flow.scope = self._model
        return super().__enter__()

    def __exit__(self, *exception: Any) -> None:
        self._undo.close()
        for step in self._flow.steps[-1:]:
            step.layer = [*(step.layer or []), *self._loose]
        super().__exit__(*exception)

    def _enter(self, module: Any, _: Any) -> None:
        self._modules.append(module)
        self._flow.scope = module

    def _leave(self, *_: Any) -> None:
        self._modules.pop()
        self._flow.scope = self._modules[-1]

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, given = getattr(function, "__name__", "").strip("_"), tensors_in([args, kwargs])
        if name == "get":  # an attribute, such as its shape
            return function(*args, **kwargs or {})
        inputs = [channels_last(tensor).copy() for tensor in given]  # it may change them in place
        results = function(*args, **kwargs or {})
        outputs = tensors_in(results)
        known = next((LAYERS[start] for start in LAYERS if name.startswith(start)), None)
        if not known or not outputs or not outputs[0].is_floating_point():
            self._loose += [each for each in given if isinstance(each, torch.nn.Parameter)]
            self._flow.operation(None, inputs, list(map(channels_last, outputs)))
            return results
        call = dict(zip(known[1].split(), args, strict=False)) | (kwargs or {})
        shape = channels_last(outputs[0]).shape
        found = _fields(name, known[0], call, inputs[0].shape, shape)
        step = self._flow.add(inputs[:1], shape, found=found, layer=[*given[1:], *self._loose])
        self._loose = []
        noise = channels_first(self._flow.output_of(step, shape)).to(outputs[0])
        if outputs[0] is given[0] and (call.get("inplace") or function.__name__.endswith("_")):
            return outputs[0].copy_(noise)
        return noise if results is outputs[0] else (noise, *results[1:])


def _fields(
    name: str, role: Role, call: dict[str, Any], before: tuple[int, ...], after: tuple[int, ...]
) -> Fields:
    fields: Fields = {"kind": name, "role": role, "variant": "padding" if name == "pad" else None}
    settings: dict[str, Any] = {}
    if role == "convolution":
        settings = {"filters": after[-1], "kernel_size": list(call["weight"].shape[2:])}
        settings["strides"] = _pair(call.get("stride", 1))
        settings["dilation_rate"] = _pair(call.get("dilation", 1))
    elif role == "dense":
        settings = {"units": after[-1]}
    elif role == "batch-normalization":
        settings = {"momentum": round(1 - float(call.get("momentum") or 0.1), 4)}
    elif role == "dropout":
        settings = {"rate": float(call.get("p", 0.5))}
        is_on = bool(call.get("training", call.get("train", True)))
        fields["active"] = is_on and settings["rate"] >= SMALLEST_RATE
    elif role == "pooling":
        if "kernel_size" in call:
            settings["pool_size"] = _pair(call["kernel_size"])
            settings["strides"] = _pair(call.get("stride") or call["kernel_size"])
        fields["active"] = before != after or settings.get("pool_size", [1, 1]) != [1, 1]
        if name.startswith("adaptive") and math.prod(after[1:-1]) == 1:
            fields["role"] = "global-pooling"
    elif role == "activation":
        fields["activation"] = name
    return fields | {"settings": settings}


def _pair(sides: Any) -> list[int]:
    return [int(side) for side in np.broadcast_to(np.ravel(sides)[:2], 2)]


def _described(model: Any, steps: list[Step], pretrained: dict[str, str]) -> Iterator[Layer]:
    paths = {module: path for path, module in model.named_modules()}
    uncounted = {id(each): each for each in (*model.parameters(), *model.buffers())}
    positions = {step: at for at, step in enumerate(steps)}
    for step in steps:
        # A module's own parameters may be used by any operation in its code.
        used = [*(step.layer or []), *step.scope.parameters(recurse=False)]
        weights = [uncounted.pop(id(each)) for each in used if id(each) in uncounted]
        path, fields = paths.get(step.scope, ""), dict(step.found)
        if type(step.scope).__module__.startswith("torch.nn") and not any(step.scope.children()):
            fields |= {"name": clip(path), "kind": type(step.scope).__name__}
        else:
            fields["name"] = clip(f"{path or model._get_name()}/{fields['kind'].lower()}")
        is_nested = "." in path or (path and any(step.scope.children()))
        yield Layer(
            **fields,
            inputs=[positions[each] for each in step.inputs if each in positions][:100],
            output_shape=list(step.shape[1:]),
            parameters=sum(weight.numel() for weight in weights),
            trainable_parameters=sum(w.numel() for w in weights if w.requires_grad),
            inside=clip(path.partition(".")[0]) if is_nested else "",
            pretrained=pretrained.get(path),
        )
