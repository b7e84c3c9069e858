"""Gets a public file, from Keras' own cache or else from its source, and checks it."""

from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path

from rich.console import Console
from rich.progress import DownloadColumn, Progress

from cnngrader.common.errors import UserError

TIMEOUT_SECONDS = 10  # of silence from the server


class Unavailable(UserError):
    """There is no copy of the data set or weights here, and none could be downloaded."""


def obtain(
    name: str, url: str, fault: Callable[[Path], str | None], cached: Iterable[Path], scratch: Path
) -> Path:
    """The first of `cached` in which `fault` finds nothing wrong, or else a checked download."""
    for file in cached:
        if file.is_file() and not fault(file):
            return file

    import pooch  # slow to import, and seldom needed
    import requests

    file, bar = scratch / url.rpartition("/")[2], _ProgressBar(f"Downloading {name}")
    # With any other encoding, requests would unzip a `.tar.gz` and so change its checksum.
    headers = {"Accept-Encoding": "identity"}
    download = pooch.HTTPDownloader(bar, 2**18, timeout=TIMEOUT_SECONDS, headers=headers)
    try:
        # A download that breaks off is left for `fault` to find.
        with closing(bar), suppress(requests.exceptions.ChunkedEncodingError):
            download(url, file, None)
        if not (found := fault(file)):
            return file
        problem = f"what arrived {found}"
    except requests.HTTPError as error:
        problem = str(getattr(error.response, "reason", error))
    except OSError as error:
        problem = str(_root_cause(error))
    raise Unavailable(
        f"Could not download {name} from {url} ({problem}). "
        f"Try again, or get a copy and run `cnngrader data add {name} PATH`."
    )


def _root_cause(error: BaseException) -> BaseException:
    """requests wraps a plain "Connection refused" in several lines of its own errors."""
    return _root_cause(error.__context__) if error.__context__ else error


class _ProgressBar:
    """In the form that pooch drives. It shows once data arrives, and is one line in a log."""

    total = 0

    def __init__(self, title: str) -> None:
        columns = *Progress.get_default_columns(), DownloadColumn()
        self._progress = Progress(*columns, console=Console(stderr=True))
        self._task = self._progress.add_task(title)

    def update(self, size: int) -> None:
        self._progress.start()
        self._progress.update(self._task, total=self.total or None, advance=size)

    def reset(self) -> None:
        self._progress.reset(self._task)

    def close(self) -> None:
        if self._progress.live.is_started:
            self._progress.stop()
