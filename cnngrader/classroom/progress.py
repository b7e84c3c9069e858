"""A bar on a terminal, and now and then a line in a log."""

import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

LOG_SECONDS = 30
T = TypeVar("T")


def tracked(items: Iterable[T], title: str, total: int) -> Iterator[T]:
    if sys.stderr.isatty():
        columns = [*Progress.get_default_columns(), MofNCompleteColumn()]
        # Trainings finish minutes apart, so the pace is taken over the whole run.
        with Progress(*columns, console=Console(stderr=True), speed_estimate_period=10**7) as bar:
            task = bar.add_task(title, total=total)
            bar.advance(task, 0)
            for item in items:
                yield item
                bar.advance(task)
        return
    print(f"{title}: 0 of {total}", file=sys.stderr)
    started = said = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if (now := time.monotonic()) - said > LOG_SECONDS and done < total:
            said, left = now, timedelta(seconds=round((now - started) / done * (total - done)))
            print(f"{title}: {done} of {total}, about {left} left", file=sys.stderr)
