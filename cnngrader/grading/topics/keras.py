"""The checks and findings that are about Keras itself."""

from cnngrader.grading.registry import (
    Advice,
    Verdict,
    architecture_rule,
    check,
    finding,
    for_any_model,
)
from cnngrader.grading.topics.architecture import names
from cnngrader.grading.tracebacks import faulty_line
from cnngrader.grading.work import Work

MOST_LINES = 12  # of advice


@check
@for_any_model()
def keras_only(work: Work) -> Verdict:
    foreign = [layer for layer in work.network.layers if layer.variant == "foreign"]
    return Verdict(
        not foreign,
        f"{names(foreign)} wraps a model from another framework."
        if foreign
        else f"Your model is built with {work.wording.name} alone.",
        expected=f"a {work.wording.name} model",
        next_step="Build the whole model from `keras.layers`.",
    )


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


@finding("Softmax together with `from_logits=True`", about="loss")
def softmax_with_logits(work: Work) -> Advice | None:
    is_doubled = work.network.output_activation == "softmax" and work.compilation.from_logits
    if is_doubled and work.wording.finds_logits:
        return Advice(
            "Your last layer applies softmax, and your loss is told to expect raw scores. On "
            "TensorFlow, Keras works round this. On JAX or PyTorch it applies softmax twice, "
            "which slows learning.",
            work.model.label,
            "Keep one of the two: the softmax, or `from_logits=True`.",
        )
    return None


@finding("Code written for Keras 2")
def old_keras_api(work: Work) -> Advice | None:
    evidence, wording = work.evidence, work.wording
    ran = [(old.cell, line) for old in evidence.old_idioms if (line := wording.line_for_idiom(old))]
    failed = [
        (faulty_line(each).cell or each.cell, fix)
        for each in evidence.errors
        if (fix := wording.line_for_error(each))
    ]
    if not (found := [*failed, *ran]):
        return None
    lines = dict.fromkeys(f"in code cell {cell}, `{line}`" for cell, line in found)
    message = "Some of your code is written for Keras 2, and no longer works in Keras 3 or Colab."
    return Advice(
        message if failed else f"{message} It was run with its old meaning here.",
        f"code cell {found[0][0]}",
        f"Write instead: {'; '.join(list(lines)[:MOST_LINES])}.",
    )
