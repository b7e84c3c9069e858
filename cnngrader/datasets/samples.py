"""Decodes photos and CIFAR-10's batches into samples, and splits those into served and sealed."""

import hashlib
import io
import os
import pickle
from collections import Counter, defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from cnngrader.common.errors import UserError
from cnngrader.datasets.catalogue import Source
from cnngrader.datasets.images import SIDE, Labelled, Pixels
from cnngrader.datasets.layout import Classes, File
from cnngrader.records.tasks import TaskName

SEALED_SHARE_OF_TEST = 0.5
SEALED_SHARE_WITHOUT_TEST = 0.15

LONGEST_SIDE = 1_024  # pixels: every run gets a copy, and no course network needs more
FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}
# Any other metadata may give away the class or location, or hold a rotation that loaders ignore.
HARMLESS_METADATA = ("jfif", "dpi", "progress", "adobe")
UNDECODABLE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)
CIFAR_BATCHES = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]


@dataclass(slots=True)
class Sample:
    label: int  # 0 where the target is no class
    thumbnail: Pixels
    digest: bytes  # of the content alone, so that sorting by it reveals nothing of the labels
    file: Path | None = None  # in a folder set, the image's temporary file
    place: str = ""  # in a folder set, its path in the served tree
    target: NDArray[Any] | None = None  # in an array set, its numbers or its mask
    mask: Path | None = None  # in a folder set, its mask's temporary file


@dataclass
class Split:
    """A data set, ready to be written."""

    name: str
    source: Source
    training: list[Sample]
    test: list[Sample]
    sealed: list[Sample]
    copy_name: str = ""  # says in each result which copy it was measured on
    official_test_split: bool = False
    stand_in: bool = False
    left_out: int = 0
    notes: list[str] = field(default_factory=list)  # what was changed on the way in


def digest_of(content: bytes | memoryview) -> bytes:
    return hashlib.sha256(content).digest()


def from_arrays(arrays: Labelled, task: TaskName = "classes") -> list[Sample]:
    images, labels = np.ascontiguousarray(arrays[0]), arrays[1]
    if task != "classes":
        return [
            Sample(0, image, digest_of(image.data), target=target)
            for image, target in zip(images, labels, strict=True)
        ]
    return [
        Sample(label, image, digest_of(image.data))
        for image, label in zip(images, labels.ravel().tolist(), strict=True)
    ]


def shuffled(samples: Iterable[Sample]) -> list[Sample]:
    """The same order on every machine, whatever the files are called."""
    return sorted(samples, key=lambda sample: sample.digest)


def seal(
    parts: list[list[Sample]], source: Source
) -> tuple[list[Sample], list[Sample], list[Sample]]:
    """Seal a share of each class of the last part. Return the training, test and sealed images."""
    *earlier, last = parts
    share = SEALED_SHARE_OF_TEST if earlier else SEALED_SHARE_WITHOUT_TEST
    elsewhere = {sample.digest for part in earlier for sample in part}
    labels = defaultdict(set)
    for sample in last:
        labels[sample.digest].add(sample.label)
    candidates = defaultdict(list)
    for sample in shuffled({sample.digest: sample for sample in last}.values()):
        if sample.digest not in elsewhere and len(labels[sample.digest]) == 1:
            candidates[sample.label].append(sample)

    sizes = Counter(label for found in labels.values() for label in found)
    sealed = []
    for label, name in enumerate(map(repr, source.classes) if source.task == "classes" else ["it"]):
        if sizes[label] < 2 or not candidates[label]:
            images = "test images that are not also training images" if earlier else "images"
            raise UserError(f"{name} has too few different, readable {images}")
        sealed += candidates[label][: max(1, round(share * sizes[label]))]

    withheld = {sample.digest for sample in sealed}
    kept = [sample for sample in last if sample.digest not in withheld]
    if source.filler:
        step = -1 if source.filler == "mirror images" else 1
        filler = (kept[index % len(kept)] for index in range(len(last) - len(kept)))
        kept = kept + [replace(sample, thumbnail=sample.thumbnail[:, ::step]) for sample in filler]
    training, *tests = *earlier, kept
    return training, [sample for part in tests for sample in part], sealed


def from_parts(name: str, source: Source, parts: list[list[Sample]]) -> Split:
    return Split(name, source, *seal(parts, source), official_test_split=len(parts) > 1)


