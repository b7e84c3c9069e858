from argparse import ArgumentParser, Namespace
from pathlib import Path

from cnngrader.common.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", type=Path, help="the --out of `cnngrader grade`")
    add(
        "gradebook",
        metavar="GRADEBOOK",
        type=Path,
        nargs="?",
        help="a Canvas gradebook or Moodle grading worksheet, as downloaded",
    )
    add("--column", metavar="TITLE", help="the column to fill, if its title is not ours")


def run(arguments: Namespace) -> int:
    from cnngrader.classroom.exporting import export_class
    from cnngrader.classroom.folder import Folder
    from cnngrader.common.text import log_safe

    folder = Folder(arguments.folder)
    if not folder.record.is_file():
        raise UserError(f"No class has been graded into {folder.path}.")
    with folder.locked():
        print(log_safe("\n".join(export_class(folder, arguments.gradebook, arguments.column))))
    return 0
