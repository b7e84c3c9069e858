import shlex
import sys
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack, closing
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from cnngrader.commands.options import add_run_options
from cnngrader.common.errors import UserError
from cnngrader.common.text import log_safe


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("assignment", metavar="NAME|DIR")
    add("paths", metavar="PATH", nargs="+", type=Path, help="an LMS download, folders or files")
    add(
        "--out", metavar="DIR", type=Path, default=Path("cnn-feedback"), help="default: %(default)s"
    )
    add("--roster", metavar="CSV", type=Path, help="a gradebook or list, to find who is missing")
    add(
        "--remove",
        metavar="ID",
        action="append",
        default=[],
        help="take a student out of the class",
    )
    add("--rescale", action="store_true", help="bring your marks in proportion to changed points")
    add_run_options(parser)
    add("--jobs", metavar="N", type=int, help="how many run at once (default: as many as fit)")
    add("--scheduler", metavar="ADDRESS", help="run on the workers of this Dask scheduler")
    add("--no-sandbox", action="store_true", help="run submissions unconfined, with your rights")


def run(arguments: Namespace) -> int:
    from cnngrader.authoring.loader import load_assignment
    from cnngrader.classroom.folder import Folder
    from cnngrader.sandbox.fork_servers import ForkServers

    assignment, folder = load_assignment(arguments.assignment), Folder(arguments.out)
    confine = not arguments.no_sandbox
    _check(arguments)
    with ExitStack() as stack:
        stack.enter_context(folder.locked())

        @cache
        def fork_servers() -> ForkServers:
            hidden = [folder.path, *arguments.paths]
            return stack.enter_context(ForkServers(assignment, confine=confine, hidden=hidden))

        if not (arguments.scheduler or folder.evidence.exists()):  # a regrade may run nothing
            fork_servers()  # TensorFlow loads while the rest gets ready
        from cnngrader.classroom.grading import Request, grade_class
        from cnngrader.classroom.migrations import open_gradebook
        from cnngrader.classroom.runners import Local, Runner
        from cnngrader.sandbox.config import prepare

        config = prepare(
            assignment,
            arguments.mode,
            confine=confine,
            time_limit=arguments.time_limit,
            announce_stand_in=print if arguments.mode == "quick" else None,
        )

        @cache
        def runner() -> Runner:
            if not arguments.scheduler:
                return Local(config, fork_servers, arguments.jobs)
            from cnngrader.classroom.cluster import Cluster

            cluster = Cluster(config, arguments.scheduler, folder.path, arguments.jobs)
            return stack.enter_context(closing(cluster))

        book = stack.enter_context(closing(open_gradebook(folder, assignment)))
        command = shlex.join(["cnngrader", *sys.argv[1:]])
        request = Request(
            arguments.paths, command, arguments.roster, arguments.remove, arguments.rescale
        )
        print(log_safe("\n".join(grade_class(config, runner, book, request))))
        return int(any(row.trouble for row in book.rows))


def _check(arguments: Namespace) -> None:
    from cnngrader.sandbox.access import why_cannot_confine

    if arguments.jobs is not None and arguments.jobs < 1:
        raise UserError("--jobs must be 1 or more.")
    out, folders = (
        arguments.out.resolve(),
        [path.resolve() for path in arguments.paths if path.is_dir()],
    )
    # Each of several folders is a student's, and `OUT/<id>` would be that very folder.
    if out in folders or (len(folders) > 1 and out in [folder.parent for folder in folders]):
        raise UserError("--out is the folder of submissions. Give the feedback one of its own.")
    if arguments.scheduler:
        if not find_spec("distributed"):
            raise UserError("--scheduler needs Dask. Install cnngrader with its `cluster` extra.")
    elif not arguments.no_sandbox and (why := why_cannot_confine()):
        raise UserError(
            f"Submissions cannot be confined here: {why}. With --no-sandbox they run with all "
            "your rights, so use that only in a container or virtual machine that you can discard."
        )
