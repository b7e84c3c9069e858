"""A zip as a `Folder`. Nothing is unpacked until it is read, and no path leads outside."""

import io
import stat
import zipfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from cnngrader.common.files import member_name
from cnngrader.submissions import limits
from cnngrader.submissions.names import composed
from cnngrader.submissions.tree import Allowance, File, Folder, Node
from cnngrader.submissions.unreadable import Unreadable, quoted

_ENCRYPTED = 0x1

_Member = tuple[list[str], zipfile.ZipInfo]  # what is left of its path, and the entry


class _BoundedReader(io.BufferedReader):
    """zipfile reads an archive's whole index in one go, however long it is."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > limits.MAX_ZIP_INDEX_BYTES:
            raise ValueError("it lists too many files")
        return super().read(size)


def open_zip(file: File, stack: ExitStack) -> Folder:
    """The contents of `file`, which can be read until `stack` closes."""
    path = file.path or _unpacked(file, stack)
    try:
        archive = zipfile.ZipFile(stack.enter_context(_BoundedReader(io.FileIO(path))))
    except Exception as error:  # A damaged zip raises almost anything.
        raise Unreadable(
            f"{quoted(file.name)} is damaged, cut off or not a zip: {quoted(str(error))}. "
            "Make the zip again, or use the files themselves."
        ) from error
    members = [(_parts(info), info) for info in archive.infolist()]
    return Folder(file.name, partial(_list, archive, members))


def _unpacked(file: File, stack: ExitStack) -> Path:
    """Seeking in a compressed stream starts it again, so a zip in a zip is copied out first."""
    path = Path(stack.enter_context(TemporaryDirectory())) / "inner.zip"
    Allowance().admit(file).copy_to(path)
    return path


def _parts(info: zipfile.ZipInfo) -> list[str]:
    name = composed(member_name(info)).replace("\\", "/")
    # A colon would name a drive on Windows.
    parts = [part.replace(":", "_") for part in name.split("/") if part not in ("", ".", "..")]
    return [*parts, ""] if name.endswith("/") else parts


def _list(archive: zipfile.ZipFile, members: list[_Member]) -> list[Node]:
    groups: dict[str, list[_Member]] = {}
    for parts, info in members:
        if parts and parts[0]:
            groups.setdefault(parts[0], []).append((parts[1:], info))
    return [_node(archive, name, group) for name, group in groups.items()]


def _node(archive: zipfile.ZipFile, name: str, members: list[_Member]) -> Node:
    too_long = len(name.encode()) > limits.MAX_NAME_BYTES
    if not too_long and any(below for below, _ in members):
        return Folder(name, partial(_list, archive, members))
    info = members[0][1]

    def open_member() -> IO[bytes]:
        if too_long:
            raise ValueError("its name is too long")
        if len({other.CRC for _, other in members}) > 1:
            raise ValueError("the zip holds different files of this name")
        if info.flag_bits & _ENCRYPTED:
            raise ValueError("it is protected by a password")
        # For the other methods, zipfile does not stop at the size that the entry declares.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("it is compressed by an unusual method")
        return archive.open(info)

    regular = stat.S_IFMT(info.external_attr >> 16) in (0, stat.S_IFREG)
    return File(name, info.file_size, info.compress_size, open_member, regular=regular)
