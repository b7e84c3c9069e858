"""Read, measure and remove a folder in which a child may have left anything."""

import os
import stat
import uuid
from contextlib import suppress
from pathlib import Path

BLOCK = 4096


def read_file(
    scratch: Path, relative_name: str, max_bytes: int, *, tail: bool = False
) -> bytes | None:
    """Read a plain file that a child wrote. Its job must be over, so that nothing can move.

    A larger file is refused, unless only its `tail` is wanted.
    """
    relative = Path(relative_name)
    if relative.anchor or ".." in relative.parts or not relative.parts:
        raise ValueError(f"{relative_name!r} is not inside the scratch folder")
    path = scratch
    try:
        for depth, part in enumerate(relative.parts, 1):
            path /= part
            is_expected = stat.S_ISREG if depth == len(relative.parts) else stat.S_ISDIR
            if not is_expected((status := path.lstat()).st_mode):
                raise ValueError(f"{relative_name!r} is not a plain file")
        if status.st_size > max_bytes and not tail:
            raise ValueError(f"{relative_name!r} is larger than {max_bytes:,} bytes")
        with path.open("rb") as file:
            file.seek(max(0, status.st_size - max_bytes))
            return file.read(min(status.st_size, max_bytes))
    except FileNotFoundError:
        return None
    except PermissionError as error:
        raise ValueError(f"{relative_name!r} cannot be read") from error


def size_of(folder: Path, enough: float) -> int:
    """Bytes used, counted no further than `enough`. OSError if a folder cannot be looked into."""
    total, folders = 0, [str(folder)]
    while folders and total <= enough:
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    total += max(BLOCK, entry.stat(follow_symlinks=False).st_size)
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
    return total


def remove(top: Path) -> None:
    """Unlike `shutil.rmtree`, this copes with any depth and with folders made without rights."""
    folders = [top]
    while folders:
        folder = folders.pop()
        with suppress(OSError):
            for entry in list(os.scandir(folder)):
                path = Path(entry)
                with suppress(OSError):
                    if entry.is_dir(follow_symlinks=False):
                        path.chmod(0o700)
                        folders.append(path.rename(top / uuid.uuid4().hex))
                    else:
                        path.unlink()
            folder.rmdir()
    with suppress(OSError):
        top.rmdir()
