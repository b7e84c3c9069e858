from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, dest="action")
    add = actions.add_parser(
        "add",
        help="import an official archive, a folder or archive of class folders, or pretrained "
        "weights",
    )
    add.add_argument("name", metavar="NAME", help="a built-in set or base, or a name of your own")
    add.add_argument(
        "path", metavar="PATH", type=Path, help="the archive, folder or file of weights"
    )
    add.add_argument(
        "--input-range",
        nargs=2,
        type=float,
        metavar=("LOW", "HIGH"),
        help="for a base of your own: what black and white should be at its first convolution",
    )
    fetch = actions.add_parser("fetch", help="download from the official source")
    fetch.add_argument("name", metavar="NAME", help="such as cifar10, flowers, cats-dogs or vgg16")


def run(arguments: Namespace) -> int:
    from cnngrader.datasets import store, weights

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
    dataset = store.add(arguments.name, arguments.path) if adding else store.fetch(arguments.name)
    print(
        f"{dataset.name}: {dataset.copy_name}. {len(dataset.classes)} classes; "
        f"{dataset.training_size:,} training, {dataset.test_size:,} served test and "
        f"{dataset.sealed_size:,} sealed images."
    )
    if dataset.left_out:
        print(
            f"{dataset.left_out:,} files were left out: they are unreadable, or in no class folder."
        )
    return 0


def _describe_weights(name: str) -> int:
    from cnngrader.datasets import weights

    for file, path in weights.find(name).items():
        print(f"{name}: {file} is {'served' if path else 'not here yet'}.")
    return 0
