"""Keep `multiprocessing` working under confinement. Its private parts are used only here."""

import ctypes
import mmap
import multiprocessing
import multiprocessing.heap
import multiprocessing.synchronize
import os
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import wrapt

from cnngrader.confined.torch.sharing import send_tensors_by_value

_native: Any = multiprocessing.synchronize._multiprocessing  # type: ignore[attr-defined]
_pages: list[mmap.mmap] = []
_spare: list[int] = []
SEMAPHORE_BYTES = 64


def adapt_multiprocessing(ask_grader: Callable[..., None]) -> None:
    multiprocessing.set_start_method = lambda *_, **__: None  # only forks share our semaphores
    multiprocessing.heap.Arena._dir_candidates = []  # type: ignore[attr-defined]
    multiprocessing.synchronize._multiprocessing = SimpleNamespace(SemLock=_semaphore)  # type: ignore[attr-defined]
    wrapt.register_post_import_hook(send_tensors_by_value, "torch")  # Keras takes its loaders too
    os.register_at_fork(after_in_child=_spare.clear)
    leader, kill = os.getpid(), os.kill

    def kill_worker(pid: int, number: int, /) -> None:
        """seccomp cannot tell a job's workers from other processes, so the grader signals them."""
        if os.getpid() == leader != pid > 0 and os.getpgid(pid) == leader:
            ask_grader("signal", pid, number)
        else:
            kill(pid, number)

    os.kill = kill_worker


def _semaphore(kind: int, value: int, maximum: int, name: str, unlink: bool) -> object:
    """A semaphore in memory that forks share, instead of a file in /dev/shm."""
    if not _spare:
        _pages.append(page := mmap.mmap(-1, mmap.PAGESIZE))
        start = ctypes.addressof(ctypes.c_char.from_buffer(page))
        _spare.extend(range(start, start + mmap.PAGESIZE, SEMAPHORE_BYTES))
    address = _spare.pop()
    if ctypes.CDLL(None).sem_init(ctypes.c_void_p(address), 1, value):
        raise ValueError(f"a semaphore cannot start at {value}")
    return _native.SemLock._rebuild(address, kind, maximum, None)
