"""Stands in for TensorFlow Datasets, whose own `load` needs the network."""

import re
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf

from cnngrader.confined.exporting import clip
from cnngrader.confined.notebook.journal import Journal
from cnngrader.confined.notebook.stand_ins import NotAllowed, imitate_package, names_served_set
from cnngrader.datasets.images import Served

_SPLIT = re.compile(r"(\w+)(?:\[(-?[\d.]+%?)?:(-?[\d.]+%?)?\])?")


def imitate_tfds(journal: Journal) -> None:
    def load(
        name: str,
        *,
        split: Any = None,
        as_supervised: bool = False,
        with_info: bool = False,
        batch_size: int | None = None,
        **_: Any,
    ) -> Any:
        served = Served(journal.plan.served) if journal.plan.served else None
        if (
            not served
            or served.task != "classes"
            or not names_served_set(name.partition(":")[0], served)
        ):
            raise NotAllowed(f"this assignment does not serve {clip(name)}")
        journal.note(f"`tfds.load` was given the assignment's own copy of {served.name}.")
        parts = _parts(served)

        def one(split: str) -> Any:
            dataset = _dataset(served, _rows(split, parts), as_supervised)
            if batch_size == -1:
                return next(iter(dataset.padded_batch(len(dataset))))
            return dataset.padded_batch(batch_size) if batch_size else dataset

        loaded = tf.nest.map_structure(one, split or {part: part for part in parts})
        return (loaded, _info(name, served, parts)) if with_info else loaded

    imitate_package(
        "tensorflow_datasets",
        **dict.fromkeys(["disable_progress_bar", "show_examples"], lambda *_, **__: None),
        load=load,
        as_numpy=_as_numpy,
        Split=SimpleNamespace(TRAIN="train", TEST="test", VALIDATION="validation", ALL="all"),
    )


def _parts(served: Served) -> dict[str, np.ndarray]:
    """The rows of each split. TFDS has no test split of the folder sets."""
    rows = np.arange(len(served.labels))
    training, test = rows[: served.training_size], rows[served.training_size :]
    if served.kind == "folder":
        return {"train": np.random.default_rng(0).permutation(training)}
    return {"train": training, "test": test}


def _rows(split: str, parts: dict[str, np.ndarray]) -> np.ndarray:
    """Of a split such as `train[:80%]+test`."""
    chosen = []
    for piece in (
        "+".join(parts).split("+") if split == "all" else split.replace(" ", "").split("+")
    ):
        match = _SPLIT.fullmatch(piece)
        if not match or match[1] not in parts:
            raise ValueError(f"Unknown split {piece!r}. Should be one of {list(parts)}.")
        rows = parts[match[1]]
        start, stop = (
            bound and (round(float(bound[:-1]) * len(rows) / 100) if "%" in bound else int(bound))
            for bound in match.group(2, 3)
        )
        chosen.append(rows[start:stop])
    return np.concatenate(chosen)


def _dataset(served: Served, rows: np.ndarray, as_supervised: bool) -> Any:
    labels = served.labels[rows].astype("int64")
    if served.kind == "folder":
        files = [str(served.folder / served.images.files[row]) for row in rows]
        dataset = tf.data.Dataset.from_tensor_slices((files, labels)).map(
            lambda file, label: (
                tf.io.decode_image(tf.io.read_file(file), 3, expand_animations=False),
                label,
            )
        )
    else:
        dataset = tf.data.Dataset.from_tensor_slices((served.images.thumbnails[rows], labels))
    if as_supervised:
        return dataset
    return dataset.map(lambda image, label: {"image": image, "label": label})


def _info(name: str, served: Served, parts: dict[str, np.ndarray]) -> Any:
    label = SimpleNamespace(
        names=served.classes,
        num_classes=len(served.classes),
        int2str=lambda number: served.classes[int(number)],
        str2int=served.classes.index,
    )
    shape = (None, None, 3) if served.kind == "folder" else served.images.thumbnails.shape[1:]

    class Splits(dict[str, Any]):
        total_num_examples = sum(map(len, parts.values()))

        def __missing__(self, split: str) -> Any:
            return SimpleNamespace(name=split, num_examples=len(_rows(split, parts)))

    return SimpleNamespace(
        name=name,
        description="",
        features={"image": SimpleNamespace(shape=shape), "label": label},
        splits=Splits({part: Splits()[part] for part in parts}),
        supervised_keys=("image", "label"),
    )


def _as_numpy(loaded: Any) -> Any:
    return tf.nest.map_structure(
        lambda part: _Arrays(part) if isinstance(part, tf.data.Dataset) else part.numpy(), loaded
    )


class _Arrays:
    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __iter__(self) -> Any:
        return self._dataset.as_numpy_iterator()

    def __len__(self) -> int:
        return len(self._dataset)
