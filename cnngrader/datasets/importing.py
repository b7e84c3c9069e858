"""Read a folder or archive as a data set, and seal part of it."""

from dataclasses import replace
from pathlib import Path

from cnngrader.common.errors import UserError
from cnngrader.common.files import file_digest
from cnngrader.datasets import arrays, layout, masks
from cnngrader.datasets.catalogue import SOURCES, Source
from cnngrader.datasets.layout import File, files_of
from cnngrader.datasets.samples import (
    Split,
    cifar_batches,
    decode,
    digest_of,
    from_arrays,
    from_parts,
)
from cnngrader.records.tasks import TaskName


def read(name: str, path: Path, scratch: Path, task: TaskName | None = None) -> Split:
    """Without `task`, the targets say which it is."""
    if arrays.is_npz(path):
        split = _from_arrays(name, arrays.read_npz(path), task)
    else:
        with files_of(path, scratch) as files:
            split = from_files(name, files, scratch, task)
    if path.is_dir():
        samples = split.training + split.test + split.sealed
        checksum = digest_of(b"".join(sample.digest for sample in samples)).hex()
        split.copy_name = f"folder {path.name} (content {checksum[:8]})"
    else:
        checksum = file_digest(path)
        split.copy_name = f"{path.name} (sha256 {checksum[:8]})"
        if name not in SOURCES and split.source.kind == "folder":
            names = list(dict.fromkeys([path.name, *split.source.archive_names]))
            split.source = replace(split.source, archive_names=names)
        elif name in SOURCES and checksum == SOURCES[name].sha256:
            split.copy_name = "official archive"

    # Notebooks hard-code these sizes, so every result should show that a copy has another.
    usual = SOURCES[name].sizes.get("train") if name in SOURCES else None
    if usual and usual != len(split.training):
        split.copy_name += f", with {len(split.training):,} training images instead of {usual:,}"
    return split


def from_files(name: str, files: list[File], scratch: Path, task: TaskName | None = None) -> Split:
    source = SOURCES.get(name)
    if batches := cifar_batches(files):
        if name != "cifar10":
            raise UserError("it holds CIFAR-10, which goes by the name cifar10")
        return from_parts(name, SOURCES[name], batches)
    if idx := arrays.read_idx(files):
        return _from_arrays(name, idx, task)
    if task == "numbers":
        raise UserError("targets that are numbers must come in an .npz, with x_train and y_train")
    archive_names = [f"{name}.{suffix}" for suffix in ("zip", "tgz", "tar.gz")]
    if not source and task != "classes":
        if pairs := masks.find_pairs(files, is_required=task == "masks"):
            return masks.read(name, pairs, archive_names, scratch)
        layout.refuse_other_tasks(files)

    found = layout.arrange(files)
    if source:
        found = layout.conform(found, source)
    else:
        source = Source("folder", found.classes, found.wrapper or name, archive_names)
    parts = [decode(part, classes, source, scratch) for part, classes in found.parts.items()]
    if empty := set(range(len(found.classes))) - {sample.label for sample in parts[0]}:
        raise UserError(f"no training image of {found.classes[min(empty)]!r} can be read")
    offered = sum(len(files) for classes in found.parts.values() for files in classes.values())
    left_out = found.strays + offered - sum(map(len, parts))
    return replace(from_parts(name, source, parts), left_out=left_out)


def _from_arrays(name: str, given: arrays.Named, task: TaskName | None) -> Split:
    source, parts, notes = arrays.interpret(given, task)
    if official := SOURCES.get(name):
        if len(parts) < 2 or _outline(source) != _outline(official):
            raise UserError(f"it does not hold the training and test images of {name}")
        source = official
    samples = [from_arrays(part, source.task) for part in parts]
    return replace(from_parts(name, source, samples), notes=notes)


def _outline(source: Source) -> tuple[object, ...]:
    return source.kind, source.task, source.image_shape, len(source.classes)
