"""The taps for Keras' own loaders: `PyDataset`, and what ImageDataGenerator gives."""

import copy
from typing import Any

import keras
import numpy as np

from cnngrader.confined.keras import private
from cnngrader.confined.keras.augmenters import steps_of
from cnngrader.confined.measure.augmentation import measure_augmentation
from cnngrader.confined.measure.samples import (
    LOOKED_UP,
    Reservoir,
    capacity,
    checksums,
    split_batch,
    spread,
)
from cnngrader.confined.notebook.feeds import SAME_IMAGES, Images, Tap
from cnngrader.confined.notebook.randomness import random_state_kept
from cnngrader.records.evidence import Augmentation, Feed

LARGEST_EPOCH = 2 * 10**8  # values: a larger one is not read to see whether it repeats
EPOCHS_COMPARED = 6  # a loader that flips the whole set on one coin passes them all once in 64


class PyDatasetTap(Tap):
    _has_changed = False  # since training, as when its augmentation was switched off

    @property
    def batches(self) -> int | None:
        count: int | None = self.source.num_batches
        return count

    def tapped(self) -> Any:
        return _Listener(self.source, self.reservoir, 1 if self.in_order else self.source.workers)

    def count(self, steps: int | None) -> int | None:
        if not self.batches:
            return None
        last = min(steps or self.batches, self.batches) - 1
        full, final = (len(split_batch(self.source[index])[0]) for index in (0, last))
        return full * last + final

    def redraw(self, wanted: int) -> Reservoir:
        if self._has_changed:
            return self.reservoir
        reservoir = Reservoir(wanted)
        for index in spread(self.batches or 1_000, 1_000):
            if not reservoir.full:
                reservoir.offer(self.source[int(index)])
        return reservoir

    def repeats(self) -> bool:
        def draw(batches: int) -> list[int]:
            return [
                mark for at in range(batches) for mark in checksums(split_batch(self.source[at])[0])
            ]

        count = self.batches or 0
        if not 0 < count * split_batch(self.source[0])[0].size <= LARGEST_EPOCH:
            return False
        some = min(count, 4)
        if draw(some) != draw(some):
            return False
        epoch = set(draw(count))

        def in_epoch(marks: list[int]) -> bool:
            return bool(np.mean([mark in epoch for mark in marks]) > SAME_IMAGES)

        def next_epoch() -> list[int]:
            self.source.on_epoch_end()
            self.source.on_epoch_begin()
            return draw(some)

        self._has_changed = not in_epoch(checksums(self.reservoir.sample()[0]))
        # It may still augment the whole set between epochs.
        return not self._has_changed and all(in_epoch(next_epoch()) for _ in range(EPOCHS_COMPARED))

    def source_now(self) -> Images | None:
        """A hand-written loader usually keeps the array that it augments."""
        size = self.reservoir.batch_size or 0
        held = [
            value
            for value in vars(self.source).values()
            if isinstance(value, np.ndarray) and value.ndim == 4
        ]
        if len(held) != 1 or abs(len(held[0]) - (self.batches or 0) * size) >= size:
            return None
        rows = spread(len(held[0]), capacity(min(self.wanted, LOOKED_UP), held[0][0]))
        labels = [
            value[rows]
            for value in vars(self.source).values()
            if isinstance(value, np.ndarray)
            and value.ndim < 3
            and value.shape[:1] == held[0].shape[:1]
            if value.max() < len(value) - 1  # not a list of positions
        ]
        return held[0][rows], labels[0] if len(labels) == 1 else None


class _Listener(keras.utils.PyDataset):
    def __init__(self, source: Any, reservoir: Reservoir, workers: int) -> None:
        super().__init__(workers, source.use_multiprocessing and workers > 1, source.max_queue_size)
        self._source = source
        self._reservoir = reservoir

    def __getitem__(self, index: int) -> Any:
        batch = self._source[index]
        self._reservoir.offer(batch)
        return batch

    @property
    def num_batches(self) -> Any:
        return self._source.num_batches

    def on_epoch_begin(self) -> None:
        self._source.on_epoch_begin()

    def on_epoch_end(self) -> None:
        self._source.on_epoch_end()


class FlowTap(PyDatasetTap):
    """For what ImageDataGenerator's `flow` methods return."""

    def describe(self) -> Feed:
        return Feed(kind="image-generator", size=self.source.n)

    def repeats(self) -> bool:
        return False  # what it does is measured instead

    def source_now(self) -> Images:
        return self._plain(min(self.wanted, LOOKED_UP), standardize=True)

    def inspect_augmenter(self) -> tuple[None, Augmentation | None]:
        generator = self.source.image_data_generator
        images, labels = self._plain(8, standardize=False)
        return None, measure_augmentation(
            lambda batch: np.stack([generator.random_transform(image.copy()) for image in batch]),
            images,
            labels,
            steps_of([generator]),
        )

    def _plain(self, wanted: int, *, standardize: bool) -> Images:
        flow = copy.copy(self.source)
        flow.save_to_dir = None
        generator = flow.image_data_generator = copy.copy(flow.image_data_generator)
        generator.get_random_transform = lambda *_: {}
        if not standardize:
            generator.standardize = lambda image: image
        with random_state_kept():
            first, _ = split_batch(private.rows_of(flow, np.zeros(1, int)))
            return split_batch(private.rows_of(flow, spread(flow.n, capacity(wanted, first[0]))))
