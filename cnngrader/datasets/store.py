"""The data sets on this machine. Each stored copy is a folder that never changes once written:

    description.json    what the grader knows about the copy
    labels.npy          the sealed images' targets, for the grader alone; or else masks/ holds them
    served/             all that a kernel may read
    sealed/             all that the examiner may read besides

A copy is built in a scratch folder and renamed into place, and then a one-line file is swapped to
point at it. So readers need no lock, and a grading keeps its copy while another is being added.
"""

import hashlib
import json
import math
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from cnngrader.common.errors import UserError
from cnngrader.common.files import file_digest, write_atomically
from cnngrader.common.places import home, keras_cache
from cnngrader.datasets import generated, importing, masks
from cnngrader.datasets.catalogue import SOURCES, Source
from cnngrader.datasets.download import Unavailable, obtain
from cnngrader.datasets.generated import GENERATED
from cnngrader.datasets.images import (
    DESCRIPTION,
    FILES,
    LABELS,
    MASKS,
    THUMBNAILS,
    ImageSet,
    Kind,
    Labels,
    Targets,
)
from cnngrader.datasets.samples import Sample, Split, shuffled
from cnngrader.records.tasks import TaskName

FORMAT = 1  # also in the name of the folder that holds the copies

NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")


class Dataset:
    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        self.served_folder = self.folder / "served"
        self.sealed_folder = self.folder / "sealed"
        description = json.loads((self.folder / DESCRIPTION).read_bytes())
        self.name: str = description["name"]
        self.kind: Kind = description["kind"]
        self.task: TaskName = description.get("task", "classes")
        self.classes: list[str] = description["classes"]
        self.target_shape = tuple(description.get("target_shape", [1]))
        self.target_size = math.prod(self.target_shape) if self.task == "numbers" else 1
        self.notes: list[str] = description.get("notes", [])  # what was changed on the way in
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

    def sealed_targets(self) -> Targets:
        return Targets(self.folder)


def _write(split: Split, folder: Path) -> Dataset:
    served, sealed = split.training + split.test, shuffled(split.sealed)
    places = [f"tree/{split.source.tree_name}/{sample.place}" for sample in served if sample.file]
    _write_images(folder / "served", served, places)
    _write_images(folder / "sealed", sealed, [str(n) for n, one in enumerate(sealed) if one.file])
    _write_targets(folder / "served", served, list(map(masks.place_beside, places)))
    _write_targets(folder, sealed, [f"masks/{number}.png" for number in range(len(sealed))])

    public = {
        "name": split.name,
        "kind": split.source.kind,
        "classes": split.source.classes,
        "training_size": len(split.training),
        "tree_name": split.source.tree_name,
        "archive_names": split.source.archive_names,
    }
    if (split.source.task, split.source.target_shape) != ("classes", (1,)):
        public |= {"task": split.source.task, "target_shape": split.source.target_shape}
    fingerprint = hashlib.sha256(json.dumps([public, places, len(sealed)]).encode())
    for sample in served + sealed:
        fingerprint.update(b"%d %b" % (sample.label, sample.digest))
        fingerprint.update(sample.mask.read_bytes() if sample.mask else b"")
        fingerprint.update(b"" if sample.target is None else sample.target.tobytes())
    private = {
        "format": FORMAT,
        "sealed_size": len(sealed),
        "copy_name": split.copy_name,
        "fingerprint": fingerprint.hexdigest()[:16],
        "official_test_split": split.official_test_split,
        "stand_in": split.stand_in,
        "left_out": split.left_out,
        "notes": split.notes,
    }
    (folder / "served" / DESCRIPTION).write_text(json.dumps(public))
    (folder / DESCRIPTION).write_text(json.dumps(public | private))
    return Dataset(folder)


def _write_images(folder: Path, samples: list[Sample], places: list[str]) -> None:
    folder.mkdir(parents=True)
    shape = len(samples), *samples[0].thumbnail.shape
    header = {"descr": "|u1", "fortran_order": False, "shape": shape}
    with (folder / THUMBNAILS).open("wb", buffering=2**20) as file:
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(sample.thumbnail.tobytes() for sample in samples)
    (folder / FILES).write_text(json.dumps(places))
    for parent in {(folder / place).parent for place in places}:
        parent.mkdir(parents=True, exist_ok=True)
    # Copied, not moved: the temporary files' timestamps are in class order, and would leak labels.
    for sample, place in zip(samples, places, strict=False):
        if sample.file:
            (folder / place).write_bytes(sample.file.read_bytes())
            sample.file.unlink()


def _write_targets(folder: Path, samples: list[Sample], mask_places: list[str]) -> None:
    targets = [np.int64(one.label) if one.target is None else one.target for one in samples]
    np.save(folder / LABELS, np.array(targets))
    if samples[0].mask:
        (folder / MASKS).write_text(json.dumps(mask_places))
        for sample, place in zip(samples, mask_places, strict=True):
            assert sample.mask
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            (folder / place).write_bytes(sample.mask.read_bytes())


