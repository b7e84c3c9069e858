"""The `metric` check: how good a model's predictions are on sealed images, whatever its task."""

from collections.abc import Iterator
from contextlib import suppress

from pydantic import NonNegativeFloat

from cnngrader.common.phrases import percent
from cnngrader.grading.blame import Missing, Ungraded
from cnngrader.grading.learning import NO_SKILL, skill_of
from cnngrader.grading.registry import Verdict, check, most_harmful
from cnngrader.grading.topics.accuracy import (
    TOLERANCE,
    catch_up,
    general_advice,
    measured,
    ramp,
    stale_statistics,
    train_longer,
)
from cnngrader.grading.topics.structure import receptive_field
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Examination, Quality
from cnngrader.records.result import Metrics
from cnngrader.records.rubric import Assignment
from cnngrader.records.tasks import METRICS, USUAL_METRIC, metric_text, metric_title, own_key

RELATIVE_TOLERANCE = 0.02  # of the target, by default, for a metric that is no share
# In skill, which runs from 0 for guessing to 1 for perfect predictions.
WIDE_GAP = 0.15
NARROW_VIEW = 0.25  # of an image's side
LOST_CLASS = 0.1  # the IoU of a class that is as good as never found
UNUSUAL_OUTPUTS = {"sigmoid": "from 0 to 1", "tanh": "from -1 to 1", "softmax": "that add up to 1"}


@check
def metric(
    work: Work, *, name: str, target: float, floor: float, tolerance: NonNegativeFloat | None = None
) -> Verdict:
    """Full credit within `tolerance` of the target, falling steadily to none at `floor`."""
    examination = measured(work)
    if examination.quality and not examination.quality.is_finite:
        cause = most_harmful(work.findings)
        advice = cause.advice if cause else "Lower the learning rate, and scale the targets."
        raise Missing("not finite", "Your model predicts NaN or infinity.", advice)
    found = value_of(name, examination, work.assignment)
    if isinstance(found, str):
        raise Ungraded("grader", f"`{name}` could not be worked out: {found}.")
    sign = 1 if target > floor else -1
    enough = target - sign * allowance(name, target, tolerance)
    credit = ramp(sign * found, sign * floor, sign * enough)
    shown, at_floor, at_enough = (metric_text(name, value) for value in (found, floor, enough))
    message = f"On images that it has not seen, your model's {metric_title(name)} is {shown}."
    if credit == 1 and sign * found < sign * target:
        message += " That is within the allowance for chance."
    elif credit < 1:
        message += f" Credit rises steadily from {at_floor} to {at_enough}"
        message += (
            "." if enough == target else ", which is the target with an allowance for chance."
        )
    steps = _advice(work, quality := examination.quality)
    if quality and quality.small_size:
        size = " x ".join(map(str, quality.small_size))
        message += f" Its masks of {size} were enlarged to the size of the actual ones."
        if (best := quality.at_best.get(name, enough)) < enough:
            limit = f"Masks of {size} allow about {metric_text(name, best)} at best."
            steps = iter([f"{limit} Have your model predict larger ones."])
    cause = most_harmful(work.findings)
    return Verdict(
        credit,
        message,
        expected=f"at {'least' if sign > 0 else 'most'} {metric_text(name, target)}",
        found=shown,
        next_step=cause.advice if cause else next(steps),
    )


def allowance(name: str, target: float, tolerance: float | None) -> float:
    if tolerance is not None:
        return tolerance
    is_share = name in METRICS and METRICS[name].is_share
    return TOLERANCE if is_share else RELATIVE_TOLERANCE * abs(target)


def value_of(name: str, examination: Examination, assignment: Assignment) -> float | str:
    """Its value on the sealed images, or why there is none."""
    for row in assignment.criteria:
        if row.metric and row.options["name"] == name:
            stale = "checks.py has changed since this ran, so run it again"
            return examination.own_metrics.get(own_key(row.metric), stale)
    return examination.metrics.get(name, "it does not apply to this data set's targets")


def result_metrics(work: Work) -> Metrics:
    """The task's usual metric, and those that the rubric shows."""
    examination, data = work.raw_examination, work.raw_evidence.data
    rows = [
        row for row in work.assignment.rows_using("metric") if not row.hidden and not row.is_own
    ]
    names = [*([USUAL_METRIC[data.task]] if data else []), *(row.options["name"] for row in rows)]
    values = {name: value_of(name, examination, work.assignment) for name in names}
    return Metrics(
        accuracy=examination.accuracy,
        training_accuracy=examination.training_accuracy,
        others={
            name: value
            for name, value in values.items()
            if not isinstance(value, str) and not (name == "accuracy" and examination.confusion)
        },
    )


def _narrow_view(work: Work) -> str | None:
    """The size of the receptive field, if that is a small part of the image."""
    network, fed = work.network, work.evidence.feed(work.fit.training)
    if not fed or len(fed.image_shape) < 2 or network.having("dense", "global-pooling"):
        return None
    side = min(size or 0 for size in fed.image_shape[:2])
    with suppress(Ungraded):
        verdict = receptive_field(work, at_least=max(1, int(NARROW_VIEW * side)))
        return None if verdict.credit else verdict.found
    return None


def _advice(work: Work, quality: Quality | None) -> Iterator[str]:
    """The likeliest cause first."""
    data, fit = work.evidence.data, work.fit
    assert data
    if quality:
        name = USUAL_METRIC[data.task]
        title, guessing = metric_title(name), quality.guessing[name]
        sealed, training = quality.sealed[name], quality.training.get(name, quality.sealed[name])
        skill, training_skill = (skill_of(work, value, quality) for value in (sealed, training))
        if stale := stale_statistics(work):
            yield (
                f"The moving averages of `{stale[0].name}`, which predictions use, are still "
                f"{percent(stale[1])} what they started as. {catch_up(work, stale[0])}"
            )
        activation = work.network.output_activation
        if data.task == "numbers" and skill < NO_SKILL and activation in UNUSUAL_OUTPUTS:
            yield (
                f"Your last layer's {activation} only gives values {UNUSUAL_OUTPUTS[activation]}. "
                "Unless your targets are scaled to match, take it out."
            )
        if training_skill - skill > WIDE_GAP:
            yield (
                f"Its {title} on its own training images is {metric_text(name, training)}, so it "
                "is memorizing them. Add dropout, or augment each image together with its target."
            )
        if skill < NO_SKILL:
            guess = "the mean" if data.task == "numbers" else "the commonest class everywhere"
            yield (
                f"Predicting {guess} has a {title} of {metric_text(name, guessing)}, so your model "
                "has learned next to nothing. Check that each image keeps its own target through "
                "shuffling and augmentation, then train for longer."
            )
        if data.task == "masks" and (narrow := _narrow_view(work)):
            yield (
                f"Each pixel's class is decided from only {narrow} pixels around it, which may not "
                "show a whole object. Pool, convolve the smaller maps, and enlarge them again."
            )
        for at, iou in sorted(quality.class_ious.items(), key=lambda pair: pair[1]):
            if iou < LOST_CLASS:
                yield (
                    f"It hardly ever finds the class “{data.classes[at]}”, and each class counts "
                    "alike in a mean over classes. Train for longer, or give that class more "
                    "weight in the loss."
                )
        if longer := train_longer(fit):
            yield longer
        yield "Give the network more filters, or more depth, so that it sees more of the image."
    yield general_advice(work)
