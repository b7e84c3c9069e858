"""Accuracy as the examiner measured it, and why it falls short. Printed figures are not used."""

import math

from cnngrader.common.phrases import counted, percent, some_of
from cnngrader.grading.blame import LeftOut, Missing, Ungraded, ended_its_training, explain
from cnngrader.grading.learning import ADAMS_RATE, usual_rate
from cnngrader.grading.registry import (
    Advice,
    Fraction,
    Harm,
    Verdict,
    check,
    finding,
    is_explained,
    most_harmful,
)
from cnngrader.grading.tasks import require_classes
from cnngrader.grading.topics.augmentation import adds_variety
from cnngrader.grading.topics.outputs import too_few_outputs
from cnngrader.grading.topics.rates import falling_rate
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Examination, Fit, Layer
from cnngrader.records.limits import let_it_run, too_slow
from cnngrader.records.result import Subject

LEARNED = 0.55  # what counts as having learned, where the rubric has no target to go by
TOLERANCE = 0.01  # by default: about what another seed changes
GAP_ZERO_AT = 0.2  # by default: the gap of a network with no remedy at all
# Training accuracy this far above sealed accuracy is overfitting. Half of it is enough where it is
# all that keeps a model from its target.
WIDE_GAP, NARROW_GAP = 0.1, 0.05
# Batch normalization's moving variance starts at 1, and a real one is often a few hundredths, so
# even this share of the starting value distorts it.
STALE_SHARE = 0.01
BRISK_MOMENTUM = 0.9  # what we advise
FEWEST_FILTERS, AMPLE_FILTERS = 8, 32  # in the widest convolution


def measured(work: Work) -> Examination:
    """The examination of a model whose predictions were scored, and can be relied on."""
    evidence = work.evidence
    if evidence.mode == "quick":
        ended = [
            explain(error, evidence)
            for error in evidence.errors
            if error.halt and error.would_train
        ]
        is_accuracy = not evidence.data or evidence.data.task == "classes"
        subject = "Accuracy is" if is_accuracy else "Predictions are"
        raise Ungraded("quick", f"{subject} not graded in quick mode.", *ended[:1])
    if evidence.data and evidence.data.stand_in:
        raise Ungraded(
            "grader",
            f"Accuracy cannot be measured without the {evidence.data.name} data set.",
            f"Run `cnngrader data fetch {evidence.data.name}` with a network, or `cnngrader data "
            f"add {evidence.data.name} PATH`.",
        )
    _ = work.fit  # raises if the model was not trained
    if evidence.mode == "submitted-model":
        _require_matching_file(work)
    elif any(fit.was_cut for fit in evidence.fits_of(work.model)):
        # Every fit after the one that was too slow is cut as well.
        timed = next((fit.estimate for fit in evidence.fits if fit.ending == "too-slow"), None)
        raise Ungraded("grader", too_slow(timed), let_it_run(timed))
    elif smuggled := work.finding("weights-not-trained"):
        raise Ungraded(
            "review",
            f"{smuggled.message} A person will decide what its accuracy is worth.",
            smuggled.advice,
        )
    elif error := ended_its_training(evidence, work.model):
        raise work.blame_for(error)
    if not work.examination.is_measured:
        raise Ungraded("review", work.examination.problem or "Your model could not be measured.")
    return work.examination


def classified(work: Work) -> Examination:
    """As `measured`, for a check of accuracy."""
    require_classes(work)
    return measured(work)


def _require_matching_file(work: Work) -> None:
    submitted = work.evidence.submitted
    advice = f"{work.wording.save}, and hand that file in with your notebook."
    if submitted is None:
        raise Missing("no file", f"No {work.wording.model_file} was handed in.", advice)
    if submitted.network and not submitted.network.same_architecture(work.network):
        raise Missing(
            "other file",
            "The saved model does not have the architecture that your notebook builds.",
            advice,
        )


