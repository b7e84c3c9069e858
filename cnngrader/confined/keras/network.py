"""Traces a Keras model: the layers that act on its output, and how they are connected.

A Sequential or Functional model holds its own graph, which is read without starting the backend.
Whatever has a `call` that Keras did not write is run, and followed by `measure/dataflow.py`.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from unittest.mock import patch

import keras
import numpy as np

from cnngrader.confined.exporting import clip
from cnngrader.confined.keras import private
from cnngrader.confined.keras.augmenters import RANDOM_LAYERS
from cnngrader.confined.keras.layers import describe_layer, own_weights
from cnngrader.confined.measure.dataflow import (
    BATCH,
    DataFlow,
    Fields,
    Hint,
    Step,
    acting_on,
    ignore_late_dropout,
)
from cnngrader.records.evidence import Layer, Network

ANY_SIDE = 32  # for a model that takes images of any size
RANDOM_ROLES = ("dropout", "augmentation")
# Words in the names of TensorFlow's and JAX's operations.
HINTS: dict[Hint, tuple[str, ...]] = {
    "product": ("conv2d", "conv3d", "conv_general", "matmul", "einsum", "dot_general"),
    "pooling": ("pool", "reduce_window"),
}


def trace(
    model: Any, shape: tuple[int, ...], pretrained: dict[str, str], *, training: bool = True
) -> tuple[Network, list[Any]]:
    """The description, and the Keras object behind each of its layers, where there is one."""
    walk = _Walk()
    style = "sequential" if isinstance(model, keras.Sequential) else "functional"
    if has_graph(model) and training:
        images = [Step([], tensor.shape) for tensor in model.inputs]
        last = walk.graph(model, images, "", training=True)[0]
    else:
        images = [Step([], (None, *shape))]
        given = keras.KerasTensor(images[0].shape)
        last = walk.run(model, ((given,), {}), images, "", training=training or None)[0]
    steps = acting_on(last, walk.steps)
    layers = list(_described(steps, pretrained))
    ignore_late_dropout(layers)
    network = Network(
        style=style if has_graph(model) else "subclassed",
        input_shape=list(images[0].shape[1:]),
        output_shape=list(last.shape[1:]),
        output_activation=_output_activation(model, layers, images[0].shape[1:], training),
        layers=layers,
    )
    return network, [step.layer for step in steps]


def has_graph(operation: Any) -> bool:
    return isinstance(operation, keras.Function | keras.Sequential) and _is_keras(operation.call)


@contextmanager
def state_kept(layer: Any) -> Iterator[None]:
    """Running a model moves its batch statistics and the seeds of its dropout."""
    variables = getattr(layer, "non_trainable_variables", [])
    state = [(variable, variable.numpy().copy()) for variable in variables]
    try:
        yield
    finally:
        for variable, value in state:
            variable.assign(value)


@contextmanager
def _gates_open(layer: Any) -> Iterator[None]:
    """A learned factor that starts at zero hides its branch only until the first step."""
    shut = [each for each in getattr(layer, "trainable_weights", []) if not each.numpy().any()]
    try:
        for weight in shut:
            weight.assign(np.full(weight.shape, 0.5))
        yield
    finally:
        for weight in shut:
            weight.assign(np.zeros(weight.shape))


def _is_keras(method: Any) -> bool:
    return str(getattr(method, "__module__", "")).startswith("keras.")


def _is_plain(operation: Any) -> bool:
    """Whether it is one of Keras' own layers, whose class says what it does."""
    if not isinstance(operation, keras.Layer) or isinstance(operation, keras.layers.Lambda):
        return False
    if isinstance(operation, RANDOM_LAYERS) or describe_layer(operation)["variant"] == "foreign":
        return True
    is_extended = any(  # as a Dropout whose `call` always passes `training=True`
        _is_keras(base) and "call" in vars(base) and not issubclass(keras.Model, base)
        for base in type(operation).__mro__
    )
    return is_extended and len(private.sublayers(operation)) == 1


@cache
def _training_flags_hold() -> bool:
    """Older Keras notes `training=False` on every call in a graph, and overrides it in `fit`."""
    inputs = keras.Input((64,), name="trial_input")
    dropped = keras.layers.Dropout(0.5, seed=0, name="trial_dropout")(inputs, training=False)
    trial = keras.Model(inputs, dropped, name="trial")
    return bool(keras.ops.convert_to_numpy(trial(keras.ops.ones((1, 64)), training=True)).all())


