"""Augmentation, judged by its effect on images: whether it is used, varies and stays believable."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile
from typing import Literal

from cnngrader.grading.blame import Missing, Ungraded
from cnngrader.grading.fits import SUBSTANTIAL_SHARE, sustained
from cnngrader.grading.registry import Advice, Harm, Verdict, check, finding
from cnngrader.grading.topics.loading import exceeds_training_set
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Augmentation, Evidence, Feed, Fit, Model, Network
from cnngrader.records.rubric import AugmentationBounds

BOUND_SLACK = 1.12  # measuring is a little rough, so a setting right at a bound is within it
# Below these, a change may be only what measuring another one shows: degrees, then shares.
LEAST_ROTATION, LEAST_ZOOM, LEAST_SHIFT = 3, 0.03, 0.02
# To rank augmenters, a quarter turn counts as 1, as does a shift by the whole side. A mirrored
# image is about as strange as a small shift, and an upturned one as a large shift.
QUARTER_TURN, MIRROR_STRENGTH, UPTURN_STRENGTH = 90, 0.1, 0.3
MIXED_SHARE = 0.1  # of a sample: fewer originals or changed copies may be mistaken matches
Change = Literal["flip", "rotation", "zoom", "shift"]


def feed_is_augmented(feed: Feed | None) -> bool:
    return bool(feed and (feed.augmentation or (feed.content and feed.content.altered)))


def is_augmented(evidence: Evidence, model: Model) -> bool:
    """By its own layers, or by what it was fed in a substantial part of its training."""
    return _augments_itself(model) or bool(_augmented_feeds(evidence, model))


def augmentations(evidence: Evidence, model: Model) -> list[Augmentation]:
    """The measured effects of those feeds and layers."""
    parts = [*_augmented_feeds(evidence, model), model.examination.network]
    return [part.augmentation for part in parts if part and part.augmentation]


def measured_augmentations(work: Work) -> list[Augmentation]:
    if effects := augmentations(work.evidence, work.model):
        return effects
    raise Ungraded("review", "Your images are augmented in a way that we could not measure.")


def augmentation_strength(evidence: Evidence, model: Model) -> float:
    """One number, for ranking models. Layers add to the strongest feed."""

    def strength(part: Feed | Network | None) -> float:
        if not part or not (effect := part.augmentation):
            return 0
        flips = MIRROR_STRENGTH * effect.horizontal_flip + UPTURN_STRENGTH * effect.vertical_flip
        return effect.rotation / QUARTER_TURN + effect.shift + effect.zoom + effect.lighting + flips

    fed = max(map(strength, _augmented_feeds(evidence, model)), default=0)
    return fed + strength(model.examination.network)


def _augments_itself(model: Model) -> bool:
    network = model.examination.network
    return bool(network and (network.augmentation or network.having("augmentation")))


def _augmented_feeds(evidence: Evidence, model: Model) -> list[Feed]:
    """Each that gave a substantial part of its training. Of many that did so together, one."""
    shares: defaultdict[int, float] = defaultdict(float)
    for fit, share in evidence.training_shares(model):
        if fit.training is not None and feed_is_augmented(evidence.feeds[fit.training]):
            shares[fit.training] += share
    if round(sum(shares.values()), 9) < SUBSTANTIAL_SHARE:
        return []
    kept = [at for at, share in shares.items() if share >= SUBSTANTIAL_SHARE]
    return [evidence.feeds[at] for at in kept or [max(shares, key=shares.__getitem__)]]


def excesses(effect: Augmentation, bounds: AugmentationBounds) -> Iterator[str]:
    """Each way in which the effect goes past the assignment's bounds."""
    if effect.rotation > bounds.rotation * BOUND_SLACK:
        yield (
            f"turns images by as much as {effect.rotation:.0f} degrees (the limit here is "
            f"{bounds.rotation:g})"
        )
    for verb, found, bound in (
        ("shifts them", effect.shift, bounds.shift),
        ("zooms them", effect.zoom, bounds.zoom),
        ("changes their brightness", effect.lighting, bounds.lighting),
    ):
        if found > bound * BOUND_SLACK:
            yield f"{verb} by as much as {found:.0%} (the limit here is {bound:.0%})"
    if effect.vertical_flip and not bounds.vertical_flip:
        yield "puts them upside down"
    if effect.horizontal_flip and not bounds.horizontal_flip:
        yield "mirrors them"


def is_cached_afterwards(feed: Feed) -> bool:
    """Whether a `cache` follows the pipeline's last random map."""
    later = takewhile(lambda stage: stage != "random-map", reversed(feed.stages))
    return "random-map" in feed.stages and "cache" in later


