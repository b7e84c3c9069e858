"""Transfer learning: whether a pretrained base is used, frozen at first, and fed properly."""

from cnngrader.grading.registry import Advice, Harm, Verdict, architecture_rule, finding
from cnngrader.grading.work import Work

UNFROZEN_SHARE = 0.5  # of a base's weights: training only its last layers is a sound way to start
# As shares of the range that a base expects. Changes of lighting may go a little past its ends,
# and a sample may lack pure black or white, but 0 to 1 must not pass for -1 to 1.
RANGE_OVERSHOOT, LEAST_RANGE = 0.25, 0.55


@architecture_rule
def pretrained_base(work: Work) -> Verdict:
    """Allowed weights were in the model when its training began. Fine-tuning may change them."""
    _ = work.fit
    used = [fit.pretrained for fit in work.evidence.fits_of(work.model) if fit.pretrained]
    if used:
        message = f"Your model is built on the pretrained `{used[0]}`."
    elif work.network.having("convolution"):
        message = "Your model's convolutions start from none of the allowed pretrained weights."
    else:
        message = (
            "Your model has no convolutional base. Features that are computed once, beforehand, "
            "cannot be augmented afresh in each epoch."
        )
    return Verdict(
        bool(used),
        message,
        expected=f"a base from {', '.join(work.assignment.weights)}",
        found=used[0] if used else "none",
        next_step="Load a base with its pretrained weights and without its top, and call it "
        "inside your model.",
    )


@finding("The pretrained base is not frozen", harm=Harm.BROKEN_TRAINING)
def base_not_frozen(work: Work) -> Advice | None:
    evidence = work.evidence
    for model in work.graded_models:
        # Unfreezing later, once the head has been trained, is fine-tuning.
        for fit in evidence.fits_of(model)[:1]:
            if fit.pretrained and fit.pretrained_trainable > UNFROZEN_SHARE:
                return Advice(
                    f"Training could change {fit.pretrained_trainable:.0%} of the "
                    f"`{fit.pretrained}` weights from its first step, when the untrained head "
                    "sends them large, random updates.",
                    work.wording.locate(fit),
                    f"{work.wording.freeze_base(in_loop=fit.is_loop)}, and train the head first.",
                )
    return None


def wrong_input_for_base(work: Work) -> Advice | None:
    """The part of `preprocessing-mismatch` that is about a pretrained base."""
    for model, fit in work.graded_fits:
        network, received = model.examination.network, model.examination.input_range
        if not fit.pretrained or not network or not received:
            continue
        first = network.having("convolution", "dense")[0]
        # Behind a layer of the student's own, what the base receives was not measured.
        if not first.pretrained:
            continue
        base = work.evidence.bases[fit.pretrained]
        (low, high), (black, white) = received, base.input_range
        room = RANGE_OVERSHOOT * (white - black)
        if low < black - room or high > white + room or high - low < LEAST_RANGE * (white - black):
            return Advice(
                f"The first convolution of `{fit.pretrained}` receives values from {low:.3g} to "
                f"{high:.3g}, but it was trained on {black:.3g} to {white:.3g}. Its features are "
                "worse for that, though nothing fails.",
                model.label,
                base.preparation or f"Scale the images to run from {black:.3g} to {white:.3g}.",
            )
        content, inside = work.evidence.content(fit.training), model.examination.reverses_colours
        if base.blue_first is None or inside is None or not content or not content.preprocessing:
            continue
        if (content.preprocessing.reversed_channels != inside) != base.blue_first:
            order = "blue, green, red" if base.blue_first else "red, green, blue"
            return Advice(
                f"`{fit.pretrained}` was trained on colours in the order {order}, and receives "
                "them the other way round. Its features are worse for that, though nothing fails.",
                model.label,
                base.preparation,
            )
    return None
