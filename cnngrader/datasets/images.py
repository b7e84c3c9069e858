"""Read-only views of stored images. Preloaded beside students' code: NumPy and Pillow only."""

import json
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Kind = Literal["arrays", "folder"]
Pixels = NDArray[np.uint8]
Labels = NDArray[np.int64]
Labelled = tuple[Pixels, NDArray[np.uint8]]
Arrays = tuple[Labelled, Labelled]

SIDE = 32  # of a thumbnail, and of every image in an array set
THUMBNAILS = "thumbnails.npy"
FILES = "files.json"
LABELS = "labels.npy"
DESCRIPTION = "description.json"


class ImageSet:
    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        self.thumbnails: Pixels = np.asarray(np.load(self.folder / THUMBNAILS, mmap_mode="r"))

    def __len__(self) -> int:
        return len(self.thumbnails)

    @cached_property
    def files(self) -> list[str]:
        """Each image's path within `folder`. An array set has none."""
        return list(json.loads((self.folder / FILES).read_bytes()))

    def image(self, index: int) -> Pixels:
        """The image in RGB, at its own size."""
        if not self.files:
            return np.array(self.thumbnails[index])
        return _decoded(self.folder / self.files[index]).copy()


@lru_cache(maxsize=64)  # a few images are tried with every way of resizing
def _decoded(path: Path) -> Pixels:
    with Image.open(path) as image:
        return np.asarray(image)


class Served:
    """What a notebook may see: the training images, then the served test images."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        description = json.loads((self.folder / DESCRIPTION).read_bytes())
        self.name: str = description["name"]
        self.kind: Kind = description["kind"]
        self.classes: list[str] = description["classes"]
        self.training_size: int = description["training_size"]
        self.archive_names: list[str] = description["archive_names"]
        # What a folder set's archive unpacks to.
        self.tree: Path = self.folder / "tree" / description["tree_name"]
        self.images = ImageSet(self.folder)
        self.labels: Labels = np.load(self.folder / LABELS)

    def arrays(self) -> Arrays:
        """What `load_data` returns. Kernels share the pages that they do not write to."""
        if self.kind != "arrays":
            raise ValueError(f"`{self.name}` is a folder of images, so it does not load as arrays.")
        x = np.asarray(np.load(self.folder / THUMBNAILS, mmap_mode="c"))
        y = self.labels.astype(np.uint8)[:, None]
        cut = self.training_size
        return (x[:cut], y[:cut]), (x[cut:], y[cut:])
