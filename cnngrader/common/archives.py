"""Lists the members of a zip or tar that may be damaged or hostile. Nothing is extracted."""

import io
import shutil
import stat
import tarfile
import unicodedata
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryFile
from threading import Lock
from typing import IO, NamedTuple

MAX_ZIP_INDEX_BYTES = 64_000_000
MAX_NAME_BYTES = 255
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800  # flags of a zip's entry

Parts = tuple[str, ...]


class Refused(Exception):
    """The archive, or one member of it, is unsafe to read."""


class Member(NamedTuple):
    path: Parts
    size: int
    stored_size: int  # less than `size` when it is compressed
    open: Callable[[], IO[bytes]]
    is_folder: bool = False
    regular: bool = True  # False for a link, pipe or device


def split_path(name: str) -> Parts:
    # Windows writes backslashes, and macOS writes accents as separate characters.
    name = unicodedata.normalize("NFC", name).replace("\\", "/")
    return tuple(part for part in name.split("/") if part not in ("", "."))


def checked_path(name: str) -> Parts:
    """Refuses a path that leads outside the archive."""
    path = split_path(name)
    has_drive = ":" in name and PureWindowsPath(name).drive
    if name.startswith(("/", "\\")) or ".." in path or has_drive:
        raise Refused(f"the path {name!r} leads outside the archive")
    return path


def repaired_path(name: str) -> Parts:
    """Keeps any path inside the archive. A colon would name a drive on Windows."""
    return tuple(part.replace(":", "_") for part in split_path(name) if part != "..")


def zip_members(path: Path, stack: ExitStack, split: Callable[[str], Parts]) -> list[Member]:
    """Any thread may open them until `stack` closes. An unsafe one is refused only when opened."""
    archive = zipfile.ZipFile(stack.enter_context(_BoundedReader(io.FileIO(path))))
    entries = [(split(_name_of(entry)), entry) for entry in archive.infolist()]
    checksums = defaultdict(set)
    for parts, entry in entries:
        checksums[parts].add(entry.CRC)

    def open_entry(parts: Parts, entry: zipfile.ZipInfo) -> IO[bytes]:
        if any(len(part.encode()) > MAX_NAME_BYTES for part in parts):
            raise Refused("its name is too long")
        if len(checksums[parts]) > 1:
            raise Refused("the zip holds different files of this name")
        if entry.flag_bits & _ENCRYPTED:
            raise Refused("it is protected by a password")
        # For the other methods, zipfile does not stop at the size that the entry declares.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Refused("it is compressed by an unusual method")
        return archive.open(entry)

    return [
        Member(
            parts,
            entry.file_size,
            entry.compress_size,
            partial(open_entry, parts, entry),
            is_folder=entry.filename.endswith(("/", "\\")),
            regular=stat.S_IFMT(entry.external_attr >> 16) in (0, stat.S_IFREG),
        )
        for parts, entry in entries
    ]


def tar_members(path: Path, stack: ExitStack, scratch: Path) -> Iterator[Member]:
    """A compressed tar reads fast only from start to end, so its files are spooled in `scratch`."""
    spool, lock = stack.enter_context(TemporaryFile(dir=scratch)), Lock()  # noqa: SIM115

    def open_entry(start: int, size: int) -> IO[bytes]:
        with lock:
            spool.seek(start)
            return io.BytesIO(spool.read(size))

    with tarfile.open(path) as archive:
        for entry in archive:
            parts = checked_path(entry.name)
            try:
                content = archive.extractfile(entry)
            except (KeyError, RecursionError):
                raise Refused(f"the link {entry.name!r} leads outside the archive") from None
            if content:
                start = spool.seek(0, io.SEEK_END)
                shutil.copyfileobj(content, spool)
                size = spool.tell() - start
                yield Member(parts, size, size, partial(open_entry, start, size))


class _BoundedReader(io.BufferedReader):
    """zipfile reads an archive's whole index in one go, however long it is."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > MAX_ZIP_INDEX_BYTES:
            raise Refused("it lists too many files")
        return super().read(size)


def _name_of(entry: zipfile.ZipInfo) -> str:
    """macOS writes a zip's names in UTF-8 without setting the flag that says so."""
    if not entry.flag_bits & _UTF8_NAME:
        with suppress(UnicodeError):
            return entry.filename.encode("cp437").decode()
    return entry.filename
