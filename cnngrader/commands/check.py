import os
import shutil
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from cnngrader.commands.options import add_assignment, add_run_options
from cnngrader.common.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    add_assignment(parser)
    parser.add_argument("submission", type=Path, help="a notebook, a module, a folder or a zip")
    parser.add_argument(
        "--out",
        metavar="DIR",
        type=Path,
        default=Path("cnn-feedback"),
        help="where feedback goes (default: %(default)s)",
    )
    add_run_options(parser)


def run(arguments: Namespace) -> int:
    from cnngrader.authoring.loader import load_assignment
    from cnngrader.commands.checking import grade_each, summary

    assignment, path = load_assignment(arguments.assignment), arguments.submission.resolve()
    if not path.exists():
        raise UserError(f"There is no file called {arguments.submission}.")
    out = arguments.out.absolute()
    ((result, folder),) = grade_each(assignment, [path], arguments.mode, arguments.time_limit, out)
    # Only now, so that the fork server starts as early as it can.
    from cnngrader.grading.score import for_student
    from cnngrader.platforms.job import all_passed

    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    print(summary(result, folder, width=shutil.get_terminal_size().columns, colour=colour))
    return 0 if all_passed(for_student(result)) else 1