def is_frozen(evidence: Evidence, model: Model, fit: Fit) -> bool:
    """Whether every epoch on the fit's feed sees the same changed images."""
    if not (feed := evidence.feed(fit.training)) or _augments_itself(model):
        return False
    content, validation = feed.content, evidence.content(fit.validation)
    replays = bool(feed.repeats and content and content.altered)
    if feed.kind == "loader" and feed.augmentation:
        return feed.repeats
    if "random-map" in feed.stages:
        return replays or is_cached_afterwards(feed)
    # Images that are augmented afresh for each epoch make a new feed each time.
    same_feed = [other for other in evidence.fits_of(model) if other.training == fit.training]
    if not content or sum(other.epochs_asked for other in same_feed) <= 1:
        return False
    from_memory = feed.kind == "arrays" or (
        feed.stages[:1] == ["tensor-slice"] and "map" not in feed.stages
    )
    if from_memory and content.variants > MIXED_SHARE * content.sampled:
        return True
    # A fixed change that validation images get too is preprocessing.
    return bool(replays and validation and not validation.altered)


def adds_variety(evidence: Evidence, model: Model) -> bool:
    """Whether its own layers, or a substantial part of its training, showed it new images."""
    fed = sustained(evidence, model, lambda fit: fit_adds_variety(evidence, model, fit))
    return fed == 1 or _augments_itself(model)


def fit_adds_variety(evidence: Evidence, model: Model, fit: Fit) -> bool:
    """Its feed's augmentation keeps changing, or at least adds copies beside the originals."""
    feed, data = evidence.feed(fit.training), evidence.data
    if not feed or not feed_is_augmented(feed):
        return False
    if not data or not feed.size or not feed.content or not is_frozen(evidence, model, fit):
        return True
    originals = len(feed.content.training_images) / feed.content.sampled
    return MIXED_SHARE < originals < 1 - MIXED_SHARE or exceeds_training_set(feed, fit, data)


def _changes(effect: Augmentation) -> set[Change]:
    seen: dict[Change, bool] = {
        "flip": effect.horizontal_flip or effect.vertical_flip,
        "rotation": effect.rotation >= LEAST_ROTATION,
        "zoom": effect.zoom >= LEAST_ZOOM,
        "shift": effect.shift >= LEAST_SHIFT,
    }
    return {change for change, present in seen.items() if present}


@check
def augmented(work: Work, *, using: tuple[Change, ...] = ()) -> Verdict:
    """The training images are changed at random, with equal credit for each change in `using`."""
    work.content(work.feed)
    random_layers = work.wording.random_layers
    expected = ", ".join(using) or "random changes to the training images"
    if not is_augmented(work.evidence, work.model):
        _ = work.network  # augmentation may be inside a model that we could not examine
        unused = work.finding("augmentation-unused")
        layers = ", ".join(random_layers[change] for change in using or ("flip", "shift"))
        return Verdict(
            0,
            unused.message if unused else "Your model trains on the plain images.",
            expected,
            "no augmentation",
            unused.advice if unused else f"Pass the training images through {layers}.",
        )
    effects = measured_augmentations(work) if using else augmentations(work.evidence, work.model)
    seen = {change for effect in effects for change in _changes(effect)}
    lacking = [change for change in using if change not in seen]
    return Verdict(
        1 - len(lacking) / (len(using) or 1),
        "Your training images are augmented"
        + (f", but we saw no {' or '.join(lacking)}." if lacking else "."),
        expected,
        ", ".join(sorted(seen)),
        f"Add {' and '.join(random_layers[change] for change in lacking)}.",
    )


@check
def previewed(work: Work) -> Verdict:
    """The notebook runs its augmenter outside training, and draws a picture after making it."""
    evidence, feed = work.evidence, work.feed
    tried = [augmenter.cell for augmenter in evidence.augmenters if augmenter.called_directly]
    figures = [
        cell.number or 0
        for cell in evidence.cells
        if any(output.kind.startswith("image/") for output in cell.outputs)
    ]
    drew_images = any(cell in evidence.drew_images for cell in figures)
    if tried and (drew_images or any(min(tried) <= cell <= work.fit.cell for cell in figures)):
        return Verdict(1, "You look at some augmented images.", "a picture of augmented images")
    # We cannot see the student's own function being tried by itself, only the drawing.
    if drew_images and ("random-map" in feed.stages or not evidence.augmenters):
        raise Ungraded(
            "review", "A person will see whether the images that you draw are augmented."
        )
    made_in = min((augmenter.cell for augmenter in evidence.augmenters), default=0)
    failed = (e for e in evidence.errors if e.would_draw_images and e.cell >= made_in)
    for cause in map(work.blame_for, failed):
        if isinstance(cause, Missing):
            raise cause
    return Verdict(
        0,
        "Your notebook draws none of its augmented images.",
        "a picture of augmented images",
        next_step="Before training, call your augmentation on a few images, "
        f"{work.wording.preview}, and draw them with `plt.imshow`.",
    )


