"""Works out what a model's outputs mean, for targets that are numbers or masks.

A student may scale targets, renumber classes or shrink masks. Comparing the targets that they gave
the model with the served ones says how to undo that. A loop can change them again out of our sight,
so the result must also suit the model's outputs on its own training images.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from cnngrader.confined.measure.reading import Labelled
from cnngrader.datasets.images import VOID, Served, resize_mask
from cnngrader.records.decoding import Column, Link, MaskDecoding, NumberDecoding
from cnngrader.records.evidence import Fit
from cnngrader.records.tasks import shares_of

Predict = Callable[[np.ndarray], np.ndarray]  # from served rows to the model's outputs
Size = tuple[int, int]

FEWEST_PAIRS = 8
# A student's targets are the served ones, rescaled, if this share of them are within this much of
# their spread. The rest may be twin images, or have been rounded.
MOST_TARGETS, SAME_TARGET = 0.8, 0.02
# Outputs are in the targets' units if they miss by under this share of their spread, or if the best
# linear correction would leave over this share of their error.
CLOSE, HARDLY_BETTER = 0.3, 0.8
SAME_LOSS = 2.5  # the factor by which the last epoch's mean loss may differ from the final one
USUAL_LABEL = 0.7  # of a class's pixels: resizing a mask moves its edges
CLEARLY_BETTER = 0.1  # in mean IoU
SAME_PROPORTIONS = 0.25  # of outputs and inputs
CONSTANT = 0.98  # of all pixels: a model that gives them one class has learned nothing

_LINKS: dict[Link, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "none": (np.asarray, np.asarray),
    "log": (np.log, np.exp),
    "log1p": (np.log1p, np.expm1),
    "sqrt": (np.sqrt, np.square),
}
_LOSSES: dict[str, Callable[[Any], Any]] = {
    "mean_squared_error": np.square,
    "mean_absolute_error": np.abs,
    "huber": lambda miss: np.minimum(np.abs(miss), miss**2 / 2),  # to within a factor of two
}


def _flat(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1).astype("float64")


# Numbers


def decode_numbers(outputs: np.ndarray, decoding: NumberDecoding) -> np.ndarray:
    flat = _flat(outputs)
    with np.errstate(all="ignore"):
        columns = [
            _LINKS[column.link][1](flat[:, column.output] * column.gain + column.offset)
            for column in decoding.columns
        ]
        return np.stack(columns, axis=1).astype("float32")


def find_numbers(
    predict: Predict, rows: np.ndarray, feeds: list[Labelled], served: Served, fit: Fit | None
) -> NumberDecoding | None:
    """`rows` are images that the model trained on, and `fit` is its last."""
    outputs, actual = _flat(predict(rows)), _flat(served.labels[rows])
    if not np.isfinite(outputs).any():  # however they are read, they are no numbers
        return NumberDecoding(columns=[Column(output=0)] * actual.shape[1])
    for feed in feeds:
        known = np.flatnonzero(feed.rows >= 0)[: len(rows)]
        if feed.targets is None or len(known) < FEWEST_PAIRS:
            continue
        given = _flat(feed.targets[known])
        if given.shape[1] != outputs.shape[1] or not np.isfinite(given).all():
            continue
        if decoding := _undoing(given, _flat(served.labels[feed.rows[known]])):
            is_trained_on = fit and fit.training == feed.feed and feed.is_as_fed
            if (
                fit
                and is_trained_on
                and _was_compared(fit, _flat(predict(feed.rows[known])), given)
            ):
                return decoding
            if _is_in_units(outputs, decode_numbers(outputs, decoding), actual):
                return decoding
    as_served = NumberDecoding(columns=[Column(output=at) for at in range(actual.shape[1])])
    is_plain = outputs.shape == actual.shape and _is_in_units(outputs, outputs, actual)
    return as_served if is_plain else None


def _undoing(given: np.ndarray, actual: np.ndarray) -> NumberDecoding | None:
    """What turns the student's targets back into the served ones, in whatever order they are."""
    columns = []
    for at, column in enumerate(actual.T):
        lines = [_line(given, column, link, at) for link in _LINKS]
        miss, best = min(lines, key=lambda line: line[0])
        if miss > SAME_TARGET:
            return None
        columns.append(best)
    return NumberDecoding(columns=columns)


def _line(given: np.ndarray, column: np.ndarray, link: Link, usual: int) -> tuple[float, Column]:
    """The best way to get `column` from one of `given`, and by how much most rows then miss."""
    if not np.ptp(column):
        return 0, Column(output=0, gain=0, offset=column[0])
    with np.errstate(all="ignore"):
        wanted = _LINKS[link][0](column)
    if not np.isfinite(wanted).all():
        return np.inf, Column(output=0)
    centred = given - given.mean(axis=0)
    likeness = np.abs(wanted @ centred) / (np.linalg.norm(centred, axis=0) + 1e-30)
    likeness[usual : usual + 1] *= 1 + 1e-6  # two targets may be equal
    output, kept = int(likeness.argmax()), np.arange(len(given))
    for _ in range(2):
        source = centred[kept, output] - centred[kept, output].mean()
        gain = source @ wanted[kept] / (source @ source + 1e-30)
        offset = np.mean(wanted[kept] - gain * given[kept, output])
        misses = np.abs(given[:, output] * gain + offset - wanted) / wanted.std()
        kept = np.argsort(misses)[: int(0.95 * len(given))]
    miss = float(np.quantile(misses, MOST_TARGETS)) + 1e-5 * (link != "none")
    return miss, Column(output=output, gain=gain, offset=offset, link=link)


