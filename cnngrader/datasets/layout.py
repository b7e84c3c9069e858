"""Lists a folder or archive, and works out from the paths each image's part and class."""

import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

from cnngrader.common.archives import (
    Member,
    Refused,
    checked_path,
    split_path,
    tar_members,
    zip_members,
)
from cnngrader.common.errors import UserError
from cnngrader.common.phrases import some_of
from cnngrader.datasets.catalogue import Source

DAMAGED = (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError)

IMAGE = re.compile(r".+\.(jpe?g|jfif|png|bmp|gif|tiff?|webp|avif|heic|p[pg]m)", re.IGNORECASE)
PART = re.compile(r"(train|val|test)(?:ing|id|idation)?(?:[-_ ]?(?:set|data|images))?", re.I)
PART_ORDER = ["train", "val", "test"]
ANNOTATIONS = re.compile(r".+\.(xml|json|csv|txt)", re.IGNORECASE)
# Pairs of folders that hold two versions of each picture, and would pass for two classes.
BEFORE = re.compile(r"(train_?a|inputs?|source|noisy|blur(ry|red)?|lr|low[-_ ]?(res)?)", re.I)
AFTER = re.compile(r"(train_?b|outputs?|targets?|clean|sharp|gt|hr|high[-_ ]?(res)?)", re.I)


class File(NamedTuple):
    path: tuple[str, ...]
    read: Callable[[], bytes]


@contextmanager
def files_of(path: Path, scratch: Path) -> Iterator[list[File]]:
    """The visible files in `path`, sorted. Any thread may read them until the block ends."""
    try:
        with ExitStack() as stack:
            if path.is_dir():
                files = _in_folder(path)
            elif tarfile.is_tarfile(path):
                files = _in_archive(tar_members(path, stack, scratch))
            elif zipfile.is_zipfile(path):
                files = _in_archive(zip_members(path, stack, checked_path))
            else:
                raise UserError("it is not a folder or a complete zip or tar archive")
            yield sorted(filter(_is_visible, files), key=lambda file: file.path)
    except DAMAGED as error:
        raise UserError(f"the archive is damaged or incomplete ({error})") from error
    except (Refused, NotImplementedError) as error:
        raise UserError(str(error)) from error


def _is_visible(file: File) -> bool:
    return not any(name.startswith(".") or name in ("__MACOSX", "@eaDir") for name in file.path)


def _in_archive(members: Iterable[Member]) -> Iterator[File]:
    def read(member: Member) -> bytes:
        try:
            with member.open() as stream:
                return stream.read()
        except Refused as error:
            advice = "Unpack the archive and add the folder"
            raise UserError(f"{member.path[-1]!r} cannot be read: {error}. {advice}") from None

    return (File(member.path, partial(read, member)) for member in members if not member.is_folder)


def _in_folder(top: Path) -> Iterator[File]:
    def fail(error: OSError) -> None:
        raise error

    for folder, subfolders, names in os.walk(top, onerror=fail, followlinks=True):
        here = Path(folder)
        if here.is_symlink() and any(here.samefile(parent) for parent in here.parents):
            subfolders.clear()  # a link back to a folder that we are already in
            continue
        inside = split_path(f"{top.name.lstrip('.')}/{here.relative_to(top)}")
        for name in names:
            yield File((*inside, *split_path(name)), (here / name).read_bytes)


Classes = dict[str, list[File]]  # each file's path starts inside its class folder


@dataclass
class Layout:
    wrapper: str  # the folder that holds the parts or classes, if any
    parts: dict[str, Classes]  # training first and the part to seal last; "" where there are none
    strays: int  # images that lie in no class folder

    @property
    def classes(self) -> list[str]:
        return list(next(iter(self.parts.values())))


def refuse_other_tasks(files: list[File]) -> None:
    """Name the task of a set that has neither class folders nor masks."""
    images = [file.path for file in files if file.path and IMAGE.fullmatch(file.path[-1])]
    folders = defaultdict(set)
    for *above, name in images:
        folders["".join(above[-1:])].add(name.rpartition(".")[0])
    for before, after in product(
        filter(BEFORE.fullmatch, folders), filter(AFTER.fullmatch, folders)
    ):
        if len(folders) == 2 and folders[before] == folders[after]:
            raise UserError(
                f"{before!r} and {after!r} hold the same names, as for image-to-image translation, "
                "which cannot be graded. If they are two classes, add `--task classes`"
            )
    notes = [file.path[-1] for file in files if file.path and ANNOTATIONS.fullmatch(file.path[-1])]
    if notes and len({name for name in folders if not PART.fullmatch(name)}) < 2:
        raise UserError(
            f"it has no class folders, and targets in files such as {notes[0]!r} are not read. "
            "Object detection and captioning cannot be graded. Put classes in folders, and numbers "
            "in an .npz"
        )


