"""Checks that training, validation and test images each keep to their own job."""

from cnngrader.common.phrases import percent
from cnngrader.grading import causes
from cnngrader.grading.checks.accuracy import Fraction
from cnngrader.grading.checks.pipeline import content_of, validation_feed
from cnngrader.grading.checks.registry import check, for_any_model
from cnngrader.grading.diagnoses.data import FEWEST_MATCHES, share_of_test
from cnngrader.grading.terms import SPLIT
from cnngrader.grading.verdict import Ungraded, Verdict
from cnngrader.grading.work import Work

SHARE_SLACK = 0.04  # a pipeline's size is known only to the nearest batch


@check
@for_any_model()
def validation_set(
    work: Work, *, share: Fraction | None = None, from_training: bool = False
) -> Verdict:
    """Validation images that are plain, not trained on and, if given, this share of the whole."""
    feed = validation_feed(work)
    content = content_of(feed)
    for id in ("validation-overlaps-training", "validation-augmented"):
        if finding := work.finding(id):
            return Verdict(0, finding.message, found=finding.title, next_step=finding.advice)
    if from_training and share_of_test(content):
        return Verdict(
            0,
            "You validate on test images.",
            "validation images cut from the training set",
            "test images",
            f"Cut them from the training images, as in {SPLIT}.",
        )
    if share is None:
        return Verdict(1, "You validate on plain images that the model does not train on.")
    if not feed.size or not work.feed.size:
        raise Ungraded("review", "The sizes of your training and validation sets are not known.")
    found = feed.size / (feed.size + work.feed.size)
    return Verdict(
        abs(found - share) <= SHARE_SLACK,
        f"About {found:.0%} of your images are kept for validation.",
        percent(share),
        f"{found:.0%}",
        f"Load both parts with `validation_split={share:g}` and the same `seed`.",
    )


@check
@for_any_model()
def normalized_on_training(work: Work) -> Verdict:
    """Inputs are centred, on a mean that owes nothing to the validation or test images."""
    evidence, fit, training = work.evidence, work.fit, content_of(work.feed)
    expected = "a mean and deviation from the training images alone"
    advice = (
        "Split first. Then call `adapt(x_train)` on a `Normalization()` layer and start the model "
        "with it, so that every set is prepared alike."
    )
    centres = [
        feed.content.preprocessing.centred_on
        for feed in evidence.feeds
        if feed.content and feed.content.preprocessing
    ]
    fitted = [evidence.feeds[feed] for feed in evidence.statistics]
    if "test" in centres or any(share_of_test(feed.content) for feed in fitted):
        message = "Your normalization takes its mean and deviation from test images."
        return Verdict(0, message, expected, "test images", advice)
    if not _is_centred(work):
        message = "Your images are not normalized with the training set's mean and deviation."
        found = training.preprocessing.description if training.preprocessing else ""
        return Verdict(0, message, expected, found, advice)
    validation = evidence.content(fit.validation)
    held_out = set(validation.training_images if validation else []) - set(training.training_images)
    in_statistics = [feed.content.training_images for feed in fitted if feed.content]
    if training.preprocessing and training.preprocessing.centred_on_all_training:
        in_statistics.append(list(held_out))
    if any(len(held_out.intersection(images)) >= FEWEST_MATCHES for images in in_statistics):
        message = "Your normalization is fitted on validation images too."
        return Verdict(0.5, message, expected, "validation images", advice)
    return Verdict(
        1, "Your images are normalized, and we saw no held-out ones used for that.", expected
    )


def _is_centred(work: Work) -> bool:
    content = content_of(work.feed)
    if any(layer.variant == "standardization" for layer in work.network.layers):
        # One that was never adapted changes nothing.
        received = work.model.examination.input_range
        if received is None or received[0] < 0 <= content.minimum:
            return True
    low, high = work.model.examination.input_range or (0, 0)
    # The model itself takes off a mean. A symmetric range is only a rescaling to -1 and 1.
    if low < 0 <= content.minimum and abs(low + high) > 0.02 * (high - low):
        return True
    if content.preprocessing:
        return content.preprocessing.centred_on is not None
    return abs(content.mean) < 0.25 * content.deviation


@check
def tested_once(work: Work) -> Verdict:
    """One model meets the test images, when all training is over. It may be shown them twice."""
    evidence, model = work.evidence, work.model
    content_of(work.feed)
    expected = "one look at the test images, after all training"
    advice = "Make every choice on the validation images, and `evaluate` on the test images last."
    for fit in evidence.fits:
        if any(share_of_test(evidence.content(feed)) for feed in (fit.training, fit.validation)):
            message = f"The `fit` in code cell {fit.cell} is given test images."
            return Verdict(0, message, expected, "test images in training", advice)
    looks = [
        use
        for use in evidence.evaluations
        if use.fits_before and share_of_test(evidence.content(use.feed))
    ]
    if early := [use for use in looks if use.fits_before < len(evidence.fits)]:
        message = f"You look at the test images in code cell {early[0].cell}, then train again."
        return Verdict(0, message, expected, "training after the test", advice)
    # A model that was saved and loaded again is still the same one.
    tested = {tuple(evidence.models[use.model].fits) for use in looks}
    if tuple(model.fits) not in tested:
        for error in evidence.errors:
            if error.would_evaluate:
                raise causes.from_error(evidence, work.assignment, error)
        message = "Your model is never scored on the test images."
        return Verdict(
            0, message, expected, "no test", "End with `model.evaluate(x_test, y_test)`."
        )
    if len(tested - {()}) > 1:
        message = "Several models are scored on the test images, which lets those choose one."
        return Verdict(0.5, message, expected, "several models tested", advice)
    return Verdict(1, "The test images are used once, after all training.", expected)