def ramp(value: float, zero_at: float, full_at: float) -> float:
    """Credit that rises in a straight line from 0 to 1."""
    if full_at <= zero_at:
        return float(value >= full_at)
    return min(1.0, max(0.0, round((value - zero_at) / (full_at - zero_at), 9)))


@check
def accuracy(
    work: Work, *, target: Fraction, floor: Fraction, tolerance: Fraction = TOLERANCE
) -> Verdict:
    """Full credit within `tolerance` of the target, falling steadily to none at `floor`."""
    found = classified(work).accuracy or 0
    credit = ramp(found, floor, target - tolerance)
    message = f"Your model scores {percent(found)} on images that it has not seen."
    if credit == 1 and found < target:
        message += " That is within the allowance for chance."
    elif credit < 1:
        message += f" Credit rises steadily from {percent(floor)} to {percent(target - tolerance)}"
        message += ", which is the target less an allowance for chance." if tolerance else "."
    explanation = most_harmful(work.findings)
    return Verdict(
        credit,
        message,
        expected=f"at least {percent(target)}",
        found=percent(found),
        next_step=explanation.advice if explanation else general_advice(work),
        about="rate",
    )


def general_advice(work: Work) -> str:
    """For a model that falls short with nothing to be found wrong."""
    if rate := work.fit.compilation.learning_rate:
        return (
            "Let the learning rate fall, with no callback to change it: "
            f"{falling_rate(work, rate, usual_rate(work.fit) or ADAMS_RATE)}."
        )
    return "Train for half as many epochs again, with slightly stronger augmentation."


@check
def training_accuracy(
    work: Work,
    *,
    ceiling: Fraction,
    zero_at: Fraction,
    learned: Fraction | None = None,
    tolerance: Fraction = TOLERANCE,
    gap: Fraction | None = None,
    gap_zero_at: Fraction = GAP_ZERO_AT,
) -> Verdict:
    """Credit for not memorizing, in proportion to what the model has learned."""
    if work.evidence.mode == "submitted-model":
        raise LeftOut
    examination = classified(work)
    found, sealed = examination.training_accuracy, examination.accuracy or 0
    if found is None:
        raise Ungraded(
            "review",
            f"What {work.trainer} was given could not be sampled, so training accuracy is unknown.",
        )
    under_ceiling = ramp(-found, -zero_at, -(ceiling + tolerance))
    chance = 1 / len(examination.confusion or [0])
    enough = _accuracy_for_full_marks(work) if learned is None else learned
    halfway = (chance + enough) / 2
    # Credit starts from twice chance, as a long slope makes a lucky seed worth less.
    learning = ramp(sealed, min(2 * chance, halfway) if learned is None else halfway, enough)
    plain, small_gap = examination.plain_accuracy, 1.0
    if gap is not None and plain is not None:
        # A model that meets the target loses nothing, however well it knows its training images.
        small_gap = ramp(sealed - min(plain, enough + gap), -gap_zero_at, -gap)
    message = (
        f"Measured as {work.trainer} does it, your model scores {percent(found)} on its training "
        "images."
    )
    if under_ceiling == 1 and found > ceiling:
        message += " That is over the ceiling, but within the allowance for chance."
    about: Subject = "regularization"
    harder = "Make training harder with more dropout or stronger augmentation."
    overfitting, explanation = work.finding("overfitting"), most_harmful(work.findings)
    next_step = overfitting.advice if overfitting else harder
    if small_gap < 1:
        message += (
            f" With dropout and augmentation off it scores {percent(plain or 0)} on them, and "
            f"{percent(sealed)} on unseen ones, so it is still memorizing. A gap of up to "
            f"{percent(gap or 0)} costs nothing."
        )
    elif under_ceiling < 1 and found - sealed > WIDE_GAP:
        message += (
            f" It scores {percent(sealed)} on unseen ones, so it has memorized rather than learned."
        )
    if learning < 1:
        goal = "the accuracy target" if learned is None else f"{percent(learned)} on new images"
        message += f" Staying under the ceiling counts in full once it reaches {goal}."
        if learning < min(under_ceiling, small_gap):
            next_step = explanation.advice if explanation else general_advice(work)
            about = "rate"
    return Verdict(
        min(under_ceiling, small_gap) * learning,
        message,
        f"below {percent(ceiling)}",
        percent(found),
        next_step,
        about=about,
    )