def arrange(files: list[File]) -> Layout:
    images = [file for file in files if file.path and IMAGE.fullmatch(file.path[-1])]
    wrapper, folders = _unwrap(images)
    roles = {name: match[1].lower() for name in folders if (match := PART.fullmatch(name))}
    training = [name for name, role in roles.items() if role == "train"]
    others = folders.keys() - roles.keys()
    if not training or (others and not _subfolders(folders[training[0]])):  # `train` may be a class
        parts = {"": folders}
    elif others:
        raise UserError(f"{listed(others)} is not a train, validation or test folder. Move it out")
    else:
        names = sorted(roles, key=lambda name: PART_ORDER.index(roles[name]))
        parts = {name: _unwrap(folders[name])[1] for name in names}
        # An unlabelled test folder, as competitions have, is of no use.
        parts = {name: part for name, part in parts.items() if part or name == names[0]}
    _check(parts)
    placed = sum(len(found) for part in parts.values() for found in part.values())
    return Layout(wrapper, parts, len(images) - placed)


def conform(layout: Layout, source: Source) -> Layout:
    """Name and order the classes and parts as the official set does, or refuse another set."""
    official = {_singular(name): name for name in source.classes}
    if sorted(map(_singular, layout.classes)) != sorted(official):
        raise UserError(f"its classes are {listed(layout.classes)}, not {listed(source.classes)}")
    own = {official[_singular(name)]: name for name in layout.classes}
    parts = [{name: part[own[name]] for name in source.classes} for part in layout.parts.values()]
    if layout.wrapper == "PetImages" and len(parts) == 1:
        parts = [_numbered(parts[0], range(1_000)), _numbered(parts[0], range(2_000, 2_500))]
    if len(parts) < len(source.sizes):
        raise UserError(f"it needs the folders {listed(source.sizes)}, each holding the classes")
    while len(parts) > len(source.sizes):  # parts that the official set lacks join the training
        parts[:2] = [{name: parts[0][name] + parts[1][name] for name in source.classes}]
    return Layout(source.tree_name, dict(zip(source.sizes, parts, strict=True)), layout.strays)


def listed(names: Iterable[str]) -> str:
    return some_of(map(repr, sorted(names)), 10)


def _singular(name: str) -> str:
    return name.strip().lower().removesuffix("s")


def _numbered(pets: Classes, numbers: range) -> Classes:
    """Cut a part of the usual extract from the whole set, where `Cat/7.jpg` is `cat.7.jpg`."""
    wanted = {f"{number}.jpg" for number in numbers}
    return {
        name: [
            File((f"{_singular(name)}.{file.path[-1]}",), file.read)
            for file in files
            if file.path[-1] in wanted
        ]
        for name, files in pets.items()
    }


def _subfolders(files: list[File]) -> Classes:
    folders = defaultdict(list)
    for path, read in files:
        if len(path) > 1:
            folders[path[0]].append(File(path[1:], read))
    return dict(folders)


def _unwrap(files: list[File]) -> tuple[str, Classes]:
    """Go down to the first folder that branches. Return its name and its branches."""
    wrapper, folders = "", _subfolders(files)
    while len(folders) == 1:
        [(name, inside)] = folders.items()
        if not (deeper := _subfolders(inside)):
            break
        wrapper, folders = name, deeper
    return wrapper, folders


def _check(parts: dict[str, Classes]) -> None:
    (first, training), *others = parts.items()
    if len(training) < 2:
        raise UserError("it needs a folder of images for each class, and at least two classes")
    for name, part in others:
        if odd := part.keys() ^ training.keys():
            raise UserError(f"{listed(odd)} must be in both {first!r} and {name!r}")
    for name, files in training.items():
        inner = _subfolders(files)
        mostly_nested = 2 * sum(map(len, inner.values())) > len(files)
        if len(inner) > 1 and mostly_nested:
            raise UserError(
                f"{name!r} holds the folders {listed(inner)}, so the classes are unclear. "
                "Put each class's images straight into its folder"
            )
