"""Questions about how many parameters layers have."""

from itertools import product
from random import Random
from typing import Any

from cnngrader.grading.registry import Cases, Verdict, check, tries
from cnngrader.grading.topics.questions import formulas
from cnngrader.grading.topics.questions.answers import Form, Stack, judge_answer, judge_function
from cnngrader.grading.topics.questions.asked import an_input, asks, in_order
from cnngrader.grading.topics.questions.formulas import Conv, Counted, Dense, Input, Layers, Slips
from cnngrader.grading.topics.questions.misconceptions import CountSlip, ShapeSlip
from cnngrader.grading.topics.questions.sums import doubtful_layers, terms_of
from cnngrader.grading.topics.questions.tracing import Trace
from cnngrader.grading.work import Work

# These change how many values reach a dense layer.
_SHAPE_SLIPS = [
    ShapeSlip.IGNORED_STRIDE,
    ShapeSlip.ROUNDED_UP,
    ShapeSlip.SAME_FOR_VALID,
    ShapeSlip.VALID_FOR_SAME,
    ShapeSlip.FLATTENED_ONE_CHANNEL,
    ShapeSlip.GLOBAL_FLATTENED,
]
COUNT = Form(
    "a whole number",
    lambda value: value[0] if isinstance(value, list) and len(value) == 1 else value,
    [*CountSlip, *_SHAPE_SLIPS],
    layer_by_layer="as a sum with one term for each layer",
)
_RULES = {
    "conv": "`Conv2D` has `kernel height * kernel width * input channels * filters` weights, "
    "and a bias for each filter unless `use_bias=False`.",
    "dense": "`Dense` has `inputs * units` weights, and a bias for each unit unless "
    "`use_bias=False`.",
    "batch-normalization": "For each channel, `BatchNormalization` has a trainable scale and "
    "shift, and a moving mean and variance that are not trainable.",
}


def _question(*, input: Input, layers: Layers, count: Counted = "total", **_: object) -> str:
    which = "parameters" if count == "total" else f"{count} parameters"
    return f"How many {which} are there in {in_order(layers)}, on {an_input(input)}?"


@check
@asks(_question)
def parameter_count(
    work: Work, *, variable: str, input: Input, layers: Layers, count: Counted = "total"
) -> Verdict:
    """The variable holds the number of parameters that `layers` have on `input`."""

    def formula(slips: Slips) -> float:
        return formulas.parameters(input, layers, count, slips)

    counts = list(formulas.parameters_by_layer(input, layers, count))
    terms = terms_of(variable, work.raw_evidence.cells) if len(layers) > 1 else []
    is_a_sum = len(terms) > 1 and sum(terms) == work.answer(variable).value
    doubtful = doubtful_layers(terms, counts) if is_a_sum else []

    def admits(slips: Slips) -> bool:
        """The layers whose terms are right stay right. Several wrong ones must each fit a term."""
        made = enumerate(formulas.parameters_by_layer(input, layers, count, slips))
        return not doubtful or all(
            n == counts[at] or (at in doubtful and (len(doubtful) == 1 or n in (0, *terms)))
            for at, n in made
        )

    def remark(found: Any, trace: Trace) -> str:
        slips = trace.slips
        if isinstance(found, list):
            return "A count is one number, and commas make a tuple: write `1000`, not `1,000`."
        if slips == (CountSlip.NO_BIAS,):
            return _missing_bias(input, layers)
        if any(slip in _SHAPE_SLIPS for slip in slips) and len(slips) == 1:
            return f"The shape that reaches `Dense` is wrong. {''.join(slips)}"
        return ""

    kinds = {layer.kind for layer in layers}
    rules = [rule for kind, rule in _RULES.items() if kind in kinds]
    if not kinds <= _RULES.keys():
        rules.append("Pooling, `Flatten` and `Dropout` have none.")
    stack = Stack(layers, lambda found: doubtful, admits)
    return judge_answer(work, variable, COUNT, formula, " ".join(rules), remark, stack)


def _missing_bias(input: list[int], layers: Layers) -> str:
    """Spell out the student's own sum, where one layer holds all the parameters."""
    *before, last = layers
    if formulas.parameters(input, before) or not isinstance(last, Conv | Dense):
        return ""
    inputs = int(formulas.output_shape(input, before)[-1])
    factors = (
        [*last.kernel, inputs, last.filters] if isinstance(last, Conv) else [inputs, last.units]
    )
    return (
        f"That counts the weights ({' x '.join(map(str, factors))}), but each of the "
        f"{factors[-1]} {'filters' if isinstance(last, Conv) else 'units'} also has a bias."
    )


def convolution_cases() -> Cases:
    random = Random(0)
    kernels = [(3, 3), (5, 5), (2, 2), (7, 7), (1, 1), (1, 7), (5, 1), (3, 5), (4, 2)]
    rows = [
        (*kernel, random.randint(2, 40), random.randint(41, 128), bias)
        for kernel, bias in product(kernels, [True, True, False])
    ]
    rows += [(3, 3, 1, 12, True), (3, 3, 6, 1, True), (1, 1, 1, 1, False)]
    names = ("kernel_height", "kernel_width", "channels", "filters", "use_bias")
    return [dict(zip(names, row, strict=True)) for row in rows]


@check
@tries(convolution_cases)
def conv_parameters_function(work: Work, *, function: str) -> Verdict:
    """`function(kernel_height, kernel_width, channels, filters, use_bias)` gives a count."""

    def formula(
        slips: Slips,
        kernel_height: int,
        kernel_width: int,
        channels: int,
        filters: int,
        use_bias: bool,
    ) -> float:
        layer = Conv(filters=filters, kernel=(kernel_height, kernel_width), bias=use_bias)
        return formulas.parameters([*layer.kernel, channels], [layer], slips=slips)

    return judge_function(work, function, COUNT, convolution_cases(), formula, _RULES["conv"])
