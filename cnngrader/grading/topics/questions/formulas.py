"""Output shapes, pooled values and parameter counts, worked out rightly or with given slips."""

from collections.abc import Collection, Iterator, Sequence
from math import ceil, floor, prod
from statistics import fmean
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from cnngrader.grading.topics.questions.misconceptions import (
    AnySlip,
    CountSlip,
    PoolSlip,
    ShapeSlip,
    Slip,
)
from cnngrader.records.rubric import Table

# The layers that a question is about, as a rubric writes them.
Size = Annotated[int, Field(gt=0, strict=True)]
# As in Keras, 3 stands for [3, 3].
Pair = Annotated[tuple[Size, Size], BeforeValidator(lambda n: (n, n) if isinstance(n, int) else n)]
Padding = Literal["valid", "same"]


class Conv(Table):
    kind: Literal["conv"] = "conv"
    filters: Size
    kernel: Pair
    strides: Pair = (1, 1)
    padding: Padding = "valid"
    bias: bool = True


class Pool(Table):
    kind: Literal["max-pool", "average-pool"]
    size: Pair = (2, 2)
    strides: Pair | None = None  # the window's size, unless given
    padding: Padding = "valid"


class Dense(Table):
    kind: Literal["dense"] = "dense"
    units: Size
    bias: bool = True


class Plain(Table):
    kind: Literal["flatten", "global-pool", "batch-normalization", "dropout"]


Layer = Annotated[Conv | Pool | Dense | Plain, Field(discriminator="kind")]


class At(NamedTuple):
    """A slip that is made at one layer only."""

    slip: Slip
    layer: int


Shape = Sequence[float]  # without the batch axis; only a slip leaves a fraction
Slips = Collection[Slip | At]
Counted = Literal["total", "trainable", "non-trainable"]


def output_shape(shape: Shape, layers: Sequence[Layer], slips: Slips = ()) -> list[float]:
    for at, layer in enumerate(layers):
        made = _made_at(at, slips)
        shape = shape if AnySlip.LEFT_OUT in made else _after(shape, layer, made)
    if len(shape) == 3:
        height, width, channels = shape
        miswritten = {
            ShapeSlip.SWAPPED_SIDES: [width, height, channels],
            ShapeSlip.CHANNELS_FIRST: [channels, height, width],
            ShapeSlip.NO_CHANNELS: [height, width],
            ShapeSlip.MULTIPLIED_OUT: [prod(shape)],
        }
        shape = next((wrong for slip, wrong in miswritten.items() if slip in slips), shape)
    return [1, *shape] if ShapeSlip.WITH_BATCH in slips else list(shape)


def _made_at(layer: int, slips: Slips) -> Slips:
    return {each.slip if isinstance(each, At) and each.layer == layer else each for each in slips}