def _accuracy_for_full_marks(work: Work) -> float:
    for row in work.assignment.rows_using("accuracy"):
        return float(row.options["target"] - row.options["tolerance"])
    if work.assignment.rows_using("instructor_only"):  # a handout, whose target is secret
        raise Ungraded("quick", "This depends on a target that only your instructor has.")
    return LEARNED


def _accuracies(work: Work) -> tuple[float, float] | None:
    """Training and sealed accuracy, for a model that was trained to the end."""
    training, sealed = work.examination.training_accuracy, work.examination.accuracy
    if training is None or sealed is None or too_few_outputs(work):  # it learned another task
        return None
    # On a class that it never trained on, a model fails without having memorized anything.
    is_lacking = any(each.id == "classes-missing" for each in work.findings)
    if is_lacking and (content := work.evidence.content(work.fit.training)):
        rows = enumerate(work.examination.confusion or [])
        taught = [(row[at], sum(row)) for at, row in rows if at not in content.absent_classes]
        sealed = sum(hits for hits, _ in taught) / max(1, sum(size for _, size in taught))
    return training, sealed


def _missed_target(work: Work, sealed: float) -> float | None:
    target = work.assignment.shown_option("accuracy", "target")
    tolerance = work.assignment.shown_option("accuracy", "tolerance") or 0
    return target if target and sealed < target - tolerance else None


def stale_statistics(work: Work) -> tuple[Layer, float] | None:
    """A batch normalization whose moving averages lag, and the share that is still their start."""
    for layer in work.network.having("batch-normalization"):
        momentum = layer.settings.get("momentum")
        learns = layer.trainable_parameters and not layer.pretrained
        stale = momentum ** _steps(work) if isinstance(momentum, float) and 0 < momentum < 1 else 0
        if learns and stale > STALE_SHARE:
            return layer, stale
    return None


def catch_up(work: Work, layer: Layer) -> str:
    """The advice for a batch normalization whose moving averages lag."""
    momentum = layer.settings["momentum"]
    assert isinstance(momentum, float)
    steps = f"for at least {math.ceil(math.log(STALE_SHARE, momentum)):,} steps"
    if momentum <= BRISK_MOMENTUM:
        return f"Train {steps}."
    return f"Write {work.wording.batch_normalization}, or train {steps}."


def _steps(work: Work) -> int:
    return sum(sum(fit.epoch_steps) for fit in work.evidence.fits_of(work.model))


