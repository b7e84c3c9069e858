"""Keeps a sample of each source of images that a model is given."""

import hashlib
import math
import types
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import keras
import numpy as np

from cnngrader.confined.keras.augmenters import AugmenterWatch
from cnngrader.confined.keras.samples import capacity, row_weights, save_sample, split_batch, spread
from cnngrader.confined.keras.taps import FlowTap, PyDatasetTap, Tap
from cnngrader.confined.notebook.journal import Journal
from cnngrader.confined.notebook.randomness import seed_everything
from cnngrader.records.evidence import MAX_FEEDS, Feed

TRAINING_SAMPLE = 4_096  # enough to measure training accuracy to half a point
OTHER_SAMPLE = 1_024
AUGMENTED_SAMPLE = 512

_TAPS: list[tuple[type, type[Tap]]] = [
    (keras.utils.PyDataset, PyDatasetTap),
    (types.GeneratorType, Tap),
]
if find_spec("tensorflow"):
    import tensorflow as tf

    from cnngrader.confined.keras.pipelines import PipelineTap

    _TAPS.append((tf.data.Dataset, PipelineTap))


def is_stream(source: Any) -> bool:
    return isinstance(source, tuple(kind for kind, _ in _TAPS))


class FeedWatch:
    def __init__(self, journal: Journal, augmenters: AugmenterWatch) -> None:
        self._taps: dict[int | None, Tap] = {}
        self._journal = journal
        self._augmenters = augmenters
        self._known: dict[object, int] = {}

    def watch(
        self, x: Any, y: Any, *, training: bool = False, weights: Any = None
    ) -> tuple[int | None, Any]:
        """The feed's position, and what to give Keras in place of `x`."""
        # Some room is kept for training, whatever the number of evaluations.
        room = len(self._journal.seen.feeds) < MAX_FEEDS - (0 if training else 16)
        wanted = TRAINING_SAMPLE if training else OTHER_SAMPLE
        with self._journal.watching("a model's input"):
            if not is_stream(x):
                return self._arrays(x, y, weights, wanted, room), x
            if id(x) not in self._known and room:
                self._stream(x, wanted)
            if (index := self._known.get(id(x))) is not None:
                if training:
                    self._augmenters.trained_with(self._journal.seen.feeds[index], x)
                return index, self._taps[index].tapped()
        return None, x

    def batches(self, index: int | None, batch_size: int) -> int | None:
        """The number of batches in one pass, where it is known."""
        if tap := self._taps.get(index):
            return tap.batches
        size = None if index is None else self._journal.seen.feeds[index].size
        return math.ceil(size / batch_size) if size else None

    def batch_size(self, index: int | None) -> int | None:
        return tap.reservoir.batch_size if (tap := self._taps.get(index)) else None

    def stated_batch_size(self, index: int | None) -> Any:
        """What a loader says, before any batch has been seen."""
        return getattr(tap.source, "batch_size", None) if (tap := self._taps.get(index)) else None

    def count(self, x: Any, index: int | None, steps: int | None) -> int | None:
        """The exact number of images. It may read a stream, so it is for cut runs only."""
        if is_stream(x):
            return tap.count(steps) if (tap := self._taps.get(index)) else None
        return len(x) if getattr(x, "ndim", 0) and not steps else None

    def glance(self, index: int | None) -> None:
        """Read one batch of a stream that Keras is not going to read."""
        if (tap := self._taps.get(index)) and not len(tap.reservoir):
            with suppress(Exception):  # the fit is failing anyway
                tap.reservoir.offer(next(iter(tap.source)))

    def close(self, index: int | None) -> None:
        """Stop listening to a stream that has been through once."""
        if (tap := self._taps.get(index)) and len(tap.reservoir):
            tap.close()

    def settle(self, index: int | None) -> None:
        """Save a stream's sample, once Keras has read from it."""
        tap = self._taps.get(index)
        if index is None or not tap or self._journal.files.sample(index).exists():
            return
        with self._journal.watching("a model's input"):
            tap.close()
            self._save_stream(index, tap)
            if tap.batches != 0 and (source := tap.source_now()):
                save_sample(self._journal.files.source(index), *source)

    def finish(self) -> None:
        for index, feed in enumerate(self._journal.seen.feeds):
            if not (tap := self._taps.get(index)) or feed.size == 0:
                continue
            seed_everything(0)  # what is measured must not depend on what the notebook drew
            # By now the notebook may have deleted a file or a variable that the stream needs.
            with self._journal.saving("what an input pipeline does"):
                source, feed.augmentation = tap.inspect_augmenter()
                if source:
                    save_sample(self._journal.files.source(index), *source)
            if any(fit.training == index for fit in self._journal.seen.fits):
                with suppress(Exception):
                    feed.repeats = tap.repeats()
            with self._journal.saving("more of an input pipeline"):
                # A cut run measures no training accuracy, and a source says what a stream holds.
                few = self._journal.was_cut and self._journal.files.source(index).exists()
                wanted = min(tap.wanted, AUGMENTED_SAMPLE) if few else tap.wanted
                enough = min(feed.size or wanted, wanted) * 0.9
                if not tap.reservoir.full and len(tap.reservoir) < enough:
                    tap.reservoir = max(tap.reservoir, tap.redraw(wanted), key=len)
                    self._save_stream(index, tap)

    def _arrays(self, x: Any, y: Any, weights: Any, wanted: int, room: bool) -> int | None:
        try:
            images, labels = split_batch((x, y))
            rows = spread(len(images), capacity(wanted, images[0]))
            labels = None if labels is None else labels[rows].astype("float32")
            weights = row_weights(weights)
            weights = None if weights is None else weights[rows]
            glimpse = images[rows[:: len(rows) // 64 + 1]].astype("float32")
        except (TypeError, ValueError, IndexError):  # Keras will say what is wrong with it
            return None
        parts = (part.tobytes() for part in (glimpse, labels, weights) if part is not None)
        digest = hashlib.blake2b(b"".join(parts))
        key = images.shape, len(rows), digest.digest()
        if key not in self._known and room:
            index = self._add(key, Feed(kind="arrays", size=len(images)))
            self._save(index, images[rows], labels, weights)
        return self._known.get(key)

    def _stream(self, source: Any, wanted: int) -> None:
        kind = next(tap for base, tap in _TAPS if isinstance(source, base))
        tap = (FlowTap if hasattr(source, "image_data_generator") else kind)(source, wanted)
        tap.in_order = self._journal.seen.device == "CPU"
        self._taps[self._add(id(source), tap.describe())] = tap

    def _add(self, key: object, feed: Feed) -> int:
        self._known[key] = len(self._journal.seen.feeds)
        self._journal.seen.feeds.append(feed)
        return self._known[key]

    def _save_stream(self, index: int, tap: Tap) -> None:
        feed = self._journal.seen.feeds[index]
        if len(tap.reservoir):
            self._save(index, *tap.reservoir.sample(), tap.reservoir.weights())
            if tap.batches and tap.reservoir.batch_size:
                feed.size = feed.size or tap.batches * tap.reservoir.batch_size

    def _save(
        self, index: int, images: np.ndarray, labels: np.ndarray | None, weights: np.ndarray | None
    ) -> None:
        feed = self._journal.seen.feeds[index]
        feed.image_shape = list(images.shape[1:9])
        if labels is not None:
            feed.label_width = labels[0].size
            feed.labels = "one-hot" if feed.label_width > 1 else "sparse"
        save_sample(self._journal.files.sample(index), images, labels, weights)
