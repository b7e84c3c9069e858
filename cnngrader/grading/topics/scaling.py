"""The range of the numbers that a network receives, and where their statistics came from."""

from cnngrader.grading.registry import Advice, Harm, Verdict, check, finding, for_any_model
from cnngrader.grading.topics.splits import FEWEST_MATCHES, share_of_test
from cnngrader.grading.topics.transfer import _wrong_for_base
from cnngrader.grading.work import Work, at, content_of, graded_fits
from cnngrader.records.evidence import Content, Model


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


def _from_scratch(work: Work) -> list[tuple[Model, float, float]]:
    """A pretrained base has its own idea of the right range."""
    return [
        (model, *model.examination.input_range)
        for model in work.graded_models
        if model.examination.input_range
        and not any(fit.pretrained for fit in work.evidence.fits_of(model))
    ]


@finding("The images are not scaled", harm=Harm.BROKEN_TRAINING)
def unscaled_inputs(work: Work) -> Advice | None:
    for model, low, high in _from_scratch(work):
        if high - low > 100:
            return Advice(
                f"Your first layer with weights receives values from {low:.0f} to {high:.0f}. "
                "Inputs that large make the first steps of training erratic.",
                model.label,
                "Divide the images by 255, or start the model with `Rescaling(1 / 255)`.",
            )
    return None


@finding("The images are scaled twice", harm=Harm.MISREAD_DATA)
def scaled_twice(work: Work) -> Advice | None:
    for model, low, high in _from_scratch(work):
        if 0 < high - low < 0.03:
            return Advice(
                f"Your first layer with weights receives values from {low:.4f} to {high:.4f}, so "
                "every image looks almost blank to it. That is what dividing by 255 twice does.",
                model.label,
                "Scale in one place only: on the arrays, in the generator's `rescale`, or with a "
                "`Rescaling` layer.",
            )
    return None


def _scale(content: Content) -> str:
    if content.preprocessing:
        return content.preprocessing.description
    return f"values from {content.minimum:.3g} to {content.maximum:.3g}"


@finding("Images are prepared in different ways", harm=Harm.MISREAD_DATA)
def preprocessing_mismatch(work: Work) -> Advice | None:
    evidence = work.evidence
    for model, fit in graded_fits(work):
        training = evidence.content(fit.training)
        others = [("validation", evidence.content(fit.validation), at(fit))]
        if fit is evidence.fits_of(model)[-1]:
            tests = [
                ("evaluation", evidence.content(use.feed), f"code cell {use.cell}")
                for use in evidence.evaluations
                if use.call == "evaluate"
                and evidence.models[use.model] is model
                and use.fits_before > model.fits[-1]
            ]
            # Beside a proper evaluation, one on altered images is an experiment.
            if not any(training and test and training.scaled_like(test) for _, test, _ in tests):
                others += tests
        for purpose, other, where in others:
            if training and other and training.deviation > 0 and not training.scaled_like(other):
                return Advice(
                    f"Your training images ({_scale(training)}) and your {purpose} images "
                    f"({_scale(other)}) are on different scales, so the score does not show what "
                    "the model has learned.",
                    where,
                    "Prepare every set of images with the same steps and the same constants.",
                )
    return _wrong_for_base(work)
