"""Children as another Unix user, for a root grader in a throwaway container with no Landlock.

File modes stand in for Landlock: while a job runs, what is hidden is closed to the guest, but for
the job's own paths. The rest of the system is as open to it as to any user.
"""

import os
import stat
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cnngrader.common.places import PACKAGE, home

NOBODY = 65534
_one_job_at_a_time = threading.Lock()  # all jobs are the same user


@contextmanager
def lent(scratch: Path, readable: Sequence[Path], hidden: Iterable[Path]) -> Iterator[None]:
    """Give the guest a fresh scratch folder and the readable paths, until the block ends."""
    with _one_job_at_a_time, ExitStack() as undo:
        for path in [scratch, *scratch.rglob("*")]:
            os.lchown(path, NOBODY, NOBODY)
        undo.callback(scratch.chmod, 0o700)
        undo.callback(os.chown, scratch, os.getuid(), os.getgid())
        for path, others in _rights(scratch, readable, hidden).items():
            with suppress(FileNotFoundError):
                mode = stat.S_IMODE(path.stat().st_mode)
                path.chmod(mode & 0o7700 | others)
                undo.callback(path.chmod, mode)
        yield


def _rights(scratch: Path, readable: Sequence[Path], hidden: Iterable[Path]) -> dict[Path, int]:
    """The group and other bits of each path. A way through a hidden folder closes all beside it."""
    closed = {path.resolve() for path in [*hidden, PACKAGE, home()]}
    opened = [path for path in readable if closed & {path, *path.parents}]
    ways = {
        folder
        for path in [scratch, *opened]
        for folder in path.parents
        if closed & {folder, *folder.parents}
    }
    beside = {entry for folder in ways for entry in folder.iterdir() if not entry.is_symlink()}
    return (
        dict.fromkeys(closed | beside, 0)
        | dict.fromkeys(ways, 0o011)
        | dict.fromkeys(opened, 0o055)
    )