def train_longer(fit: Fit) -> str | None:
    """The advice, if its loss fell by 3% over the last fifth of the epochs."""
    losses = [value for value in fit.history.get("loss", []) if value is not None]
    has_settled = len(losses) >= 5 and losses[-1] >= 0.97 * losses[len(losses) * 4 // 5 - 1]
    if has_settled or fit.ending == "time-limit":
        return None
    epochs = len(fit.epoch_steps)
    more = max(2 * epochs, min(5 * epochs, 10))
    advice = f"The training loss was still falling, so try {more} epochs."
    if fit.ending == "early-stopping":
        advice += f" It was stopped after {epochs}, so give your early stopping more patience."
    return advice


@finding("Batch normalization has not caught up", harm=Harm.BROKEN_TRAINING)
def batch_statistics_lag(work: Work) -> Advice | None:
    if not (scores := _accuracies(work)) or scores[0] - scores[1] < WIDE_GAP:
        return None
    if not (stale := stale_statistics(work)):
        return None
    return Advice(
        f"Your model scores {percent(scores[0])} while training, and only {percent(scores[1])} on "
        "images it has not seen. For those, batch normalization uses moving averages, and after "
        f"{_steps(work):,} steps they are still {percent(stale[1])} what they started as.",
        f"layer `{stale[0].name}`",
        catch_up(work, stale[0]),
    )


@finding("Overfitting", harm=Harm.POOR_FIT, about="regularization")
def overfitting(work: Work) -> Advice | None:
    if not (scores := _accuracies(work)) or batch_statistics_lag(work):
        return None
    training, sealed = scores
    in_the_way = (target := _missed_target(work, sealed)) and training >= target
    if training - sealed < (NARROW_GAP if in_the_way else WIDE_GAP):
        return None
    if not adds_variety(work.evidence, work.model):
        advice = f"Augment the training images, so that none is seen twice. {_how_to_augment(work)}"
    elif not work.network.having("dropout"):
        advice = work.wording.add_layer["dropout"]
    else:
        advice = (
            "Shift the training images by a few more pixels, raise the dropout by 0.1, or "
            f"{work.wording.pool_more}."
        )
    return Advice(
        f"Your model scores {percent(training)} while training, and only {percent(sealed)} on "
        "images it has not seen. It is memorizing its training images.",
        work.model.label,
        advice,
    )


def _how_to_augment(work: Work) -> str:
    """In the place where the notebook already prepares its images, if it has one."""
    feed, wording = work.evidence.feed(work.fit.training), work.wording
    side = (feed and feed.image_shape and feed.image_shape[0]) or 32
    anywhere = wording.augment.format(side=side, padding=max(1, side // 10))
    return str(wording.augment_feed.get(feed.kind, anywhere)) if feed else anywhere


def underfits(work: Work) -> tuple[float, float] | None:
    """Training and sealed accuracy, if both fall short, for whatever reason."""
    if not (scores := _accuracies(work)):
        return None
    training, sealed = scores
    target = _missed_target(work, sealed)
    return scores if target and training < target and training - sealed < WIDE_GAP else None


@finding("Underfitting", harm=Harm.POOR_FIT)
def underfitting(work: Work) -> Advice | None:
    if is_explained(work) or not (scores := underfits(work)):
        return None
    advice, about = _way_to_learn_more(work)
    return Advice(
        f"Your model scores {percent(scores[1])} on images it has not seen, and only "
        f"{percent(scores[0])} while training. It is underfitting, not overfitting: it falls short "
        "even on the images that it trains on.",
        work.model.label,
        advice,
        about=about,
    )


def _way_to_learn_more(work: Work) -> tuple[str, Subject]:
    """One change: that which is likeliest to be what holds it back."""
    network, fit, data = work.network, work.fit, work.evidence.data
    filters = _sizes(network.having("convolution"), "filters")
    hidden = _sizes(network.having("dense")[:-1], "units")
    if filters and max(filters) < FEWEST_FILTERS:
        return f"Your convolutions are too narrow. Give each {AMPLE_FILTERS} filters.", ""
    if hidden and data and min(hidden) < min(len(data.classes), FEWEST_FILTERS):
        return (
            f"All that your model knows of an image has to pass through "
            f"{counted(min(hidden), 'unit')}. Give that {work.wording.dense} layer 64."
        ), ""
    if advice := train_longer(fit):
        return advice, ""
    if fit.pretrained:
        return (
            "Give the base larger images, or fine-tune its last layers with a low learning rate."
        ), ""
    rates = [layer.settings.get("rate") for layer in network.having("dropout")]
    if len(rates) > 2 or any(isinstance(rate, float) and rate >= 0.4 for rate in rates):
        return "It is too small for this much dropout, so halve each rate.", "regularization"
    if doubled := some_of(str(2 * count) for count in filters):
        # It would undo any advice to strengthen a remedy that is already there.
        has_remedy = bool(rates) or adds_variety(work.evidence, work.model)
        advice = f"The training loss has settled. For more room, double the filters ({doubled})."
        return advice, "regularization" if has_remedy else ""
    return f"Start the model with {work.wording.convolution} layers, which suit images.", ""


def _sizes(layers: list[Layer], setting: str) -> list[int]:
    sizes = (layer.settings.get(setting) for layer in layers if not layer.pretrained)
    return [size for size in sizes if isinstance(size, int)]
