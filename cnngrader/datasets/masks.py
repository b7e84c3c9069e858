"""Reads a folder of images beside a folder of masks, and numbers the classes in masks."""

import io
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from cnngrader.common.errors import UserError
from cnngrader.common.phrases import some_of
from cnngrader.datasets.catalogue import Source
from cnngrader.datasets.images import VOID, resize_mask
from cnngrader.datasets.layout import IMAGE, PART, PART_ORDER, File
from cnngrader.datasets.samples import (
    UNDECODABLE,
    Sample,
    Split,
    from_parts,
    photo,
    place_of,
    shuffled,
)

MOST_CLASSES = 64  # with more values, masks are pictures, or were blurred
SAME_PROPORTIONS = 0.02  # between an image and its mask, one of which may have been resized
CLASSES_FILE = "classes.txt"
PICTURES = (
    "its targets are pictures, and not a class for each pixel. Image-to-image tasks, such as "
    "denoising or depth, cannot be graded"
)
COLOUR = 1 << 24  # added to a colour's 24 bits, which sets it apart from any grey level
_PART = r"(?:(?P<part>train|val|test)[a-z]*[-_ ])?"
_IMAGES = re.compile(rf"{_PART}(jpeg)?(images?|imgs?)", re.IGNORECASE)
_MASKS = re.compile(
    rf"{_PART}(masks?|labels?|annotations?|trimaps?|segmentations?(class)?|gt|ground[-_ ]?truth)",
    re.IGNORECASE,
)
_TAG = r"(image|img|mask|label|seg|segmentation|gt)"
_TAGS = re.compile(rf"^{_TAG}[-_ ]?(?=\d)|[-_ .]{_TAG}$")
_PART_FOLDERS = {"": "", "train": "train", "val": "validation", "test": "test"}


