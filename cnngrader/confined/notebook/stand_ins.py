"""Puts the served images in place of a copy on Kaggle, a Drive or a laptop."""

import re
import shutil
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

import numpy as np

from cnngrader import datasets
from cnngrader.confined.exporting import clip
from cnngrader.confined.notebook import cifar_files
from cnngrader.confined.notebook.journal import Journal
from cnngrader.datasets.catalogue import SOURCES
from cnngrader.datasets.images import Arrays, Served

# Whole words, since `valerie` and `latest` are neither.
_HELD_OUT = re.compile(
    r"(?i:(?<![a-z])(e?val(id|idation|uation)?|test(ing)?|h[eo]ld(out)?|dev)(set|data|images|s)?"
    r"(?![a-z]))|[a-z](Val|Test)"
)


class NotAllowed(Exception):
    """The assignment does not offer these data or weights."""


class NotAvailable(Exception):
    """The assignment offers this, but the grader does not have it."""


class _Lacking:
    """Fails once it is used, and not when a library merely looks through every module."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, *_: Any, **__: Any) -> None:
        raise NotAvailable(f"The grader has no `{self._name}`, which needs the network.")

    def __getattr__(self, name: str) -> "_Lacking":
        if name.startswith("_"):
            raise AttributeError(name)
        return _Lacking(f"{self._name}.{name}")


def imitate_package(name: str, **members: Any) -> None:
    """Whatever else is asked of it is the grader's lack, and not the student's error."""
    module = sys.modules[name] = module_from_spec(ModuleSpec(name, None))
    vars(module).update(members, __version__="0", __getattr__=_Lacking(name).__getattr__)


def serve_arrays(journal: Journal) -> Callable[[str], Arrays]:
    """Put the served images behind `cnngrader.datasets.load`, and return that."""
    served = Served(journal.plan.served) if journal.plan.served else None

    def load(name: str) -> Arrays:
        if not served:
            journal.note("This assignment needs no data, so noise of the usual shapes was served.")
            return _noise(name)
        if served.name != name:
            raise other_data(served)
        return served.arrays()

    datasets.load = load
    return load


def other_data(served: Served | None) -> NotAllowed:
    if not served:
        return NotAllowed("this assignment serves no data set")
    return NotAllowed(f"only the {served.name} data set is served for this assignment")


def _noise(name: str) -> Arrays:
    """For a notebook that loads a set only to read its shape, or to try its model out."""
    source = SOURCES[name if name in ("mnist", "fashion-mnist") else "cifar10"]
    images = np.random.default_rng(0).integers(256, size=(100, *source.image_shape), dtype="uint8")
    labels = np.arange(10, dtype="uint8").reshape(10, *source.target_shape)
    training, test = (
        (np.concatenate([images] * (size // 100)), np.concatenate([labels] * (size // 10)))
        for size in source.sizes.values()
    )
    return training, test


def names_served_set(name: str, served: Served) -> bool:
    """Whether somebody's name for a data set, such as `dogs-vs-cats`, can mean the served one."""
    squeezed = re.sub(r"[^a-z0-9]", "", name.lower())
    words = re.findall(r"[a-z0-9]+", served.name.lower())
    if served.name == "mnist":  # and not `fashion_mnist`, `emnist` or `mnist_corrupted`
        return bool(re.search(r"(^|/)mnist([-_]?data(set)?)?($|/)", name.lower()))
    return all(re.search(rf"{word.removesuffix('s')}(?!0)", squeezed) for word in words)


def names_training_part(folder: Path) -> bool:
    ending = re.split(r"[\\/]", str(folder))[-2:]
    return "train" in ending[-1].lower() or not any(map(_HELD_OUT.search, ending))


class StandIns:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._served = Served(journal.plan.served) if journal.plan.served else None
        self.classes = self._served.classes if self._served else []
        self._training_folder: Path | None = None  # the missing one that we stood in for
        self._filled: dict[Path, Path] = {}  # folders on Kaggle, and what filled them

    def in_place_of(self, folder: Path) -> Path:
        """The folder to read, where the notebook asks for one of class folders."""
        served = self._served
        if (
            not served
            or (served.kind, served.task) != ("folder", "classes")
            or _holds_files(folder)
        ):
            return folder
        copy = self._journal.scratch / "served" / served.tree.name
        if not copy.exists():
            _copy(served.tree, copy)
        parts = [part for part in copy.iterdir() if part.name not in served.classes]
        held_out = [part for part in parts if _HELD_OUT.search(part.name)]
        # Serving the training images for two different folders would be an overlap of our making.
        if names_training_part(folder) and self._training_folder in (None, folder):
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

    def fill_kaggle_input(self, path: Path, inside: tuple[str, ...]) -> None:
        """Make a path that the notebook names exist. `inside` is its part below `input`."""
        served = self._served
        if not served or not inside or not names_served_set("/".join(inside), served):
            return
        if served.name == "cifar10":
            self._fill_with_batches(path)
        elif served.kind == "folder" and not path.exists() and not re.search(r"[*.]", path.name):
            if len(inside) == 1:
                _copy(served.tree, path / served.tree.name)
                return
            # Kaggle's copies say `rose` or `Cat`.
            spelt = {name.removesuffix("s"): name for name in served.classes}
            kind = spelt.get(path.name.lower().removesuffix("s"), "")
            folder = path.parent if kind else path
            ours = self._filled.get(folder) or self.in_place_of(folder)
            if ours != folder:
                self._filled[folder] = ours
                _copy(ours / kind, path)

    def _fill_with_batches(self, path: Path) -> None:
        if path.name == cifar_files.ARCHIVE:
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                cifar_files.write_archive(path, self._journal)
            return
        is_file = re.match(r"data_batch|test_batch|batches\.|\*", path.name)
        folder = path.parent if is_file else path
        if "." not in folder.name:
            inner = (
                folder
                if is_file or folder.name == cifar_files.FOLDER
                else folder / cifar_files.FOLDER
            )
            cifar_files.link_batches(inner, self._journal)

    def download_from_kaggle(self, handle: str, *_: object, **__: object) -> str:
        """As `kagglehub.dataset_download`."""
        if not self._served or not names_served_set(handle, self._served):
            raise ConnectionError(f"{clip(handle)} cannot be fetched: there is no network here")
        slug = Path(handle).parts[:2][-1]
        folder = self._journal.scratch / "kaggle" / "input" / slug
        self.fill_kaggle_input(folder, (handle.replace("/", "-"),))
        self._journal.note(f"Kaggle cannot be reached, so {self._served.name} was served for it.")
        return str(folder)


def _copy(source: Path, target: Path) -> None:
    shutil.copytree(source, target, copy_function=shutil.copyfile, dirs_exist_ok=True)


def _holds_files(folder: Path) -> bool:
    try:
        return any(path.is_file() for path in folder.rglob("*"))
    except OSError:
        return False
