from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from cnngrader.common.errors import UserError

if TYPE_CHECKING:
    from cnngrader.common.remarks import Remark


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("assignment", metavar="NAME|DIR")
    parser.add_argument(
        "--solution", metavar="FILE", type=Path, help="default: solutions/NAME.ipynb, beside DIR"
    )
    depth = parser.add_mutually_exclusive_group()
    depth.add_argument(
        "--seeds", metavar="N", type=int, default=1, help="train N times, and show the spread"
    )
    depth.add_argument("--quick", action="store_true", help="cut training short; prove the rest")


def run(arguments: Namespace) -> int:
    from cnngrader.common.remarks import report

    if arguments.seeds < 1:
        raise UserError("--seeds must be 1 or more.")
    return report(_validate(arguments))


def _validate(arguments: Namespace) -> Iterator["Remark"]:
    from cnngrader.authoring.files import check_rubric, current_starter, solution_of, stale_figures
    from cnngrader.authoring.loader import load_assignment
    from cnngrader.commands.proving import prove
    from cnngrader.sandbox.config import prepare
    from cnngrader.sandbox.fork_servers import ForkServers
    from cnngrader.sandbox.support import why_unavailable

    assignment = load_assignment(arguments.assignment)
    yield check_rubric(assignment)
    solution = solution_of(assignment, arguments.solution)
    starter, remark = current_starter(assignment, arguments.solution)
    yield remark
    yield from stale_figures(assignment, starter)
    confine = why_unavailable() is None  # the notebooks are the instructor's own
    with ForkServers(assignment, confine=confine, hidden=[solution]) as fork_servers:
        config = prepare(
            assignment,
            "quick" if arguments.quick else "full",
            confine=confine,
            announce_stand_in=print if arguments.quick else None,
        )
        yield from prove(config, fork_servers, solution, starter, arguments.seeds)