def _was_compared(fit: Fit, outputs: np.ndarray, targets: np.ndarray) -> bool:
    """Whether training took its loss between just these. Then a poor match is the model's own."""
    loss = _LOSSES.get(fit.compilation.loss)
    last = [
        each for name in ("loss", "val_loss") for each in fit.history.get(name, [])[-1:] if each
    ]
    if not loss or not last:
        return False
    ours = np.mean(loss(outputs - targets))
    # A layer may have been added since. And a loop's loss may be of other values, or summed.
    return bool(ours < SAME_LOSS * max(last) and (not fit.is_loop or ours > min(last) / SAME_LOSS))


def _is_in_units(outputs: np.ndarray, decoded: np.ndarray, actual: np.ndarray) -> bool:
    spread = actual.std(axis=0)
    varying = spread > 0
    if not np.isfinite(decoded).all() or not varying.any():
        return False
    # The correction is fitted on one half of the images, and tried on the other.
    source = (outputs - outputs.mean(axis=0)) / (outputs.std(axis=0) + 1e-30)
    fitted, middle = source[::2], actual[::2].mean(axis=0)
    products = fitted.T @ fitted + 0.01 * len(fitted) * np.eye(source.shape[1])
    corrected = middle + source[1::2] @ np.linalg.solve(products, fitted.T @ (actual[::2] - middle))
    ours, best = (
        np.sqrt(np.mean((each - actual[1::2])[:, varying] ** 2, axis=0)) / spread[varying]
        for each in (decoded[1::2], corrected)
    )
    return bool(ours.max() <= CLOSE or np.linalg.norm(best) >= HARDLY_BETTER * np.linalg.norm(ours))


# Masks


def _as_maps(values: np.ndarray, size: Size) -> np.ndarray | None:
    """Outputs or targets as (count, height, width, channels), for inputs of that size."""
    if values.ndim in (2, 3) and values.shape[1] == size[0] * size[1]:
        return values.reshape(len(values), *size, -1)
    if values.ndim == 4 and values.shape[2:] == size != values.shape[1:3]:
        return np.moveaxis(values, 1, -1)
    if values.ndim not in (3, 4):
        return None
    proportions = values.shape[1] / values.shape[2] * size[1] / size[0]
    return (
        values.reshape(*values.shape[:3], -1) if abs(proportions - 1) < SAME_PROPORTIONS else None
    )


