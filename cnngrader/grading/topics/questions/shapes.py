"""Questions about the shapes and values that layers put out."""

from collections.abc import Sequence
from itertools import product
from random import Random
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationInfo

from cnngrader.grading.registry import Cases, Verdict, check, tries
from cnngrader.grading.topics.questions import formulas
from cnngrader.grading.topics.questions.answers import Form, Stack, judge_answer, judge_function
from cnngrader.grading.topics.questions.asked import an_input, asks, in_order
from cnngrader.grading.topics.questions.formulas import (
    Conv,
    Dense,
    Input,
    Layer,
    Layers,
    Pool,
    Slips,
)
from cnngrader.grading.topics.questions.misconceptions import PoolSlip, ShapeSlip
from cnngrader.grading.topics.questions.tracing import Trace
from cnngrader.grading.work import Work


def _tidy_shape(value: Any) -> Any:
    if not isinstance(value, list):
        return [value]
    return value[1:] if value[:1] == [None] else value


def _tidy_map(value: Any) -> Any:
    """Drop the batch and channel axes that Keras puts around a map."""
    match value:
        case [[[[_], *_], *_] as rows]:
            return _tidy_map(rows)
        case [[[_], *_], *_] if all(isinstance(row, list) for row in value):
            return [
                [x[0] if isinstance(x, list) and len(x) == 1 else x for x in row] for row in value
            ]
        case int() | float():
            return [[value]]
    return value


SHAPE = Form("a tuple of whole numbers, without the batch axis", _tidy_shape, list(ShapeSlip))
MAP = Form(
    "a list of rows, each a list of numbers",
    _tidy_map,
    [*PoolSlip, ShapeSlip.POOL_STEPS_ONE, ShapeSlip.POOL_STEPS_SIZE, ShapeSlip.ROUNDED_UP],
    tolerance=0.0051,  # a mean may be rounded to two decimal places
    brackets="[]",
)
_RULES = {
    "valid": "With `padding='valid'`, a side becomes `(side - window) // stride + 1`.",
    "same": "With `padding='same'`, a side becomes `side / stride`, rounded up.",
    "conv": "A convolution puts out one channel for each filter.",
    "pool": "Pooling keeps the channels, and its stride is its window unless `strides` is set.",
    "flatten": "`Flatten` leaves one axis, of `height * width * channels` values.",
    "global-pool": "Global pooling leaves one axis, with a value for each channel.",
    "dense": "`Dense` puts out one value for each unit.",
    "batch-normalization": "`BatchNormalization` keeps the shape.",
    "dropout": "`Dropout` keeps the shape.",
}


def _method(layers: Sequence[Layer]) -> str:
    used: set[str] = {"pool" if isinstance(layer, Pool) else layer.kind for layer in layers}
    used |= {layer.padding for layer in layers if isinstance(layer, Conv | Pool)}
    return " ".join(rule for name, rule in _RULES.items() if name in used)


def _shape_question(*, input: Input, layers: Layers, **_: object) -> str:
    return f"What shape comes out of {in_order(layers)}, given {an_input(input)}?"


@check
@asks(_shape_question)
def output_shape(work: Work, *, variable: str, input: Input, layers: Layers) -> Verdict:
    """The variable holds the shape that `layers` make of `input`."""

    def formula(slips: Slips) -> list[float]:
        return formulas.output_shape(input, layers, slips)

    shapes = [formulas.output_shape(input, layers[:count]) for count in range(len(layers) + 1)]

    def doubtful(found: list[Any]) -> list[int]:
        """Where only the channels are wrong, the layers from the last that sets them."""
        if len(layers) == 1 or None in found or {len(each) for each in (found, *shapes)} != {3}:
            return []
        setters = [at for at, layer in enumerate(layers) if isinstance(layer, Conv | Dense)]
        is_channels = SHAPE.same(found[:2], shapes[-1][:2])
        return list(range(max(setters, default=0), len(layers))) if is_channels else []

    def remark(found: list[Any], trace: Trace) -> str:
        right = formula(())
        if None in found:
            return "Part of it is not filled in yet."
        for count in range(1, len(layers)):
            if SHAPE.same(found, shapes[count]):
                return f"That is the shape after layer {count} of {len(layers)}. Keep going."
        if trace.slips:
            return ""
        if len(found) != len(right):
            axes = "one axis" if len(right) == 1 else f"{len(right)} axes"
            return f"This output has {axes}, not counting the batch."
        if len(right) == 3 and SHAPE.same(found[:2], right[:2]):
            return "The height and width are right, but the number of channels is not."
        if len(right) == 3 and SHAPE.same(found[2], right[2]):
            return "The number of channels is right, so look again at the height and width."
        return ""

    return judge_answer(
        work, variable, SHAPE, formula, _method(layers), remark, Stack(layers, doubtful)
    )


