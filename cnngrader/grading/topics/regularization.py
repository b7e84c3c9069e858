"""Credit for regularization by its strength, so that naming a remedy is not enough."""

import math

from cnngrader.grading.frameworks import ADD_DROPOUT
from cnngrader.grading.registry import Verdict, architecture_rule, for_any_model, good_enough_at
from cnngrader.grading.topics.augmentation import adds_variety
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Compilation, Layer

# Each earns full credit by itself, and is at the mild end of what people really use.
FULL_DROPOUT = 0.1  # of the activations, over all dropout layers
FULL_CHANGE = 0.15  # between draws of an image, as a share of its spread: a pixel's shift does it
FULL_NOISE = 0.05  # the factor of a random layer whose effect cannot be seen on images
FULL_PENALTY = 1e-4
FULL_DECAY = 1e-5  # the share by which one step shrinks the weights
TOKEN_DROPOUT = 0.01  # and this earns none
NORMALIZATION = 0.5  # it steadies training, but by itself does little against overfitting
MILD_REMEDY = NORMALIZATION + 0.05
# The height of a schedule, where only the optimizer is known.
USUAL_RATES, OTHER_RATE = {"SGD": 0.05}, 0.003


@architecture_rule
@good_enough_at(MILD_REMEDY)
@for_any_model(lambda options: False)  # models are often compared by this very thing
def regularized(work: Work) -> Verdict:
    network, model = work.network, work.model
    strengths = {
        "dropout": _dropout(network.having("dropout")),
        "augmentation": _augmentation(work),
        "weight penalties": _largest([one for one in network.layers if one.weight_penalty])
        / FULL_PENALTY,
        "weight decay": _decay((work.evidence.main_fit(model) or model).compilation) / FULL_DECAY,
    }
    found = ", ".join(name for name, strength in strengths.items() if strength)
    normalized = bool(network.having("batch-normalization"))
    credit = min(1.0, round(sum(strengths.values()) + NORMALIZATION * normalized, 2))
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
        next_step="Raise the rate of your dropout to 0.3." if strengths["dropout"] else ADD_DROPOUT,
    )


def _dropout(layers: list[Layer]) -> float:
    rates = [layer.settings.get("rate", 1) for layer in layers]
    dropped = 1 - math.prod(1 - rate for rate in rates if isinstance(rate, int | float))
    return max(0, dropped - TOKEN_DROPOUT) / (FULL_DROPOUT - TOKEN_DROPOUT)


def _largest(layers: list[Layer]) -> float:
    """A layer with no amount, such as a flip, is at full strength."""
    return max((1 if layer.amount is None else layer.amount for layer in layers), default=0)


def _augmentation(work: Work) -> float:
    if not adds_variety(work, work.model):
        return 0
    effects, layers = work.augmentations(work.model), work.network.having("augmentation")
    strengths = [1 if each.change is None else each.change / FULL_CHANGE for each in effects]
    fit = work.evidence.main_fit(work.model)
    feed = work.evidence.feed(fit.training) if fit else None
    if feed and not feed.augmentation and feed.content and feed.content.altered:
        strengths.append(1)  # its images could no longer be matched to their originals
    if work.network.augmentation:  # which is what the layers at the front do
        layers = [layer for layer in layers if layer.variant == "noise"]
    return max([*strengths, _largest(layers) / FULL_NOISE])


def _decay(compilation: Compilation | None) -> float:
    if not compilation:
        return 0
    rate = compilation.learning_rate or USUAL_RATES.get(compilation.optimizer, OTHER_RATE)
    return compilation.weight_decay * rate
