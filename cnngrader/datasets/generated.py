"""Data sets that need no download: `patterns` and `scenes`, and stand-ins for the public sets."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from cnngrader.datasets import importing, patterns, scenes
from cnngrader.datasets.catalogue import SOURCES, Source
from cnngrader.datasets.images import SIDE, Arrays, Labelled, Pixels
from cnngrader.datasets.layout import File
from cnngrader.datasets.samples import Split, from_arrays, from_parts

PHOTO_SIZES = [(80, 60), (60, 80), (72, 64)]  # Real photos differ in size, so code must resize.


@dataclass(frozen=True)
class Generated:
    source: Source
    revision: int
    served: Callable[[], Arrays]
    draw: Callable[[int, Sequence[int]], Labelled]  # that many images, from a seed
    sealed_size: int

    @property
    def copy_name(self) -> str:
        return f"generated, revision {self.revision}"

    def split(self, name: str, secret: bytes) -> Split:
        parts = *self.served(), self.draw(self.sealed_size, list(secret))
        training, test, sealed = (from_arrays(part, self.source.task) for part in parts)
        return Split(
            name, self.source, training, test, sealed, self.copy_name, official_test_split=True
        )


GENERATED = {
    "patterns": Generated(
        Source("arrays", patterns.CLASSES),
        patterns.REVISION,
        patterns.served,
        patterns.draw,
        patterns.SEALED_SIZE,
    ),
    "scenes": Generated(
        Source("arrays", scenes.CLASSES, task="masks", target_shape=(SIDE, SIDE)),
        scenes.REVISION,
        scenes.served,
        scenes.draw,
        scenes.SEALED_SIZE,
    ),
}


def stand_in_set(name: str, scratch: Path) -> Split:
    source = SOURCES[name]
    random = np.random.RandomState(0)
    drawn = {part: _draw(size, len(source.classes), random) for part, size in source.sizes.items()}
    if source.kind == "arrays":
        parts = [(_cut_to(images, source.image_shape), labels) for images, labels in drawn.values()]
        split = from_parts(name, source, list(map(from_arrays, parts)))
    else:
        files = [
            File(
                (source.tree_name, *filter(None, [part]), source.classes[label], f"{index}.jpg"),
                partial(_jpeg, images[index], PHOTO_SIZES[index % len(PHOTO_SIZES)]),
            )
            for part, (images, labels) in drawn.items()
            for index, label in enumerate(labels)
        ]
        split = importing.from_files(name, files, scratch)
    return replace(split, copy_name="generated stand-in", stand_in=True)


def _draw(count: int, classes: int, random: np.random.RandomState) -> Labelled:
    """A few noisy shapes, reused for speed. A random background makes each image unique."""
    stock_labels = np.arange(50 * classes) % classes
    stock = (96 * patterns.masks(stock_labels, random)[..., None]).astype(np.uint8)
    stock = stock + random.randint(0, 32, (len(stock), SIDE, SIDE, 3), dtype=np.uint8)
    chosen = random.permutation(count) % len(stock)
    patches = random.randint(0, 130, (count, 8, 8, 3), dtype=np.uint8)
    images = stock[chosen]
    rows = images.reshape(count, 8, SIDE // 8, SIDE, 3)
    rows += patches.repeat(SIDE // 8, axis=2)[:, :, None]
    return images, stock_labels[chosen].astype(np.uint8)


def _cut_to(images: Pixels, shape: tuple[int, ...]) -> Pixels:
    cut = images[:, : shape[0], : shape[1]]
    return cut if shape[2:] else cut[..., 0]


def _jpeg(pixels: Pixels, size: tuple[int, int]) -> bytes:
    content = io.BytesIO()
    Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR).save(content, "JPEG")
    return content.getvalue()
