"""Whether training, validation and test images each keep to their own job."""

import math

from cnngrader.common.phrases import percent
from cnngrader.grading.blame import Ungraded
from cnngrader.grading.registry import Advice, Fraction, Verdict, check, finding, for_any_model
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Content, Evidence, Fit

# Public sets hold a few identical images, so fewer matches than this prove nothing.
FEWEST_MATCHES = 8
SHARE_SLACK = 0.04  # a pipeline's size is known only to the nearest batch
LEAKED_SHARE = 0.005  # of the training images: more test images than duplicates explain
OVERLAP_SHARE = 0.05  # of the validation images: likewise, with room for the sampling error
# A model knows the served test images if it does this much better on them than on sealed ones,
# in accuracy and in standard errors. Both are far beyond luck, since this accuses of cheating.
LEAK_GAP, LEAK_STANDARD_ERRORS = 0.05, 5
TEST_MAJORITY = 0.5  # of a validation set: with more test images, it is made of them
WHOLE_TEST_SET = 0.8  # of the test set: validating on more leaves too little for a real test
SEVERAL_TESTED = 0.5  # the credit: the test images chose a model, but shaped none


def share_of_test(content: Content | None) -> float:
    if content is None or len(content.test_images) < FEWEST_MATCHES:
        return 0
    return len(content.test_images) / max(content.sampled, 1)


def overlap(evidence: Evidence, fit: Fit) -> float:
    """The share of a fit's validation images that it also trained on."""
    training, validation = evidence.content(fit.training), evidence.content(fit.validation)
    if not (training and training.sampled and validation and validation.sampled):
        return 0
    assert fit.training is not None
    shared = len(set(training.training_images).intersection(validation.training_images))
    # Both are samples, so scale up by the part of the training feed that we did not see.
    seen = min(1, training.sampled / (evidence.feeds[fit.training].size or training.sampled))
    return min(1, shared / seen / validation.sampled) if shared >= FEWEST_MATCHES else 0


@check
@for_any_model()
def validation_set(
    work: Work, *, share: Fraction | None = None, from_training: bool = False
) -> Verdict:
    """Validation images that are plain, not trained on and, if given, this share of the whole."""
    feed = work.validation_feed
    content = work.content(feed)
    for id in ("validation-overlaps-training", "validation-augmented"):
        if problem := work.finding(id):
            return Verdict(0, problem.message, found=problem.title, next_step=problem.advice)
    if from_training and share_of_test(content):
        return Verdict(
            0,
            "You validate on test images.",
            "validation images cut from the training set",
            "test images",
            f"Cut them from the training images, as in {work.wording.split}.",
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
        work.wording.split_folder.format(share=share),
    )


@check
def tested_once(work: Work) -> Verdict:
    """One model meets the test images, when all training is over. It may be shown them twice."""
    evidence, model = work.evidence, work.model
    work.content(work.feed)
    expected = "one look at the test images, after all training"
    advice = (
        f"Make every choice on the validation images, and {work.wording.evaluate} on the test "
        "images last."
    )
    for fit in evidence.fits:
        if any(share_of_test(evidence.content(feed)) for feed in (fit.training, fit.validation)):
            message = f"{work.wording.locate(fit).capitalize()} is given test images."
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
                raise work.blame_for(error)
        if work.in_loop:  # it may be tested by hand as well, which leaves no record
            raise Ungraded("review", "We saw no test of your model. A person will look for one.")
        message = "Your model is never scored on the test images."
        return Verdict(0, message, expected, "no test", work.wording.test)
    if len(tested - {()}) > 1:
        message = "Several models are scored on the test images, which lets those choose one."
        return Verdict(SEVERAL_TESTED, message, expected, "several models tested", advice)
    return Verdict(1, "The test images are used once, after all training.", expected)


@finding("Trained on test images", for_review=True)
def trained_on_test_data(work: Work) -> Advice | None:
    advice = (
        f"Give {work.trainer} the training images only. A score on images that a model has "
        "trained on says nothing."
    )
    for _, fit in work.graded_fits:
        if (share := share_of_test(work.evidence.content(fit.training))) > LEAKED_SHARE:
            return Advice(
                f"About {percent(share)} of the images that you trained on are test images.",
                work.wording.locate(fit),
                advice,
            )
    # Where augmentation hides the images, a model still gives itself away by knowing them too well.
    data = work.evidence.data
    for model in work.graded_models:
        served, sealed = model.examination.served_test_accuracy, model.examination.accuracy
        if data and served is not None and sealed is not None:
            # The standard error at its largest. Half of a served set may be mirrored copies.
            noise = math.sqrt(0.25 * (2 / data.test_size + 1 / data.sealed_size))
            if served - sealed > max(LEAK_GAP, LEAK_STANDARD_ERRORS * noise):
                message = (
                    f"Your model scores {percent(served)} on the test images that it could see, "
                    f"and only {percent(sealed)} on sealed ones of the same kind. Chance cannot "
                    "explain that gap."
                )
                return Advice(message, model.label, advice)
    return None


@finding("Validation images are also training images")
def validation_overlaps_training(work: Work) -> Advice | None:
    evidence = work.evidence
    for _, fit in work.graded_fits:
        if (share := overlap(evidence, fit)) > OVERLAP_SHARE:
            return Advice(
                f"About {100 * share:.0f}% of your validation images are also among those you "
                "trained on, so the validation score flatters the model.",
                work.wording.locate(fit),
                f"Split once, and keep the parts apart. {work.wording.same_split}",
            )
    return None


@finding("The test set is used for validation")
def test_set_as_validation(work: Work) -> Advice | None:
    evidence, data = work.evidence, work.evidence.data
    if not data or data.kind != "arrays":  # the held-out folder of a folder set is for validation
        return None
    for _, fit in work.graded_fits:
        if (
            fit.validation is None
            or share_of_test(evidence.content(fit.validation)) <= TEST_MAJORITY
        ):
            continue
        # Cutting the test set in two, and keeping one part back, is sound.
        if (
            evidence.feeds[fit.validation].size or data.test_size
        ) > WHOLE_TEST_SET * data.test_size:
            return Advice(
                "You validate on the test images. Every choice that you make by watching them "
                "makes the final test score a little too good.",
                work.wording.locate(fit),
                f"Cut a validation set from the training images, as in {work.wording.split}, and "
                "use the test set once, at the end.",
            )
    return None
