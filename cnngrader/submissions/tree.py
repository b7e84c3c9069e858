"""Files and folders, seen alike on disk and in a zip, without the clutter that tools leave."""

import io
import os
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from cnngrader.submissions import limits
from cnngrader.submissions.limits import MB
from cnngrader.submissions.names import composed, is_code
from cnngrader.submissions.unreadable import HAND_IN, Unreadable, quoted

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
    if prefix.count("/") > limits.MAX_FOLDER_DEPTH:
        raise Unreadable(
            f"Folders are nested more than {limits.MAX_FOLDER_DEPTH} deep. {_SLIM_DOWN}"
        )
    for node in folder.children():
        if isinstance(node, Folder):
            if not node.is_generated():
                yield from walk(node, f"{prefix}{node.name}/")
        elif node.regular:
            yield prefix + node.name, node


class Allowance:
    """What one submission has used of its limits, judged before any of it is read."""

    def __init__(self) -> None:
        self._files = self._size = self._stored_size = 0

    def admit(self, file: File) -> File:
        self._files += 1
        self._size += file.size
        self._stored_size += file.stored_size
        if self._files > limits.MAX_FILES:
            raise Unreadable(f"There are more than {limits.MAX_FILES:,} files. {_SLIM_DOWN}")
        if self._size > limits.MAX_TOTAL_BYTES:
            raise Unreadable(
                f"With {quoted(file.name)}, the submission is larger than "
                f"{limits.MAX_TOTAL_BYTES // MB:,} MB. {_SLIM_DOWN}"
            )
        if self._size > max(limits.FREE_EXPANSION_BYTES, self._stored_size * limits.MAX_EXPANSION):
            raise Unreadable(
                f"With {quoted(file.name)}, the zip unpacks to more than {limits.MAX_EXPANSION} "
                f"times its size. {_SLIM_DOWN}"
            )
        return file

    def files_in(self, folder: Folder, prefix: str = "") -> dict[str, File]:
        return {path: self.admit(file) for path, file in walk(folder, prefix)}
