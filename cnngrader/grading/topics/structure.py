"""How a network is wired as a whole: its size, its shortcuts and how far it sees."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

from pydantic import PositiveInt

from cnngrader.common.phrases import counted
from cnngrader.grading.blame import Ungraded
from cnngrader.grading.registry import Verdict, architecture_rule
from cnngrader.grading.topics.architecture import names
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Layer, Network, Shape

IMAGE = -1  # in place of a layer's position
Join = Literal["addition", "concatenation"]


@architecture_rule
def parameters(work: Work, *, at_most: PositiveInt, trainable: bool = False) -> Verdict:
    def count(layer: Layer) -> int:
        return layer.trainable_parameters if trainable else _weights(layer)

    layers, noun = work.network.layers, "trainable parameter" if trainable else "parameter"
    found, largest = sum(map(count, layers)), max(layers, key=count, default=None)
    advice = ""
    if largest:
        cure = "Pool more before it" if largest.role == "dense" else "Use fewer filters there"
        advice = f"`{largest.name}` holds {count(largest):,} of them. {cure}."
    return Verdict(
        found <= at_most,
        f"Your model has {counted(found, noun)}.",
        expected=f"at most {at_most:,}",
        found=f"{found:,}",
        next_step=advice,
    )


def _weights(layer: Layer) -> int:
    """Without running statistics, which only one of the frameworks counts as parameters."""
    if layer.role == "batch-normalization" and layer.output_shape:
        statistics = 2 * (layer.output_shape[-1] or 0)
        return max(layer.trainable_parameters, layer.parameters - statistics)
    return layer.trainable_parameters if layer.variant == "standardization" else layer.parameters


@architecture_rule
def shortcuts(work: Work, *, at_least: PositiveInt = 1, joined_by: Join | None = None) -> Verdict:
    """Places where feature maps rejoin what convolutions have made of them."""
    network = work.network
    joins = {at: _shortcut_into(network, at) for at in range(len(network.layers))}
    found = [network.layers[at] for at, join in joins.items() if join and joined_by in (None, join)]
    how = f" by {joined_by}" if joined_by else ""
    verb = {"addition": "add it to", "concatenation": "concatenate it with", None: "join it to"}
    return Verdict(
        min(1, len(found) / at_least),
        f"Your model has {counted(len(found), 'shortcut')}{how} around its convolutions.",
        expected=f"at least {counted(at_least, 'shortcut')}{how}",
        found=names(found) or "none",
        next_step=f"Keep the input of a block of convolutions, and {verb[joined_by]} its output.",
    )


def _shortcut_into(network: Network, at: int) -> Join | None:
    layer = network.layers[at]
    if layer.variant != "merge":
        return None
    # The image is never listed among a layer's inputs.
    sources = [*layer.inputs, IMAGE] if len(layer.inputs) == 1 else layer.inputs
    maps = [source for source in sources if _is_map(shape_of(network, source))]
    widest = max((shape_of(network, source)[-1] or 0 for source in maps), default=0)
    join: Join = "concatenation" if maps and (layer.output_shape[-1] or 0) > widest else "addition"
    fewest = {source: _convolutions_from(network, source, min) for source in maps}
    most = {source: _convolutions_from(network, source, max) for source in maps}
    for short in maps:
        for long in set(maps) - {short}:
            fork = max(fewest[short].keys() & most[long].keys())
            # What is added may need one convolution, to give it the right shape.
            if (
                fewest[short][fork] <= (join == "addition")
                and most[long][fork] > fewest[short][fork]
            ):
                return join
    return None


def _convolutions_from(network: Network, end: int, best: Callable[..., int]) -> dict[int, int]:
    """For each layer that leads to `end`, the convolutions after it on the best path."""
    counts = {end: 0}
    for at in range(end, IMAGE, -1):
        if at in counts:
            layer = network.layers[at]
            count = counts[at] + (layer.role == "convolution")
            for source in layer.inputs or [IMAGE]:
                counts[source] = best(counts.get(source, count), count)
    return {IMAGE: 0} | counts


def shape_of(network: Network, at: int) -> Shape:
    return network.input_shape if at == IMAGE else network.layers[at].output_shape


def _is_map(shape: Shape) -> bool:
    return len(shape) == 3 and shape[:2] != [1, 1]


def setting(layer: Layer, name: str, axis: int) -> int | None:
    """A size that is given for each axis, or once for both."""
    value = layer.settings.get(name)
    value = value[axis] if isinstance(value, list) and len(value) == 2 else value
    return value if isinstance(value, int) else None


class _Field(NamedTuple):
    """Along one axis, in pixels of the image."""

    size: float  # of what one value depends on; at least this, if it is not exact
    step: float  # between neighbouring values
    is_exact: bool = True


@architecture_rule
def receptive_field(work: Work, *, at_least: PositiveInt) -> Verdict:
    """The side of the patch that a value of the deepest convolution depends on."""
    fields = [_deepest_field(work.network, axis) for axis in (0, 1)]
    height, width = (math.floor(field.size + 1e-9) for field in fields)
    if min(height, width) < at_least and not all(field.is_exact for field in fields):
        raise Ungraded(
            "review",
            f"Your receptive field is at least {height} x {width} pixels, but a layer of your own "
            "kept us from working it out exactly.",
        )
    return Verdict(
        min(height, width) >= at_least,
        f"A value of your deepest convolution depends on {height} x {width} pixels.",
        expected=f"at least {at_least} x {at_least}",
        found=f"{height} x {width}",
        next_step="Add convolutions after pooling or a stride, where each step covers more pixels.",
    )


def _deepest_field(network: Network, axis: int) -> _Field:
    fields: dict[int, _Field] = {IMAGE: _Field(1, 1)}
    for at, layer in enumerate(network.layers):
        # What comes from global pooling, as a gate on the channels does, has no place in the image.
        sources = [source for source in layer.inputs or [IMAGE] if source in fields]
        if sources and len(layer.output_shape) == 3 and layer.role != "global-pooling":
            source = max(sources, key=lambda source: fields[source].size)
            is_exact = all(fields[each].is_exact for each in sources)
            before = fields[source]._replace(is_exact=is_exact)
            fields[at] = _after(before, layer, shape_of(network, source), axis)
    seen = [fields[at] for at in fields if at > IMAGE and network.layers[at].role == "convolution"]
    size = max((field.size for field in seen), default=1)
    return _Field(size, 1, all(field.is_exact for field in seen))


def _after(field: _Field, layer: Layer, given: Shape, axis: int) -> _Field:
    size, step, is_exact = field
    before, after = given[axis] if len(given) == 3 else None, layer.output_shape[axis]
    growth = after / before if before and after else None
    stride, kind = setting(layer, "strides", axis), layer.kind.lower()
    if layer.role in ("convolution", "pooling"):
        window = setting(layer, "kernel_size" if layer.role == "convolution" else "pool_size", axis)
        dilation = setting(layer, "dilation_rate", axis) or int(layer.role == "pooling")
        is_exact &= bool(window and stride and dilation)
        span, stride = ((window or 1) - 1) * (dilation or 1) + 1, stride or 1
        if "transpose" in kind or (stride > 1 and (growth or 0) > 1):
            return _Field(size + (math.ceil(span / stride) - 1) * step, step / stride, is_exact)
        return _Field(size + (span - 1) * step, step * stride, is_exact)
    if layer.variant == "padding" or "crop" in kind or growth == 1:
        return field
    if growth is None:  # images of any size, which hide how much a layer enlarges them
        return _Field(size, 0, False) if "sampl" in kind or "resiz" in kind else field
    if growth > 1 or "resiz" in kind:
        return _Field(size, step / growth, is_exact)
    return _Field(size, step, False)  # it may have cut the edges off, or skipped values