class Numbering:
    """Numbers from 0 for the values that masks hold, in their order."""

    def __init__(self, values: set[int]) -> None:
        others = sorted(values - {VOID})
        # 255 is a class beside 0 alone, or as the top of a scale such as 0, 128, 255.
        has_void = VOID in values and len(others) > 1 and others[-1] < MOST_CLASSES
        self._values = others if has_void else sorted(values)
        if len(self._values) > MOST_CLASSES:
            raise UserError(
                f"its masks hold more than {MOST_CLASSES} values. Save them as PNG, resized "
                "without smoothing. Image-to-image tasks, such as denoising or depth, cannot be "
                "graded"
            )
        if len(self._values) < 2:
            raise UserError("all of its masks hold one and the same value")
        if self._values[0] < 0:
            raise UserError(f"its masks hold {self._values[0]}. Give unlabelled pixels {VOID}")
        self.classes = [
            f"#{value - COLOUR:06x}" if value >= COLOUR else str(value) for value in self._values
        ]
        self.notes = [f"Pixels of {VOID} count as unlabelled, and are not scored."] * has_void
        if self._values != list(range(len(self._values))):
            changes = some_of(f"{name} as {at}" for at, name in enumerate(self.classes))
            self.notes.append(f"Masks are stored as class numbers: {changes}.")

    def apply(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        numbers = np.searchsorted(self._values, values)
        return np.where(numbers < len(self._values), numbers, VOID).astype(np.uint8)


def named(classes: list[str], names: list[str]) -> list[str]:
    if len(names) != len(classes) or len(set(names)) < len(names):
        raise UserError(
            f"it has {len(classes)} classes ({some_of(classes)}), and needs a different name for "
            f"each, but gives {some_of(map(repr, names)) or 'none'}"
        )
    return [name[:200] for name in names]


@dataclass
class Pairs:
    parts: dict[str, list[tuple[File, File]]]  # each image and its mask; training first
    unpaired: int
    names: File | None


def find_pairs(files: list[File], *, is_required: bool) -> Pairs | None:
    """None unless a folder of images has a folder of masks beside it."""
    pictures = [file for file in files if file.path and IMAGE.fullmatch(file.path[-1])]
    parents = [
        {
            path[:at]
            for path in {file.path[:-1] for file in pictures}
            for at, folder in enumerate(path)
            if pattern.fullmatch(folder)
        }
        for pattern in (_IMAGES, _MASKS)
    ]
    if not (shared := parents[0] & parents[1]):
        if is_required:
            raise UserError("it needs a folder `images` with a folder `masks` beside it")
        return None
    images, masks = (_by_name(pictures, shared, pattern) for pattern in (_IMAGES, _MASKS))
    parts = defaultdict(list)
    for key in sorted(images.keys() & masks.keys()):
        parts[key[0]].append((images[key], masks[key]))
    if not parts:
        raise UserError(
            "no mask has the name of an image, as masks/7.png has for images/7.jpg. A mask for "
            "each object, as in instance segmentation, cannot be graded. If the folders are "
            "classes, add `--task classes`"
        )
    if len(parts) == 1:
        parts = defaultdict(list, {"": parts.popitem()[1]})
    elif "" in parts or "train" not in parts:
        raise UserError("it needs a train folder, and all images in that, validation or test")
    ordered = {part: parts[part] for part in ("", *PART_ORDER) if part in parts}
    names = next((file for file in files if file.path[-1:] == (CLASSES_FILE,)), None)
    return Pairs(ordered, len(pictures) - 2 * sum(map(len, parts.values())), names)


def _by_name(
    files: list[File], parents: set[tuple[str, ...]], pattern: re.Pattern[str]
) -> dict[tuple[str, ...], File]:
    """The files in folders of that kind, by what an image and its mask share: first, their part."""
    found: dict[tuple[str, ...], File] = {}
    for file in files:
        folders = file.path[:-1]
        if not any(
            folders[:at] in parents and pattern.fullmatch(each) for at, each in enumerate(folders)
        ):
            continue
        part, others = "", []
        for folder in folders:
            if match := PART.fullmatch(folder) or pattern.fullmatch(folder):
                part = (match[1] or part).lower()
            elif not _IMAGES.fullmatch(folder) and not _MASKS.fullmatch(folder):
                others.append(folder)
        key = part, *others, _TAGS.sub("", file.path[-1].rpartition(".")[0].lower())
        if key in found:
            paths = " and ".join(repr("/".join(each.path[-2:])) for each in (found[key], file))
            raise UserError(f"{paths} have the same name, so masks cannot be paired with images")
        found[key] = file
    return found


def read(name: str, pairs: Pairs, archive_names: list[str], scratch: Path) -> Split:
    numbering = Numbering(_values_in(mask for part in pairs.parts.values() for _, mask in part))
    classes = numbering.classes
    if pairs.names:
        try:
            lines = pairs.names.read().decode("utf-8-sig").splitlines()
        except UnicodeDecodeError:
            raise UserError(f"{CLASSES_FILE} is not UTF-8 text. Save it as that") from None
        classes = named(classes, [line.strip() for line in lines if line.strip()])
    parts = [_decode(part, files, numbering, scratch) for part, files in pairs.parts.items()]
    if not parts[0]:
        raise UserError("no training image can be read together with its mask")
    source = Source("folder", classes, name, archive_names, task="masks")
    unread = sum(map(len, pairs.parts.values())) - sum(map(len, parts))
    split = from_parts(name, source, parts)
    return replace(split, left_out=pairs.unpaired + 2 * unread, notes=numbering.notes)


def place_beside(image: str) -> str:
    """Where the mask of a served image lies."""
    path = PurePosixPath(image)
    return str(path.parent.with_name("masks") / f"{path.stem}.png")


def _values_in(masks: Iterable[File]) -> set[int]:
    values: set[int] = set()
    colours: dict[int, list[int]] = {}
    for mask in masks:
        if (pixels := _values(mask)) is None:
            continue
        values.update(used := np.unique(pixels).tolist())
        # A program that shrinks PNGs gives each file a palette of its own.
        palette = Image.open(io.BytesIO(mask.read())).getpalette() or []
        for index in used if palette else ():
            if colours.setdefault(index, colour := palette[3 * index :][:3]) != colour:
                raise UserError(f"{mask.path[-1]!r} has another palette. Save the masks in RGB")
        if len(values) > MOST_CLASSES + 1:  # it is going to be refused
            break
    return values


def _values(mask: File) -> NDArray[np.int64] | None:
    """Each pixel's grey level, palette index or colour."""
    try:
        if (opened := Image.open(io.BytesIO(mask.read()))).format == "JPEG":
            raise UserError(
                f"{mask.path[-1]!r} is a JPEG, which blurs a mask's classes. Round its values to "
                "those of the classes, and save it as a PNG"
            )
        image = ImageOps.exif_transpose(opened)
        if len(image.getbands()) == 1:
            values = np.asarray(image.convert("L") if image.mode == "1" else image)
            if values.dtype.kind == "f" and (values != values.round()).any():
                raise UserError(PICTURES)
            return values.astype(np.int64)
        colours = np.asarray(image.convert("RGBA")).astype(np.int64)
    except UNDECODABLE:
        return None
    if (colours[..., 3] < 255).any():  # what lies under a transparent pixel could be anything
        raise UserError(f"{mask.path[-1]!r} is partly transparent. Save masks in grey or RGB")
    red, green, blue = np.moveaxis(colours[..., :3], -1, 0)
    is_grey = (red == green) & (red == blue)
    return np.asarray(np.where(is_grey, red, COLOUR + (red << 16 | green << 8 | blue)))


def _decode(
    part: str, files: list[tuple[File, File]], numbering: Numbering, scratch: Path
) -> list[Sample]:
    """The readable pairs of one part, shuffled."""
    temporary, samples = Path(mkdtemp(dir=scratch)), []
    stems: set[str] = set()
    for index, (image, mask) in enumerate(files):
        place = place_of(PurePosixPath(_PART_FOLDERS[part], "images"), image, set())
        if place.stem.casefold() in stems:  # its mask is named by the stem alone
            place = place.with_stem(f"{place.stem}~{index}")
        stems.add(place.stem.casefold())
        values, sample = _values(mask), photo(0, image, place, temporary / str(index))
        if values is None or not sample or not sample.file:
            continue
        with Image.open(sample.file) as stored:
            width, height = stored.size
        if abs(values.shape[1] / values.shape[0] * height / width - 1) > SAME_PROPORTIONS:
            raise UserError(
                f"{image.path[-1]!r} is {width}x{height}, but its mask is "
                f"{values.shape[1]}x{values.shape[0]}"
            )
        sample.mask = temporary / f"{index}.png"
        Image.fromarray(numbering.apply(resize_mask(values, (height, width)))).save(sample.mask)
        samples.append(sample)
    return shuffled(samples)
