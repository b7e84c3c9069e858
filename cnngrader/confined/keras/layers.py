"""What one Keras layer or operation is, and whether it changes anything."""

from typing import Any

import keras
import numpy as np

from cnngrader.confined.exporting import clip
from cnngrader.confined.keras import private
from cnngrader.confined.keras.augmenters import RANDOM_LAYERS
from cnngrader.confined.measure.dataflow import SMALLEST_RATE, Fields
from cnngrader.confined.measure.settings import chosen_settings, plain
from cnngrader.records.evidence import Role, Variant

# The first of these found in the name of a layer's class, or of a Keras class it extends.
ROLES: dict[str, Role] = {
    "Conv": "convolution",
    "Global": "global-pooling",
    "Pool": "pooling",
    "Dense": "dense",
    "BatchNormalization": "batch-normalization",
    "Dropout": "dropout",
    "GaussianNoise": "augmentation",
    "Rescaling": "scaling",
    "Flatten": "flatten",
}
VARIANTS: dict[str, Variant] = {
    **dict.fromkeys(["Add", "Average", "Concatenate"], "merge"),
    **dict.fromkeys(["TorchModuleWrapper", "JaxLayer", "FlaxLayer"], "foreign"),
    "ZeroPadding2D": "padding",
    "GaussianNoise": "noise",
    "Normalization": "standardization",
}
SETTINGS = (
    *("filters", "units", "kernel_size", "pool_size", "strides", "dilation_rate", "padding"),
    *("rate", "momentum", "scale", "offset"),
)
# `activation=tf.nn.relu` is a name for Keras' own function, not code of the student's.
BACKEND_ACTIVATIONS = {
    "relu": "relu",
    "relu6": "relu6",
    "softmax_v2": "softmax",
    "sigmoid": "sigmoid",
    "tanh": "tanh",
    "elu": "elu",
    "selu": "selu",
    "gelu": "gelu",
    "swish": "silu",
    "leaky_relu": "leaky_relu",
}
SMALLEST_PENALTY = 1e-8  # below this it is lost in the rounding of the loss


def describe_layer(operation: Any) -> Fields:
    role, activation = _role(operation), _activation(operation)
    settings = {name: plain(getattr(operation, name, None)) for name in SETTINGS}
    if role == "augmentation":
        settings = chosen_settings(operation, operation.get_config())
    # One on biases or on a normalization's few numbers does not hold a network back.
    penalties = [
        _factor(value)
        for name, value in vars(operation).items()
        if name.endswith("regularizer") and value and not name.startswith(("bias", "beta", "gamma"))
    ]
    kernels = [weight for weight in own_weights(operation) if len(weight.shape) > 1]
    penalties += [_factor(kernel.regularizer) for kernel in kernels if kernel.regularizer]
    amounts = _amounts(operation) if role == "augmentation" else penalties
    return {
        "name": clip(operation.name),
        "kind": clip(type(operation).__name__),
        "role": "activation" if role == "other" and activation != "linear" else role,
        "variant": VARIANTS.get(type(operation).__name__),
        "active": _is_active(operation, role),
        "activation": activation,
        "weight_penalty": max(penalties, default=0) >= SMALLEST_PENALTY,
        "amount": max(amounts, default=None),
        "settings": {name: value for name, value in settings.items() if value is not None},
    }


def own_weights(operation: Any) -> list[Any]:
    if not isinstance(operation, keras.Layer):
        return []
    inner = {id(weight) for part in private.sublayers(operation)[1:] for weight in part.weights}
    return [weight for weight in operation.weights if id(weight) not in inner]


def _role(operation: Any) -> Role:
    if isinstance(operation, RANDOM_LAYERS):
        return "augmentation"
    if isinstance(operation, keras.layers.Normalization):
        return "scaling"
    names = [
        kind.__name__ for kind in type(operation).__mro__ if kind.__module__.startswith("keras")
    ]
    if role := next(
        (ROLES[word] for word in ROLES if word in names[0] and "Convert" not in names[0]), None
    ):
        return role
    if names[0] == "Reshape" and len(getattr(operation, "target_shape", ())) == 1:
        return "flatten"
    ranks = {len(weight.shape) for weight in own_weights(operation)}
    if names[0] == "Layer" and ranks & {2, 4}:  # a student's own layer, known by its kernel
        return "convolution" if 4 in ranks else "dense"
    return "other"


def _activation(operation: Any) -> str:
    if function := getattr(operation, "activation", None):
        name = getattr(function, "__name__", type(function).__name__)
    elif ".activations" in type(operation).__module__ or type(operation).__module__.endswith(
        "ops.nn"
    ):
        name = type(operation).__name__ if _role(operation) == "other" else "linear"
    else:
        return "linear"
    return clip(BACKEND_ACTIVATIONS.get(name, name).lower())


def _is_active(operation: Any, role: Role) -> bool:
    if role == "dropout":
        return bool(getattr(operation, "rate", 1) >= SMALLEST_RATE)
    if role == "pooling":
        return bool(np.max(getattr(operation, "pool_size", 2)) > 1)
    if role == "augmentation":
        return not (amounts := _amounts(operation)) or any(amounts)
    return True


def _amounts(random_layer: Any) -> list[float]:
    config = random_layer.get_config()
    amounts = [config[name] for name in config if name.endswith("factor") or name == "stddev"]
    return [abs(float(amount)) for amount in keras.tree.flatten(amounts) if amount is not None]


def _factor(regularizer: Any) -> float:
    """One of the student's own is taken to be strong."""
    factors = [getattr(regularizer, name) for name in ("l1", "l2") if hasattr(regularizer, name)]
    return float(max(factors, default=1))
