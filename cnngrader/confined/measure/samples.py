"""A bounded, even sample of the images that pass by: the probe saves it, the examiner reads it."""

import math
import random
import threading
import zipfile
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from cnngrader.confined.exporting import replacing

TRAINING_SAMPLE = 4_096  # enough to measure training accuracy to half a point
MAX_BYTES = 64 * 2**20
MIN_IMAGES = 64
LOOKED_UP = 2_048  # of a sample's images, among the served ones


def split_batch(batch: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """The images and labels of a batch, be it a tuple, a list or the images alone."""
    images, labels = (*batch, None)[:2] if isinstance(batch, tuple | list) else (batch, None)
    return to_array(images), None if labels is None else to_array(labels)


def to_array(value: Any) -> np.ndarray:
    if isinstance(value, dict):
        return to_array(next(iter(value.values())))
    if isinstance(value, tuple | list) and len(value) <= 4 and np.ndim(value[0]):
        return to_array(value[0])  # the first of a model's inputs or outputs
    return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)


def classes_in(targets: np.ndarray) -> np.ndarray:
    """Targets, read as one class for each image."""
    rows = np.nan_to_num(targets.reshape(len(targets), -1), posinf=-1, neginf=-1)
    return np.asarray(rows.argmax(axis=1) if rows.shape[1] > 1 else rows[:, 0].round(), int)


def checksums(images: np.ndarray) -> list[int]:
    return [zlib.crc32(image.tobytes()) for image in images]


def capacity(wanted: int, image: np.ndarray, labels: np.ndarray | None = None) -> int:
    """`labels` are those of a batch. One-hot masks can be far larger than their images."""
    size = max(1, image.size, 0 if labels is None else math.prod(labels.shape[1:]))
    return min(wanted, max(MIN_IMAGES, MAX_BYTES // (4 * size)))


def spread(total: int, count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(total)[:count]


def row_weights(sample_weight: Any) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = to_array(sample_weight)
    return np.asarray(weights.reshape(len(weights), -1).mean(axis=1), "float32")


def save_sample(
    path: Path, images: np.ndarray, labels: np.ndarray | None, weights: np.ndarray | None = None
) -> None:
    arrays = {"images": images, "labels": labels, "weights": weights}
    with replacing(path) as draft:
        np.savez(
            draft,
            allow_pickle=False,
            **{key: np.asarray(a, "float32") for key, a in arrays.items() if a is not None},
        )


@dataclass
class Sample:
    inputs: np.ndarray
    targets: np.ndarray | None  # as the model was given them
    weights: np.ndarray | None = None

    @cached_property
    def labels(self) -> np.ndarray | None:
        return None if self.targets is None else classes_in(self.targets)

    def thinned(self, most: int) -> "Sample":
        rows = np.s_[:: -(-len(self.inputs) // most)]
        return Sample(self.inputs[rows], None if self.targets is None else self.targets[rows])

    @classmethod
    def load(cls, path: Path) -> Self | None:
        try:
            with np.load(path) as saved:
                inputs = np.nan_to_num(saved["images"].astype("float32"), posinf=1e18, neginf=-1e18)
                targets = saved.get("labels")
                if targets is not None and targets.shape[:1] != inputs.shape[:1]:
                    targets = targets.reshape(len(inputs), -1)
                weights = saved["weights"].reshape(len(inputs)) if "weights" in saved else None
        except (OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile):
            return None
        return cls(inputs, targets, weights) if inputs.size else None


class Reservoir:
    """Whole batches, each as likely to be kept as any other. It has its own random numbers."""

    def __init__(self, wanted: int) -> None:
        self.open = True
        self.batch_size: int | None = None
        self._wanted = wanted
        self._batches: list[tuple[np.ndarray, np.ndarray | None]] = []
        self._weights: list[np.ndarray] = []
        self._offered = self._images = 0
        self._random = random.Random(0)
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return self._images

    @property
    def full(self) -> bool:
        return bool(self._batches) and len(self) >= self._capacity()

    def offer(self, batch: Any) -> None:
        if not self.open:
            return
        with self._lock:
            self._offered += 1
            slot = self._random.randrange(self._offered) if self.full else len(self._batches)
            if slot < len(self._batches) or not self.full:
                try:
                    images, labels = split_batch(batch)
                    self.batch_size = max(self.batch_size or 0, len(images))
                    images[0]
                    is_weighted = isinstance(batch, tuple | list) and len(batch) > 2
                    weights = row_weights(batch[2] if is_weighted else None)
                except (
                    Exception
                ):  # the framework will tell the student what is wrong with this batch
                    return
                kept = images.copy(), None if labels is None else labels.copy()
                self._images += len(images) - sum(
                    len(old) for old, _ in self._batches[slot : slot + 1]
                )
                self._batches[slot : slot + 1] = [kept]
                self._weights[slot : slot + 1] = [
                    np.ones(len(images)) if weights is None else weights
                ]

    def sample(self) -> tuple[np.ndarray, np.ndarray | None]:
        with self._lock:
            images = np.concatenate([images for images, _ in self._batches])
            labels = [labels for _, labels in self._batches if labels is not None]
        rows = self._rows()
        return images[rows], np.concatenate(labels)[rows] if labels else None

    def weights(self) -> np.ndarray:
        """How much each image of the sample counts in training."""
        return np.asarray(np.concatenate(self._weights)[self._rows()])

    def _rows(self) -> np.ndarray:
        return np.sort(spread(len(self), self._capacity()))

    def _capacity(self) -> int:
        images, labels = self._batches[0]
        return capacity(self._wanted, images[0], labels)
