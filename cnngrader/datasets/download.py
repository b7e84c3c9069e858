"""Get a public set's official archive, and check that it is the one we expect."""

from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from rich.console import Console
from rich.progress import DownloadColumn, Progress

from cnngrader.common.errors import UserError
from cnngrader.common.files import file_digest
from cnngrader.common.places import keras_cache
from cnngrader.datasets.catalogue import SOURCES

PATIENCE = 10  # seconds of silence from the server


class Unavailable(UserError):
    """There is no copy of the data set here, and none could be downloaded."""


def official_archive(name: str, scratch: Path) -> Path:
    source = SOURCES[name]
    # Keras keeps what it downloads, under names that differ between versions but start alike.
    for kept in keras_cache().glob(f"datasets/{source.url.rpartition('/')[2][:8]}*"):
        if kept.is_file() and file_digest(kept) == source.sha256:
            return kept

    archive = scratch / "download"
    try:
        download(source.url, archive, f"Downloading {name}")
        if file_digest(archive) == source.sha256:
            return archive
        problem = "what arrived has the wrong checksum"
    except (OSError, HTTPException) as error:
        problem = str(getattr(error, "reason", error))
    raise Unavailable(
        f"Could not download {name} from {source.url} ({problem}). "
        f"Try again, or get a copy and run `cnngrader data add {name} PATH`."
    )


def download(url: str, target: Path, title: str) -> None:
    columns = *Progress.get_default_columns(), DownloadColumn()
    with (
        urlopen(url, timeout=PATIENCE) as response,
        target.open("wb") as file,
        Progress(*columns, console=Console(stderr=True)) as progress,
    ):
        task = progress.add_task(title, total=response.length)
        while chunk := response.read(2**18):
            progress.advance(task, file.write(chunk))
