"""Findings about augmentation, judged by its effect on images."""

from collections.abc import Iterator

from cnngrader.diagnoses.registry import Advice, Harm, at, diagnosis, graded_fits
from cnngrader.evidence import Augmentation, Feed
from cnngrader.facts.work import Work
from cnngrader.rubric import AugmentationBounds

# Measuring is a little rough, so a setting right at a bound is within it.
SLACK = 1.12


@diagnosis("Validation images are augmented")
def validation_augmented(work: Work) -> Advice | None:
    for _, fit in graded_fits(work):
        feed = work.evidence.feed(fit.validation)
        if feed and (
            feed.augmentation or (feed.content and feed.content.altered and feed.content.variants)
        ):
            return Advice(
                "Your validation images are randomly changed too, so the validation score is "
                "noisy and lower than the model deserves.",
                at(fit),
                "Augment the training images only. Give validation its own pipeline or "
                "generator, which only rescales.",
            )
    return None


@diagnosis("Augmentation is built but never used")
def augmentation_unused(work: Work) -> Advice | None:
    evidence = work.evidence
    idle = [augmenter for augmenter in evidence.augmenters if not augmenter.used_in_training]
    # Where some model is augmented, a spare augmenter is a demonstration.
    if not idle or not list(graded_fits(work)) or any(map(work.is_augmented, evidence.models)):
        return None
    if any(feed.content and feed.content.variants for feed in evidence.feeds):
        return None
    generator = idle[0].kind == "ImageDataGenerator"
    return Advice(
        f"The images that reach `fit` never pass through your `{idle[0].kind}`.",
        f"code cell {idle[0].cell}",
        "Pass `generator.flow(x_train, y_train)` to `fit` in place of the arrays."
        if generator
        else "Put the layers at the start of the model, or map them over the training data set.",
    )


def is_frozen(feed: Feed) -> bool:
    """Whether every epoch sees the same changed images."""
    if "random-map" in feed.stages:
        return "cache" in feed.stages[len(feed.stages) - feed.stages[::-1].index("random-map") :]
    fixed = feed.kind == "arrays" or (
        feed.kind == "tf.data" and feed.stages[:1] == ["tensor-slice"] and "map" not in feed.stages
    )
    return bool(fixed and feed.content and feed.content.variants > 0.1 * feed.content.sampled)


@diagnosis("Every epoch sees the same augmented images")
def augmentation_frozen(work: Work) -> Advice | None:
    for model, fit in graded_fits(work):
        feed, network = (
            work.evidence.feed(fit.training),
            model.examination.network,
        )
        if not feed or not is_frozen(feed) or (network and network.having("augmentation")):
            continue
        if "random-map" in feed.stages:
            return Advice(
                "Your pipeline caches the images after augmenting them, so the first epoch's "
                "random changes are replayed for ever.",
                at(fit),
                "Call `cache()` before the `map` that augments.",
            )
        # A loop that augments afresh for each fit is not frozen.
        if fit.epochs_asked > 1:
            return Advice(
                "You changed the images once, before training. The model can memorize those "
                "copies as easily as the originals.",
                at(fit),
                "Augment during training, with random layers in the model or a generator, so "
                "that each epoch sees new variants.",
            )
    return None


def _excesses(effect: Augmentation, bounds: AugmentationBounds) -> Iterator[str]:
    if effect.rotation > bounds.rotation * SLACK:
        yield (
            f"turns images by as much as {effect.rotation:.0f} degrees (the limit here is "
            f"{bounds.rotation:g})"
        )
    for verb, found, bound in (
        ("shifts them", effect.shift, bounds.shift),
        ("zooms them", effect.zoom, bounds.zoom),
        ("changes their brightness", effect.lighting, bounds.lighting),
    ):
        if found > bound * SLACK:
            yield f"{verb} by as much as {found:.0%} (the limit here is {bound:.0%})"
    if effect.vertical_flip and not bounds.vertical_flip:
        yield "puts them upside down"
    if effect.horizontal_flip and not bounds.horizontal_flip:
        yield "mirrors them"


@diagnosis("Augmentation is too strong", harm=Harm.BROKEN_TRAINING)
def augmentation_too_strong(work: Work) -> Advice | None:
    for model in work.graded_models:
        if any(work.about(role).chosen is model for role in work.assignment.augmentation.exempt):
            continue
        for effect in work.augmentations(model):
            if excesses := list(_excesses(effect, work.assignment.augmentation)):
                advice = (
                    "Look at a few augmented images, and weaken it until each could be a real "
                    "example of its class."
                )
                if effect.lighting == 1:
                    advice = (
                        "Brightness settings expect pixels from 0 to 255. Apply them before "
                        "scaling, or set `value_range`."
                    )
                elif effect.rotation > work.assignment.augmentation.rotation * SLACK:
                    advice += " `RandomRotation` takes a share of a full turn: 0.05 is 18 degrees."
                return Advice(f"Your augmentation {', and '.join(excesses)}.", model.label, advice)
    return None
