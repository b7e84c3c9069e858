"""Why a model learns little or nothing, where neither its data nor its rate explains that."""

import math

from cnngrader.common.phrases import counted, percent
from cnngrader.grading.learning import attempts
from cnngrader.grading.registry import Advice, Harm, finding, is_explained
from cnngrader.grading.tasks import require_classes
from cnngrader.grading.topics.architecture import names
from cnngrader.grading.topics.rates import FEWEST_STEPS, HARDLY_MOVED, UNMOVED
from cnngrader.grading.work import Work

HEAVY_DROPOUT, MILD_DROPOUT = 0.65, 0.3
MILD_PENALTY = 1e-4
ENOUGH_STEPS = 500


@finding("Too much regularization", harm=Harm.BROKEN_TRAINING, about="regularization")
def over_regularized(work: Work) -> Advice | None:
    for attempt in [] if is_explained(work) else attempts(work):
        for layer in attempt.network.having("dropout"):
            if isinstance(rate := layer.settings.get("rate"), float) and rate >= HEAVY_DROPOUT:
                return Advice(
                    f"Layer `{layer.name}` drops {percent(rate)} of its inputs at every step, and "
                    "your model cannot learn even its training images from the rest.",
                    f"layer `{layer.name}`",
                    f"Lower the rate of your dropout from {rate:g} to {MILD_DROPOUT}.",
                )
        if (heavy := attempt.penalized) and attempt.is_far_short:
            return Advice(
                "Your weight penalty is so large that the model gains more by shrinking its "
                "weights than by learning its training images.",
                f"layer `{heavy.name}`",
                f"Lower your weight penalty from {heavy.amount:.2g} to {MILD_PENALTY:g}.",
            )
    return None


@finding("The network's units are dead", harm=Harm.BROKEN_TRAINING)
def dead_units(work: Work) -> Advice | None:
    for attempt in [] if is_explained(work) else attempts(work):
        if not (dead := attempt.dead):
            continue
        message = (
            f"{dead.share:.0%} of the units that feed layer `{dead.layer}` give the same value for "
            "every image, so next to nothing about an image reaches the output, and no gradient "
            "comes back."
        )
        if attempt.moved is not None and attempt.moved < HARDLY_MOVED:
            message += " The weights have hardly moved, so it was like that from the start."
            advice = (
                "Take out your own initialization of weights and biases. The default is random, "
                "and a layer that starts at zero, or far below it, never switches on."
            )
        else:
            advice = (
                f"Use {work.wording.leaky_relu} for the activations before layer `{dead.layer}`, "
                "since it cannot die, and give each of those layers at least 16 units."
            )
        return Advice(message, f"layer `{dead.layer}`", advice)
    return None


@finding("Training does not change the weights", harm=Harm.BROKEN_TRAINING)
def weights_unchanged(work: Work) -> Advice | None:
    for attempt in [] if is_explained(work) else attempts(work):
        if attempt.moved is None or attempt.moved > UNMOVED:
            continue
        layers = attempt.network.having("convolution", "dense")
        frozen = [each for each in layers if not each.trainable_parameters and not each.pretrained]
        return Advice(
            f"After {counted(attempt.steps, 'step')}, your model's weights are what they were.",
            work.wording.locate(attempt.fit),
            f"Take out the code that freezes {names(frozen)}." if frozen else work.wording.update,
        )
    return None


@finding("The model only guesses", harm=Harm.BROKEN_TRAINING)
def at_chance(work: Work) -> Advice | None:
    require_classes(work)
    for attempt in [] if is_explained(work) else attempts(work):
        if not attempt.is_at_chance:
            continue
        score = percent(attempt.model.examination.accuracy or 0)
        message = f"Your model scores {score}, which is what guessing does."
        # A sound network can linger at chance for a while, but its loss is falling by then.
        if attempt.steps < (ENOUGH_STEPS if attempt.is_learning else FEWEST_STEPS):
            epochs = math.ceil(ENOUGH_STEPS * len(attempt.fit.epoch_steps) / max(attempt.steps, 1))
            return Advice(
                f"{message} It was trained for only {counted(attempt.steps, 'step')}.",
                work.wording.locate(attempt.fit),
                f"It needs some {ENOUGH_STEPS} steps, so try {epochs} epochs, or smaller batches.",
            )
        return Advice(
            f"{message} Even a very small network does better, so something is broken, and we "
            "could not tell what.",
            attempt.model.label,
            "Find the fault before you change the network. Draw one batch just as "
            f"{work.trainer} gets it, with its labels, and check that you could classify it "
            "yourself. Then train on that batch alone, with no dropout: unless the loss falls to "
            "almost 0, the fault is in the model, the loss or the optimizer.",
        )
    return None
