"""Findings about the range of the numbers that a network receives."""

from cnngrader.grading.diagnoses.registry import Advice, Harm, at, diagnosis, graded_fits
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Content, Model


def _from_scratch(work: Work) -> list[tuple[Model, float, float]]:
    """A pretrained base has its own idea of the right range."""
    return [
        (model, *model.examination.input_range)
        for model in work.graded_models
        if model.examination.input_range
        and not any(fit.pretrained for fit in work.evidence.fits_of(model))
    ]


@diagnosis("The images are not scaled", harm=Harm.BROKEN_TRAINING)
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


@diagnosis("The images are scaled twice", harm=Harm.MISREAD_DATA)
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


@diagnosis("Images are prepared in different ways", harm=Harm.MISREAD_DATA)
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


def _wrong_for_base(work: Work) -> Advice | None:
    for model, fit in graded_fits(work):
        network, received = model.examination.network, model.examination.input_range
        if not fit.pretrained or not network or not received:
            continue
        first = network.having("convolution", "dense")[0]
        # Behind a layer of the student's own, what the base receives was not measured.
        if not first.pretrained:
            continue
        base = work.evidence.bases[fit.pretrained]
        (low, high), (black, white) = received, base.input_range
        # A sample may lack pure black or white, and changes of lighting may go a little past them.
        room = 0.25 * (white - black)
        if low < black - room or high > white + room or high - low < 0.55 * (white - black):
            return Advice(
                f"The first convolution of `{fit.pretrained}` receives values from {low:.3g} to "
                f"{high:.3g}, but it was trained on {black:.3g} to {white:.3g}. Its features are "
                "worse for that, though nothing fails.",
                model.label,
                base.preparation or f"Scale the images to run from {black:.3g} to {white:.3g}.",
            )
        content, inside = work.evidence.content(fit.training), model.examination.reverses_colours
        if base.blue_first is None or inside is None or not content or not content.preprocessing:
            continue
        if (content.preprocessing.reversed_channels != inside) != base.blue_first:
            order = "blue, green, red" if base.blue_first else "red, green, blue"
            return Advice(
                f"`{fit.pretrained}` was trained on colours in the order {order}, and receives "
                "them the other way round. Its features are worse for that, though nothing fails.",
                model.label,
                base.preparation,
            )
    return None
