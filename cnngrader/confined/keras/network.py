"""Describes the layers that act on a model's output."""

from functools import cache
from typing import Any, Literal

import keras
import numpy as np

from cnngrader.confined.keras import private
from cnngrader.confined.keras.augmenters import RANDOM_LAYERS
from cnngrader.confined.keras.layers import describe_layer, own_weights
from cnngrader.confined.notebook.journal import clip
from cnngrader.records.evidence import Layer, Network


def describe(model: Any, pretrained: dict[str, str]) -> tuple[Network, list[Any]]:
    """The description, and the Keras object behind each of its layers."""
    walk = _Walk(pretrained)
    style: Literal["sequential", "functional", "subclassed"]
    if _is_graph(model):
        style = "sequential" if isinstance(model, keras.Sequential) else "functional"
        last = walk.graph(model, [[] for _ in model.inputs], "")[0]
        shapes = model.inputs[0].shape, model.outputs[0].shape
    else:
        style = "subclassed"
        inputs = keras.KerasTensor((None, *model.examined_input_shape))
        last, output_shape = walk.opaque(model, (inputs,), {}, [], "")
        shapes = inputs.shape, output_shape
    weighted = [
        at for at, layer in enumerate(walk.layers) if layer.role in ("convolution", "dense")
    ]
    # After the last weights, dropout regularizes nothing and only hides the training accuracy.
    for layer in walk.layers[max(weighted, default=len(walk.layers)) :]:
        layer.active &= layer.role != "dropout"
    network = Network(
        style=style,
        input_shape=list(shapes[0][1:]),
        output_shape=list(shapes[1][1:]),
        output_activation=_output_activation(model, walk.layers, last, shapes[0][1:]),
        layers=walk.layers,
    )
    return network, walk.operations


def _is_graph(operation: Any) -> bool:
    return isinstance(operation, keras.Function | keras.Sequential)


@cache
def _training_flags_hold() -> bool:
    """Older Keras notes `training=False` on every call in a graph, and overrides it in `fit`."""
    inputs = keras.Input((64,), name="trial_input")
    dropped = keras.layers.Dropout(0.5, seed=0, name="trial_dropout")(inputs, training=False)
    trial = keras.Model(inputs, dropped, name="trial")
    return bool(keras.ops.convert_to_numpy(trial(keras.ops.ones((1, 64)), training=True)).all())


class _Walk:
    def __init__(self, pretrained: dict[str, str]) -> None:
        self.layers: list[Layer] = []
        self.operations: list[Any] = []
        self._pretrained = pretrained
        self._counted: set[int] = set()

    def graph(self, model: Any, inputs: list[list[int]], inside: str) -> list[list[int]]:
        """Walk back from the outputs, so that a branch which leads nowhere is left out."""
        made = {id(tensor): source for tensor, source in zip(model.inputs, inputs, strict=False)}
        pending = list(model.outputs)
        while pending:
            if id(pending[-1]) in made:
                pending.pop()
                continue
            operation, node = private.producer(pending[-1])
            if waiting := [tensor for tensor in node.input_tensors if id(tensor) not in made]:
                pending += reversed(waiting)
                continue
            sources = [made[id(tensor)] for tensor in node.input_tensors]
            first = len(self.layers)
            outputs = self._apply(operation, node, sources, inside)
            if private.call_arguments(node)[1].get("training") is False:
                for layer in self.layers[first:]:
                    if layer.role in ("dropout", "augmentation") and _training_flags_hold():
                        layer.active = False
            for position, tensor in enumerate(node.outputs):
                made[id(tensor)] = outputs[min(position, len(outputs) - 1)]
        return [made[id(tensor)] for tensor in model.outputs]

    def _apply(
        self, operation: Any, node: Any, sources: list[list[int]], inside: str
    ) -> list[list[int]]:
        if _is_graph(operation):
            return self.graph(operation, sources, inside or operation.name)
        inputs = [index for source in sources for index in source]
        has_parts = isinstance(operation, keras.Layer) and len(private.sublayers(operation)) > 1
        if has_parts and not isinstance(operation, RANDOM_LAYERS):
            arguments = private.call_arguments(node)
            return [self.opaque(operation, *arguments, inputs, inside or operation.name)[0]]
        return [self._add(operation, inputs, node.outputs[0].shape, inside)]

    def opaque(
        self, layer: Any, args: Any, kwargs: Any, inputs: list[int], inside: str
    ) -> tuple[list[int], tuple[int, ...]]:
        """A custom layer has no graph, so it is run, and its parts are listed as called."""
        calls: list[tuple[Any, tuple[int, ...]]] = []
        leaves = [part for part in private.sublayers(layer) if len(private.sublayers(part)) == 1]

        def listen(part: Any, call: Any) -> Any:
            def recorded(*args: Any, **kwargs: Any) -> Any:
                output = call(*args, **kwargs)
                calls.append((part, tuple(keras.tree.flatten(output)[0].shape)))
                return output

            return recorded

        def concrete(value: Any) -> Any:
            symbolic = isinstance(value, keras.KerasTensor)
            return (
                keras.ops.ones([side or 1 for side in value.shape], value.dtype)
                if symbolic
                else value
            )

        args, kwargs = keras.tree.map_structure(concrete, (args, kwargs))
        for part in leaves:
            vars(part)["call"] = listen(part, part.call)
        try:
            output = layer(
                *args, **kwargs | ({"training": True} if isinstance(layer, keras.Model) else {})
            )
        finally:
            for part in leaves:
                del vars(part)["call"]
        for part, shape in calls:
            inputs = self._add(part, inputs, shape, inside)
        shape = tuple(keras.tree.flatten(output)[0].shape)
        if layer not in leaves and any(
            id(weight) not in self._counted for weight in own_weights(layer)
        ):
            inputs = self._add(layer, inputs, shape, inside)
        return inputs, shape

    def _add(self, operation: Any, inputs: list[int], shape: Any, inside: str) -> list[int]:
        weights = [weight for weight in own_weights(operation) if id(weight) not in self._counted]
        self._counted.update(map(id, weights))
        self.operations.append(operation)
        self.layers.append(
            describe_layer(
                operation,
                weights,
                inputs=inputs[:100],
                output_shape=list(shape[1:]),
                inside=clip(inside),
                pretrained=self._pretrained.get(operation.name),
            )
        )
        return [len(self.layers) - 1]


def _output_activation(model: Any, layers: list[Layer], last: list[int], shape: Any) -> str:
    if not last:
        return "linear"
    layer = layers[last[0]]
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
    if _is_graph(model) and (
        (known and not layer.inside) or layer.activation in ("softmax", "sigmoid")
    ):
        return layer.activation
    inputs = np.random.default_rng(0).normal(size=(16, *(side or 32 for side in shape)))
    outputs = keras.ops.convert_to_numpy(keras.tree.flatten(model(inputs.astype("float32")))[0])
    if outputs.min() >= 0 and outputs.shape[-1] > 1 and np.allclose(outputs.sum(-1), 1, atol=1e-2):
        return "softmax"
    return layer.activation
