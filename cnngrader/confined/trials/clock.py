"""Interrupts code by the processor time that it has used. Waiting for a core adds none."""

import signal
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType

AGAIN_SECONDS = 0.05


class OutOfTime(BaseException):
    """Not an `Exception`, so that `except Exception` in a loop does not swallow it."""


@contextmanager
def at_most(seconds: float) -> Iterator[None]:
    if not hasattr(signal, "SIGPROF") or threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGPROF, partial(_interrupt, time.process_time() + seconds))
    signal.setitimer(signal.ITIMER_PROF, min(max(seconds, 0.001), 10**8), AGAIN_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, earlier)


def _interrupt(deadline: float, _: int, frame: FrameType | None) -> None:
    if time.process_time() < deadline:  # the timer counts whole ticks, and is early when busy
        return
    files = [each.f_code.co_filename for each, _ in traceback.walk_stack(frame)]
    # A library that was half imported would spoil every later case.
    if files[0] != __file__ and not any("importlib._bootstrap" in file for file in files):
        raise OutOfTime
