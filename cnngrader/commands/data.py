from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, dest="action")
    add = actions.add_parser(
        "add", help="import an official archive, or a folder or archive of class folders"
    )
    add.add_argument("name", metavar="NAME")
    add.add_argument("path", metavar="PATH", type=Path)
    fetch = actions.add_parser("fetch", help="download from the official source")
    fetch.add_argument("name", metavar="NAME")


def run(arguments: Namespace) -> int:
    from cnngrader.datasets import store

    adding = arguments.action == "add"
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