def names() -> list[str]:
    """The built-in sets, whether or not they are here yet, then the ones that were added."""
    added = sorted(path.parent.name for path in _root().glob("*/current"))
    return list(dict.fromkeys([*GENERATED, *SOURCES, *filter(NAME.fullmatch, added)]))


def find(name: str) -> Dataset | None:
    """The copy on this machine, if there is one. Never uses the network."""
    found, drawn = stored(name), GENERATED.get(name)
    if drawn and (found is None or found.copy_name != drawn.copy_name):
        with _scratch() as scratch:
            return _publish(name, drawn.split(name, _secret(scratch)), scratch)
    return found


def stored(name: str) -> Dataset | None:
    """As `find`, but it generates nothing."""
    return _current(name) if NAME.fullmatch(name) else None


def describe(name: str) -> Source | None:
    """A set's kind, task, classes and shapes. Those of a built-in one are known without a copy."""
    if name in GENERATED:
        return GENERATED[name].source
    if not (found := stored(name)):
        return SOURCES.get(name)
    return Source(
        found.kind,
        found.classes,
        task=found.task,
        image_shape=ImageSet(found.served_folder).stored.shape[1:],
        target_shape=found.target_shape,
    )


def fetch(name: str) -> Dataset:
    """The copy on this machine, downloaded first if there is none."""
    if found := find(name):
        return found
    _require_public(name)
    with _scratch() as scratch:
        files = {url: _obtain(name, url, scratch) for url in SOURCES[name].files}
        if len(files) == 1:
            return add(name, *files.values())
        (scratch / "official").mkdir()
        for url, file in files.items():
            shutil.copyfile(file, scratch / "official" / url.rpartition("/")[2])
        return add(name, scratch / "official")


def _obtain(name: str, url: str, scratch: Path) -> Path:
    def fault(file: Path) -> str | None:
        return None if file_digest(file) == SOURCES[name].files[url] else "has the wrong checksum"

    # Keras keeps what it downloads, under names that differ between versions but start alike.
    start, cache = url.rpartition("/")[2][:8], keras_cache() / "datasets"
    return obtain(
        name, url, fault, [*cache.glob(f"{start}*"), *cache.glob(f"{name}/{start}*")], scratch
    )


def add(name: str, path: Path | str, *, task: TaskName | None = None) -> Dataset:
    """Import a folder, archive or `.npz`. It replaces an earlier copy once it is complete."""
    if not NAME.fullmatch(name):
        raise UserError(f"{name!r} cannot name a data set. Use a-z, 0-9, - and _, as in my-birds.")
    if name in GENERATED:
        raise UserError(f"{name} is generated, so it cannot be added. Choose another name.")
    path = Path(path).expanduser()
    with _scratch() as scratch:
        try:
            return _publish(name, importing.read(name, path.resolve(), scratch, task), scratch)
        except (UserError, OSError) as error:
            raise UserError(f"Cannot add {path} as {name}: {error}.") from error


def stand_in(name: str) -> Dataset:
    """Generated images in the shape of a public set, for a quick check where there is no copy."""
    _require_public(name)
    slot = f"{name}.stand-in"
    if found := _current(slot):
        return found
    with _scratch() as scratch:
        return _publish(slot, generated.stand_in_set(name, scratch), scratch)


def _require_public(name: str) -> None:
    if name not in SOURCES:
        raise Unavailable(
            f"There is no data set called {name!r} here, only {', '.join(names())}. "
            "Add yours with `cnngrader data add NAME PATH`."
        )


def _root() -> Path:
    return home() / f"data-v{FORMAT}"


def _current(slot: str) -> Dataset | None:
    """`slot` is the folder that holds a set's copies, or those of its stand-in."""
    try:
        return Dataset(_root() / slot / (_root() / slot / "current").read_text())
    except FileNotFoundError:
        return None


@contextmanager
def _scratch() -> Iterator[Path]:
    try:
        _root().mkdir(parents=True, exist_ok=True)
        scratch = TemporaryDirectory(prefix=".scratch-", dir=_root())
    except OSError as error:
        raise UserError(
            f"Cannot keep data in {home()} ({error.strerror}). Set CNNGRADER_HOME elsewhere."
        ) from error
    with scratch as folder:
        yield Path(folder)


def _publish(slot: str, split: Split, scratch: Path) -> Dataset:
    built = _write(split, scratch / "copy").folder
    target = _root() / slot / file_digest(built / DESCRIPTION)[:16]
    _rename_unless_there(built, target)
    write_atomically(target.with_name("current"), target.name)
    return Dataset(target)


def _secret(scratch: Path) -> bytes:
    """The seed of generated sets. Of two processes that make one at once, the first wins."""
    (scratch / "secret").mkdir(mode=0o700)
    (scratch / "secret" / "seed").write_text(secrets.token_hex(32))
    _rename_unless_there(scratch / "secret", home() / "secret")
    return (home() / "secret" / "seed").read_bytes().strip()


def _rename_unless_there(folder: Path, target: Path) -> None:
    target.parent.mkdir(exist_ok=True)
    try:
        folder.rename(target)
    except OSError:
        if not target.is_dir():
            raise