def _after(shape: Shape, layer: Layer, slips: Slips) -> Shape:
    channels = shape[-1]
    if isinstance(layer, Dense):
        return [*shape[:-1], layer.units]
    if isinstance(layer, Conv | Pool) and len(shape) != 3:  # only after a slip
        return shape
    if isinstance(layer, Conv | Pool):
        sides = [_side(shape[axis], axis, layer, slips) for axis in (0, 1)]
        if isinstance(layer, Pool):
            shrink = layer.size[0] if ShapeSlip.POOLED_CHANNELS in slips else 1
            return [*sides, channels // shrink]
        if ShapeSlip.KEPT_CHANNELS in slips:
            return [*sides, channels]
        return [*sides, layer.filters * (channels if ShapeSlip.MULTIPLIED_CHANNELS in slips else 1)]
    if layer.kind == "flatten":
        if ShapeSlip.FLATTENED_SUM in slips:
            return [sum(shape)]
        return [prod(shape[:2] if ShapeSlip.FLATTENED_ONE_CHANNEL in slips else shape)]
    if layer.kind == "global-pool":
        mistaken = {
            ShapeSlip.GLOBAL_KEPT_AXES: [1, 1, channels],
            ShapeSlip.GLOBAL_FLATTENED: [prod(shape)],
            ShapeSlip.GLOBAL_OVER_CHANNELS: shape[:2],
        }
        return next((wrong for slip, wrong in mistaken.items() if slip in slips), [channels])
    return shape


def _side(size: float, axis: int, layer: Conv | Pool, slips: Slips) -> float:
    """How many places the window stops at along one axis."""
    window = (layer.kernel if isinstance(layer, Conv) else layer.size)[axis]
    stride = _strides(layer, slips)[axis]
    if layer.padding == "same":
        padded = ShapeSlip.VALID_FOR_SAME not in slips
    else:
        padded = ShapeSlip.SAME_FOR_VALID in slips and isinstance(layer, Conv)
    if not padded:
        places = (size - window) / stride + (ShapeSlip.FORGOT_FIRST not in slips)
        rounded = ceil(places) if ShapeSlip.ROUNDED_UP in slips else floor(places)
    elif ShapeSlip.PADDED_TOO_MUCH in slips or ShapeSlip.PADDED_TOO_LITTLE in slips:
        margin = (window - (ShapeSlip.PADDED_TOO_LITTLE in slips)) // 2
        places = rounded = floor((size + 2 * margin - window) / stride + 1)
    else:
        places = size / stride
        rounded = floor(places) if ShapeSlip.ROUNDED_DOWN in slips else ceil(places)
    return places if ShapeSlip.UNROUNDED in slips else rounded


def _strides(layer: Conv | Pool, slips: Slips) -> tuple[int, int]:
    if isinstance(layer, Conv):
        return (1, 1) if ShapeSlip.IGNORED_STRIDE in slips else layer.strides
    if layer.strides is None:
        return (1, 1) if ShapeSlip.POOL_STEPS_ONE in slips else layer.size
    return layer.size if ShapeSlip.POOL_STEPS_SIZE in slips else layer.strides


def pooled(rows: Sequence[Sequence[float]], pool: Pool, slips: Slips = ()) -> list[list[float]]:
    def spans(size: int, axis: int) -> list[slice]:
        window, stride = pool.size[axis], _strides(pool, slips)[axis]
        places = int(_side(size, axis, pool, slips))
        # Padding is shared between the two sides, and takes no part in a maximum or a mean.
        before = max((places - 1) * stride + window - size, 0) // 2
        starts = (place * stride - before for place in range(places))
        return [slice(max(start, 0), start + window) for start in starts]

    def summary(values: list[float]) -> float:
        if PoolSlip.SUMMED in slips:
            return sum(values)
        if pool.kind == "max-pool":
            return fmean(values) if PoolSlip.AVERAGE_FOR_MAX in slips else max(values)
        mean = int(fmean(values)) if PoolSlip.TRUNCATED in slips else fmean(values)
        return max(values) if PoolSlip.MAX_FOR_AVERAGE in slips else mean

    result = [
        [summary([x for row in rows[down] for x in row[along]]) for along in spans(len(rows[0]), 1)]
        for down in spans(len(rows), 0)
    ]
    if PoolSlip.TRANSPOSED in slips:
        return [list(column) for column in zip(*result, strict=True)]
    return result


def parameters(
    shape: Shape, layers: Sequence[Layer], counted: Counted = "total", slips: Slips = ()
) -> float:
    return sum(parameters_by_layer(shape, layers, counted, slips))


def parameters_by_layer(
    shape: Shape, layers: Sequence[Layer], counted: Counted = "total", slips: Slips = ()
) -> Iterator[float]:
    image_channels = shape[-1]
    for at, layer in enumerate(layers):
        made = _made_at(at, slips)
        output = _after(shape, layer, made)
        if AnySlip.LEFT_OUT in made:  # of the sum, or if it adds nothing to that, of the shapes
            yield 0
            output = shape if isinstance(layer, Pool) else output
        elif layer.kind == "batch-normalization":
            yield _normalization(shape, counted, made)
        elif not isinstance(layer, Conv | Dense) or counted == "non-trainable":
            yield 0
        elif isinstance(layer, Dense):
            yield _dense(layer, shape[-1], made)
        else:
            channels = image_channels if CountSlip.IMAGE_CHANNELS in made else shape[-1]
            copies = prod(output[:2]) if CountSlip.UNSHARED in made else 1
            copies *= channels if CountSlip.CHANNELS_TWICE in made else 1
            yield _convolution(layer, channels, made) * copies
        shape = output


def _dense(layer: Dense, inputs: float, slips: Slips) -> float:
    if CountSlip.ADDED in slips:
        return inputs + layer.units
    return inputs * layer.units + _biases(layer, inputs, layer.units, slips)


def _convolution(layer: Conv, channels: float, slips: Slips) -> float:
    height, width = layer.kernel
    if CountSlip.KERNEL_SIDE in slips:
        width = 1
    elif CountSlip.SQUARE_KERNEL in slips:
        width = height
    filters = 1 if CountSlip.ONE_FILTER in slips else layer.filters
    weights = height * width * (1 if CountSlip.NO_CHANNELS in slips else channels) * filters
    biases = _biases(layer, channels, filters, slips)
    return weights + biases * (channels if CountSlip.BIAS_PER_CHANNEL in slips else 1)


def _biases(layer: Conv | Dense, inputs: float, outputs: int, slips: Slips) -> float:
    if CountSlip.NO_BIAS in slips or not (layer.bias or CountSlip.BIAS_ANYWAY in slips):
        return 0
    if CountSlip.ONE_BIAS in slips:
        return 1
    return inputs if CountSlip.BIAS_PER_INPUT in slips and isinstance(layer, Dense) else outputs


def _normalization(shape: Shape, counted: Counted, slips: Slips) -> float:
    if CountSlip.NO_NORMALIZATION in slips:
        return 0
    if CountSlip.ONE_PER_CHANNEL in slips:
        each = 1
    elif counted == "total":
        each = 2 if CountSlip.ONLY_TRAINABLE in slips else 4
    else:
        each = 4 if CountSlip.ALL_FOUR in slips else 2
    return each * (prod(shape) if CountSlip.NORMALIZED_PIXELS in slips else shape[-1])


def _buildable(layers: list[Layer], row: ValidationInfo) -> list[Layer]:
    if "input" not in row.data:  # its own mistake is reported
        return layers
    shape = row.data["input"]
    for number, layer in enumerate(layers, 1):
        if (isinstance(layer, Conv | Pool) or layer.kind == "global-pool") and len(shape) != 3:
            raise ValueError(f"layer {number} needs height, width and channels, but gets {shape}")
        if min(output := _after(shape, layer, ())) < 1:
            raise ValueError(f"the window of layer {number} is larger than its input, {shape}")
        shape = output
    return layers


# A check's `input` and `layers` options. A network that Keras would refuse is refused at load.
Input = Annotated[list[Size], Field(min_length=1, max_length=3)]
Layers = Annotated[list[Layer], Field(min_length=1), AfterValidator(_buildable)]
