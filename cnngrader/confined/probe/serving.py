"""Serves the assignment's data and allowed weights through the usual Keras calls."""

import inspect
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import keras
import numpy as np

from cnngrader import datasets
from cnngrader.confined.probe import downloads
from cnngrader.confined.probe.journal import Journal, clip
from cnngrader.confined.probe.patching import Exported, wrap_method
from cnngrader.confined.probe.private import ImageDataGenerator
from cnngrader.datasets.images import SIDE, Arrays, Served
from cnngrader.evidence import Folder

_LOAD_CIFAR = Exported(keras.datasets.cifar10.load_data)
_GET_FILE = Exported(keras.utils.get_file)
_FROM_DIRECTORY = Exported(keras.utils.image_dataset_from_directory)
_PLOT_MODEL = Exported(keras.utils.plot_model)
# Whole words, since `valerie` and `latest` are neither.
_HELD_OUT = re.compile(
    r"(?i:(?<![a-z])(e?val(id|idation|uation)?|test(ing)?|h[eo]ld(out)?|dev)(set|data|images|s)?"
    r"(?![a-z]))|[a-z](Val|Test)"
)


class NotAllowed(Exception):
    """The assignment does not offer these data or weights."""


class NotAvailable(Exception):
    """The assignment offers these weights, but the grader does not have them."""


class Server:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._served = Served(journal.plan.served) if journal.plan.served else None
        self._training_folder: Path | None = None  # the missing one that we stood in for
        _PLOT_MODEL.wrap(_draw_if_possible)
        datasets.load = self._load
        _LOAD_CIFAR.wrap(lambda _: self._load("cifar10"))
        _GET_FILE.wrap(self._get_file)
        _FROM_DIRECTORY.wrap(self._open_folder)
        wrap_method(ImageDataGenerator, "flow_from_directory", self._open_folder)

    def _load(self, name: str) -> Arrays:
        if not self._served:
            self._journal.note(
                "This assignment needs no data, so noise of the usual shapes was served."
            )
            return _noise()
        if self._served.name != name:
            raise self._other_data()
        return self._served.arrays()

    def _other_data(self) -> NotAllowed:
        if not self._served:
            return NotAllowed("this assignment serves no data set")
        return NotAllowed(f"only the {self._served.name} data set is served for this assignment")

    def _get_file(self, get_file: Callable[..., str], *arguments: Any, **keywords: Any) -> str:
        call = inspect.signature(get_file).bind(*arguments, **keywords).arguments
        origin = str(call.get("origin", ""))
        name = downloads.file_name(origin)
        if weights := self._journal.plan.weights.get(name):
            if weights.path is None:
                raise NotAvailable(
                    f"The grading machine lacks the `{weights.name}` weights. "
                    f"Run `cnngrader data fetch {weights.name}` there."
                )
            return str(weights.path)
        if call.get("cache_subdir") == "models":
            allowed = sorted({weights.name for weights in self._journal.plan.weights.values()})
            raise NotAllowed(
                f"this assignment allows these pretrained weights: {', '.join(allowed) or 'none'}"
            )
        if "keras-datasets" in origin:
            raise self._other_data()
        if not origin.startswith("file:"):
            archive = self._journal.scratch / "downloads" / name
            if not downloads.write_archive(origin, archive, self._journal):
                raise ConnectionError(f"{clip(origin)} cannot be fetched: there is no network here")
            call["origin"] = archive.as_uri()
        # Keras itself unpacks it, so the folders lie exactly where they would in Colab.
        return get_file(**call | {"file_hash": None, "md5_hash": None})

    def _open_folder(self, load: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        call = inspect.signature(load).bind(*arguments, **keywords)
        asked = call.arguments["directory"]
        folder = call.arguments["directory"] = self._in_place_of(Path(asked))
        if not folder.is_dir():
            raise FileNotFoundError(f"There is no folder {asked}")
        for option in ("classes", "class_names") if self._served and folder != Path(asked) else ():
            if call.arguments.get(option):
                call.arguments[option] = [
                    self._served_name(name) for name in call.arguments[option]
                ]
        loaded = load(*call.args, **call.kwargs)
        with self._journal.watching("a folder of images"):
            first = loaded[0] if isinstance(loaded, list | tuple) else loaded
            classes = getattr(first, "class_names", None) or getattr(first, "class_indices", [])
            if len(self._journal.seen.folders) < 20:
                self._journal.seen.folders.append(
                    Folder(
                        cell=self._journal.cell,
                        path=clip(str(asked).removeprefix(str(self._journal.scratch))),
                        classes=[clip(name) for name in list(classes)[:1000]],
                    )
                )
        return loaded

    def _served_name(self, name: str) -> str:
        """Their own folder may say `Cat` where ours says `cats`."""
        classes = self._served.classes if self._served else []
        return next(iter(get_close_matches(name.lower(), classes, 1, 0.7)), name)

    def _in_place_of(self, folder: Path) -> Path:
        """The served images stand in for a folder on the student's Drive or laptop."""
        served = self._served
        if not served or served.kind != "folder" or _holds_files(folder):
            return folder
        copy = self._journal.scratch / "served" / served.tree.name
        if not copy.exists():
            shutil.copytree(served.tree, copy, copy_function=shutil.copyfile)
        parts = [part for part in copy.iterdir() if part.name not in served.classes]
        held_out = [part for part in parts if _HELD_OUT.search(part.name)]
        ending = re.split(r"[\\/]", str(folder))[-2:]
        for_training = "train" in ending[-1].lower() or not any(map(_HELD_OUT.search, ending))
        # Serving the training images for two different folders would be an overlap of our making.
        if for_training and self._training_folder in (None, folder):
            self._training_folder = folder
            chosen = next((part for part in parts if part not in held_out), copy)
        elif held_out:
            chosen = held_out[0]
        else:
            return folder
        self._journal.note(
            f"Your own image folder is not here, so {served.name} was served for it."
        )
        return chosen


def _draw_if_possible(plot_model: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Colab has Graphviz and we may not. The report draws the network anyway."""
    with suppress(ImportError):
        return plot_model(*arguments, **keywords)
    return None


def _noise() -> Arrays:
    """For a notebook that loads CIFAR-10 only to read its shape, or to try its model out."""
    images = np.random.default_rng(0).integers(256, size=(100, SIDE, SIDE, 3), dtype="uint8")
    labels = np.arange(10, dtype="uint8")[:, None]
    training, test = (
        (np.tile(images, (size // 100, 1, 1, 1)), np.tile(labels, (size // 10, 1)))
        for size in (50_000, 10_000)
    )
    return training, test


def _holds_files(folder: Path) -> bool:
    try:
        return any(path.is_file() for path in folder.rglob("*"))
    except OSError:
        return False