@finding("Validation images are augmented")
def validation_augmented(work: Work) -> Advice | None:
    for _, fit in work.graded_fits:
        feed = work.evidence.feed(fit.validation)
        if feed and (
            feed.augmentation or (feed.content and feed.content.altered and feed.content.variants)
        ):
            return Advice(
                "Your validation images are randomly changed too, so the validation score is "
                "noisy and lower than the model deserves.",
                work.wording.locate(fit),
                "Augment the training images only. Give validation its own pipeline or "
                "generator, which only rescales.",
            )
    return None


@finding("Augmentation is built but never used", harm=Harm.POOR_FIT, about="regularization")
def augmentation_unused(work: Work) -> Advice | None:
    evidence = work.evidence
    idle = [augmenter for augmenter in evidence.augmenters if not augmenter.used_in_training]
    # Where some model is augmented, a spare augmenter is a demonstration.
    if not idle or not work.graded_fits or any(is_augmented(evidence, m) for m in evidence.models):
        return None
    if any(feed.content and feed.content.variants for feed in evidence.feeds):
        return None
    return Advice(
        f"The images that reach {work.trainer} never pass through your `{idle[0].kind}`.",
        f"code cell {idle[0].cell}",
        work.wording.use_generator.format(trainer=work.trainer)
        if idle[0].is_generator
        else work.wording.use_layers,
    )


@finding("Every epoch sees the same augmented images", harm=Harm.POOR_FIT, about="regularization")
def augmentation_frozen(work: Work) -> Advice | None:
    evidence, wording = work.evidence, work.wording
    for model, fit in work.graded_fits:
        if not (feed := evidence.feed(fit.training)) or not is_frozen(evidence, model, fit):
            continue
        if is_cached_afterwards(feed):
            message = (
                "Your pipeline caches the images after augmenting them, so the first epoch's "
                "random changes are replayed for ever."
            )
            return Advice(message, wording.locate(fit), wording.cache_first)
        if "random-map" in feed.stages:
            message = (
                f"Your {wording.random_map} draws from a fixed seed, so it changes each image in "
                "the same way in every epoch."
            )
            return Advice(message, wording.locate(fit), wording.reseed)
        if feed.repeats:
            return Advice(
                "Your code changes each image in the same way every time, so the model sees the "
                "same pictures in every epoch, and can memorize them as easily as the originals.",
                wording.locate(fit),
                "Choose each change at random, as in `if np.random.rand() < 0.5: image = "
                "image[:, ::-1]`, and shift by a random few pixels.",
            )
        return Advice(
            "You changed the images once, before training. The model can memorize those "
            "copies as easily as the originals.",
            wording.locate(fit),
            "Augment during training, with random layers in the model or a generator, so "
            "that each epoch sees new variants.",
        )
    return None


@finding("Augmentation is too strong", harm=Harm.BROKEN_TRAINING, about="regularization")
def augmentation_too_strong(work: Work) -> Advice | None:
    evidence, bounds = work.evidence, work.assignment.augmentation
    is_alone = sum(is_augmented(evidence, model) for model in work.graded_models) == 1
    for model in work.graded_models:
        exempt = [role for role in bounds.exempt if work.about(role).chosen is model]
        # A lone model that we put in an exempt role ourselves still gets the advice, at no cost.
        if exempt and (exempt[0] in model.names or not is_alone):
            continue
        for effect in augmentations(evidence, model):
            if found := list(excesses(effect, bounds)):
                advice = (
                    "Look at a few augmented images, and weaken it until each could be a real "
                    "example of its class."
                )
                steps = " ".join(effect.steps).lower()
                # The images came out black or white, and not by a policy that inverts them.
                if effect.lighting == 1 and ("brightness" in steps or not steps):
                    advice = work.wording.brightness_range
                elif not bounds.vertical_flip and "vertical" in steps:
                    # Together with a mirror image, that is also measured as half a turn.
                    advice = f"Flip from left to right only: {work.wording.random_layers['flip']}."
                elif effect.rotation > bounds.rotation * BOUND_SLACK:
                    advice += f" {work.wording.rotation_unit}"
                message = f"Your augmentation {', and '.join(found)}."
                return Advice(message, model.label, advice, excused=bool(exempt))
    return None
