"""Pickles a model that holds the student's code, without calling their constructors again.

This rests on how Keras keeps a layer's state: test_tracing.py holds it to its effects.
"""

import types
from collections.abc import Callable
from functools import cache
from typing import Any

import keras
import numpy as np

from cnngrader.confined.exporting import Pickler, same
from cnngrader.confined.keras import private

# Predicting needs none of these, and they may hold open files, threads or a whole data set.
LEFT_BEHIND: tuple[type, ...] = (keras.Optimizer, keras.callbacks.Callback, keras.utils.PyDataset)
if private.HAS_TENSORFLOW:
    LEFT_BEHIND += (private.Dataset, private.DatasetIterator)
_BY_CLOUDPICKLE = (
    *(type, property, classmethod, staticmethod, types.FunctionType, types.ModuleType),
    *(types.CodeType, types.CellType, types.MappingProxyType, types.GetSetDescriptorType),
)
# Of Keras' own attributes: the lists of parts, prefixes to leave out, and settings to carry over.
_HELD = ("_layers", "_trainable_variables", "_non_trainable_variables", "_seed_generators")
_MACHINERY = ("_self_", "_auto_config", "_compile", "_loss_tracker", "_eval_", "_functional")
_SETTINGS = {"built", "_trainable", "autocast", "activity_regularizer", "_supports_masking"}
_SETTINGS |= {"_convert_input_args", "_allow_non_tensor_positional_args", "_input_spec"}


class ModelPickler(Pickler):
    """A layer is made anew as a blank one of its class, and is then given its attributes."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, keras.Layer):
            return *_skeleton(value), _attributes(value), None, None, _fill
        if isinstance(value, keras.Variable):
            return _variable, (value.numpy(), value.trainable, value.name, value.regularizer)
        if isinstance(value, LEFT_BEHIND):
            return same, (None,)
        if "track" in type(value).__module__:  # Keras' and TensorFlow's lists and dicts
            if isinstance(value, dict):
                return dict, (list(value.items()),)
            for kind in (list, set, tuple):
                if isinstance(value, kind):
                    return kind, (list(value),)
        if type(value).__name__ == "DynamicBackend":  # which answers for any attribute
            return type(value), ()
        reduced = super().reducer_override(value)
        if reduced is NotImplemented and not isinstance(value, _BY_CLOUDPICKLE):
            try:
                value.__reduce_ex__(self.proto)
            except Exception:  # a lock, a generator or a writer of logs
                return same, (None,)
        return reduced


def _skeleton(layer: Any) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    kind = type(layer)
    if isinstance(layer, keras.Sequential):
        shape = layer.inputs[0].shape if layer.built else None
        return _sequential, (kind, layer.name, shape, layer.layers)
    if not isinstance(layer, keras.Function):
        return _blank, (kind, layer.name, layer.dtype_policy.name)
    places = {id(tensor): _Place(at) for at, tensor in enumerate(layer.inputs)}

    def by_place(nest: Any) -> Any:
        return keras.tree.map_structure(lambda each: places.get(id(each), each), nest)

    calls = []
    for operation, node in private.nodes(layer):
        is_layer = isinstance(operation, keras.Layer)
        made = operation if is_layer else keras.saving.serialize_keras_object(operation)
        calls.append((made, *by_place(private.call_arguments(node))))
        places |= {id(tensor): _Place(len(places) + at) for at, tensor in enumerate(node.outputs)}
    inputs = [(tensor.shape, tensor.dtype, tensor.name) for tensor in layer.inputs]
    return _functional, (kind, layer.name, inputs, calls, by_place((layer.input, layer.output)))


class _Place(int):
    """Which of a graph's tensors is meant, counted in the order they are made."""


def _blank(kind: type, name: str, policy: str) -> Any:
    layer = keras.Layer.__new__(kind)
    base = keras.Model if issubclass(kind, keras.Model) else keras.Layer
    base.__init__(layer, name=name, dtype=policy)
    return layer


def _sequential(kind: type, name: str, shape: Any, layers: list[Any]) -> Any:
    start = [keras.Input(batch_shape=shape)] if shape else []
    keras.Sequential.__init__(model := keras.Layer.__new__(kind), [*start, *layers], name=name)
    return model


def _functional(kind: type, name: str, inputs: list[Any], calls: list[Any], ends: Any) -> Any:
    tensors = [keras.Input(batch_shape=shape, dtype=of, name=key) for shape, of, key in inputs]

    def filled(nest: Any) -> Any:
        return keras.tree.map_structure(lambda x: tensors[x] if isinstance(x, _Place) else x, nest)

    for made, args, kwargs in calls:
        operation = keras.saving.deserialize_keras_object(made) if isinstance(made, dict) else made
        tensors += keras.tree.flatten(operation(*filled(args), **filled(kwargs)))
    base: Any = next(base for base in kind.__mro__ if base.__name__ == "Functional")
    base.__init__(model := keras.Layer.__new__(kind), *filled(ends), name=name)
    return model


def _variable(values: np.ndarray, trainable: bool, name: str, regularizer: Any) -> Any:
    variable = keras.Variable(values, dtype=str(values.dtype), trainable=trainable, name=name)
    variable.regularizer = regularizer
    return variable


def _attributes(layer: Any) -> dict[str, Any]:
    """Those that a blank one lacks or may have otherwise, without what training left behind."""
    machinery = _machinery(isinstance(layer, keras.Model))
    held = _HELD if not isinstance(layer, keras.Function | keras.Sequential) else ()
    parts = vars(layer).get("_modules", {})  # where PyTorch keeps the attributes that are layers
    layers = {name: part for name, part in parts.items() if isinstance(part, keras.Layer)}
    return {
        name: value
        for name, value in (vars(layer) | layers).items()
        if name in held or (name not in machinery and not name.startswith(_MACHINERY))
    }


@cache
def _machinery(of_model: bool) -> set[str]:
    """The attributes that Keras gives every layer or model, to make it work."""
    samples = [keras.Layer(name="blank")]
    if of_model:
        given = keras.Input((1,), name="blank_input")
        output = keras.layers.Identity(name="blank")(given)
        samples += [keras.Model(given, output, name="blank"), keras.Sequential(name="blank")]
    return {name for sample in samples for name in vars(sample)} - _SETTINGS


def _fill(layer: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        if name in _HELD:
            vars(layer)[name][:] = value  # in place, as Keras' tracker holds these lists too
        else:
            vars(layer)[name] = value
