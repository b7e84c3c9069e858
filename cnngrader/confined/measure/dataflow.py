"""Builds a network's graph from one real forward pass.

A framework reports each call of one of its own layers, and each low-level operation between them.
Tensors are known by their values. An operation is named by what it computed, so that any spelling
of a shortcut, a pool, an activation or dropout is seen.
"""

import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from scipy import special

from cnngrader.records.evidence import Layer

BATCH = 4  # with fewer images, any function of a vector could pass for a straight line
SMALLEST_RATE = 0.01  # of dropout: below this it changes nothing that could be measured
MOST_COMPARED = 16  # earlier values of a chain of operations
Fields = dict[str, Any]  # of `evidence.Layer`
Hint = Literal["product", "pooling"] | None  # what only an operation's name can tell

ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": special.expit,
    "tanh": np.tanh,
    "softmax": lambda x: special.softmax(x, axis=-1),
    "log_softmax": lambda x: special.log_softmax(x, axis=-1),
}


@dataclass(eq=False)
class Step:
    """One layer of the graph. One with no inputs is the image."""

    inputs: list["Step"]
    shape: Sequence[int | None]  # with the batch axis
    found: Fields = field(default_factory=dict)  # what the pass itself showed of it
    layer: Any = None  # the framework's object, which says the rest
    scope: Any = None  # the student's layer in whose code it was computed


def acting_on(output: Step, steps: Sequence[Step]) -> list[Step]:
    """Those of the steps that the output depends on, in their order."""
    needed = {output}
    for step in reversed(steps):
        if step in needed:
            needed.update(step.inputs)
    return [step for step in steps if step in needed]


def ignore_late_dropout(layers: list[Layer]) -> None:
    """After the last weights, dropout regularizes nothing and only hides the training accuracy."""
    weighted = [at for at, layer in enumerate(layers) if layer.role in ("convolution", "dense")]
    for layer in layers[max(weighted, default=len(layers)) :]:
        layer.active &= layer.role != "dropout"


@dataclass
class _Flow:
    """A tensor: a step's output, and the values that unnamed operations have made of it since."""

    step: Step
    values: list[np.ndarray]


