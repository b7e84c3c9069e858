"""Checks of how a network is put together."""

from pydantic import PositiveInt

from cnngrader.common.phrases import counted
from cnngrader.grading.checks.architecture import names
from cnngrader.grading.checks.registry import architecture_rule
from cnngrader.grading.verdict import Verdict
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Layer, Network


@architecture_rule
def functional(work: Work) -> Verdict:
    style = work.network.style
    return Verdict(
        style == "functional",
        f"Your model is written in the {style.capitalize()} style.",
        expected="the Functional style",
        found=style.capitalize(),
        next_step="Start from `inputs = keras.Input(...)`, call each layer on the one before, "
        "and end with `keras.Model(inputs, outputs)`.",
    )


@architecture_rule
def blocks(work: Work, *, at_least: PositiveInt) -> Verdict:
    """Convolutions whose feature maps are then shrunk, by pooling or by their own stride."""
    network = work.network
    pooled = _convolutions_before(network, network.having("pooling", "global-pooling"))
    found = [
        layer
        for layer in network.having("convolution")
        if layer in pooled or layer.settings.get("strides", 1) not in (1, [1, 1])
    ]
    return Verdict(
        len(found) >= at_least,
        f"Your model has {counted(len(found), 'block')} of convolution and pooling.",
        expected=f"at least {counted(at_least, 'block')}",
        found=names(found) or "none",
        next_step="A block is one or more `Conv2D` layers followed by `MaxPooling2D()`.",
    )


@architecture_rule
def normalized_convolutions(work: Work, *, at_least: PositiveInt) -> Verdict:
    network = work.network
    found = _convolutions_before(network, network.having("batch-normalization"))
    return Verdict(
        min(1, len(found) / at_least),
        f"Batch normalization follows {counted(len(found), 'convolution')} in your model.",
        expected=f"at least {counted(at_least, 'convolution')}, each with batch normalization",
        found=names(found) or "none",
        next_step="Repeat `Conv2D`, `BatchNormalization()` and `ReLU()`, and pool now and then.",
    )


def _convolutions_before(network: Network, ends: list[Layer]) -> list[Layer]:
    """The nearest convolution behind each of these layers."""
    nearest: list[int | None] = []
    for at, layer in enumerate(network.layers):
        behind = [found for source in layer.inputs if (found := nearest[source]) is not None]
        if layer.role in ("convolution", "dense"):
            nearest.append(at if layer.role == "convolution" else None)
        else:
            nearest.append(max(behind, default=None))
    reached = {at for at, layer in zip(nearest, network.layers, strict=True) if layer in ends}
    return [layer for at, layer in enumerate(network.layers) if at in reached]
