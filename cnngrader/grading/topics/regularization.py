"""Credit for regularization by its strength, so that naming a remedy is not enough."""

import math

from cnngrader.grading.blame import Ungraded
from cnngrader.grading.fits import sustained
from cnngrader.grading.registry import Verdict, architecture_rule, for_any_model, good_enough_at
from cnngrader.grading.topics.augmentation import fit_adds_variety
from cnngrader.grading.work import Work
from cnngrader.records.evidence import (
    Augmentation,
    Compilation,
    Evidence,
    Fit,
    Layer,
    Model,
    Network,
)

# Each earns full credit by itself, and is at the mild end of what people really use.
FULL_DROPOUT = 0.1  # of the activations, over all dropout layers
FULL_CHANGE = 0.15  # between draws of an image, as a share of its spread: a pixel's shift does it
FULL_NOISE = 0.05  # the factor of a random layer whose effect cannot be seen on images
FULL_PENALTY = 1e-4
FULL_DECAY = 1e-5  # the share by which one step shrinks the weights
TOKEN_DROPOUT = 0.01  # so little that it earns nothing
NORMALIZATION = 0.5  # it steadies training, but by itself does little against overfitting
# Any remedy beyond normalization keeps a model from being passed over for an earlier one.
MILD_REMEDY = NORMALIZATION + 0.05
# The learning rate to assume for a schedule: the usual peak for its optimizer.
USUAL_RATES, OTHER_RATE = {"SGD": 0.05}, 0.003


@architecture_rule
@good_enough_at(MILD_REMEDY)
@for_any_model(lambda options: False)  # models are often compared by this very thing
def regularized(work: Work) -> Verdict:
    # What was seen counts even if some training was not, so gaps are minded only below.
    network, model, evidence = work.network, work.model, work.raw_evidence
    strengths = {
        "dropout": _dropout(network.having("dropout")),
        "augmentation": _augmentation(evidence, model, network),
        "weight penalties": _largest([one for one in network.layers if one.weight_penalty])
        / FULL_PENALTY,
        "weight decay": sustained(evidence, model, lambda fit: _decay(fit.compilation))
        if model.fits
        else _decay(model.compilation),
    }
    found = ", ".join(name for name, strength in strengths.items() if strength)
    normalized = bool(network.having("batch-normalization"))
    credit = min(1.0, round(sum(strengths.values()) + NORMALIZATION * normalized, 2))
    if credit < 1:
        work.require_watched_training()
        fit = evidence.main_fit(model)
        if fit and fit.is_loop and fit.compilation.loss == "custom" and fit.penalty is None:
            raise Ungraded("review", "Your own loss may hold a weight penalty that we cannot see.")
    if found:
        message = f"Your model is regularized with {found}"
        message += "." if credit == 1 else ", but too weakly to make much difference."
    elif normalized:
        message = (
            "Batch normalization steadies training, but by itself does little against overfitting."
        )
    else:
        message = "Nothing keeps your model from memorizing its training images."
    return Verdict(
        credit,
        message,
        expected="dropout, augmentation, a weight penalty or weight decay",
        found=found or ("only batch normalization" if normalized else "none of them"),
        next_step="Raise the rate of your dropout to 0.3."
        if strengths["dropout"]
        else work.wording.add_layer["dropout"],
        about="regularization",
    )


def _dropout(layers: list[Layer]) -> float:
    rates = [layer.settings.get("rate", 1) for layer in layers]
    dropped = 1 - math.prod(1 - rate for rate in rates if isinstance(rate, int | float))
    return max(0, dropped - TOKEN_DROPOUT) / (FULL_DROPOUT - TOKEN_DROPOUT)


def _largest(layers: list[Layer]) -> float:
    """A layer with no amount, such as a flip, is at full strength."""
    return max((1 if layer.amount is None else layer.amount for layer in layers), default=0)


def _augmentation(evidence: Evidence, model: Model, network: Network) -> float:
    def fed(fit: Fit) -> float:
        feed = evidence.feed(fit.training)
        return _effect(feed.augmentation) if feed and fit_adds_variety(evidence, model, fit) else 0

    layers, measured = network.having("augmentation"), 0.0
    if network.augmentation:  # this covers all but noise, which may be deeper in the network
        measured = _effect(network.augmentation)
        layers = [layer for layer in layers if layer.variant == "noise"]
    return max(sustained(evidence, model, fed), measured, _largest(layers) / FULL_NOISE)


def _effect(effect: Augmentation | None) -> float:
    """A change that was seen but could not be measured is at full strength."""
    return 1 if effect is None or effect.change is None else effect.change / FULL_CHANGE


def _decay(compilation: Compilation | None) -> float:
    if not compilation:
        return 0
    rate = compilation.learning_rate or USUAL_RATES.get(compilation.optimizer, OTHER_RATE)
    return compilation.weight_decay * rate / FULL_DECAY
