"""Augmentation, judged by its effect on images: whether it is used, varies and stays believable."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Literal

from cnngrader.grading.blame import Ungraded
from cnngrader.grading.registry import Advice, Harm, Verdict, check, finding
from cnngrader.grading.work import Work, at, content_of, graded_fits
from cnngrader.records.evidence import Augmentation, Feed, Fit, Model
from cnngrader.records.rubric import AugmentationBounds

# Measuring is a little rough, so a setting right at a bound is within it.
SLACK = 1.12
Change = Literal["flip", "rotation", "zoom", "shift"]
LAYERS: dict[Change, str] = {
    "flip": "`RandomFlip('horizontal')`",
    "rotation": "`RandomRotation(0.05)`",
    "zoom": "`RandomZoom(0.1)`",
    "shift": "`RandomTranslation(0.1, 0.1)`",
}


def excesses(effect: Augmentation, bounds: AugmentationBounds) -> Iterator[str]:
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


def is_cached_afterwards(feed: Feed) -> bool:
    """Whether a `cache` follows the pipeline's last random map."""
    later = takewhile(lambda stage: stage != "random-map", reversed(feed.stages))
    return "random-map" in feed.stages and "cache" in later


def is_frozen(work: Work, model: Model, fit: Fit) -> bool:
    """Whether every epoch of the fit sees the same changed images."""
    feed, network = work.evidence.feed(fit.training), model.examination.network
    if not feed or (network and network.having("augmentation")):
        return False
    if "random-map" in feed.stages:
        return is_cached_afterwards(feed) or bool(
            feed.repeats and feed.content and feed.content.altered
        )
    # A loop that augments afresh for each fit is not frozen.
    return fit.epochs_asked > 1 and _holds_fixed_changes(work, feed, fit)


def adds_variety(work: Work, model: Model) -> bool:
    """Augmentation that keeps changing, or at least adds copies beside the originals."""
    fit, data = work.evidence.main_fit(model), work.evidence.data
    if not work.is_augmented(model):
        return False
    if not fit or not data or not is_frozen(work, model, fit):
        return True
    feed = work.evidence.feed(fit.training)
    if not feed or not feed.size or not feed.content:
        return True
    is_mixed = 0.1 < len(feed.content.training_images) / feed.content.sampled < 0.9
    return is_mixed or feed.size > data.training_size + (fit.batch_size or 0)


def _holds_fixed_changes(work: Work, feed: Feed, fit: Fit) -> bool:
    if not (content := feed.content):
        return False
    from_memory = feed.kind == "arrays" or (
        feed.stages[:1] == ["tensor-slice"] and "map" not in feed.stages
    )
    if from_memory and content.variants > 0.1 * content.sampled:
        return True
    # A fixed change that validation images get too is preprocessing.
    validation = work.evidence.content(fit.validation)
    return bool(feed.repeats and content.altered and validation and not validation.altered)


def measured_effects(work: Work) -> list[Augmentation]:
    """What an augmented model's augmentation does."""
    if effects := work.augmentations(work.model):
        return effects
    raise Ungraded("review", "Your images are augmented in a way that we could not measure.")


def _changes(effect: Augmentation) -> set[Change]:
    """The thresholds are what measuring one change can show of another."""
    seen: dict[Change, bool] = {
        "flip": effect.horizontal_flip or effect.vertical_flip,
        "rotation": effect.rotation >= 3,
        "zoom": effect.zoom >= 0.03,
        "shift": effect.shift >= 0.02,
    }
    return {change for change, present in seen.items() if present}


@check
def augmented(work: Work, *, using: tuple[Change, ...] = ()) -> Verdict:
    """The training images are changed at random, with equal credit for each change in `using`."""
    content_of(work.feed)
    expected = ", ".join(using) or "random changes to the training images"
    if not work.is_augmented(work.model):
        _ = work.network  # augmentation may be inside a model that we could not examine
        unused = work.finding("augmentation-unused")
        layers = ", ".join(LAYERS[change] for change in using or ("flip", "shift"))
        return Verdict(
            0,
            unused.message if unused else "Your model trains on the plain images.",
            expected,
            "no augmentation",
            unused.advice if unused else f"Pass the training images through {layers}.",
        )
    effects = measured_effects(work) if using else work.augmentations(work.model)
    seen = {change for effect in effects for change in _changes(effect)}
    lacking = [change for change in using if change not in seen]
    return Verdict(
        1 - len(lacking) / (len(using) or 1),
        "Your training images are augmented"
        + (f", but we saw no {' or '.join(lacking)}." if lacking else "."),
        expected,
        ", ".join(sorted(seen)),
        f"Add {' and '.join(LAYERS[change] for change in lacking)}.",
    )


