"""Keeps a sample of each source of images that a model is given."""

import gc
import hashlib
import math
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import GeneratorType
from typing import Any

import numpy as np

from cnngrader.common.phrases import last_line
from cnngrader.confined.exporting import message_of
from cnngrader.confined.measure.samples import (
    TRAINING_SAMPLE,
    Reservoir,
    capacity,
    row_weights,
    save_sample,
    split_batch,
    spread,
)
from cnngrader.confined.notebook.journal import Journal
from cnngrader.confined.notebook.randomness import seed_everything
from cnngrader.records.evidence import MAX_FEEDS, Augmentation, Feed

OTHER_SAMPLE = 1_024
AUGMENTED_SAMPLE = 512
SAME_IMAGES = 0.85  # of a pass was in the last one, allowing for a dropped last batch
KEPT_FOR_TRAINING = 16  # feeds, whatever the number of evaluations
Images = tuple[np.ndarray, np.ndarray | None]  # and their labels


class Tap:
    """Listens to a stream of batches. This one is for a generator, which can only be read once.

    A tap draws nothing itself while the notebook runs, so it consumes no iterator, fills no cache
    and shifts no random number. It may draw more once the last cell has ended.
    """

    may_redraw = True  # False where the student's loop changes the batches that it gives
    measure_loop: Callable[[], Augmentation | None] | None = None  # what such a loop does to them
    in_order = False  # batches are made one at a time, since workers race for random numbers

    def __init__(self, source: Any, wanted: int) -> None:
        self.source = source
        self.wanted = wanted
        self.reservoir = Reservoir(wanted)

    def describe(self) -> Feed:
        return Feed(kind="generator")

    @property
    def batches(self) -> int | None:
        return None

    def tapped(self) -> Any:
        def listen() -> Iterator[Any]:
            for batch in self.source:
                self.reservoir.offer(batch)
                yield batch

        return listen()

    def close(self) -> None:
        self.reservoir.open = False

    def source_now(self) -> Images | None:
        """Images before augmentation, where they can be read without side effects."""
        return None

    def count(self, steps: int | None) -> int | None:
        return None

    def redraw(self, wanted: int) -> Reservoir:
        """After the last cell: a fuller sample, for when training was too short to give one."""
        return self.reservoir

    def repeats(self) -> bool:
        """After the last cell: whether every epoch is seen to give the same images."""
        return False

    def inspect_augmenter(self) -> tuple[Images | None, Augmentation | None]:
        """After the last cell: images before augmentation, and what is then done to them."""
        return None, None


