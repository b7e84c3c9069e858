"""Find, measure and end the processes of one job, given the id of its group's leader."""

import os
import re
import signal
import stat
import sys
from contextlib import suppress
from pathlib import Path

import psutil


def members(leader: int, *, may_stray: bool) -> set[int]:
    """Confined processes cannot leave their group, and a group is much cheaper to list."""
    found = {leader}
    if sys.platform != "win32":
        found |= {pid for pid in psutil.pids() if in_group(pid, leader)}
    if may_stray:
        with suppress(psutil.Error):
            found |= {process.pid for process in psutil.Process(leader).children(recursive=True)}
    return found


def in_group(pid: int, leader: int) -> bool:
    try:
        return os.getpgid(pid) == leader
    except OSError:
        return False


def kill_group(leader: int) -> None:
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(leader, signal.SIGKILL)


def kill_job(leader: int) -> None:
    for pid in [*members(leader, may_stray=True) - {leader}, leader]:
        with suppress(psutil.Error):
            psutil.Process(pid).kill()
    kill_group(leader)


def memory_of(pids: set[int], *, exact: bool) -> int:
    """Bytes in memory. The exact figure is slow, but counts a page that forks share only once."""
    total = 0
    for pid in pids:
        with suppress(psutil.Error, OSError):
            total += _own_memory(pid, exact=exact and len(pids) > 1)
    return total


def _own_memory(pid: int, *, exact: bool) -> int:
    """Without mapped files, such as CUDA's gigabytes of libraries: Linux can drop those pages."""
    for name in ["smaps_rollup"] * exact + ["status"]:
        with suppress(OSError):
            report = Path(f"/proc/{pid}/{name}").read_bytes()
            if sizes := re.findall(rb"(?m)^(?:Rss|Pss_)(?:Anon|Shmem):\s+(\d+)", report):
                return 1024 * sum(map(int, sizes))
    return int(psutil.Process(pid).memory_info().rss)


def threads_of(pids: set[int]) -> int:
    total = 0
    for pid in pids:
        with suppress(psutil.Error):
            total += psutil.Process(pid).num_threads()
    return total


def unlinked_bytes_of(pids: set[int]) -> int:
    """Bytes in files that are deleted but still open."""
    sizes = {}
    for pid in pids:
        with suppress(OSError):
            for link in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(OSError):
                    if stat.S_ISREG((status := link.stat()).st_mode) and not status.st_nlink:
                        sizes[status.st_dev, status.st_ino] = status.st_size
    return sum(sizes.values())
