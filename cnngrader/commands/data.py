import math
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from cnngrader.common.phrases import counted
from cnngrader.common.text import log_safe

if TYPE_CHECKING:
    from cnngrader.datasets.catalogue import Source
    from cnngrader.datasets.store import Dataset


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, dest="action")
    add = actions.add_parser(
        "add",
        help="import an official archive, class folders, images beside masks, an .npz, or "
        "pretrained weights",
    )
    add.add_argument("name", metavar="NAME", help="a built-in set or base, or a name of your own")
    add.add_argument(
        "path", metavar="PATH", type=Path, help="the archive, folder, .npz or file of weights"
    )
    add.add_argument(
        "--task",
        choices=["classes", "numbers", "masks"],
        help="what the targets are, where they leave it open",
    )
    add.add_argument(
        "--input-range",
        nargs=2,
        type=float,
        metavar=("LOW", "HIGH"),
        help="for a base of your own: what black and white should be at its first convolution",
    )
    fetch = actions.add_parser("fetch", help="download from the official source")
    fetch.add_argument("name", metavar="NAME", help="such as cifar10, mnist, flowers or vgg16")
    actions.add_parser("list", help="show the data sets and weights, and which are on this machine")


def run(arguments: Namespace) -> int:
    from cnngrader.datasets import store, weights

    if arguments.action == "list":
        return _list()
    adding = arguments.action == "add"
    if adding and (
        arguments.name in weights.BASES
        or arguments.input_range
        or arguments.path.suffix in weights.SUFFIXES
    ):
        weights.add(arguments.name, arguments.path, arguments.input_range)
        return _describe_weights(arguments.name)
    if not adding and arguments.name in weights.names():
        weights.fetch(arguments.name)
        return _describe_weights(arguments.name)
    if adding:
        dataset = store.add(arguments.name, arguments.path, task=arguments.task)
    else:
        dataset = store.fetch(arguments.name)
    print(log_safe(f"{dataset.name}: {dataset.copy_name}. {_targets(dataset)}; {_sizes(dataset)}."))
    for note in dataset.notes:
        print(note)
    if dataset.left_out:
        why = "lack their image or mask" if dataset.task == "masks" else "in no class folder"
        print(f"{dataset.left_out:,} files were left out: they are unreadable, or {why}.")
    return 0


def _targets(of: "Source | Dataset") -> str:
    if of.task == "numbers":
        return f"{counted(math.prod(of.target_shape), 'number')} for each image"
    return f"{len(of.classes)} classes" + (" of pixels" if of.task == "masks" else "")


def _sizes(dataset: "Dataset") -> str:
    return (
        f"{dataset.training_size:,} training, {dataset.test_size:,} served test and "
        f"{dataset.sealed_size:,} sealed images"
    )


def _list() -> int:
    from cnngrader.datasets import store, weights
    from cnngrader.datasets.generated import GENERATED

    rows = [("Data set", "Images", "Targets", "On this machine")]
    for name in store.names():
        try:
            source, copy = store.describe(name), store.stored(name)
            absent = "generated when needed" if name in GENERATED else "not fetched"
            here = _sizes(copy) if copy else absent
        except (OSError, ValueError, KeyError, EOFError):
            source = None
        if source is None:
            rows.append((name, "", "", "its copy cannot be read: fetch or add it again"))
            continue
        shape = source.image_shape
        images = f"{shape[1]}x{shape[0]} {'RGB' if shape[2:] == (3,) else 'grey'}"
        rows.append((name, images if source.kind == "arrays" else "files", _targets(source), here))
    widths = [max(len(row[column]) for row in rows) for column in range(4)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    bases = [
        name + ("" if any(weights.find(name).values()) else " (not fetched)")
        for name in weights.names()
    ]
    print(f"\nPretrained weights: {', '.join(bases)}.")
    return 0


def _describe_weights(name: str) -> int:
    from cnngrader.datasets import weights

    for file, path in weights.find(name).items():
        print(f"{name}: {file} is {'served' if path else 'not here yet'}.")
    return 0
