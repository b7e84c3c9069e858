"""A submission's files, seen alike on disk and in a zip, and the limits on their size.

Nothing is unpacked until it is read. Hidden files, caches and virtual environments are left out.
"""

import io
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from cnngrader.common.archives import Member, repaired_path, zip_members
from cnngrader.common.phrases import some_of
from cnngrader.submissions.names import composed, is_code, legible

MB = 1_000_000
MAX_TOTAL_BYTES = 1_000 * MB
MAX_FILES = 100_000
MAX_FOLDER_DEPTH = 32

MAX_NOTEBOOK_BYTES = 200 * MB
MAX_JSON_VALUES = 10_000_000
MAX_SOURCE = 5 * MB
MAX_LINES = 200_000
MAX_CELLS = 10_000

MAX_ZIP_DEPTH = 3
MAX_EXPANSION = 100  # times its stored size, against zip bombs
FREE_EXPANSION_BYTES = 200 * MB  # up to this size, any expansion is allowed

HAND_IN = "Hand in the notebook itself (`.ipynb`) or a Python module (`.py`)."

_CLUTTER = {
    "__macosx",
    "__pycache__",
    "cnn-feedback",
    "desktop.ini",
    "node_modules",
    "site-packages",
    "thumbs.db",
}
# What gives away a virtual environment, a conda environment, a cache and our own output.
_GENERATED = (
    {"pyvenv.cfg"},
    {"conda-meta"},
    {"CACHEDIR.TAG"},
    {"result.json", "feedback.md"},
    {"result.json", "report.html"},
    {"grades.csv", "index.html"},
)
_SLIM_DOWN = "Hand it in without data sets, checkpoints or virtual environments."


class Unreadable(Exception):
    """There is nothing to grade. The message names the cause and what to hand in instead."""


def quoted(name: str) -> str:
    """A file's name, fit for a message whatever it holds."""
    return "`" + legible(name[-120:]).replace("`", "'") + "`"


def listed(names: Iterable[str]) -> str:
    return some_of(map(quoted, sorted(names)))