class FeedWatch:
    def __init__(self, journal: Journal) -> None:
        self.kinds: dict[type, type[Tap]] = {GeneratorType: Tap}  # a framework adds its own
        self._taps: dict[int | None, Tap] = {}
        self._journal = journal
        self._known: dict[object, int] = {}
        self._finished: set[int] = set()

    def is_stream(self, source: Any) -> bool:
        return isinstance(source, tuple(self.kinds))

    def tap(self, source: Any, wanted: int) -> Tap:
        tap = next(self.kinds[of] for of in type(source).__mro__ if of in self.kinds)(
            source, wanted
        )
        tap.in_order = self._journal.seen.device == "CPU"
        return tap

    def adopt(self, tap: Tap, feed: Feed, *, training: bool) -> int | None:
        """Record a feed whose sample a loop has gathered."""
        if not self._has_room(training):
            return None
        index = self._add(object(), feed)
        self._taps[index] = tap
        self.settle(index)
        return index

    def _has_room(self, training: bool) -> bool:
        return len(self._journal.seen.feeds) < MAX_FEEDS - (0 if training else KEPT_FOR_TRAINING)

    def watch(
        self, x: Any, y: Any, *, training: bool = False, weights: Any = None
    ) -> tuple[int | None, Any]:
        """The feed's position, and what to give the framework in place of `x`."""
        room = self._has_room(training)
        wanted = TRAINING_SAMPLE if training else OTHER_SAMPLE
        with self._journal.watching("a model's input"):
            if not self.is_stream(x):
                return self._arrays(x, y, weights, wanted, room), x
            if id(x) not in self._known and room:
                tap = self.tap(x, wanted)
                self._taps[self._add(id(x), tap.describe())] = tap
            if (index := self._known.get(id(x))) is not None:
                if index not in self._taps:  # it was let go
                    self._taps[index] = self.tap(x, wanted)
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
        if self.is_stream(x):
            return tap.count(steps) if (tap := self._taps.get(index)) else None
        return len(x) if getattr(x, "ndim", 0) and not steps else None

    def glance(self, index: int | None) -> None:
        """Read one batch of a stream that is not going to be read."""
        if (tap := self._taps.get(index)) and not len(tap.reservoir):
            with suppress(Exception):  # the fit is failing anyway
                tap.reservoir.offer(next(iter(tap.source)))

    def close(self, index: int | None) -> None:
        """Stop listening to a stream that has been through once."""
        if (tap := self._taps.get(index)) and len(tap.reservoir):
            tap.close()

    def settle(self, index: int | None) -> None:
        """Save a stream's sample, once it has been read from."""
        tap = self._taps.get(index)
        if index is None or not tap or self._journal.files.sample(index).exists():
            return
        with self._journal.watching("a model's input"):
            tap.close()
            self._save_stream(index, tap)
            if tap.batches != 0 and (source := tap.source_now()):
                save_sample(self._journal.files.source(index), *source)

    def finish(self) -> None:
        for index in sorted(each for each in self._taps if each is not None):
            seed_everything(0)  # what is measured must not depend on what the notebook drew
            self._finish(index)

    def let_go(self) -> None:
        """In a frugal run, finish with the streams that have been read, so they can be freed."""
        if not self._journal.plan.frugal:
            return
        for index in sorted(each for each in self._taps if each is not None):
            if self._journal.files.sample(index).exists():
                self._finish(index)
                source = self._taps.pop(index).source
                if id(source) in self._known:  # or another stream could be taken for it
                    weakref.finalize(source, self._known.pop, id(source), None)
        gc.collect()

    def _finish(self, index: int) -> None:
        tap, feed = self._taps[index], self._journal.seen.feeds[index]
        if feed.size == 0 or index in self._finished:
            return
        self._finished.add(index)
        # By now the notebook may have deleted a file or a variable that the stream needs.
        with self._drawing("what an input pipeline does"):
            source, effect = tap.inspect_augmenter()
            feed.augmentation = effect or (tap.measure_loop() if tap.measure_loop else None)
            if source:
                save_sample(self._journal.files.source(index), *source)
        if not tap.may_redraw:
            return
        if any(fit.training == index for fit in self._journal.seen.fits):
            with suppress(Exception):
                feed.repeats |= tap.repeats()
        with self._drawing("more of an input pipeline"):
            # A cut run measures no training accuracy, and a source says what a stream holds.
            few = self._journal.was_cut and self._journal.files.source(index).exists()
            wanted = min(tap.wanted, AUGMENTED_SAMPLE) if few else tap.wanted
            enough = min(feed.size or wanted, wanted) * 0.9
            if not tap.reservoir.full and len(tap.reservoir) < enough:
                tap.reservoir = max(tap.reservoir, tap.redraw(wanted), key=len)
                self._save_stream(index, tap)

    @contextmanager
    def _drawing(self, what: str) -> Iterator[None]:
        """A pipeline that failed in the notebook fails here too, which is no fault of ours."""
        with self._journal.saving(what):
            try:
                yield
            except Exception as error:
                said = last_line(message_of(error))
                if not said or all(said not in each.message for each in self._journal.seen.errors):
                    raise

    def _arrays(self, x: Any, y: Any, weights: Any, wanted: int, room: bool) -> int | None:
        try:
            images, labels = split_batch((x, y))
            rows = spread(len(images), capacity(wanted, images[0], labels))
            labels = None if labels is None else labels[rows].astype("float32")
            weights = row_weights(weights)
            weights = None if weights is None else weights[rows]
            glimpse = images[rows[:: len(rows) // 64 + 1]].astype("float32")
        except (TypeError, ValueError, IndexError):  # the framework will say what is wrong with it
            return None
        parts = (part.tobytes() for part in (glimpse, labels, weights) if part is not None)
        digest = hashlib.blake2b(b"".join(parts))
        key = images.shape, len(rows), digest.digest()
        if key not in self._known and room:
            index = self._add(key, Feed(kind="arrays", size=len(images)))
            self._save(index, images[rows], labels, weights)
        return self._known.get(key)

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
