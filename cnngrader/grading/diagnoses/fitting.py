"""Findings from comparing training accuracy with sealed accuracy."""

from collections.abc import Iterator

from cnngrader.common.phrases import percent, some_of
from cnngrader.grading.augmenting import adds_variety
from cnngrader.grading.diagnoses.network import too_few_outputs
from cnngrader.grading.diagnoses.registry import Advice, Harm, diagnosis
from cnngrader.grading.diagnoses.training import diverged, learning_rate_spent
from cnngrader.grading.terms import ADD_DROPOUT
from cnngrader.grading.work import Work

WIDE_GAP = 0.1
NARROW_GAP = 0.05
STALE = 0.01  # of a variance that starts at 1, where a real one is often a few hundredths


def _accuracies(work: Work) -> tuple[float, float] | None:
    """Training and sealed accuracy, for a model that was trained to the end."""
    training, sealed = work.examination.training_accuracy, work.examination.accuracy
    if training is None or sealed is None or too_few_outputs(work):  # two different tasks
        return None
    return training, sealed


def _missed_target(work: Work, sealed: float) -> float | None:
    target = work.assignment.shown_option("accuracy", "target")
    tolerance = work.assignment.shown_option("accuracy", "tolerance") or 0
    return target if target and sealed < target - tolerance else None


@diagnosis("Batch normalization has not caught up", harm=Harm.BROKEN_TRAINING)
def batch_statistics_lag(work: Work) -> Advice | None:
    if not (scores := _accuracies(work)) or scores[0] - scores[1] < WIDE_GAP:
        return None
    steps = sum(sum(fit.epoch_steps) for fit in work.evidence.fits_of(work.model))
    for layer in work.network.having("batch-normalization"):
        momentum = layer.settings.get("momentum")
        learns = layer.trainable_parameters and not layer.pretrained
        if learns and isinstance(momentum, float) and 0 < momentum < 1 and momentum**steps > STALE:
            return Advice(
                f"Your model scores {percent(scores[0])} while training, and only "
                f"{percent(scores[1])} on images it has not seen. For those, batch normalization "
                f"uses moving averages, and after {steps:,} steps they are still "
                f"{percent(momentum**steps)} what they started as.",
                f"layer `{layer.name}`",
                "Write `layers.BatchNormalization(momentum=0.9)`, or train for more steps.",
            )
    return None


@diagnosis("Overfitting", harm=Harm.POOR_FIT)
def overfitting(work: Work) -> Advice | None:
    if not (scores := _accuracies(work)) or batch_statistics_lag(work):
        return None
    training, sealed = scores
    # A smaller gap matters where it is all that stands between the model and its target.
    in_the_way = (target := _missed_target(work, sealed)) and training >= target
    if training - sealed < (NARROW_GAP if in_the_way else WIDE_GAP):
        return None
    if not adds_variety(work, work.model):
        advice = (
            "Augment the training images with random flips and shifts, so that no image is seen "
            "twice. One way is `layers.RandomFlip('horizontal')` and "
            "`layers.RandomTranslation(0.1, 0.1)` straight after the model's `Input`."
        )
    elif not work.network.having("dropout"):
        advice = ADD_DROPOUT
    else:
        advice = (
            "Shift the training images by a few more pixels, raise the dropout by 0.1, or pool "
            "more before `Flatten`, so that the `Dense` layer has fewer weights."
        )
    return Advice(
        f"Your model scores {percent(training)} while training, and only {percent(sealed)} on "
        "images it has not seen. It is memorizing its training images.",
        work.model.label,
        advice,
    )


@diagnosis("Underfitting", harm=Harm.POOR_FIT)
def underfitting(work: Work) -> Advice | None:
    if not (scores := _accuracies(work)) or diverged(work) or learning_rate_spent(work):
        return None
    training, sealed = scores
    target = _missed_target(work, sealed)
    if not target or training >= target or training - sealed >= WIDE_GAP:
        return None
    return Advice(
        f"Your model scores {percent(sealed)} on images it has not seen, and only "
        f"{percent(training)} while training. It is underfitting, not overfitting: it falls short "
        "even on the images that it trains on.",
        work.model.label,
        " ".join(_ways_to_learn_more(work)),
    )


def _ways_to_learn_more(work: Work) -> Iterator[str]:
    network, fit = work.network, work.fit
    losses = [value for value in fit.history.get("loss", []) if value is not None]
    still_falling = len(losses) < 5 or losses[-1] < 0.97 * losses[len(losses) * 4 // 5 - 1]
    if still_falling and fit.ending != "time-limit":
        yield f"The training loss was still falling, so try {2 * len(fit.epoch_steps)} epochs."
    if fit.pretrained:
        yield "Give the base larger images, or fine-tune its last layers with a low learning rate."
        return
    if not network.having("batch-normalization"):
        yield "`layers.BatchNormalization(momentum=0.9)` after each convolution speeds up learning."
    filters = [layer.settings.get("filters") for layer in network.having("convolution")]
    if doubled := some_of(str(2 * count) for count in filters if isinstance(count, int)):
        yield f"For more room, double the filters ({doubled}) before you add any regularization."
    rates = [layer.settings.get("rate") for layer in network.having("dropout")]
    if not still_falling and (
        len(rates) > 2 or any(isinstance(rate, float) and rate >= 0.4 for rate in rates)
    ):
        yield "It is too small for this much dropout, so use less until it is wider."
    else:
        yield "Change one thing at a time, and watch the training accuracy rise."
