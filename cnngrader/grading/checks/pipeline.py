"""Checks of what happens to images on their way to the network."""

from typing import Literal

from cnngrader.grading.checks.registry import check, for_any_model
from cnngrader.grading.verdict import Missing, Ungraded, Verdict
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Augmentation, Content, Feed

Change = Literal["flip", "rotation", "zoom", "shift"]
MISLABELLED = 0.1  # more than duplicates and mistaken matches can explain
LAYERS: dict[Change, str] = {
    "flip": "`RandomFlip('horizontal')`",
    "rotation": "`RandomRotation(0.05)`",
    "zoom": "`RandomZoom(0.1)`",
    "shift": "`RandomTranslation(0.1, 0.1)`",
}


def content_of(feed: Feed) -> Content:
    if feed.content is None:
        raise Ungraded("review", "What `fit` was given could not be examined.")
    return feed.content


def validation_feed(work: Work) -> Feed:
    """What the model's main fit, or else another of its fits, was validated on."""
    for fit in (work.fit, *work.evidence.fits_of(work.model)):
        if fit.validation is not None:
            return work.evidence.feeds[fit.validation]
    raise Missing(
        "no validation",
        "`fit` is given no validation images.",
        "Keep some images out of training, and pass them as `validation_data`.",
    )


def measured_effects(work: Work) -> list[Augmentation]:
    """What an augmented model's augmentation does."""
    if effects := work.augmentations(work.model):
        return effects
    raise Ungraded("review", "Your images are augmented in a way that we could not measure.")


@check
@for_any_model()
def cached_and_prefetched(work: Work) -> Verdict:
    stages = work.feed.stages
    cached = "cache" in stages
    # The folder loader prefetches too, but that does not cover work added after it.
    work_ends = max((at for at, stage in enumerate(stages) if stage.endswith("map")), default=0)
    prefetched = "prefetch" in stages[max(work_ends, stages.index("cache") if cached else 0) :]
    found = " and ".join(["cached"] * cached + ["prefetched"] * prefetched)
    return Verdict(
        (cached + prefetched) / 2,
        f"Your training pipeline is {found or 'neither cached nor prefetched'}."
        if work.feed.kind == "tf.data"
        else "Your training images do not come from a `tf.data` pipeline.",
        expected="cached and prefetched",
        found=found or "neither",
        next_step="Load with `keras.utils.image_dataset_from_directory`, and give `fit` "
        "`train_ds.cache().shuffle(100).prefetch(tf.data.AUTOTUNE)`.",
    )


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
@for_any_model()
def labels_kept(work: Work) -> Verdict:
    """Training labels name every class, go with their images, and have validation's form."""
    data, feed, validation = work.evidence.data, work.feed, validation_feed(work)
    assert data
    seen, classes = content_of(feed).classes_seen, len(data.classes)
    advice = "Have the function that you map return `(augment(images), labels)`."
    if seen != classes:
        message = f"The data set has {classes} classes, and your training labels name {seen}."
        return Verdict(0, message, f"{classes} classes", str(seen), advice)
    if (wrong := content_of(feed).mislabelled) > MISLABELLED:
        message = f"About {wrong:.0%} of your training images have another class's label."
        advice = (
            "Shuffle, split and filter images and labels together, never one without the other."
        )
        return Verdict(0, message, "each image's own label", next_step=advice)
    if feed.label_width != validation.label_width:
        message = "Your training and validation labels have different forms."
        return Verdict(0, message, validation.labels, feed.labels, advice)
    return Verdict(1, "Your training labels name every class, as your validation labels do.")