class _Walk:
    def __init__(self) -> None:
        self.steps: list[Step] = []

    def graph(self, model: Any, inputs: list[Step], inside: str, *, training: bool) -> list[Step]:
        made = {id(tensor): source for tensor, source in zip(model.inputs, inputs, strict=False)}
        for operation, node in private.nodes(model):
            sources = [made[id(tensor)] for tensor in node.input_tensors]
            outputs = self._apply(operation, node, sources, inside, training)
            for position, tensor in enumerate(node.outputs):
                made[id(tensor)] = outputs[min(position, len(outputs) - 1)]
        return [made[id(tensor)] for tensor in model.outputs]

    def _apply(
        self, operation: Any, node: Any, sources: list[Step], inside: str, training: bool
    ) -> list[Step]:
        arguments, fields = private.call_arguments(node), describe_layer(operation)
        is_random = fields["role"] in RANDOM_ROLES
        if (flag := arguments[1].get("training")) is True:
            training = True
        elif flag is False and (is_random or not _is_plain(operation)) and _training_flags_hold():
            training = False
        if has_graph(operation):
            return self.graph(operation, sources, inside or operation.name, training=training)
        is_named = fields["role"] != "other" or fields["variant"]
        if _is_plain(operation) or (is_named and not isinstance(operation, keras.Layer)):
            found = {"inside": inside} | ({"active": False} if is_random and not training else {})
            self.steps.append(Step(sources, node.outputs[0].shape, found, operation))
            return self.steps[-1:]
        first = len(self.steps)
        outputs = self.run(
            operation, arguments, sources, inside or operation.name, training=training
        )
        made = self.steps[first:]
        if len(outputs) == 1 and len(made) <= 1 and all(s.layer in (None, operation) for s in made):
            # It does one thing at most, so it is shown as the one layer that the student wrote.
            found = (made[0].found if made else {}) | {"inside": inside}
            found |= {"name": fields["name"], "kind": fields["kind"]}
            self.steps[first:] = [Step(sources, node.outputs[0].shape, found, operation)]
            return self.steps[-1:]
        return outputs

    def run(
        self,
        operation: Any,
        arguments: Any,
        sources: list[Step],
        inside: str,
        *,
        training: bool | None,
    ) -> list[Step]:
        """Call it on real tensors in place of the symbolic ones among its arguments."""
        is_layer, remaining = isinstance(operation, keras.Layer), iter(sources)
        kernels = [w.shape for w in getattr(operation, "weights", []) if len(w.shape) > 1]
        listener = _Listener(flow := DataFlow(kernels))

        def concrete(value: Any) -> Any:
            if not isinstance(value, keras.KerasTensor):
                return value
            shape = [side or (ANY_SIDE if axis else BATCH) for axis, side in enumerate(value.shape)]
            return keras.ops.cast(flow.output_of(next(remaining), shape), value.dtype)

        args, kwargs = keras.tree.map_structure(concrete, arguments)
        mode = {} if training is None else {"training": training}
        with state_kept(operation), _gates_open(operation), np.errstate(all="ignore"):
            with listener.listening():
                results = operation(*args, **kwargs | (mode if is_layer else {}))
            flow.scope = operation
            outputs = [
                next(iter(flow.sources([result])), None)
                or flow.add([], result.shape, layer=operation)
                for result in _arrays(results)
            ]
        needed = {step for output in outputs for step in acting_on(output, flow.steps)}
        for step in filter(needed.__contains__, flow.steps):
            step.found |= {"inside": inside}
            self.steps.append(step)
        return outputs


