"""Labelled images on their way into the store, and the split into served and sealed ones."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from cnngrader.common.errors import UserError
from cnngrader.datasets.images import Kind, Labelled, Pixels

SEALED_SHARE_OF_TEST = 0.5
SEALED_SHARE_WITHOUT_TEST = 0.15


@dataclass(slots=True)
class Sample:
    label: int
    thumbnail: Pixels
    digest: (
        bytes  # of the content alone, so ordering by it is a shuffle that says nothing of labels
    )
    file: Path | None = None  # in a folder set, where the image waits
    place: str = ""  # and its path in the served tree


@dataclass
class Split:
    """A data set, ready to be written."""

    name: str
    kind: Kind
    classes: list[str]
    copy_name: str
    training: list[Sample]
    test: list[Sample]
    sealed: list[Sample]
    tree_name: str = ""
    archive_names: list[str] = field(default_factory=list)
    official_test_split: bool = False
    stand_in: bool = False
    left_out: int = 0


def digest_of(content: bytes | memoryview) -> bytes:
    return hashlib.sha256(content).digest()


def from_arrays(arrays: Labelled) -> list[Sample]:
    images, labels = arrays
    return [
        Sample(label, image, digest_of(image.data))
        for image, label in zip(images, labels.ravel().tolist(), strict=True)
    ]


def shuffled(samples: Iterable[Sample]) -> list[Sample]:
    """The same order on every machine, whatever the files are called."""
    return sorted(samples, key=lambda sample: sample.digest)


def seal(
    parts: list[list[Sample]], classes: list[str], kind: Kind
) -> tuple[list[Sample], list[Sample], list[Sample]]:
    """Seal a share of each class of the last part. Return the training, test and sealed images."""
    *earlier, last = parts
    share = SEALED_SHARE_OF_TEST if earlier else SEALED_SHARE_WITHOUT_TEST
    elsewhere = {sample.digest for part in earlier for sample in part}
    labels = defaultdict(set)
    for sample in last:
        labels[sample.digest].add(sample.label)
    candidates = defaultdict(list)
    for sample in shuffled({sample.digest: sample for sample in last}.values()):
        if sample.digest not in elsewhere and len(labels[sample.digest]) == 1:
            candidates[sample.label].append(sample)

    sizes = Counter(label for found in labels.values() for label in found)
    sealed = []
    for label, name in enumerate(classes):
        if sizes[label] < 2 or not candidates[label]:
            images = "test images that are not also training images" if earlier else "images"
            raise UserError(f"{name!r} has too few different, readable {images}")
        sealed += candidates[label][: max(1, round(share * sizes[label]))]

    withheld = {sample.digest for sample in sealed}
    kept = [sample for sample in last if sample.digest not in withheld]
    if kind == "arrays":  # Notebooks hard-code the size of the test set.
        padding = (kept[index % len(kept)] for index in range(len(last) - len(kept)))
        kept = kept + [replace(sample, thumbnail=sample.thumbnail[:, ::-1]) for sample in padding]
    training, *tests = *earlier, kept
    return training, [sample for part in tests for sample in part], sealed
