"""Read a folder or archive as a data set, and seal part of it."""

from dataclasses import replace
from pathlib import Path

from cnngrader.common.errors import UserError
from cnngrader.common.files import file_digest
from cnngrader.datasets import layout
from cnngrader.datasets.catalogue import SOURCES, Source
from cnngrader.datasets.layout import File, files_of
from cnngrader.datasets.samples import Sample, Split, cifar_batches, decode, digest_of, seal


def read(name: str, path: Path, scratch: Path) -> Split:
    with files_of(path, scratch) as files:
        split = from_files(name, files, scratch)
    if path.is_dir():
        samples = split.training + split.test + split.sealed
        checksum = digest_of(b"".join(sample.digest for sample in samples)).hex()
        split.copy_name = f"folder {path.name} (content {checksum[:8]})"
    else:
        checksum = file_digest(path)
        split.copy_name = f"{path.name} (sha256 {checksum[:8]})"
        if name not in SOURCES:
            names = list(dict.fromkeys([path.name, *split.source.archive_names]))
            split.source = replace(split.source, archive_names=names)
        elif checksum == SOURCES[name].sha256:
            split.copy_name = "official archive"

    # Notebooks hard-code these sizes, so every result should show that a copy has another.
    usual = SOURCES[name].sizes.get("train") if name in SOURCES else None
    if usual and usual != len(split.training):
        split.copy_name += f", with {len(split.training):,} training images instead of {usual:,}"
    return split


def from_files(name: str, files: list[File], scratch: Path) -> Split:
    source = SOURCES.get(name)
    if batches := cifar_batches(files):
        if name != "cifar10":
            raise UserError("it holds CIFAR-10, which goes by the name cifar10")
        return from_parts(name, SOURCES[name], batches)

    found = layout.arrange(files)
    if source:
        found = layout.conform(found, source)
    kind = source.kind if source else "folder"
    parts = [
        decode(part, classes, found.classes, kind, scratch) for part, classes in found.parts.items()
    ]
    if empty := set(range(len(found.classes))) - {sample.label for sample in parts[0]}:
        raise UserError(f"no training image of {found.classes[min(empty)]!r} can be read")
    offered = sum(len(files) for classes in found.parts.values() for files in classes.values())
    left_out = found.strays + offered - sum(map(len, parts))
    if not source:
        archive_names = [f"{name}.{suffix}" for suffix in ("zip", "tgz", "tar.gz")]
        source = Source(kind, found.classes, found.wrapper or name, archive_names)
    return replace(from_parts(name, source, parts), left_out=left_out)


def from_parts(name: str, source: Source, parts: list[list[Sample]]) -> Split:
    sealed = seal(parts, source.classes, source.kind)
    return Split(name, source, *sealed, official_test_split=len(parts) > 1)
