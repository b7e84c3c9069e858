"""The accuracies that a student saw, and why each is not the sealed one.

A cause is named only where the gap is more than chance, and the cause pushes the same way.
"""

import math
from collections.abc import Iterable, Iterator

from cnngrader.common.phrases import percent
from cnngrader.datasets.catalogue import SOURCES
from cnngrader.grading.fits import joined_history
from cnngrader.grading.topics.augmentation import feed_is_augmented, is_augmented
from cnngrader.grading.topics.splits import LEAKED_SHARE, OVERLAP_SHARE, overlap, share_of_test
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Data, Feed, Fit
from cnngrader.records.result import SeenScore

STANDARD_ERRORS = 2  # chance goes further about once in twenty times
ROUNDING = 0.007  # a reported score may be rounded to two places
MISLABELLED = 0.05  # fewer may be mistaken matches
NO_CAUSE = "We found no cause. Luck does go beyond that about once in twenty times."


def seen_scores(work: Work, *, held_out_only: bool = False) -> list[SeenScore]:
    """Of the chosen model, if it is a classifier that was measured as it trained here."""
    model, data = work.chosen, work.raw_evidence.data
    if not model or not data or model.examination.accuracy is None:
        return []
    fits = work.raw_evidence.fits_of(model)
    held_out = [*_on_test(work, data), *_on_validation(work, fits)]
    return held_out if held_out_only else [*held_out, *_on_training(work, fits)]


def is_training_score(work: Work, share: float) -> bool:
    """Whether it is the last epoch's training accuracy to the digit, and no held-out score."""
    epochs = _epochs(work.evidence.fits_of(work.model), "accuracy")
    is_same = bool(epochs) and abs(share - epochs[max(epochs)]) < 1e-6
    is_round = abs(share - round(share, 3)) < 1e-6  # such as 100%, which any set may give
    return is_same and not is_round and not matching(seen_scores(work, held_out_only=True), share)


def matching(scores: list[SeenScore], claim: float) -> SeenScore | None:
    """The score that a reported one, a fraction or a percentage, was most likely taken from."""
    claim = claim / 100 if claim > 1 else claim
    near = [score for score in scores if abs(score.value - claim) <= ROUNDING]
    return min(near, key=lambda score: round(abs(score.value - claim), 3), default=None)


def margin(accuracy: float, *sizes: int) -> float:
    """How far chance moves a score on one set, or the gap between the scores on two."""
    share = (accuracy * sum(sizes) + 2) / (sum(sizes) + 4)  # so that a perfect score has one too
    return STANDARD_ERRORS * math.sqrt(
        share * (1 - share) * sum(1 / max(size, 1) for size in sizes)
    )


def _on_test(work: Work, data: Data) -> Iterator[SeenScore]:
    evidence, value = work.evidence, work.model.examination.served_test_accuracy
    if value is None:
        return
    contents = (evidence.content(fit.training) for fit in evidence.fits_of(work.model))
    is_leaked = any(share_of_test(content) > LEAKED_SHARE for content in contents)
    is_filled = data.name in SOURCES and SOURCES[data.name].filler
    why = _why(
        work,
        value,
        data.test_size // 2 if is_filled else data.test_size,
        higher=["The model has trained on test images."] if is_leaked else [],
    )
    for use in evidence.evaluations:
        feed = evidence.feeds[use.feed]
        is_ours = evidence.models[use.model] is work.model and share_of_test(feed.content)
        if is_ours and (flaw := next(_flaws(work, feed), None)):
            why += f" Code cell {use.cell} may print another figure: {flaw}."
            break
    yield SeenScore(title="Served test images", value=value, why=why)


