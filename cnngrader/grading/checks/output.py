"""Checks that a network's last layer fits its task and its loss."""

from pydantic import PositiveInt

from cnngrader.grading.checks.architecture import shape_text
from cnngrader.grading.checks.registry import architecture_rule, check, for_any_model
from cnngrader.grading.terms import BINARY_LOSSES, MULTICLASS_LOSSES
from cnngrader.grading.verdict import Ungraded, Verdict
from cnngrader.grading.work import Work


@architecture_rule
def output_size(work: Work, *, classes: PositiveInt) -> Verdict:
    found = work.network.output_shape
    return Verdict(
        found == [classes] or (classes == 2 and found == [1]),
        f"For each image your model gives an output of shape {shape_text(found)}.",
        expected=f"{classes} scores, one for each class",
        found=shape_text(found),
        next_step=f"End with `Dense({classes})`"
        + (", after `Flatten()` or `GlobalAveragePooling2D()`." if len(found) > 1 else "."),
    )


@check
@for_any_model()
def output_fits_loss(work: Work) -> Verdict:
    network, compilation = work.network, work.compilation
    activation, loss = network.output_activation, compilation.loss
    if loss == "custom":
        raise Ungraded(
            "review", "Your loss is your own code, so a person will judge whether it fits."
        )
    losses, squash = (
        (BINARY_LOSSES, "sigmoid")
        if network.output_shape == [1]
        else (MULTICLASS_LOSSES, "softmax")
    )
    found = f"{activation} output, `{loss}`" + (
        " with `from_logits=True`" if compilation.from_logits else ""
    )
    expected = (
        f"a {squash} output with a cross-entropy loss, or a linear one with `from_logits=True`"
    )
    two_way = (
        network.output_shape == [2]
        and activation in ("softmax", "sigmoid")
        and loss in BINARY_LOSSES
    )
    if loss not in losses and not two_way:
        usual = "binary_crossentropy" if squash == "sigmoid" else "sparse_categorical_crossentropy"
        message = f"`{loss}` is not the loss for choosing one class for each image."
        return Verdict(0, message, expected, found, f"Compile with `loss='{usual}'`.")
    # Keras finds the logits behind a softmax, so `from_logits=True` there earns advice, no penalty.
    if (
        two_way
        or activation == squash
        or (activation in ("linear", "log_softmax") and compilation.from_logits)
    ):
        return Verdict(1, "Your last layer and your loss agree.", expected, found)
    if activation == "linear":
        message = "Your last layer gives raw scores, but your loss reads them as probabilities."
        return Verdict(
            0,
            message,
            expected,
            found,
            f"Give the last layer `activation='{squash}'`, or the loss `from_logits=True`.",
        )
    message = f"A {activation} output does not give the class probabilities that your loss expects."
    return Verdict(0, message, expected, found, f"Give the last layer `activation='{squash}'`.")
