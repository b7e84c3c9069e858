"""Checks that a comparison is sound. Which way it came out plays no part."""

from collections.abc import Iterator

from cnngrader.grading.checks.pipeline import content_of, measured_effects
from cnngrader.grading.checks.registry import check
from cnngrader.grading.verdict import Ungraded, Verdict
from cnngrader.grading.work import Work

ONE_THING = (
    "Build every model with one function, and train each on the same images in the same way."
)


@check
def controlled(work: Work, *, baseline: str) -> Verdict:
    """`baseline` trains on plain images, and the models differ in nothing but augmentation."""
    plain, expected = work.about(baseline), "augmentation as the only difference"
    for side in (plain, work):
        _ = side.network, content_of(side.feed)
    if plain.is_augmented(plain.model):
        message = f"`{baseline}` is augmented too, so it is no baseline."
        return Verdict(0, message, expected, next_step="Train it on the plain images.")
    if finding := work.finding("confounded-comparison"):
        return Verdict(0, finding.message, expected, next_step=finding.advice)
    for role in work.assignment.roles:
        other = work.about(role)
        if other.chosen and other.chosen.fits and (changed := list(_fed_differently(plain, other))):
            message = f"`{baseline}` and `{role}` also differ in {' and '.join(changed)}."
            return Verdict(0, message, expected, next_step=ONE_THING)
    return Verdict(1, "Your models differ in their augmentation and nothing else.", expected)


def _fed_differently(one: Work, other: Work) -> Iterator[str]:
    batches, sizes = (one.fit.batch_size, other.fit.batch_size), (one.feed.size, other.feed.size)
    if batches[0] and batches[1] and batches[0] != batches[1]:
        yield f"their batch size ({batches[0]} and {batches[1]})"
    # A pipeline's size is known only to the nearest batch.
    if sizes[0] and sizes[1] and abs(sizes[0] - sizes[1]) > max(size or 0 for size in batches):
        yield f"the number of training images ({sizes[0]:,} and {sizes[1]:,})"


@check
def gentler(work: Work, *, baseline: str) -> Verdict:
    """The model's augmentation is clearly weaker than that of `baseline`."""
    ours, theirs = _strength(work), _strength(work.about(baseline))
    met = ours < 0.85 * theirs  # two measurements of one augmenter differ a little
    return Verdict(
        met,
        f"`{baseline}` changes its images {'more' if met else 'no more'} than this model does.",
        expected=f"clearly stronger changes in `{baseline}`",
        next_step=f"Give `{baseline}` at least twice the turns and zooms.",
    )


def _strength(work: Work) -> float:
    content_of(work.feed)
    if not work.is_augmented(work.model):
        return 0
    return sum(
        effect.rotation / 90
        + effect.shift
        + effect.zoom
        + effect.lighting
        + 0.1 * effect.horizontal_flip
        + 0.3 * effect.vertical_flip
        for effect in measured_effects(work)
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
