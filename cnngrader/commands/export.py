from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] DIR [DIR ...] [GRADEBOOK] [--column TITLE]"
    parser.add_argument(
        "paths",
        metavar="DIR, GRADEBOOK",
        type=Path,
        nargs="+",
        help="each --out of `cnngrader grade`, then a Canvas gradebook or Moodle grading worksheet",
    )
    parser.add_argument(
        "--column",
        metavar="TITLE",
        action="append",
        default=[],
        help="the column to fill, if its title is not ours; once for each folder",
    )


def run(arguments: Namespace) -> int:
    from cnngrader.classroom.course import open_course
    from cnngrader.classroom.export import export, lines
    from cnngrader.common.text import log_safe

    paths = arguments.paths
    download = paths.pop() if len(paths) > 1 and not paths[-1].is_dir() else None
    with open_course(paths) as course:
        print(log_safe("\n".join(lines(export(course, download, arguments.column)))))
    return 0