class DataFlow:
    def __init__(self, kernel_shapes: Iterable[Sequence[int]]) -> None:
        self.steps: list[Step] = []
        self.scope: Any = None
        self._kernels = {int(np.prod(shape)): tuple(shape) for shape in kernel_shapes}
        self._flows: dict[object, _Flow] = {}
        self._latest: _Flow | None = None
        self._random = np.random.default_rng(0)

    def output_of(self, step: Step, shape: Sequence[int]) -> np.ndarray:
        """Noise to use as a step's output. Real ones may be all zero, or alike, and say nothing."""
        noise = self._random.standard_normal(shape, "float32")
        # Rounded so that it survives a cast to half precision.
        noise = (noise.view("uint32") & 0xFFFF0000).view("float32")
        noise[np.abs(noise) < 1e-3] = 1
        self._note(noise, _Flow(step, [noise]))
        return np.asarray(noise)

    def add(self, inputs: list[np.ndarray], shape: Sequence[int], **details: Any) -> Step:
        """A step that reads these tensors."""
        return self._append(self.sources(inputs), shape, **details)

    def sources(self, tensors: list[np.ndarray]) -> list[Step]:
        flows = [flow for tensor in tensors if (flow := self._flows.get(_key(tensor)))]
        # Code that we cannot follow, as in NumPy, is taken to carry on from the last result.
        if not flows and self._latest and any(_varies_by_image(tensor) for tensor in tensors):
            return [self._append([self._settle(self._latest)], tensors[0].shape, found=_UNKNOWN)]
        return list(dict.fromkeys(map(self._settle, flows)))

    def operation(self, hint: Hint, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> None:
        known = [self._flows.get(_key(tensor)) for tensor in inputs]
        flows = [flow for flow in known if flow]
        others = [tensor for tensor, flow in zip(inputs, known, strict=True) if not flow]
        for output in outputs if flows else ():
            # A shape or a constant carries nothing of the image, whatever it was made from.
            if output.size > 8 * (output.dtype.kind in "iu") and (output != output.flat[0]).any():
                self._follow(hint, flows, others, output)

    def _follow(
        self, hint: Hint, flows: list[_Flow], others: list[np.ndarray], output: np.ndarray
    ) -> None:
        if same := self._flows.get(_key(output)):
            self._latest = same
            return
        found = _named(hint, flows[0].values[-1], others, output, self._kernels)
        if len({flow.step for flow in flows}) > 1:
            found = _GATE if _is_product([flow.values[-1] for flow in flows], output) else _MERGE
        elif not found:
            values = list({id(v): v for flow in flows for v in flow.values}.values())
            values = [values[0], *values[1:][-MOST_COMPARED:]]
            for at, earlier in enumerate(values):
                if found := _recognized(earlier, output):
                    flows = [_Flow(flows[0].step, values[: at + 1])]
                    break
            else:
                self._note(output, _Flow(flows[0].step, [*values, output]))
                return
        sources = list(dict.fromkeys(map(self._settle, flows)))
        self._note(output, _Flow(self._append(sources, output.shape, found=found), [output]))

    def _settle(self, flow: _Flow) -> Step:
        """The step whose output it is, which is a new one if unnamed operations have changed it."""
        before, after = flow.values[0], flow.values[-1]
        if before is not after:
            is_linear = _is_linear(before, after)
            # Past the first layer, a bias or a gain is a part of the layer before it.
            if not is_linear or not flow.step.inputs:
                found = {"kind": "Rescaling", "role": "scaling"} if is_linear else _UNKNOWN
                flow.step = self._append([flow.step], after.shape, found=found)
            flow.values = [after]
        return flow.step

    def _append(self, inputs: list[Step], shape: Sequence[int], **details: Any) -> Step:
        self.steps.append(Step(inputs, shape, scope=self.scope, **details))
        self.steps[-1].found = dict(self.steps[-1].found)
        return self.steps[-1]

    def _note(self, tensor: np.ndarray, flow: _Flow) -> None:
        self._flows[_key(tensor)] = self._latest = flow


_UNKNOWN: Fields = {"kind": "Operation", "role": "other"}
_MERGE: Fields = {"kind": "Merge", "role": "other", "variant": "merge"}
_GATE: Fields = {"kind": "Multiply", "role": "other"}


def _is_product(factors: list[np.ndarray], result: np.ndarray) -> bool:
    try:
        product = factors[0] * factors[1]
    except ValueError:  # their shapes do not fit
        return False
    return product.shape == result.shape and _close(product, result)


def _key(tensor: np.ndarray) -> object:
    return tensor.shape, zlib.crc32(np.ascontiguousarray(tensor, "float32").tobytes())


def _varies_by_image(tensor: np.ndarray) -> bool:
    return tensor.ndim > 1 and len(tensor) > 1 and bool((tensor[0] != tensor[1]).any())


def _close(one: np.ndarray, other: np.ndarray) -> bool:
    return bool(np.allclose(one, other, rtol=0.01, atol=1e-4))  # half precision is this rough


def _named(
    hint: Hint,
    before: np.ndarray,
    others: list[np.ndarray],
    after: np.ndarray,
    kernels: dict[int, tuple[int, ...]],
) -> Fields | None:
    if hint == "pooling" and after.size < before.size:
        is_global = after.size == len(after) * before.shape[-1]
        return {"kind": "Pooling", "role": "global-pooling" if is_global else "pooling"}
    kernel = next((kernels[each.size] for each in others if each.size in kernels), None)
    if hint != "product" or not kernel:  # a fixed filter learns nothing
        return None
    if len(kernel) == 2:
        return {"kind": "Product", "role": "dense", "settings": {"units": kernel[-1]}}
    strided = before.ndim == after.ndim == 4 and after.shape[1] <= before.shape[1] - kernel[0]
    stride = max(2, round(before.shape[1] / after.shape[1])) if strided else 1
    settings = {"filters": after.shape[-1], "kernel_size": [*kernel[:2]], "strides": [stride] * 2}
    return {"kind": "Convolution", "role": "convolution", "settings": settings}


def _recognized(before: np.ndarray, after: np.ndarray) -> Fields | None:
    """What a chain of operations amounts to, if that is something that we know."""
    before, after = before.astype("float32", copy=False), after.astype("float32", copy=False)
    if before.ndim < 2 or after.ndim < 2 or len(before) != len(after):
        return None
    if before.shape == after.shape:
        return _same_shaped(before, after)
    if after.ndim == 2 and before.size == after.size:
        return (
            {"kind": "Flatten", "role": "flatten"}
            if _close(np.sort(before[0], None), np.sort(after[0], None))
            else None
        )
    if before.ndim != 4 or after.ndim not in (2, 4) or before.shape[-1] != after.shape[-1]:
        return None
    (count, height, width, channels), sides = before.shape, after.shape[1:-1] or (1, 1)
    if height % sides[0] or width % sides[1]:
        return None
    blocks = before.reshape(count, sides[0], height // sides[0], sides[1], -1, channels)
    if any(_close(pool(blocks, axis=(2, 4)).ravel(), after.ravel()) for pool in (np.mean, np.max)):
        return {"kind": "Pooling", "role": "global-pooling" if sides == (1, 1) else "pooling"}
    return None


def _same_shaped(before: np.ndarray, after: np.ndarray) -> Fields | None:
    rows = max(1, 4_096 // before.shape[-1])
    x, y = (each.reshape(-1, before.shape[-1])[:rows] for each in (before, after))
    for name, activation in ACTIVATIONS.items():
        if _close(activation(x), y):
            return {"kind": "Activation", "role": "activation", "activation": name}
    kept = after != 0
    gains = after[kept] / np.where(before[kept] == 0, np.nan, before[kept])
    dropped = ~kept & (before != 0)
    # Some values are zeroed whatever their sign, and the rest are all raised by one factor.
    if dropped.any() and kept.any() and gains[0] > 1 and _close(gains, gains[:1]):
        is_a_gate = (before[dropped] < 0).all() and (before[kept] > 0).all()
        if not is_a_gate:
            rate = round(1 - 1 / float(gains[0]), 3)
            return {"kind": "Dropout", "role": "dropout", "settings": {"rate": rate}}
    return None


def _is_linear(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether each channel has only been multiplied by a number and shifted."""
    if before.shape != after.shape or before.ndim < 2:
        return False
    x, y = (each.reshape(-1, each.shape[-1])[:4_096].astype("float64") for each in (before, after))
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    gains = (x * y).sum(axis=0) / ((x * x).sum(axis=0) + 1e-30)
    return bool(np.abs(y - gains * x).max() <= 0.02 * np.abs(y).max())