def _rectangular(rows: list[list[float]]) -> list[list[float]]:
    if not rows[0] or any(len(row) != len(rows[0]) for row in rows):
        raise ValueError("every row needs the same number of values")
    return rows


def _fits(pool: Pool, row: ValidationInfo) -> Pool:
    if "map" in row.data and not any(formulas.pooled(row.data["map"], pool)):
        raise ValueError("the window is larger than the map")
    return pool


def _map_question(*, map: list[list[float]], pool: Pool, **_: object) -> str:
    return f"What does {in_order([pool])} make of the map {MAP.show(map)}?"


@check
@asks(_map_question)
def pooled_map(
    work: Work,
    *,
    variable: str,
    map: Annotated[list[list[float]], Field(min_length=1), AfterValidator(_rectangular)],
    pool: Annotated[Pool, AfterValidator(_fits)],
) -> Verdict:
    """The variable holds the values that `pool` makes of the one-channel `map`."""

    def formula(slips: Slips) -> list[list[float]]:
        return formulas.pooled(map, pool, slips)

    def remark(found: Any, trace: Trace) -> str:
        right = formula(())
        if trace.slips:
            return ""
        if [len(row) if isinstance(row, list) else 0 for row in found] != [len(r) for r in right]:
            return f"The result has {len(right)} rows of {len(right[0])}: write each row as a list."
        places = product(range(len(right)), range(len(right[0])))
        row, column = next((r, c) for r, c in places if not MAP.same(found[r][c], right[r][c]))
        return f"Look again at the window for row {row + 1}, column {column + 1} of the result."

    taken = "largest value" if pool.kind == "max-pool" else "mean"
    method = f"The {taken} of each window, row by row. {_method([pool])}"
    return judge_answer(work, variable, MAP, formula, method, remark)


def convolution_cases() -> Cases:
    random = Random(0)
    rows: list[tuple[int | str, ...]] = [
        (*random.sample(range(8, 100), 2), random.randint(1, 8), random.randint(9, 64), *setting)
        for setting in product([3, 2, 5, 4], [1, 2, 3], ["valid", "same"])
    ]
    rows += [
        (17, 12, 3, 1, 1, 1, "valid"),  # the smallest kernel, and one filter
        (7, 7, 2, 5, 7, 1, "valid"),  # the kernel fits once
        (6, 9, 4, 7, 5, 4, "valid"),  # no room for a second step down
        (20, 23, 3, 6, 1, 4, "valid"),  # steps skip pixels
        (3, 2, 3, 4, 5, 2, "same"),  # the kernel is larger than the image
        (1, 1, 16, 8, 3, 2, "same"),
    ]
    names = ("height", "width", "channels", "filters", "kernel_size", "strides", "padding")
    return [dict(zip(names, row, strict=True)) for row in rows]


@check
@tries(convolution_cases)
def conv_shape_function(work: Work, *, function: str) -> Verdict:
    """`function(height, width, channels, filters, kernel_size, strides, padding)` gives a shape."""

    def formula(
        slips: Slips, height: int, width: int, channels: int, kernel_size: Any, **settings: Any
    ) -> list[float]:
        layer = Conv(kernel=kernel_size, **settings)
        return formulas.output_shape([height, width, channels], [layer], slips)

    method = " ".join(_RULES[name] for name in ("valid", "same", "conv"))
    return judge_function(work, function, SHAPE, convolution_cases(), formula, method)
