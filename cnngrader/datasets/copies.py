"""One stored copy of a data set: a self-contained folder that never changes once written.

description.json    what the grader knows about the copy
labels.npy          the sealed images' labels, for the grader alone
served/             all that a kernel may read
sealed/             all that the examiner may read besides
"""

import hashlib
import json
from pathlib import Path

import numpy as np

from cnngrader.datasets.images import DESCRIPTION, FILES, LABELS, SIDE, THUMBNAILS, Kind, Labels
from cnngrader.datasets.samples import Sample, Split, shuffled

FORMAT = 1  # also in the name of the folder that holds the copies


class Dataset:
    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        self.served_folder = self.folder / "served"
        self.sealed_folder = self.folder / "sealed"
        description = json.loads((self.folder / DESCRIPTION).read_bytes())
        self.name: str = description["name"]
        self.kind: Kind = description["kind"]
        self.classes: list[str] = description["classes"]
        self.training_size: int = description["training_size"]
        self.sealed_size: int = description["sealed_size"]
        self.copy_name: str = description["copy_name"]
        self.fingerprint: str = description["fingerprint"]
        self.official_test_split: bool = description["official_test_split"]
        self.stand_in: bool = description["stand_in"]
        self.left_out: int = description["left_out"]  # images unreadable, or in no class folder

    @property
    def test_size(self) -> int:
        """The number of served test images."""
        return len(np.load(self.served_folder / LABELS, mmap_mode="r")) - self.training_size

    def sealed_labels(self) -> Labels:
        return np.asarray(np.load(self.folder / LABELS))


def write(split: Split, folder: Path) -> Dataset:
    served, sealed = split.training + split.test, shuffled(split.sealed)
    places = [f"tree/{split.tree_name}/{sample.place}" for sample in served if sample.file]
    _write_images(folder / "served", served, places)
    _write_images(folder / "sealed", sealed, [str(n) for n, one in enumerate(sealed) if one.file])
    for where, samples in (folder / "served", served), (folder, sealed):
        np.save(where / LABELS, np.array([sample.label for sample in samples], np.int64))

    public = {
        "name": split.name,
        "kind": split.kind,
        "classes": split.classes,
        "training_size": len(split.training),
        "tree_name": split.tree_name,
        "archive_names": split.archive_names,
    }
    fingerprint = hashlib.sha256(json.dumps([public, places, len(sealed)]).encode())
    for sample in served + sealed:
        fingerprint.update(b"%d %b" % (sample.label, sample.digest))
    private = {
        "format": FORMAT,
        "sealed_size": len(sealed),
        "copy_name": split.copy_name,
        "fingerprint": fingerprint.hexdigest()[:16],
        "official_test_split": split.official_test_split,
        "stand_in": split.stand_in,
        "left_out": split.left_out,
    }
    (folder / "served" / DESCRIPTION).write_text(json.dumps(public))
    (folder / DESCRIPTION).write_text(json.dumps(public | private))
    return Dataset(folder)


def _write_images(folder: Path, samples: list[Sample], places: list[str]) -> None:
    folder.mkdir(parents=True)
    header = {"descr": "|u1", "fortran_order": False, "shape": (len(samples), SIDE, SIDE, 3)}
    with (folder / THUMBNAILS).open("wb", buffering=2**20) as file:
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(sample.thumbnail.tobytes() for sample in samples)
    (folder / FILES).write_text(json.dumps(places))
    for parent in {(folder / place).parent for place in places}:
        parent.mkdir(parents=True, exist_ok=True)
    # Copied, not moved: the waiting files were made class by class, as their times would tell.
    for sample, place in zip(samples, places, strict=False):
        if sample.file:
            (folder / place).write_bytes(sample.file.read_bytes())
            sample.file.unlink()
