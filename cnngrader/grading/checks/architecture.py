"""Checks of a network's properties, not its layer list. Only what acts on the output counts."""

from typing import Literal

from pydantic import NonNegativeInt

from cnngrader.common.phrases import counted, some_of
from cnngrader.grading.checks.registry import architecture_rule, check, for_any_model
from cnngrader.grading.terms import ADD_DROPOUT
from cnngrader.grading.verdict import Verdict
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Layer, Role, Shape

LayerKind = Literal["batch-normalization", "pooling", "dropout", "scaling"]
# The roles that count as each kind, its name in a sentence, and how to add one.
KINDS: dict[LayerKind, tuple[tuple[Role, ...], str, str]] = {
    "batch-normalization": (
        ("batch-normalization",),
        "batch normalization",
        "Add `layers.BatchNormalization()` after each convolution.",
    ),
    "pooling": (
        ("pooling", "global-pooling"),
        "pooling",
        "Add `layers.MaxPooling2D(2)` after a convolution to shrink its feature maps.",
    ),
    "dropout": (("dropout",), "dropout", ADD_DROPOUT),
    "scaling": (
        ("scaling",),
        "scaling of its inputs",
        "Start the model with `layers.Rescaling(1 / 255)`.",
    ),
}


def names(layers: list[Layer]) -> str:
    return some_of(f"`{layer.name}`" for layer in layers)


def shape_text(shape: Shape) -> str:
    return " x ".join("any" if side is None else str(side) for side in shape)


@architecture_rule
def convolutions(
    work: Work, *, exactly: NonNegativeInt | None = None, at_least: NonNegativeInt = 1
) -> Verdict:
    layers = work.network.having("convolution")
    wanted = at_least if exactly is None else exactly
    met = len(layers) >= at_least if exactly is None else len(layers) == exactly
    nested = [layer for layer in layers if layer.inside]
    repeated = len({layer.name for layer in layers}) < len(layers)
    message = f"Your model applies {counted(len(layers), 'convolution')}."
    if not met and nested:
        message += f" That includes {len(nested)} inside `{nested[0].inside}`."
    if not met and repeated:
        message += " A layer that is applied twice counts twice."
    return Verdict(
        met,
        message,
        expected=f"{'at least' if exactly is None else 'exactly'} {counted(wanted, 'convolution')}",
        found=names(layers) or "none",
        next_step=f"Add {counted(wanted - len(layers), '`Conv2D` layer')}."
        if len(layers) < wanted
        else f"Keep {wanted} of the convolutions, and give them more filters instead.",
    )


@architecture_rule
def has_layer(work: Work, *, kind: LayerKind) -> Verdict:
    roles, noun, advice = KINDS[kind]
    layers = work.network.having(*roles)
    idle = [layer for layer in work.network.layers if layer.role in roles and not layer.active]
    message = (
        f"Your model has {noun}."
        if layers
        else f"Your model has no {noun} on the way to its output."
    )
    if idle and not layers:
        message = (
            f"{names(idle)} changes nothing with those settings, so it does not count as {noun}."
        )
    return Verdict(
        bool(layers), message, expected=noun, found=names(layers) or "none", next_step=advice
    )


@architecture_rule
def input_shape(work: Work, *, shape: list[int]) -> Verdict:
    found = work.network.input_shape
    met = len(found) == len(shape) and all(
        side in (None, wanted) for side, wanted in zip(found, shape, strict=True)
    )
    return Verdict(
        met,
        f"Your model takes inputs of {shape_text(found)}.",
        expected=shape_text(list(shape)),
        found=shape_text(found),
        next_step=f"Start the model with `keras.Input(shape={tuple(shape)})`.",
    )


@check
@for_any_model()
def keras_only(work: Work) -> Verdict:
    foreign = [layer for layer in work.network.layers if layer.variant == "foreign"]
    return Verdict(
        not foreign,
        f"{names(foreign)} wraps a model from another framework."
        if foreign
        else "Your model is built with Keras alone.",
        expected="a Keras model",
        next_step="Build the whole model from `keras.layers`.",
    )