def _on_validation(work: Work, fits: list[Fit]) -> Iterator[SeenScore]:
    evidence, epochs = work.evidence, _epochs(fits, "val_accuracy")
    if not epochs:
        return
    fit = next(fit for fit in reversed(fits) if _epochs([fit], "val_accuracy"))
    feed = evidence.feed(fit.validation)
    lower = [f"{flaw.capitalize()}." for flaw in (_flaws(work, feed) if feed else ())]
    if fit.is_loop and any(slip.name == "scored-in-training-mode" for slip in evidence.slips):
        lower.append("Your loop scores a model that is still in training mode.")
    higher = []
    if (shared := overlap(evidence, fit)) > OVERLAP_SHARE:
        higher.append(f"The model has trained on about {shared:.0%} of these images.")
    if fit.ending == "early-stopping" or work.model.fits_before > work.model.fits[-1]:
        lower.append("The weights that you kept may be those of an earlier epoch.")
        higher.append("These images helped to choose the weights that you kept.")
    if feed and feed.content and 0 < feed.content.classes_seen < _classes_within_reach(work, feed):
        split = f"This split holds only {feed.content.classes_seen} of the classes."
        lower, higher = [split, *lower], [split, *higher]
    last, best, size = max(epochs), max(epochs, key=epochs.__getitem__), feed.size if feed else None
    why = _why(work, epochs[last], size, lower=lower, higher=higher)
    yield SeenScore(title=f"Validation, epoch {last}", value=epochs[last], why=why)
    if epochs[best] > epochs[last] + ROUNDING:
        picked = f"The best of {len(epochs)} scores is likely to be a lucky one."
        why = _why(work, epochs[best], size, lower=lower, higher=[*higher, picked])
        yield SeenScore(title=f"Best validation, epoch {best}", value=epochs[best], why=why)


def _on_training(work: Work, fits: list[Fit]) -> Iterator[SeenScore]:
    evidence, model, epochs = work.evidence, work.model, _epochs(fits, "accuracy")
    if not epochs:
        return
    network, plain = model.examination.network, model.examination.plain_accuracy
    value, feed = epochs[max(epochs)], evidence.feed(fits[-1].training)
    handicaps = ["dropout"] if network and network.having("dropout") else []
    handicaps += ["augmentation"] if is_augmented(evidence, model) else []
    lower = []
    if handicaps and plain is not None and plain > value:
        lower.append(
            f"It was taken with {' and '.join(handicaps)} on. The finished model scores "
            f"{percent(plain)} on its plain training images."
        )
    elif plain is not None and plain > value:
        lower.append(
            "It is the mean over an epoch in which the weights still changed. The finished model "
            f"scores {percent(plain)} on its training images."
        )
    higher = ["The model has learned from these very images, so they flatter it."]
    why = _why(work, value, feed.size if feed else None, lower=lower, higher=higher)
    yield SeenScore(title=f"Training, epoch {max(epochs)}", value=value, why=why)


def _epochs(fits: list[Fit], name: str) -> dict[int, float]:
    curve = joined_history(fits).get(name, [])
    return {at: value for at, value in enumerate(curve, 1) if value is not None and 0 <= value <= 1}


def _classes_within_reach(work: Work, feed: Feed) -> int:
    """All of them, unless the set is so small that a fair split could miss some."""
    classes = len(work.evidence.data.classes) if work.evidence.data else 0
    return classes if feed.content and feed.content.sampled >= 10 * classes else 0


def _flaws(work: Work, feed: Feed) -> Iterator[str]:
    """What makes a set harder than the sealed one."""
    fit = work.evidence.main_fit(work.model)
    trained_on = work.evidence.content(fit.training) if fit else None
    if feed.content and trained_on and not feed.content.scaled_like(trained_on):
        yield "those images are not scaled as the training ones were"
    if feed_is_augmented(feed):
        yield "those images are augmented"
    if feed.content and feed.content.mislabelled > MISLABELLED:
        yield "some of those images have the wrong label"


def _why(
    work: Work,
    value: float,
    size: int | None,
    *,
    lower: Iterable[str] = (),
    higher: Iterable[str] = (),
) -> str:
    """`lower` and `higher` are what would explain a gap in that direction."""
    sealed, data = work.model.examination.accuracy, work.evidence.data
    assert data and sealed is not None
    gap = (round(100 * value, 1) - round(100 * sealed, 1)) / 100  # of the figures as they are shown
    if not gap:
        return "This is the same as the sealed score."
    side = "above" if gap > 0 else "below"
    opening = f"This is {100 * abs(gap):.1f} percentage points {side} the sealed {percent(sealed)}"
    causes = " ".join(higher if gap > 0 else lower)
    if not size:
        return f"{opening}, on other images. {causes}".rstrip()
    pooled = (value * size + sealed * data.sealed_size) / (size + data.sealed_size)
    chance = margin(pooled, size, data.sealed_size)
    sets = f"{size:,} and {data.sealed_size:,} images"
    if abs(gap) <= chance:
        return f"{opening}, and sets of {sets} can differ by {100 * chance:.1f} by chance alone."
    beyond = f"and chance explains only {100 * chance:.1f} between sets of {sets}"
    return f"{opening}, {beyond}. {causes or NO_CAUSE}"
