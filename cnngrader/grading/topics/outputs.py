"""Whether the last layer, the loss and the labels fit the task and one another."""

from pydantic import PositiveInt

from cnngrader.common.phrases import counted
from cnngrader.grading.blame import Ungraded
from cnngrader.grading.registry import (
    Advice,
    Harm,
    Verdict,
    architecture_rule,
    check,
    finding,
    for_any_model,
)
from cnngrader.grading.topics.architecture import shape_text
from cnngrader.grading.topics.loading import nested_dataset_folder
from cnngrader.grading.work import Work, at, graded_fits

MULTICLASS_LOSSES = {
    "sparse_categorical_crossentropy",
    "categorical_crossentropy",
    "categorical_focal_crossentropy",
}
BINARY_LOSSES = {"binary_crossentropy", "binary_focal_crossentropy"}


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


@finding("Too few outputs", harm=Harm.MISREAD_DATA)
def too_few_outputs(work: Work) -> Advice | None:
    data, shape = work.evidence.data, work.network.output_shape
    if not data or len(shape) != 1 or max(shape[0] or 0, 2) >= len(data.classes):
        return None
    if nested_dataset_folder(work):  # which is why
        return None
    return Advice(
        f"Your model has {counted(shape[0] or 0, 'output')}, which cannot cover the "
        f"{len(data.classes)} classes that it is scored on.",
        work.model.label,
        f"Keep the data set's own labels, and end with `Dense({len(data.classes)})`.",
    )


@finding("The labels do not match the loss", harm=Harm.MISREAD_DATA)
def labels_do_not_match_loss(work: Work) -> Advice | None:
    evidence = work.evidence
    # A fit that Keras refused shaped no model, but is exactly where this shows.
    refused = [fit for fit in evidence.fits if fit.ending == "error"]
    fits = [*(fit for _, fit in graded_fits(work)), *refused]
    for fit in fits:
        feed, loss = evidence.feed(fit.training), fit.compilation.loss
        if not feed or not evidence.data:
            continue
        many = len(evidence.data.classes) > 2
        right = (
            "sparse_categorical_crossentropy"
            if feed.labels == "sparse"
            else "categorical_crossentropy"
        )
        wrong = {
            "categorical_crossentropy",
            "sparse_categorical_crossentropy",
            "mean_squared_error",
        } - {right}
        if feed.labels == "one-hot" or not many:
            wrong.discard("mean_squared_error")
        if feed.labels != "none" and (loss in wrong or (many and loss in BINARY_LOSSES)):
            kind = "class numbers" if feed.labels == "sparse" else "one-hot rows"
            right = (
                right
                if many or feed.labels == "one-hot" or work.network.output_shape != [1]
                else "binary_crossentropy"
            )
            return Advice(
                f"Your labels are {kind}, for {len(evidence.data.classes)} classes, and `{loss}` "
                "does not read them that way.",
                at(fit),
                f"Compile with `loss='{right}'`.",
            )
    return None
