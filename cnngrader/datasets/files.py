"""List the files of a folder or archive. Nothing is ever written under an archive's own names."""

import lzma
import os
import shutil
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryFile
from threading import Lock
from typing import IO, NamedTuple

from cnngrader.common.errors import UserError
from cnngrader.common.files import member_name

DAMAGED = (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError)


class File(NamedTuple):
    path: tuple[str, ...]
    read: Callable[[], bytes]


@contextmanager
def files_of(path: Path, scratch: Path) -> Iterator[list[File]]:
    """The visible files in `path`, sorted. Any thread may read them until the block ends."""
    try:
        if path.is_dir():
            yield _visible(_in_folder(path))
        elif tarfile.is_tarfile(path):
            with tarfile.open(path) as tar, TemporaryFile(dir=scratch) as spool:
                yield _visible(_in_tar(tar, spool))
        elif zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                yield _visible(_in_zip(archive))
        else:
            raise UserError("it is not a folder or a complete zip or tar archive")
    except DAMAGED as error:
        raise UserError(f"the archive is damaged or incomplete ({error})") from error
    except NotImplementedError as error:  # as for the compression that Windows gives large zips
        raise UserError(f"{error}. Unpack the archive and add the folder") from error


def _visible(files: Iterator[File]) -> list[File]:
    def hidden(name: str) -> bool:
        return name.startswith(".") or name in ("__MACOSX", "@eaDir")

    return sorted((file for file in files if not any(map(hidden, file.path))), key=lambda f: f.path)


def _split(name: str) -> tuple[str, ...]:
    # Windows writes backslashes, and macOS writes accents as separate characters.
    name = unicodedata.normalize("NFC", name).replace("\\", "/")
    return tuple(part for part in name.split("/") if part not in ("", "."))


def _safe(name: str) -> tuple[str, ...]:
    path = _split(name)
    if (
        name.startswith(("/", "\\"))
        or ".." in path
        or (":" in name and PureWindowsPath(name).drive)
    ):
        raise UserError(f"the path {name!r} leads outside the archive")
    return path


def _in_folder(top: Path) -> Iterator[File]:
    def fail(error: OSError) -> None:
        raise error

    for folder, subfolders, names in os.walk(top, onerror=fail, followlinks=True):
        here = Path(folder)
        if here.is_symlink() and any(here.samefile(parent) for parent in here.parents):
            subfolders.clear()  # a link back to a folder that we are already in
            continue
        inside = _split(f"{top.name.lstrip('.')}/{here.relative_to(top)}")
        for name in names:
            yield File((*inside, *_split(name)), (here / name).read_bytes)


def _in_zip(archive: zipfile.ZipFile) -> Iterator[File]:
    for member in archive.infolist():
        path = _safe(member_name(member))
        if member.flag_bits & 1:
            raise UserError("the archive has a password. Unpack it and add the folder")
        if not member.is_dir():
            yield File(path, partial(archive.read, member))


def _in_tar(tar: tarfile.TarFile, spool: IO[bytes]) -> Iterator[File]:
    """A compressed tar reads fast only from start to end, so its contents are copied to `spool`."""
    lock = Lock()

    def read(start: int, size: int) -> bytes:
        with lock:
            spool.seek(start)
            return spool.read(size)

    for member in tar:
        path = _safe(member.name)
        try:
            content = tar.extractfile(member)
        except (KeyError, RecursionError):
            raise UserError(f"the link {member.name!r} leads outside the archive") from None
        if content:
            start = spool.tell()
            shutil.copyfileobj(content, spool)
            yield File(path, partial(read, start, spool.tell() - start))