@check
def previewed(work: Work) -> Verdict:
    """The notebook runs its augmenter outside training, and draws a picture after making it."""
    evidence, feed = work.evidence, work.feed
    tried = [augmenter.cell for augmenter in evidence.augmenters if augmenter.called_directly]
    drawn = [
        cell
        for cell in evidence.cells
        if any(output.kind.startswith("image/") for output in cell.outputs)
    ]
    shown = any(
        (tried and (cell.number or 0) >= min(tried) and (cell.number or 0) <= work.fit.cell)
        or (tried and cell.number in evidence.drew_images)
        for cell in drawn
    )
    # We cannot see the student's own function being tried by itself, only the drawing.
    is_own = "random-map" in feed.stages or not evidence.augmenters
    if not shown and is_own and any(cell.number in evidence.drew_images for cell in drawn):
        raise Ungraded(
            "review", "A person will see whether the images that you draw are augmented."
        )
    return Verdict(
        shown,
        "You look at some augmented images."
        if shown
        else "Your notebook draws none of its augmented images.",
        expected="a picture of augmented images",
        next_step="Before training, call your augmentation on a few images, with "
        "`training=True` for layers, and draw them with `plt.imshow`.",
    )


@finding("Validation images are augmented")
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


@finding("Augmentation is built but never used")
def augmentation_unused(work: Work) -> Advice | None:
    evidence = work.evidence
    idle = [augmenter for augmenter in evidence.augmenters if not augmenter.used_in_training]
    # Where some model is augmented, a spare augmenter is a demonstration.
    if not idle or not list(graded_fits(work)) or any(map(work.is_augmented, evidence.models)):
        return None
    if any(feed.content and feed.content.variants for feed in evidence.feeds):
        return None
    generator = idle[0].is_generator
    return Advice(
        f"The images that reach `fit` never pass through your `{idle[0].kind}`.",
        f"code cell {idle[0].cell}",
        "Pass `generator.flow(x_train, y_train)` to `fit` in place of the arrays."
        if generator
        else "Put the layers at the start of the model, or map them over the training data set.",
    )


@finding("Every epoch sees the same augmented images", harm=Harm.POOR_FIT)
def augmentation_frozen(work: Work) -> Advice | None:
    for model, fit in graded_fits(work):
        if not (feed := work.evidence.feed(fit.training)) or not is_frozen(work, model, fit):
            continue
        if is_cached_afterwards(feed):
            return Advice(
                "Your pipeline caches the images after augmenting them, so the first epoch's "
                "random changes are replayed for ever.",
                at(fit),
                "Call `cache()` before the `map` that augments.",
            )
        if "random-map" in feed.stages:
            return Advice(
                "Your `map` draws from a fixed seed, so it changes each image in the same way in "
                "every epoch.",
                at(fit),
                "Augment with Keras' random layers, or give each call of a `stateless_` function "
                "a new seed, as from `tf.random.uniform([2], maxval=2**30, dtype=tf.int32)`.",
            )
        if feed.repeats:
            return Advice(
                "Your code changes each image in the same way every time, so the model sees the "
                "same pictures in every epoch, and can memorize them as easily as the originals.",
                at(fit),
                "Choose each change at random, as in `if np.random.rand() < 0.5: image = "
                "image[:, ::-1]`, and shift by a random few pixels.",
            )
        return Advice(
            "You changed the images once, before training. The model can memorize those "
            "copies as easily as the originals.",
            at(fit),
            "Augment during training, with random layers in the model or a generator, so "
            "that each epoch sees new variants.",
        )
    return None


@finding("Augmentation is too strong", harm=Harm.BROKEN_TRAINING)
def augmentation_too_strong(work: Work) -> Advice | None:
    for model in work.graded_models:
        exempt = [r for r in work.assignment.augmentation.exempt if work.about(r).chosen is model]
        # One that we gave such a role for want of a gentler model may not be meant to overdo it.
        is_alone = sum(map(work.is_augmented, work.graded_models)) == 1
        if exempt and (exempt[0] in model.names or not is_alone):
            continue
        for effect in work.augmentations(model):
            if found := list(excesses(effect, work.assignment.augmentation)):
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
                message = f"Your augmentation {', and '.join(found)}."
                return Advice(message, model.label, advice, excused=bool(exempt))
    return None
