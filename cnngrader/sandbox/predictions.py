"""Scores an examiner's predictions in the grader's process, which alone has the sealed targets."""

import inspect
import math
import traceback
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from cnngrader.datasets.images import VOID, Served, Targets, as_png, resize_mask
from cnngrader.datasets.store import Dataset
from cnngrader.records.evidence import Examination, Example, Mistake, Quality
from cnngrader.records.messages import Reply, shown_mistakes
from cnngrader.records.tasks import (
    CLASS_COLOURS,
    USUAL_METRIC,
    OwnMetric,
    class_ious,
    own_key,
    shares_of,
)

EXAMPLES = 3  # of the typical images, and as many of the worst
TRIED_SMALL = 100  # masks, to see what shrinking them costs
MOST_SHOWN = 200  # numbers of one example
LONGEST_SIDE = {"classes": 96, "numbers": 160, "masks": 160}  # pixels, of a picture in the report


class Scorer:
    def __init__(self, dataset: Dataset, own_metrics: list[OwnMetric]) -> None:
        self._dataset, self._own_metrics = dataset, own_metrics
        self._served, self._task = Served(dataset.served_folder), dataset.task

    def accepts(self, predictions: np.ndarray, count: int) -> bool:
        """They come from a process that may have run the student's code."""
        if self._task == "numbers":
            shape = count, self._dataset.target_size
            return predictions.shape == shape and predictions.dtype == np.float32
        return bool(
            predictions.ndim == (3 if self._task == "masks" else 1)
            and len(predictions) == count
            and predictions.size
            and predictions.dtype.kind in "iu"
            and 0 <= predictions.min() <= predictions.max() < len(self._dataset.classes)
        )

    def score_sealed(self, found: Examination, predictions: np.ndarray) -> None:
        targets, rows = self._dataset.sealed_targets(), np.arange(len(predictions))
        if self._task == "classes":
            found.confusion = self._confusion(self._dataset.sealed_labels(), predictions).tolist()
        elif not np.isfinite(predictions).all():
            found.quality = Quality(is_finite=False)
            return
        else:
            found.quality = quality = Quality()
            totals = self._totals(targets, rows, predictions)
            quality.sealed = self._metrics(totals)
            if self._task == "masks":
                quality.class_ious = class_ious(totals.tolist())
                guesses = np.full((len(rows), 1, 1), totals.sum(axis=1).argmax())
                self._note_small_masks(quality, targets, predictions.shape[1:])
            else:
                training = self._served.labels[: self._served.training_size]
                guesses = np.broadcast_to(training.mean(axis=0).ravel(), predictions.shape)
            quality.guessing = self._metrics(self._totals(targets, rows, guesses))
        for function in self._own_metrics:
            sides = zip(*self._pairs(targets, rows, predictions), strict=True)
            found.own_metrics[own_key(function)] = _own(function, *map(_stacked, sides))

    def _note_small_masks(self, quality: Quality, targets: Targets, size: tuple[int, ...]) -> None:
        masks = [targets[row] for row in range(min(len(targets), TRIED_SMALL))]
        if any(mask.size > math.prod(size) for mask in masks):
            rows, shrunk = (
                np.arange(len(masks)),
                np.stack([resize_mask(mask, size) for mask in masks]),
            )
            shrunk[shrunk == VOID] = 0
            quality.small_size = list(size)
            quality.at_best = self._metrics(self._totals(targets, rows, shrunk))

    def score_served(self, found: Examination, reply: Reply, predictions: np.ndarray) -> None:
        """After the sealed images. Only served ones are ever shown."""
        rows = np.array(reply.rows, int)
        if not self.accepts(predictions, len(rows)) or rows.max() >= len(self._served.images):
            return
        is_test, targets = rows >= self._served.training_size, self._served.targets
        if self._task == "classes":
            labels = self._served.labels[rows]
            wrong = np.flatnonzero(labels != predictions)
            found.served_test_accuracy = 1 - len(wrong) / len(labels)
            found.mistakes = [
                Mistake(
                    png=as_png(self._picture(rows[at])),
                    actual=labels[at],
                    predicted=predictions[at],
                    veil=reply.veils.get(rows[at], ""),
                    is_activity=reply.veils_are_activity,
                )
                for at in wrong[shown_mistakes(len(wrong))]
            ]
        elif (quality := found.quality) and np.isfinite(predictions).all():
            if not is_test.all():
                totals = self._totals(targets, rows[~is_test], predictions[~is_test])
                quality.training = self._metrics(totals)
            quality.examples_from = "test" if is_test.any() else "training"
            shown = is_test if is_test.any() else ~is_test
            quality.examples = list(self._examples(rows[shown], predictions[shown]))

    def _pairs(
        self, targets: Targets, rows: np.ndarray, predictions: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each image's target, and its prediction in the same shape."""
        for row, predicted in zip(rows, predictions, strict=True):
            actual = targets[row]
            if self._task == "masks":
                yield actual, resize_mask(predicted, actual.shape)
            else:
                yield actual, np.reshape(predicted, actual.shape)

    def _confusion(self, actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        count = len(self._dataset.classes)
        cells = actual.astype(int) * count + predicted.astype(int)
        return np.bincount(cells, minlength=count * count).reshape(count, count)

    def _totals(self, targets: Targets, rows: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """The confusion matrix of all pixels, or the error of each number."""
        pairs = self._pairs(targets, rows, predictions)
        if self._task == "numbers":
            return np.array([predicted.astype(float) - actual for actual, predicted in pairs])
        return np.asarray(
            sum(self._confusion(a[a != VOID], predicted[a != VOID]) for a, predicted in pairs)
        )

    def _metrics(self, totals: np.ndarray) -> dict[str, float]:
        if self._task == "masks":
            return shares_of(totals.tolist()) if totals.any() else {}
        return {"mae": float(np.abs(totals).mean()), "rmse": math.sqrt(np.square(totals).mean())}

    def _examples(self, rows: np.ndarray, predictions: np.ndarray) -> Iterator[Example]:
        targets = self._served.targets
        scores: dict[int, float] = {}
        for at in range(len(rows)):
            metrics = self._metrics(self._totals(targets, rows[[at]], predictions[[at]]))
            scores |= {at: metrics[USUAL_METRIC[self._task]]} if metrics else {}
        worst_first = sorted(scores, key=scores.__getitem__, reverse=self._task == "numbers")
        worst, others = worst_first[:EXAMPLES], worst_first[EXAMPLES:]
        for at in [*others[len(others) // 2 :][:EXAMPLES], *worst]:
            picture, pair = self._picture(rows[at]), (targets[rows[at]], predictions[at])
            example = Example(png=as_png(picture), score=scores[at], is_worst=at in worst)
            if self._task == "masks":
                example.overlays = [as_png(_coloured(mask, picture.size)) for mask in pair]
            else:
                example.actual, example.predicted = (x.ravel()[:MOST_SHOWN].tolist() for x in pair)
                example.points = _as_points(self._served, pair)
            yield example

    def _picture(self, row: int) -> Image.Image:
        picture = Image.fromarray(self._served.images.image(row))
        picture.thumbnail((LONGEST_SIDE[self._task],) * 2)
        return picture


def _as_points(served: Served, pair: tuple[np.ndarray, np.ndarray]) -> list[list[float]]:
    """Each keypoint's actual x and y, then its predicted ones, as shares of the image's sides.

    Targets are keypoints if they have the shape (points, 2), and lie in the image.
    """
    labels, sides = served.labels, np.array(served.images.size[::-1])
    if labels.ndim != 3 or labels.shape[2] != 2 or labels.shape[1] > MOST_SHOWN:
        return []
    low, high = np.quantile(labels.reshape(-1, 2), [0.01, 0.99], axis=0)
    if low.min() < 0 or (high > sides).any():
        return []
    centre, scale = (0, 1) if high.max() <= 1 else (0.5, sides)
    return list(np.hstack([(each.reshape(-1, 2) + centre) / scale for each in pair]).tolist())


def _coloured(mask: np.ndarray, size: tuple[int, int]) -> Image.Image:
    """Clear for the first class, which is usually the background, and for unlabelled pixels."""
    colours = [bytes.fromhex(f"{colour[1:]}b0") for colour in CLASS_COLOURS]
    palette = [bytes(4), *(colours[at % len(colours)] for at in range(VOID - 1)), bytes(4)]
    table = np.frombuffer(b"".join(palette), np.uint8).reshape(-1, 4)
    return Image.fromarray(table[resize_mask(mask, size[::-1])])


def _stacked(arrays: tuple[np.ndarray, ...]) -> Any:
    is_regular = len({array.shape for array in arrays}) == 1
    return np.stack(arrays) if is_regular else list(map(np.array, arrays))


def _own(function: OwnMetric, actual: Any, predicted: Any) -> float | str:
    try:
        with np.errstate(all="ignore"):
            value = float(function(actual, predicted))
    except Exception as error:  # its message could quote sealed targets
        frames, file = traceback.extract_tb(error.__traceback__), inspect.getfile(function)
        if lines := [frame.lineno for frame in frames if frame.filename == file]:
            return f"it raised {type(error).__name__} in line {lines[-1]}"
        return "it must take `actual` and `predicted`, and return one number"
    return value if math.isfinite(value) else f"it returned {value}"
