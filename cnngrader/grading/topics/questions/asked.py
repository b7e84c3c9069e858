"""Puts a question's layers back into the code that the student was shown."""

from collections.abc import Callable, Sequence

from cnngrader.grading.registry import Check
from cnngrader.grading.topics.questions.formulas import Conv, Dense, Layer, Pool

_CLASSES = {
    "conv": "Conv2D",
    "max-pool": "MaxPooling2D",
    "average-pool": "AveragePooling2D",
    "dense": "Dense",
    "flatten": "Flatten",
    "global-pool": "GlobalAveragePooling2D",
    "batch-normalization": "BatchNormalization",
    "dropout": "Dropout",
}


def asks[AnyCheck: Check](question: Callable[..., str]) -> Callable[[AnyCheck], AnyCheck]:
    """Restate the question beside every verdict. `question` takes the check's options."""

    def mark(function: AnyCheck) -> AnyCheck:
        vars(function)["question"] = question
        return function

    return mark


def as_code(layer: Layer) -> str:
    given: list[object] = []
    if isinstance(layer, Conv):
        given = [layer.filters, _pair(layer.kernel)]
        given += [f"strides={_pair(layer.strides)}"] * (layer.strides != (1, 1))
    elif isinstance(layer, Pool):
        given = [_pair(layer.size)]
        given += [f"strides={_pair(layer.strides)}"] if layer.strides else []
    elif isinstance(layer, Dense):
        given = [layer.units]
    given += ["padding='same'"] * (isinstance(layer, Conv | Pool) and layer.padding == "same")
    given += ["use_bias=False"] * (isinstance(layer, Conv | Dense) and not layer.bias)
    arguments = "..." if layer.kind == "dropout" else ", ".join(map(str, given))
    return f"`{_CLASSES[layer.kind]}({arguments})`"


def in_order(layers: Sequence[Layer]) -> str:
    return ", then ".join(map(as_code, layers))


def an_input(shape: Sequence[int]) -> str:
    return f"{shape[0]} inputs" if len(shape) == 1 else f"an input of shape {tuple(shape)}"


def named(layers: Sequence[Layer], positions: Sequence[int]) -> str:
    """As "layer 2, `MaxPooling2D(2)`", or several such as alternatives."""
    return ", or ".join(f"layer {at + 1}, {as_code(layers[at])}" for at in positions)


def _pair(pair: tuple[int, int]) -> object:
    return pair[0] if pair[0] == pair[1] else pair
