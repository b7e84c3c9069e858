"""The served CIFAR-10 as the pickled batches of its official archive."""

import builtins
import io
import pickle
import re
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from cnngrader.confined.notebook.journal import Journal
from cnngrader.datasets.images import Served

FOLDER, ARCHIVE = "cifar-10-batches-py", "cifar-10-python.tar.gz"
TRAINING_BATCHES = 5
NAMES = [*(f"data_batch_{n + 1}" for n in range(TRAINING_BATCHES)), "test_batch", "batches.meta"]
# Python 2 wrote the originals, so a reader's `encoding` decides whether their texts are bytes.
_PYTHON_2_STRING = pickle.BINSTRING


class _OldPickler(pickle._Pickler):
    def _save_text(self, text: str) -> None:
        self.write(_PYTHON_2_STRING + len(text).to_bytes(4, "little") + text.encode())  # type: ignore[attr-defined]

    def save(self, value: Any, *_: Any) -> None:
        if isinstance(value, _Text):
            self._save_text(value)
        else:
            super().save(value)  # type: ignore[misc]


class _Text(str):
    pass


def is_cifar(journal: Journal) -> bool:
    return bool(journal.plan.served) and Served(str(journal.plan.served)).name == "cifar10"


def batches(journal: Journal) -> Path:
    """A folder of them, written on first use."""
    folder = journal.scratch / "served" / FOLDER
    if not folder.exists():
        folder.mkdir(parents=True)
        for name, content in zip(NAMES, _contents(Served(str(journal.plan.served))), strict=True):
            with (folder / name).open("wb") as file:
                _OldPickler(file, 4).dump({_Text(key): value for key, value in content.items()})
    return folder


def _contents(served: Served) -> Iterator[dict[str, Any]]:
    training = np.array_split(np.arange(served.training_size), TRAINING_BATCHES)
    test = np.arange(served.training_size, len(served.labels))
    for name, rows in zip(NAMES, [*training, test], strict=False):
        yield {
            "batch_label": _Text(name),
            "labels": served.labels[rows].tolist(),
            "data": served.images.thumbnails[rows].transpose(0, 3, 1, 2).reshape(len(rows), -1),
            "filenames": [_Text(f"image_{row}.png") for row in rows],
        }
    yield {
        "num_cases_per_batch": len(training[0]),
        "label_names": list(map(_Text, served.classes)),
        "num_vis": served.images.thumbnails[0].size,
    }


def write_archive(target: Path, journal: Journal) -> None:
    with tarfile.open(target, "w:gz", compresslevel=0) as archive:
        archive.add(batches(journal), FOLDER)


def link_batches(folder: Path, journal: Journal) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in NAMES:
        if not (folder / name).exists():
            (folder / name).symlink_to(batches(journal) / name)


def serve_cifar_files(journal: Journal) -> None:
    """Opening one of them on a Drive or a laptop that is not here gives ours."""
    if not is_cifar(journal):
        return
    ordinary = builtins.open

    def open_or_serve(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        try:
            return ordinary(file, mode, *args, **kwargs)
        except (FileNotFoundError, PermissionError):
            name = re.split(r"[\\/]", str(file))[-1]
            if name not in (*NAMES, ARCHIVE) or "r" not in mode:
                raise
        ours = batches(journal).with_name(name) if name == ARCHIVE else batches(journal) / name
        if not ours.exists():
            write_archive(ours, journal)
        journal.note(
            "Your own copy of CIFAR-10 is not here, so the assignment's was served for it."
        )
        return ordinary(ours, mode, *args, **kwargs)

    vars(builtins)["open"] = vars(io)["open"] = vars(tarfile)["bltn_open"] = open_or_serve
