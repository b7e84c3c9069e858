"""Cuts `fit`, `evaluate` and `predict` to a few steps, keeping the shapes that later code needs."""

import inspect
import traceback
from collections import Counter
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from cnngrader.confined.notebook.feeds import FeedWatch
from cnngrader.confined.notebook.training import QUICK_STEPS
from cnngrader.records.evidence import MAX_EPOCHS, Fit

STEPS_IMAGES = 256  # large batches get fewer steps
IMAGES = 96
SPARE = 8  # times the images of those steps are kept, which leaves enough after a validation split
REPEATS = 3  # of one call in a loop; later rounds reuse the last outcome
Arguments = dict[str, Any]


def whole(number: Any) -> int | None:
    return int(number) if isinstance(number, int | np.integer) and 0 < number < 10**12 else None


class Cutter:
    def __init__(self, feeds: FeedWatch) -> None:
        self._feeds = feeds
        self._rounds: Counter[object] = Counter()
        self._outcomes: dict[object, Any] = {}

    def once_more(self, kind: object, call: Callable[[], Any]) -> tuple[Any, bool]:
        """A call's outcome and True, or late in a loop its last outcome and False."""
        stack = traceback.walk_stack(inspect.currentframe())
        place = kind, tuple((frame.f_code.co_filename, line) for frame, line in stack)
        if self._rounds[place] >= REPEATS:
            return self._outcomes[place], False
        self._outcomes[place] = call()
        self._rounds[place] += 1
        return self._outcomes[place], True

    def shorten_fit(self, record: Fit, arguments: Arguments) -> None:
        record.ending = "quick"
        arguments["epochs"] = min(arguments["epochs"], arguments["initial_epoch"] + 1)
        arguments["validation_freq"] = 1
        self.shorten(arguments, "steps_per_epoch", record.training)
        self.shorten(arguments, "validation_steps", record.validation)
        if isinstance(held_out := arguments["validation_data"], tuple | list):
            size = arguments["validation_batch_size"] or arguments["batch_size"]
            arguments["validation_data"] = tuple(_thinned([*held_out], size))

    def shorten(self, arguments: Arguments, steps: str, feed: int | None) -> None:
        asked = arguments[steps]
        # Given steps and no batch size, Keras would spread a whole array over those few steps.
        arguments["batch_size"] = arguments["batch_size"] or 32
        # A value that Keras refuses, such as a float, is left for it to refuse.
        if asked is None or whole(asked):
            size = whole(self._feeds.stated_batch_size(feed) or arguments["batch_size"]) or 1
            few = min(QUICK_STEPS, max(1, STEPS_IMAGES // size))
            arguments[steps] = min(few, asked or few, self._feeds.batches(feed, size) or few)
            names = [name for name in ("x", "y", "sample_weight") if name in arguments]
            arguments.update(zip(names, _thinned([arguments[n] for n in names], size), strict=True))

    def predict(
        self, predict: Callable[..., Any], model: Any, arguments: Arguments, feed: int | None
    ) -> Any:
        """Predict on a few images, and repeat the answers to the full length."""
        size = self._feeds.count(arguments["x"], feed, whole(arguments["steps"]))
        if not size:
            return predict(model, **arguments)
        if self._feeds.is_stream(arguments["x"]):
            self.shorten(arguments, "steps", feed)
        else:
            arguments["x"] = arguments["x"][:IMAGES]
        few, _ = self.once_more(id(model), lambda: predict(model, **arguments))
        return keras.tree.map_structure(lambda rows: rows[np.arange(size) % len(rows)], few)


def _thinned(arrays: list[Any], batch_size: Any) -> list[Any]:
    """Keras would copy every row for the sake of a few steps. What it may refuse is left whole."""
    given = [each for each in arrays if each is not None]
    if not given or any(type(each) is not np.ndarray or not each.ndim for each in given):
        return arrays
    if len({len(each) for each in given}) > 1 or not whole(batch_size):
        return arrays
    every = max(1, len(given[0]) // (SPARE * max(STEPS_IMAGES, batch_size)))
    return [each if each is None else each[::every] for each in arrays]


def pad(history: Any, first_epoch: int, epochs: int) -> None:
    """Give a cut history its full length, since notebooks plot it against `range(epochs)`."""
    history.epoch = list(range(first_epoch, epochs)[-MAX_EPOCHS:])
    for curve in history.history.values():
        curve += curve[-1:] * (len(history.epoch) - len(curve))
