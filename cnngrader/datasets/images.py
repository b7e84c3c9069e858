"""Read-only views of stored images. Preloaded beside students' code: NumPy and Pillow only."""

import base64
import io
import json
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

if TYPE_CHECKING:
    from cnngrader.records.tasks import TaskName

Kind = Literal["arrays", "folder"]
Pixels = NDArray[np.uint8]
Labels = NDArray[np.int64]
Labelled = tuple[Pixels, NDArray[Any]]
Arrays = tuple[Labelled, Labelled]

SIDE = 32  # of a photograph's thumbnail
VOID = 255  # in a mask, a pixel that belongs to no class and is not scored
THUMBNAILS = "thumbnails.npy"  # an array set's images are their own, at any size, grey or RGB
FILES = "files.json"
LABELS = "labels.npy"  # each image's class, numbers or mask
MASKS = "masks.json"  # in a folder set of masks, the file of each
DESCRIPTION = "description.json"


class ImageSet:
    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        stored = np.asarray(np.load(self.folder / THUMBNAILS, mmap_mode="r"))
        self.stored: Pixels = stored  # as notebooks get them: grey ones may have no channel axis
        self.thumbnails: Pixels = stored.reshape(*stored.shape[:3], -1)
        self.size: tuple[int, int] = stored.shape[1], stored.shape[2]
        self.is_grey = self.thumbnails.shape[3] == 1

    def __len__(self) -> int:
        return len(self.thumbnails)

    @cached_property
    def files(self) -> list[str]:
        """Each image's path within `folder`. An array set has none."""
        return list(json.loads((self.folder / FILES).read_bytes()))

    def size_of(self, index: int) -> tuple[int, int]:
        """The image's own height and width."""
        if not self.files:
            return self.size
        with Image.open(self.folder / self.files[index]) as image:
            return image.height, image.width

    def image(self, index: int) -> Pixels:
        """The image in RGB, at its own size."""
        if not self.files:
            return np.array(as_rgb(self.thumbnails[index]))
        return _decoded(self.folder / self.files[index]).copy()


def as_rgb(pixels: NDArray[Any]) -> NDArray[Any]:
    return pixels.repeat(3, axis=-1) if pixels.shape[-1] == 1 else pixels


def as_png(picture: Image.Image | Pixels) -> str:
    """In base64, for a report."""
    file = io.BytesIO()
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def resize_mask(mask: NDArray[Any], size: Sequence[int]) -> NDArray[Any]:
    """To a height and width. Each pixel takes the class that lies under its centre."""
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for old, new in zip(mask.shape, size, strict=True)
    )
    return np.asarray(mask[rows][:, columns])


class Targets:
    """The class, the numbers or the mask of each image. A folder set's masks differ in size."""

    def __init__(self, folder: Path) -> None:
        self._array = np.load(folder / LABELS, mmap_mode="r")
        listed = json.loads((folder / MASKS).read_bytes()) if (folder / MASKS).exists() else []
        self._files = [folder / name for name in listed]

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, index: int) -> NDArray[Any]:
        return _decoded(self._files[index]) if self._files else np.asarray(self._array[index])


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
        self.task: TaskName = description.get("task", "classes")
        self.classes: list[str] = description["classes"]
        # Of one image's target, as notebooks get it.
        self._target_shape: list[int] = description.get("target_shape", [1])
        self.training_size: int = description["training_size"]
        self.archive_names: list[str] = description["archive_names"]
        # What a folder set's archive unpacks to.
        self.tree: Path = self.folder / "tree" / description["tree_name"]
        self.images = ImageSet(self.folder)
        self.labels: Labels = np.asarray(np.load(self.folder / LABELS, mmap_mode="r"))

    @cached_property
    def targets(self) -> Targets:
        return Targets(self.folder)

    def arrays(self) -> Arrays:
        """What `load_data` returns. Kernels share the pages that they do not write to."""
        if self.kind != "arrays":
            raise ValueError(f"`{self.name}` is a folder of images, so it does not load as arrays.")
        x = np.asarray(np.load(self.folder / THUMBNAILS, mmap_mode="c"))
        y = np.array(self.labels).reshape(len(x), *self._target_shape)
        if self.task == "classes" and len(self.classes) <= 256:
            y = y.astype(np.uint8)
        cut = self.training_size
        return (x[:cut], y[:cut]), (x[cut:], y[cut:])

    def save_arrays(self, file: Path) -> None:
        """As an `.npz` that `cnngrader data add` reads as the same task."""
        (x_train, y_train), (x_test, y_test) = self.arrays()
        arrays: dict[str, Any] = {"x_train": x_train, "y_train": y_train, "task": self.task}
        arrays |= {"x_test": x_test, "y_test": y_test} if len(x_test) else {}
        arrays |= {"classes": self.classes} if self.classes else {}
        file.parent.mkdir(parents=True, exist_ok=True)
        np.savez(file, **arrays)
