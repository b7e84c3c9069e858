"""Whether a model's augmentation keeps changing, and whether it stays believable."""

from collections.abc import Iterator
from itertools import takewhile

from cnngrader.grading.work import Work
from cnngrader.records.evidence import Augmentation, Feed, Fit, Model
from cnngrader.records.rubric import AugmentationBounds

# Measuring is a little rough, so a setting right at a bound is within it.
SLACK = 1.12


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
