"""The range of the numbers that a network receives, and where their statistics came from."""

from cnngrader.grading.registry import Advice, Harm, Verdict, check, finding, for_any_model
from cnngrader.grading.topics.splits import FEWEST_MATCHES, share_of_test
from cnngrader.grading.topics.transfer import pretrained_base, wrong_input_for_base
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Content, Model

# The widest and narrowest ranges that are scaled once. Raw pixels span 255, and twice divided
# ones 0.004; standardized images span up to about 30.
WIDEST_RANGE, NARROWEST_RANGE = 100, 0.03
ASYMMETRY = 0.02  # of a range: with less, it is only a rescaling to -1 and 1, not a centring
CENTRED_MEAN = 0.25  # in standard deviations; images from 0 to 1 have a mean of about 2
FITTED_ON_VALIDATION = 0.5  # the credit: it is a small leak, and leaves the test images alone


@check
@for_any_model()
def normalized_on_training(work: Work) -> Verdict:
    """Inputs are centred, on a mean that owes nothing to the validation or test images."""
    evidence, fit, training = work.evidence, work.fit, work.content(work.feed)
    expected = "a mean and deviation from the training images alone"
    advice = f"Split first. Then {work.wording.standardize}, so that every set is prepared alike."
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
        return Verdict(FITTED_ON_VALIDATION, message, expected, "validation images", advice)
    return Verdict(
        1, "Your images are normalized, and we saw no held-out ones used for that.", expected
    )


def _is_centred(work: Work) -> bool:
    content = work.content(work.feed)
    if any(layer.variant == "standardization" for layer in work.network.layers):
        # One that was never adapted changes nothing.
        received = work.model.examination.input_range
        if received is None or received[0] < 0 <= content.minimum:
            return True
    low, high = work.model.examination.input_range or (0, 0)
    # The model itself subtracts a mean.
    if low < 0 <= content.minimum and abs(low + high) > ASYMMETRY * (high - low):
        return True
    if content.preprocessing:
        return content.preprocessing.centred_on is not None
    return abs(content.mean) < CENTRED_MEAN * content.deviation


def _from_scratch(work: Work) -> list[tuple[Model, float, float]]:
    """Models with no pretrained base, which would need its own range, and what they receive."""
    if any(row.check is pretrained_base for row in work.assignment.criteria):
        return []  # the base has yet to come
    pretrained = [model for model, fit in work.graded_fits if fit.pretrained]
    return [
        (model, *model.examination.input_range)
        for model in work.graded_models
        if model.examination.input_range and model not in pretrained
    ]


@finding("The images are not scaled", harm=Harm.MISREAD_DATA, about="scaling")
def unscaled_inputs(work: Work) -> Advice | None:
    for model, low, high in _from_scratch(work):
        if high - low > WIDEST_RANGE:
            return Advice(
                f"Your first layer with weights receives values from {low:.0f} to {high:.0f}. "
                "Inputs that large make the first steps of training erratic.",
                model.label,
                work.wording.scale,
            )
    return None


@finding("The images are scaled twice", harm=Harm.MISREAD_DATA, about="scaling")
def scaled_twice(work: Work) -> Advice | None:
    for model, low, high in _from_scratch(work):
        if 0 < high - low < NARROWEST_RANGE:
            return Advice(
                f"Your first layer with weights receives values from {low:.4f} to {high:.4f}, so "
                "every image looks almost blank to it. That is what dividing by 255 twice does.",
                model.label,
                f"Scale in one place only: {work.wording.places_to_scale}.",
            )
    return None


def _scale(content: Content) -> str:
    if content.preprocessing:
        return content.preprocessing.description
    return f"values from {content.minimum:.3g} to {content.maximum:.3g}"


@finding("Images are prepared in different ways", harm=Harm.MISREAD_DATA)
def preprocessing_mismatch(work: Work) -> Advice | None:
    evidence = work.evidence
    for model, fit in work.graded_fits:
        training = evidence.content(fit.training)
        others = [("validation", evidence.content(fit.validation), work.wording.locate(fit))]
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
    return wrong_input_for_base(work)
