"""Checks of transfer learning."""

from cnngrader.grading.checks.registry import architecture_rule
from cnngrader.grading.verdict import Verdict
from cnngrader.grading.work import Work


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