class _Listener:
    """Tells a `DataFlow` what happens in a forward pass."""

    def __init__(self, flow: DataFlow) -> None:
        self._flow = flow
        self._is_deaf = False  # inside one of Keras' own layers, or our own code

    @contextmanager
    def listening(self) -> Iterator[None]:
        call = keras.Layer.__call__
        with (
            patch.object(keras.Layer, "__call__", lambda *a, **k: self._layer(call, *a, **k)),
            private.reporting_operations(self._operation),
        ):
            yield

    def _operation(self, name: str, inputs: Any, outputs: Any) -> None:
        if not self._is_deaf:
            hints = (hint for hint in HINTS if any(map(name.lower().__contains__, HINTS[hint])))
            with patch.object(self, "_is_deaf", True):
                self._flow.operation(next(hints, None), _arrays(inputs), _arrays(outputs))

    def _layer(self, call: Any, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._is_deaf:
            return call(layer, *args, **kwargs)
        if not _is_plain(layer):
            return self._opened(call, layer, args, kwargs)
        with patch.object(self, "_is_deaf", True):
            results = call(layer, *args, **kwargs)
            given, made = _arrays((args, kwargs)), _arrays(results)
            step = self._flow.add(given, made[0].shape, layer=layer)
            fields = describe_layer(layer)
            if fields["role"] == "dropout" or fields["variant"] == "noise":
                step.found["active"] = fields["active"] and not np.array_equal(given[0], made[0])
            elif fields["role"] == "augmentation" and kwargs.get("training") is False:
                step.found["active"] = False
            return keras.tree.map_structure(lambda result: self._replace(result, step), results)

    def _opened(self, call: Any, layer: Any, args: Any, kwargs: Any) -> Any:
        flow, first = self._flow, len(self._flow.steps)
        with patch.object(flow, "scope", layer):
            results = call(layer, *args, **kwargs)
            if not own_weights(layer):
                return results
            # Its own weights go with the first product in its code, or else with its result.
            for step in flow.steps[first:]:
                if step.scope is layer and step.found.get("role") in ("convolution", "dense"):
                    step.layer = layer
                    return results
            with patch.object(self, "_is_deaf", True):
                made = _arrays(results)
                step = flow.add(made, made[0].shape, layer=layer)
                return keras.tree.map_structure(lambda each: self._replace(each, step), results)

    def _replace(self, result: Any, step: Step) -> Any:
        if not keras.ops.is_tensor(result) or not keras.backend.is_float_dtype(result.dtype):
            return result
        return keras.ops.cast(self._flow.output_of(step, tuple(result.shape)), result.dtype)


def _arrays(nest: Any) -> list[np.ndarray]:
    tensors = [each for each in keras.tree.flatten(nest) if hasattr(each, "dtype")]
    return [
        np.asarray(keras.ops.convert_to_numpy(tensor))
        for tensor in tensors
        if any(kind in str(tensor.dtype) for kind in ("float", "int", "bool"))
    ]


def _described(steps: list[Step], pretrained: dict[str, str]) -> Iterator[Layer]:
    counted: set[int] = set()
    positions = {step: at for at, step in enumerate(steps)}
    for step in steps:
        weights = [weight for weight in own_weights(step.layer) if id(weight) not in counted]
        counted.update(map(id, weights))
        fields: Fields = describe_layer(step.layer) if step.layer is not None else {}
        if step.layer is None:
            fields["name"] = clip(f"{step.scope.name}/{step.found['kind'].lower()}")
        elif step.found.get("role", "other") != "other":
            fields["activation"] = "linear"  # whatever its code applies is a step of its own
        elif fields["role"] != "other":
            step.found.pop("role", None)
        yield Layer(
            **fields | step.found | {"inside": clip(step.found["inside"])},
            inputs=[positions[each] for each in step.inputs if each in positions][:100],
            output_shape=list(step.shape[1:]),
            parameters=sum(math.prod(weight.shape) for weight in weights),
            trainable_parameters=sum(math.prod(w.shape) for w in weights if w.trainable),
            pretrained=pretrained.get(fields["name"]),
        )


def _output_activation(model: Any, layers: list[Layer], shape: Any, training: bool) -> str:
    if not layers:
        return "linear"
    layer = layers[-1]
    # A cast, reshape or dropout at the very end leaves the activation before it in force.
    while (
        layer.activation == "linear"
        and layer.inputs
        and (
            layer.kind in ("Activation", "Identity", "Cast", "Reshape")
            or layer.role in ("flatten", "dropout")
        )
    ):
        layer = layers[layer.inputs[0]]
    known = layer.kind in vars(keras.layers) and layer.kind != "Lambda"
    if has_graph(model) and ((known and not layer.inside) or layer.activation != "linear"):
        return layer.activation
    inputs = np.random.default_rng(0).normal(size=(16, *(side or ANY_SIDE for side in shape)))
    with state_kept(model):
        # The loss sees training mode, and a model may keep its softmax for predictions.
        outputs = _arrays(model(inputs.astype("float32"), training=training))[0]
    if outputs.min() >= 0 and outputs.shape[-1] > 1 and np.allclose(outputs.sum(-1), 1, atol=1e-2):
        return "softmax"
    return layer.activation
