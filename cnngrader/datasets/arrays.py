"""Reads a data set from an `.npz` or from IDX files, and works out what its targets are."""

import gzip
import math
import re
import struct
import zipfile
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np
from numpy.typing import NDArray

from cnngrader.common.errors import UserError
from cnngrader.datasets import masks
from cnngrader.datasets.catalogue import Source
from cnngrader.datasets.images import Labelled, Pixels
from cnngrader.datasets.layout import DAMAGED, File, listed
from cnngrader.datasets.samples import LONGEST_SIDE
from cnngrader.records.tasks import TaskName

Array = NDArray[Any]
Named = dict[str, Array]

SHORTEST_SIDE = 8  # pixels: smaller images cannot be told apart once they are fed to a model
MOST_CLASSES = 1_000
MOST_NUMBERS = 1_000  # for one image
MOST_BYTES = 8 * 2**30  # of an unpacked `.npz`, which is read into memory
KEYS = ("x_train", "y_train", "x_test", "y_test")
_IDX = re.compile(r"(?:.*[-_])?(train|t10k|test)[-_](images|labels)[-.]idx[13]-ubyte(\.gz)?")


def is_npz(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() == ".npz"


def read_npz(path: Path) -> Named:
    """Its arrays, under names in lower case."""
    if not zipfile.is_zipfile(path):
        raise UserError("it is not a complete .npz. Write it with `numpy.savez`")
    try:
        with np.load(path) as saved:
            if sum(member.file_size for member in saved.zip.infolist()) > MOST_BYTES:
                raise UserError(f"it unpacks to more than {MOST_BYTES // 2**30} GB")
            names = {name.lower(): name for name in saved}
            if missing := [key for key in KEYS[:2] if key not in names]:
                raise UserError(
                    f"it has no {missing[0]}, only {listed(saved)}. Save it with "
                    "`numpy.savez(file, x_train=..., y_train=...)`, and any x_test and y_test"
                )
            if others := names.keys() - {*KEYS, "classes", "task"}:
                raise UserError(
                    f"it also holds {listed(others)}, which notebooks would not get. Keep only "
                    "x_train, y_train, x_test, y_test and classes"
                )
            return {key: _array(saved, name) for key, name in names.items()}
    except (*DAMAGED, ValueError, MemoryError, RuntimeError) as error:
        raise UserError(f"it is damaged or incomplete ({error})") from error


def _array(saved: Any, name: str) -> Array:
    try:
        return np.asarray(saved[name])
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise UserError(
            f"{name} holds Python objects, and not an array of one shape. Give all images one "
            "size, and text the type `str`. Object detection and captioning, whose targets differ "
            "in length, cannot be graded"
        ) from None


def read_idx(files: list[File]) -> Named | None:
    """The arrays, if these are files in the format of MNIST, zipped or not."""
    found: dict[str, list[File]] = {}
    for file in files:
        if file.path and (match := _IDX.fullmatch(file.path[-1])):
            part = "train" if match[1] == "train" else "test"
            key = f"x_{part}" if match[2] == "images" else f"y_{part}"
            found.setdefault(key, []).append(file)
    if found and len(found) < len(KEYS):
        raise UserError("it needs four IDX files: the images and labels, for training and test")
    arrays: Named = {}
    for key, (first, *others) in found.items():
        arrays[key] = _idx(first)
        for other in others:  # torchvision keeps each one both zipped and not
            if not np.array_equal(arrays[key], _idx(other)):
                paths = "/".join(first.path), "/".join(other.path)
                raise UserError(f"it holds more than one data set, in {listed(paths)}")
    return arrays or None


def _idx(file: File) -> Array:
    try:
        content = gzip.decompress(file.read()) if file.path[-1].endswith(".gz") else file.read()
        kind, axes = struct.unpack_from(">HB", content, 1)
        if kind != 8:
            raise ValueError("its values are not bytes")
        shape = struct.unpack_from(f">{axes}I", content, 4)
        return np.frombuffer(content, np.uint8, offset=4 + 4 * axes).reshape(shape)
    except (*DAMAGED, gzip.BadGzipFile, struct.error, ValueError) as error:
        raise UserError(f"{file.path[-1]!r} is not a complete IDX file ({error})") from error


def interpret(given: Named, task: TaskName | None) -> tuple[Source, list[Labelled], list[str]]:
    """The set's description, its training and any test part, and what was changed on the way."""
    if ("x_test" in given) != ("y_test" in given):
        raise UserError("it needs both x_test and y_test, or neither")
    sizes = _sizes(given)
    notes: list[str] = []
    images = _images(_joined(given, "x", sizes), notes)
    targets = _joined(given, "y", sizes)
    if images.shape[1:3] == targets.shape[2:] and targets.ndim == 4:
        targets = np.moveaxis(targets, 1, -1)
    task = task or _stated_task(given) or _task_of(targets, images.shape[1:3])
    shape = targets.shape[1:]
    classes: list[str] = []
    if task == "numbers":
        targets = _numbers(targets, images.shape[1:3])
    else:
        if _is_one_hot(targets, 4 if task == "masks" else 2):
            targets, shape = targets.argmax(axis=-1), shape[:-1]
            notes.append("One-hot targets are stored as class numbers.")
        if task == "masks":
            targets, classes = _masks(targets, images.shape[1:3], notes)
        else:
            targets, classes = _classes(targets)
        if "classes" in given:
            classes = masks.named(classes, list(map(_text, given["classes"].ravel())))
    source = Source("arrays", classes, task=task, image_shape=images.shape[1:], target_shape=shape)
    cuts = np.cumsum(list(sizes.values()))[:-1]
    parts = list(zip(np.split(images, cuts), np.split(targets, cuts), strict=True))
    if task == "classes" and (unseen := set(targets.tolist()) - set(parts[0][1].tolist())):
        raise UserError(f"no training image is of the class {classes[min(unseen)]!r}")
    return source, parts, notes


def _sizes(given: Named) -> dict[str, int]:
    sizes = {}
    for part in ("train", "test") if "x_test" in given else ("train",):
        images, targets = (given[f"{kind}_{part}"].shape[:1] or (0,) for kind in "xy")
        if images != targets:
            raise UserError(f"x_{part} has {images[0]:,} rows, and y_{part} has {targets[0]:,}")
        if images[0]:
            sizes[part] = images[0]
    if "train" not in sizes:
        raise UserError("x_train is empty")
    return sizes


def _joined(given: Named, kind: str, parts: dict[str, int]) -> Array:
    training, *others = arrays = [given[f"{kind}_{part}"] for part in parts]
    for test in others:
        if test.shape[1:] != training.shape[1:]:
            raise UserError(
                f"{kind}_train has the shape {training.shape}, but {kind}_test has {test.shape}"
            )
        # Floats from 0 to 1 would turn black beside bytes, and numbers into text beside text.
        kinds = {"i" if each.dtype.kind == "u" else each.dtype.kind for each in arrays}
        if len(kinds) > 1:
            raise UserError(f"{kind}_train holds {training.dtype}, but {kind}_test {test.dtype}")
    return np.concatenate(arrays)


def _is_whole(values: Array) -> bool:
    return values.dtype.kind in "biu" or bool(
        values.dtype.kind == "f" and np.isfinite(values).all() and (values == values.round()).all()
    )


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _images(images: Array, notes: list[str]) -> Pixels:
    if images.ndim == 4 and images.shape[1] in (1, 3) and images.shape[3] >= SHORTEST_SIDE:
        images = np.moveaxis(images, 1, -1)
        notes.append("The images are stored with their channels last.")
    if images.ndim not in (3, 4) or images.shape[3:] not in ((), (1,), (3,)):
        others = {2: "Reshape flattened images", 5: "Video and volumes cannot be graded"}
        raise UserError(
            f"each image has the shape {images.shape[1:]}, and not (height, width) or (height, "
            f"width, 1 or 3). {others.get(images.ndim, 'Only grey and RGB images can be graded')}"
        )
    if not SHORTEST_SIDE <= min(images.shape[1:3]) <= max(images.shape[1:3]) <= LONGEST_SIDE:
        raise UserError(
            f"its images are {images.shape[2]}x{images.shape[1]}, and a side must have from "
            f"{SHORTEST_SIDE} to {LONGEST_SIDE:,} pixels"
        )
    if images.dtype.kind not in "biuf" or not np.isfinite([images.min(), images.max()]).all():
        raise UserError("some of its pixels are not numbers")
    low, high = float(images.min()), float(images.max())
    if images.dtype.kind in "bf" and low >= 0 and high <= 1:
        notes.append("Pixels from 0 to 1 are stored as whole numbers from 0 to 255.")
        return np.asarray((images * np.float32(255)).round(), np.uint8)
    if low < 0 or high > 255 or not _is_whole(images):
        raise UserError(
            f"its pixels run from {low:.4g} to {high:.4g}. Save them as uint8, from 0 to 255, and "
            "leave any scaling to the notebook"
        )
    return images.astype(np.uint8, copy=False)


def _stated_task(given: Named) -> TaskName | None:
    if "task" not in given:
        return None
    if (task := _text(given["task"])) not in get_args(TaskName):
        raise UserError(f"its task is {task[:40]!r}, and not one of {listed(get_args(TaskName))}")
    return cast(TaskName, task)


def _is_one_hot(targets: Array, axes: int) -> bool:
    return bool(
        targets.ndim == axes
        and targets.shape[-1] > 1
        and _is_binary(targets)
        and (targets.sum(axis=-1) == 1).all()
    )


def _is_binary(values: Array) -> bool:
    return _is_whole(values) and bool(values.min() >= 0 and values.max() <= 1)


def _is_picture(targets: Array, size: tuple[int, ...]) -> bool:
    return targets.shape[1:3] == size or (targets.ndim > 2 and min(targets.shape[1:3]) >= 8)


def _task_of(targets: Array, size: tuple[int, ...]) -> TaskName:
    if _is_picture(targets, size):
        return "masks"
    if targets.dtype.kind in "SU" or _is_one_hot(targets, 2):
        return "classes"
    if targets.size == len(targets) and _is_whole(targets):
        values = np.unique(targets)
        if targets.dtype.kind != "f" and (values[0], values[-1]) == (0, len(values) - 1):
            return "classes"
        raise UserError(
            f"its targets are {len(values):,} whole numbers from {values[0]:g} to {values[-1]:g}. "
            "Say what they stand for, with `--task classes` or `--task numbers`"
        )
    if targets.ndim == 2 and _is_binary(targets):
        raise UserError("an image may have several labels, and multi-label tasks cannot be graded")
    if targets.ndim == 3 and targets.shape[1] > 1 and targets.shape[2] in (4, 5, 6):
        raise UserError(
            "its targets look like several boxes for each image, and object detection cannot be "
            "graded. If they are numbers in a fixed order, add `--task numbers`"
        )
    return "numbers"


def _numbers(targets: Array, size: tuple[int, ...]) -> Array:
    if _is_picture(targets, size):
        raise UserError(masks.PICTURES)
    if targets.dtype.kind not in "biuf":
        raise UserError("its targets are not numbers")
    if not 0 < math.prod(targets.shape[1:]) <= MOST_NUMBERS:
        raise UserError(f"an image must have from 1 to {MOST_NUMBERS:,} numbers")
    with np.errstate(over="ignore"):
        numbers = targets.astype(np.float32)
    if len(gaps := np.flatnonzero(~np.isfinite(numbers.reshape(len(numbers), -1)).all(axis=1))):
        raise UserError(
            f"{len(gaps):,} of its targets hold NaN or infinity, first in row {gaps[0]}. Leave "
            "those images out"
        )
    if not np.ptp(numbers, axis=0).any():
        raise UserError("all of its images have the same target")
    return numbers


def _classes(targets: Array) -> tuple[Array, list[str]]:
    is_text = targets.dtype.kind in "SU"
    if targets.size != len(targets) or not (is_text or _is_whole(targets)):
        raise UserError("classes need one whole number or name for each image")
    values, labels = np.unique(targets.ravel(), return_inverse=True)
    if is_text and 2 * len(values) > len(targets):
        raise UserError("most images have a text of their own, and captioning cannot be graded")
    if not 2 <= len(values) <= MOST_CLASSES:
        raise UserError(
            f"it needs from 2 to {MOST_CLASSES:,} classes, and has {len(values):,}. For "
            "regression, add `--task numbers`"
        )
    return labels, [_text(value) if is_text else str(int(value)) for value in values]


def _masks(targets: Array, size: tuple[int, ...], notes: list[str]) -> tuple[Array, list[str]]:
    if not _is_picture(targets, size):
        raise UserError(f"each target has the shape {targets.shape[1:]}, which is not a mask's")
    if targets.shape[3:] not in ((), (1,)) and _is_binary(targets):
        raise UserError("a pixel may have several labels or none. Save its one class as a number")
    if not _is_whole(targets) or targets.shape[3:] not in ((), (1,)):
        raise UserError(masks.PICTURES)
    if targets.shape[1:3] != size:
        raise UserError(f"its images have the size {size}, but its masks {targets.shape[1:3]}")
    targets = targets.reshape(len(targets), *size)
    numbering = masks.Numbering(set(map(int, np.unique(targets))))
    notes += numbering.notes
    return np.stack(list(map(numbering.apply, targets))), numbering.classes
