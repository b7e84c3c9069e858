"""Whether the last layer, the loss and the labels fit the task and one another."""

from dataclasses import replace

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
from cnngrader.grading.tasks import require_classes
from cnngrader.grading.topics.architecture import shape_text
from cnngrader.grading.topics.loading import nested_dataset_folder
from cnngrader.grading.work import Work

MULTICLASS_LOSSES = {
    "sparse_categorical_crossentropy",
    "categorical_crossentropy",
    "categorical_focal_crossentropy",
}
BINARY_LOSSES = {"binary_crossentropy", "binary_focal_crossentropy"}


@architecture_rule
def output_size(work: Work, *, classes: PositiveInt) -> Verdict:
    require_classes(work)
    found, wording = work.network.output_shape, work.wording
    return Verdict(
        found == [classes] or (classes == 2 and found == [1]),
        f"For each image your model gives an output of shape {shape_text(found)}.",
        expected=f"{classes} scores, one for each class",
        found=shape_text(found),
        next_step=f"End with {wording.dense_of.format(units=classes)}"
        + (f", after {wording.flattening}." if len(found) > 1 else "."),
        about="classes",
    )


@check
@for_any_model()
def output_fits_loss(work: Work) -> Verdict:
    return replace(_output_and_loss(work), about="loss")


def _output_and_loss(work: Work) -> Verdict:
    require_classes(work)
    network, compilation, wording = work.network, work.compilation, work.wording
    activation, loss, logits = network.output_activation, compilation.loss, wording.from_logits
    if loss == "custom":
        raise Ungraded(
            "review", "Your loss is your own code, so a person will judge whether it fits."
        )
    is_binary = network.output_shape == [1]
    losses, needed = (BINARY_LOSSES, "sigmoid") if is_binary else (MULTICLASS_LOSSES, "softmax")
    found = f"{activation} output, `{loss}`" + (f" with {logits}" * compilation.from_logits)
    expected = f"a {needed} output with a cross-entropy loss, or a linear one with {logits}"
    two_binary_outputs = (
        network.output_shape == [2]
        and activation in ("softmax", "sigmoid")
        and loss in BINARY_LOSSES
    )
    if loss not in losses and not two_binary_outputs:
        usual = "binary_crossentropy" if is_binary else "sparse_categorical_crossentropy"
        message = f"`{loss}` is not the loss for choosing one class for each image."
        return Verdict(0, message, expected, found, wording.use_loss(usual, in_loop=work.in_loop))
    if activation == needed and compilation.from_logits and not wording.finds_logits:
        message = f"Your loss applies {needed} itself, so your model's outputs get it twice."
        return Verdict(0, message, expected, found, f"Take the {needed} out of your model.")
    gives_logits = activation in ("linear", "log_softmax") and compilation.from_logits
    if two_binary_outputs or activation == needed or gives_logits:
        return Verdict(1, "Your last layer and your loss agree.", expected, found)
    advice = f"Give the last layer {wording.activation_of.format(name=needed)}"
    if activation == "linear":
        message = "Your last layer gives raw scores, but your loss reads them as probabilities."
        return Verdict(0, message, expected, found, f"{advice}, or the loss {logits}.")
    if compilation.from_logits:
        message = f"Your loss expects raw scores, and a {activation} at the end distorts them."
        return Verdict(0, message, expected, found, f"Take the {activation} off your last layer.")
    message = f"A {activation} output does not give the class probabilities that your loss expects."
    return Verdict(0, message, expected, found, f"{advice}.")


@finding("Too few outputs", harm=Harm.MISREAD_DATA, about="classes")
def too_few_outputs(work: Work) -> Advice | None:
    require_classes(work)
    data, shape = work.evidence.data, work.network.output_shape
    if not data or len(shape) != 1 or max(shape[0] or 0, 2) >= len(data.classes):
        return None
    if nested_dataset_folder(work):  # that is the cause, and has its own advice
        return None
    return Advice(
        f"Your model has {counted(shape[0] or 0, 'output')}, which cannot cover the "
        f"{len(data.classes)} classes that it is scored on.",
        work.model.label,
        "Keep the data set's own labels, and end with "
        f"{work.wording.dense_of.format(units=len(data.classes))}.",
    )