@dataclass(frozen=True)
class File:
    name: str
    size: int
    stored_size: int  # less than `size` when it is compressed
    open: Callable[[], IO[bytes]]
    path: Path | None = None  # None inside a zip
    regular: bool = True  # False for a link, pipe or device

    def chunks(self) -> Iterator[bytes]:
        try:
            with self.open() as stream:
                yield from iter(partial(stream.read, MB), b"")
        except Exception as error:  # A damaged zip raises almost anything.
            cause = error.strerror if isinstance(error, OSError) else error
            raise Unreadable(
                f"{quoted(self.name)} cannot be read: {quoted(str(cause))}. Hand in a fresh copy, "
                "and if you zip it, use an ordinary zip with no password."
            ) from error

    def read(self) -> bytes:
        content = io.BytesIO()
        content.writelines(self.chunks())
        return content.getvalue()

    def copy_to(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as copy:
            copy.writelines(self.chunks())


@dataclass(frozen=True)
class Folder:
    name: str
    contents: Callable[[], list["File | Folder"]]
    path: Path | None = None  # None inside a zip

    def children(self) -> list["File | Folder"]:
        kept = (node for node in self.contents() if not _is_clutter(node.name))
        return sorted(kept, key=lambda node: node.name)

    def is_repository(self) -> bool:
        return any(node.name == ".git" for node in self.contents())

    def is_generated(self) -> bool:
        names = {node.name for node in self.contents()}
        return any(signs <= names for signs in _GENERATED) and not any(map(is_code, names))


Node = File | Folder


def _is_clutter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _CLUTTER or "Zone.Identifier" in name


def on_disk(path: Path, *, follow_link: bool = True) -> Node:
    try:
        status = path.stat(follow_symlinks=follow_link)
    except OSError as error:
        raise _inaccessible(path, error) from error
    name = composed(path.name)
    if stat.S_ISDIR(status.st_mode):
        return Folder(name, partial(_list, path), path)
    size = status.st_size
    return File(name, size, size, lambda: path.open("rb"), path, stat.S_ISREG(status.st_mode))


def _list(folder: Path) -> list[Node]:
    try:
        with os.scandir(folder) as entries:
            return [on_disk(folder / entry.name, follow_link=False) for entry in entries]
    except OSError as error:
        raise _inaccessible(folder, error) from error


def _inaccessible(path: Path, error: OSError) -> Unreadable:
    return Unreadable(f"{quoted(path.name)} cannot be opened: {error.strerror}. {HAND_IN}")


def walk(folder: Folder, prefix: str = "") -> Iterator[tuple[str, File]]:
    """Every regular file below `folder`, by POSIX path."""
    if prefix.count("/") > MAX_FOLDER_DEPTH:
        raise Unreadable(f"Folders are nested more than {MAX_FOLDER_DEPTH} deep. {_SLIM_DOWN}")
    for node in folder.children():
        if isinstance(node, Folder):
            if not node.is_generated():
                yield from walk(node, f"{prefix}{node.name}/")
        elif node.regular:
            yield prefix + node.name, node


class SizeBudget:
    """Holds one submission to its limits, going by the sizes that are declared before reading."""

    def __init__(self) -> None:
        self._files = self._size = self._stored_size = 0

    def add(self, file: File) -> File:
        self._files += 1
        self._size += file.size
        self._stored_size += file.stored_size
        if self._files > MAX_FILES:
            raise Unreadable(f"There are more than {MAX_FILES:,} files. {_SLIM_DOWN}")
        if self._size > MAX_TOTAL_BYTES:
            raise Unreadable(
                f"With {quoted(file.name)}, the submission is larger than "
                f"{MAX_TOTAL_BYTES // MB:,} MB. {_SLIM_DOWN}"
            )
        if self._size > max(FREE_EXPANSION_BYTES, self._stored_size * MAX_EXPANSION):
            raise Unreadable(
                f"With {quoted(file.name)}, the zip unpacks to more than {MAX_EXPANSION} "
                f"times its size. {_SLIM_DOWN}"
            )
        return file

    def files_in(self, folder: Folder, prefix: str = "") -> dict[str, File]:
        return {path: self.add(file) for path, file in walk(folder, prefix)}


def open_zip(file: File, stack: ExitStack) -> Folder:
    """The contents of `file`, which can be read until `stack` closes."""
    path = file.path or _unpacked(file, stack)
    try:
        members = zip_members(path, stack, repaired_path)
    except Exception as error:  # A damaged zip raises almost anything.
        raise Unreadable(
            f"{quoted(file.name)} is damaged, cut off or not a zip: {quoted(str(error))}. "
            "Make the zip again, or use the files themselves."
        ) from error
    return Folder(file.name, partial(_list_zip, members, 0))


def _unpacked(file: File, stack: ExitStack) -> Path:
    """Seeking in a compressed stream starts it again, so a zip in a zip is copied out first."""
    path = Path(stack.enter_context(TemporaryDirectory())) / "inner.zip"
    SizeBudget().add(file).copy_to(path)
    return path


def _list_zip(members: list[Member], depth: int) -> list[Node]:
    """The contents of the folder, `depth` deep in a zip, that `members` lie in."""
    groups: dict[str, list[Member]] = {}
    for member in members:
        if len(member.path) > depth:
            groups.setdefault(member.path[depth], []).append(member)
    nodes: list[Node] = []
    for name, group in groups.items():
        if any(member.is_folder or len(member.path) > depth + 1 for member in group):
            nodes.append(Folder(name, partial(_list_zip, group, depth + 1)))
        else:
            file = group[0]
            nodes.append(File(name, file.size, file.stored_size, file.open, regular=file.regular))
    return nodes
