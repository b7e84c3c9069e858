"""Serves the assignment's data and allowed weights through the usual Keras calls."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import keras

from cnngrader.confined.exporting import clip
from cnngrader.confined.keras.private import ImageDataGenerator
from cnngrader.confined.notebook import cifar_files, downloads
from cnngrader.confined.notebook.journal import Journal
from cnngrader.confined.notebook.stand_ins import (
    StandIns,
    other_data,
    serve_arrays,
)
from cnngrader.confined.notebook.weights import allowed_weights
from cnngrader.confined.patching import Exported, wrap_method
from cnngrader.datasets.images import Served
from cnngrader.records.evidence import Folder

_LOADERS = {
    name: Exported(getattr(keras.datasets, name.replace("-", "_")).load_data)
    for name in ("cifar10", "mnist", "fashion-mnist")
}
_GET_FILE = Exported(keras.utils.get_file)
_FROM_DIRECTORY = Exported(keras.utils.image_dataset_from_directory)
_PLOT_MODEL = Exported(keras.utils.plot_model)


class Server:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._served = Served(journal.plan.served) if journal.plan.served else None
        self._stand_ins = StandIns(journal)
        self._old_folder: Path | None = None  # where Keras 2 would have unpacked the data set
        self._outer_folder: Path | None = None  # what `get_file` gave a Keras 2 tutorial's call
        _PLOT_MODEL.wrap(_draw_if_possible)
        load = serve_arrays(journal)
        for name, loader in _LOADERS.items():
            loader.wrap(lambda *_, name=name, **__: load(name))
        _GET_FILE.wrap(self._get_file)
        _FROM_DIRECTORY.wrap(self._open_folder)
        wrap_method(ImageDataGenerator, "flow_from_directory", self._open_folder)

    def _get_file(self, get_file: Callable[..., str], *arguments: Any, **keywords: Any) -> str:
        call = inspect.signature(get_file).bind(*arguments, **keywords).arguments
        origin = str(call.get("origin", ""))
        name = downloads.file_name(origin)
        if name in self._journal.plan.weights or call.get("cache_subdir") == "models":
            return str(allowed_weights(self._journal, name).path)
        is_served = self._served and name in self._served.archive_names
        if "keras-datasets" in origin and not is_served:
            raise other_data(self._served)
        if not origin.startswith("file:"):
            archive = self._journal.scratch / "downloads" / name
            if not downloads.write_archive(origin, archive, self._journal):
                raise ConnectionError(f"{clip(origin)} cannot be fetched: there is no network here")
            call["origin"] = archive.as_uri()
        # Keras itself unpacks it, so the folders lie exactly where they would in Colab.
        path = get_file(**call | {"file_hash": None, "md5_hash": None})
        return self._as_in_keras_2(Path(path), call) if is_served and Path(path).is_dir() else path

    def _as_in_keras_2(self, returned: Path, call: dict[str, Any]) -> str:
        """Keras 2 unpacked an archive beside itself, and Keras 3 does so in a folder of its own."""
        assert self._served
        name = self._served.tree.name if self._served.kind == "folder" else cifar_files.FOLDER
        unpacked, beside = returned / name, returned.with_name(name)
        if not beside.exists():
            beside.symlink_to(unpacked)
            self._old_folder = beside
        if not call.get("fname") and not call.get("untar"):
            return str(returned)
        # Only by running it can we tell which of the two a notebook was written for.
        if self._journal.plan.old_layout:
            self._journal.old_idiom("get_file", name)
            self._record(returned, [name], "unnested")
            return str(unpacked)
        self._record(returned, [name], "returned")
        self._outer_folder = returned if call.get("fname") else None
        return str(returned)

    def _record(self, path: Any, classes: list[str], use: Any = "loaded") -> None:
        if len(self._journal.seen.folders) < 20:
            self._journal.seen.folders.append(
                Folder(
                    cell=self._journal.cell,
                    path=clip(str(path).removeprefix(str(self._journal.scratch))),
                    classes=[clip(name) for name in classes[:1000]],
                    use=use,
                )
            )

    def _open_folder(self, load: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        call = inspect.signature(load).bind(*arguments, **keywords)
        asked = call.arguments["directory"]
        if Path(asked) == self._outer_folder:  # training on that would only waste this try
            raise FileNotFoundError(f"The classes are one folder below {Path(asked).name}")
        folder = call.arguments["directory"] = self._stand_ins.in_place_of(Path(asked))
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
            self._record(asked, list(classes))
            if self._old_folder and Path(asked).is_relative_to(self._old_folder):
                self._journal.old_idiom("get_file", self._old_folder.name)
        return loaded

    def _served_name(self, name: str) -> str:
        """Their own folder may say `Cat` where ours says `cats`."""
        classes = self._served.classes if self._served else []
        return next(iter(get_close_matches(name.lower(), classes, 1, 0.7)), name)


def _draw_if_possible(plot_model: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Colab has Graphviz and we may not. The report draws the network anyway."""
    with suppress(ImportError):
        return plot_model(*arguments, **keywords)
    return None