def decode(part: str, classes: Classes, source: Source, scratch: Path) -> list[Sample]:
    """The readable images of one part, shuffled."""
    order = source.classes
    files = [(label, file) for label, name in enumerate(order) for file in classes[name]]
    if source.kind == "arrays":  # Decoding such small images holds the GIL: threads would not help.
        return shuffled(filter(None, (_small(*each, source.image_shape) for each in files)))

    temporary = Path(mkdtemp(dir=scratch))
    taken: set[str] = set()
    places = [place_of(PurePosixPath(part, order[label]), file, taken) for label, file in files]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = pool.map(
            lambda index: photo(*files[index], places[index], temporary / str(index)),
            range(len(files)),
        )
        return shuffled(filter(None, found))


def place_of(folder: PurePosixPath, file: File, taken: set[str]) -> PurePosixPath:
    """A path that every Keras loader accepts, and that no other image has on any file system."""
    name = PurePosixPath(file.path[-1])
    suffix = name.suffix.lower() if name.suffix.lower() in FORMATS else ".jpg"
    place = folder / (name.stem + suffix)
    if str(place).casefold() in taken:
        place = folder / f"{name.stem}~{len(taken)}{suffix}"
    taken.add(str(place).casefold())
    return place


def _small(label: int, file: File, shape: tuple[int, ...]) -> Sample | None:
    content = file.read()
    try:
        image = Image.open(io.BytesIO(content))
        if image.size != (shape[1], shape[0]):
            raise UserError(
                f"{file.path[-1]!r} is {image.width}x{image.height}, not {shape[1]}x{shape[0]}"
            )
        pixels = np.asarray(_rgb(image).convert("RGB" if shape[2:] else "L"))
        return Sample(label, pixels, digest_of(content))
    except UNDECODABLE:
        return None


def photo(label: int, file: File, place: PurePosixPath, temporary: Path) -> Sample | None:
    content = original = file.read()
    try:
        image: Image.Image = Image.open(io.BytesIO(content))
        if not _is_clean(image, FORMATS[place.suffix]):
            content = _cleaned(image, FORMATS[place.suffix])
            image = Image.open(io.BytesIO(content))
        thumbnail = np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BOX))
    except UNDECODABLE:
        return None
    temporary.write_bytes(content)
    return Sample(label, thumbnail, digest_of(original), temporary, str(place))


def _is_clean(image: Image.Image, file_format: str) -> bool:
    if (image.format, image.mode) != (file_format, "RGB") or max(image.size) > LONGEST_SIDE:
        return False
    image.load()  # A PNG may keep its metadata after its pixels.
    return all(str(key).startswith(HARMLESS_METADATA) for key in image.info)


def _cleaned(image: Image.Image, file_format: str) -> bytes:
    scale = min(1, LONGEST_SIDE / max(image.size))
    image.draft("RGB", (max(1, int(image.width * scale)), max(1, int(image.height * scale))))
    image = _rgb(ImageOps.exif_transpose(image))
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    image.info = {}
    content = io.BytesIO()
    image.save(content, file_format, quality=95, compress_level=1)
    return content.getvalue()


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # `convert` would clip these to white.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def cifar_batches(files: list[File]) -> list[list[Sample]] | None:
    """The training and test images in their official order, if `files` are CIFAR-10's pickles."""
    by_name = {file.path[-1]: file for file in files if file.path}
    if not by_name.keys() >= set(CIFAR_BATCHES):
        return None
    *training, test = (_batch(by_name[name]) for name in CIFAR_BATCHES)
    return [[sample for batch in training for sample in batch], test]


def _batch(file: File) -> list[Sample]:
    content = file.read()
    try:
        batch = _ArraysOnly(io.BytesIO(content), encoding="latin1").load()
        images = batch["data"].reshape(-1, 3, SIDE, SIDE).transpose(0, 2, 3, 1)
        return from_arrays((np.ascontiguousarray(images, np.uint8), np.array(batch["labels"])))
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise UserError(f"{file.path[-1]!r} is not a CIFAR-10 batch ({error})") from error


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module in ("numpy.core.multiarray", "numpy._core.multiarray") and name == "_reconstruct":
            return np.empty(0).__reduce__()[0]
        if module == "numpy" and name in ("ndarray", "dtype"):
            return getattr(np, name)
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}")