def _middle(size: Size, within: Size) -> tuple[slice, ...]:
    return tuple(slice((a - b) // 2, (a - b) // 2 + b) for a, b in zip(within, size, strict=True))


def _channels(maps: np.ndarray, threshold: float | None) -> np.ndarray:
    maps = np.nan_to_num(maps)
    if threshold is None:
        return np.asarray(maps.argmax(axis=3))
    return np.where(maps.max(axis=3) > threshold, maps.argmax(axis=3) + 1, 0)


def decode_masks(outputs: np.ndarray, decoding: MaskDecoding, size: Size) -> np.ndarray:
    """The class of each pixel, over the whole of each input of that size."""
    maps = _as_maps(outputs, size)
    assert maps is not None
    masks = np.array(decoding.classes, "uint8")[_channels(maps, decoding.threshold)]
    if not decoding.is_cropped:
        return np.asarray(masks)
    middle = _middle(masks.shape[1:], size)
    borders = [(part.start, side - part.stop) for part, side in zip(middle, size, strict=True)]
    return np.pad(masks, [(0, 0), *borders], mode="edge")


class MaskFinder:
    def __init__(self, predict: Predict, rows: np.ndarray, served: Served, size: Size) -> None:
        """`rows` are images that the model trained on, and `size` is that of its inputs."""
        self._served, self._size, self._rows = served, size, rows
        self._maps, self._count = _as_maps(predict(rows), size), len(served.classes)

    def find(self, feeds: list[Labelled]) -> MaskDecoding | None:
        if self._maps is None or self._maps.shape[3] > VOID:
            return None
        for feed in feeds:
            for decoding in self._from_targets(feed):
                if self._judge(decoding)[1]:
                    return decoding
        # With no targets to go by, only a model that shows the usual reading to be right will do.
        lacking = self._count - self._maps.shape[3]
        plain = [
            self._with_threshold(list(range(self._count)), 0.5 if lacking else None, is_cropped)
            for is_cropped in self._framings(self._maps)
            if lacking in (0, 1)
        ]
        best = max(plain, key=lambda decoding: self._judge(decoding)[0], default=None)
        return best if best and self._judge(best, must_show=True)[1] else None

    def _framings(self, maps: np.ndarray) -> list[bool]:
        is_smaller = maps.shape[1] < self._size[0] and maps.shape[2] < self._size[1]
        return [False, True] if is_smaller else [False]

    def _actual(self, rows: np.ndarray, size: Size, is_cropped: bool) -> np.ndarray:
        masks = [self._served.targets[row] for row in rows]
        if is_cropped:
            middle = _middle(size, self._size)
            return np.stack([resize_mask(mask, self._size)[middle] for mask in masks])
        return np.stack([resize_mask(mask, size) for mask in masks])

    def _counts(self, channels: np.ndarray, actual: np.ndarray, most: int) -> np.ndarray:
        """Pixels, by actual class and by channel."""
        kept = (actual != VOID) & (channels >= 0) & (channels < most)
        cells = actual[kept].astype(int) * most + channels[kept]
        return np.bincount(cells, minlength=self._count * most).reshape(self._count, most)

    def _from_targets(self, feed: Labelled) -> Iterator[MaskDecoding]:
        assert self._maps is not None
        known = np.flatnonzero(feed.rows >= 0)[: 4 * len(self._rows)]
        if feed.targets is None or len(known) < FEWEST_PAIRS:
            return
        given, width = _as_maps(feed.targets[known], self._size), self._maps.shape[3]
        if given is None or given.shape[3] not in (1, width):
            return
        readings = []
        for is_cropped in self._framings(given):
            actual = self._actual(feed.rows[known], given.shape[1:3], is_cropped)
            threshold: float | None = None
            if given.shape[3] < width:
                channels = np.nan_to_num(given[..., 0]).round().astype(int)
            else:  # a pixel that is in no channel is of the class that has none
                scored = given[actual != VOID]
                levels = {
                    np.median(given[actual == at]) for at in np.unique(actual[actual != VOID])
                }
                if width == 1 and len(levels) > 2:  # one threshold cannot tell those apart
                    continue
                threshold = float(scored.min() + scored.max()) / 2
                channels = _channels(given, threshold)
            counts = self._counts(channels, actual, width + (threshold is not None))
            if (
                width > 1
                and threshold is not None
                and 0 not in counts.argmax(axis=1)[counts.any(1)]
            ):
                counts, threshold = counts[:, 1:], None
            present = counts[counts.any(axis=1)]
            usual = np.mean(present.max(axis=1) / present.sum(axis=1)) if len(present) else 0
            readings.append((usual, counts, threshold, is_cropped))
        if not readings:
            return
        usual, counts, threshold, is_cropped = max(readings, key=lambda reading: reading[0])
        is_used, likeliest = counts.sum(axis=0) > 0, counts.argmax(axis=0)
        if usual >= USUAL_LABEL and len(set(likeliest[is_used])) > 1:
            classes = np.where(is_used, likeliest, np.arange(len(is_used)) % self._count)
            yield self._with_threshold(classes.tolist(), threshold, is_cropped)

    def _with_threshold(
        self, classes: list[int], halfway: float | None, is_cropped: bool
    ) -> MaskDecoding:
        """`halfway` lies between the targets for yes and no, where a class has no channel."""
        assert self._maps is not None
        decoding = MaskDecoding(classes=classes, is_cropped=is_cropped)
        if halfway is None:
            return decoding
        if self._maps.min() >= 0 and self._maps.max() <= 1:  # probabilities
            return decoding.model_copy(update={"threshold": 0.5})
        logits, plain = (decoding.model_copy(update={"threshold": at}) for at in (0.0, halfway))
        is_plain = self._judge(plain)[0] > self._judge(logits)[0] + CLEARLY_BETTER / 2
        return plain if is_plain else logits

    def _judge(self, decoding: MaskDecoding, *, must_show: bool = False) -> tuple[float, bool]:
        """Its mean IoU, and whether the outputs bear it out: no other order does clearly better."""
        assert self._maps is not None
        channels = _channels(self._maps, decoding.threshold)
        if decoding.is_cropped and True not in self._framings(self._maps):
            return 0, False
        actual = self._actual(self._rows, channels.shape[1:], decoding.is_cropped)
        counts = self._counts(channels, actual, len(decoding.classes))

        def mean_iou(classes: Any) -> float:
            confusion = counts @ np.eye(self._count, dtype=int)[classes]
            return shares_of(confusion.tolist())["mean-iou"]

        other = counts.argmax(axis=0)
        unions = counts.sum(axis=0) + counts.sum(axis=1, keepdims=True) - counts
        classes, of_channels = linear_sum_assignment(counts / (unions + 1), maximize=True)
        other[of_channels] = classes
        ours = mean_iou(decoding.classes)
        guessing = mean_iou([counts.sum(axis=1).argmax()] * len(other))
        is_constant = counts.sum(axis=0).max() >= CONSTANT * counts.sum()
        is_shown = ours > guessing + CLEARLY_BETTER or is_constant or not must_show
        return ours, bool(is_shown and mean_iou(other) <= max(ours, guessing) + CLEARLY_BETTER)