@finding("The labels do not match the loss", harm=Harm.MISREAD_DATA, about="loss")
def labels_do_not_match_loss(work: Work) -> Advice | None:
    require_classes(work)
    evidence, data = work.evidence, work.evidence.data
    # A fit that the framework refused shaped no model, but is exactly where this shows.
    refused = [fit for fit in evidence.fits if fit.ending == "error"]
    for fit in [*(fit for _, fit in work.graded_fits), *refused]:
        feed, loss = evidence.feed(fit.training), fit.compilation.loss
        if not feed or not data or feed.labels == "none":
            continue
        many, is_sparse = len(data.classes) > 2, feed.labels == "sparse"
        sparse, one_hot = "sparse_categorical_crossentropy", "categorical_crossentropy"
        right, other = (sparse, one_hot) if is_sparse else (one_hot, sparse)
        regresses_on_labels = is_sparse and loss == "mean_squared_error"
        # A loop may convert its labels after we have seen them, and would fail if it did not.
        wrong_form = loss == other and (not fit.is_loop or fit.ending == "error")
        if wrong_form or (many and (regresses_on_labels or loss in BINARY_LOSSES)):
            if is_sparse and not many and work.network.output_shape == [1]:
                right = "binary_crossentropy"
            # Where the framework refused it, the error has its own advice, which must not differ.
            errors = [each for each in evidence.errors if fit in refused and each.cell == fit.cell]
            told = next(filter(None, map(work.wording.explain, errors)), None)
            return Advice(
                f"Your labels are {'class numbers' if is_sparse else 'one-hot rows'}, for "
                f"{len(data.classes)} classes, and `{loss}` does not read them that way.",
                work.wording.locate(fit),
                told or work.wording.use_loss(right, in_loop=fit.is_loop),
            )
    return None


@finding("The last layer does not match the loss", harm=Harm.BROKEN_TRAINING, about="loss")
def outputs_do_not_match_loss(work: Work) -> Advice | None:
    require_classes(work)
    activation, compilation = work.network.output_activation, work.compilation
    if not work.graded_fits or any(each.about == "loss" for each in work.findings):
        return None
    # A softmax has findings of its own, and sigmoids serve as probabilities, if roughly.
    takes_sigmoids = work.wording.finds_logits or not compilation.from_logits
    if activation == "softmax" or (activation == "sigmoid" and takes_sigmoids):
        return None
    if compilation.loss not in {*MULTICLASS_LOSSES, *BINARY_LOSSES, "negative_log_likelihood"}:
        return None
    # An operation that we do not know may well be the activation that it needs.
    if activation == "linear" and work.network.layers[-1].role == "other":
        return None
    if (verdict := _output_and_loss(work)).credit:
        return None
    return Advice(verdict.message, work.model.label, verdict.next_step)


@finding("Softmax is applied twice", harm=Harm.BROKEN_TRAINING, about="loss")
def softmax_twice(work: Work) -> Advice | None:
    require_classes(work)
    layers = work.network.layers
    if any(len(layer.inputs) > 1 for layer in layers):  # it may weigh another branch
        return None
    softmaxes = [each for each in layers if each.activation in ("softmax", "log_softmax")]
    for layer in softmaxes[:-1]:
        if layer.activation == "softmax":
            later = layers[layers.index(layer) + 1 :]
            is_hidden = any(each.role in ("convolution", "dense") for each in later)
            return Advice(
                f"`{layer.name}` applies softmax, and `{softmaxes[-1].name}` applies it again. "
                "The first squeezes all values between 0 and 1, so the model can hardly be sure "
                "of a class, and the gradients stay small.",
                f"layer `{layer.name}`",
                f"Take the softmax out of `{layer.name}`"
                + (f", and give it {work.wording.relu}." if is_hidden else ", and keep the last."),
            )
    return None
