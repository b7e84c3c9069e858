from argparse import ArgumentParser, Namespace
from pathlib import Path

from cnngrader.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("assignment", metavar="NAME|DIR")
    parser.add_argument("paths", metavar="PATH", nargs="+", type=Path)
    parser.add_argument("--out", metavar="DIR", type=Path, default=Path("cnn-feedback"))
    modes = parser.add_mutually_exclusive_group()
    for mode in ("quick", "submitted-model"):
        modes.add_argument(f"--{mode}", dest="mode", action="store_const", const=mode)
    parser.set_defaults(mode="full")
    parser.add_argument("--time-limit", metavar="SECONDS", type=float)
    parser.add_argument("--jobs", metavar="N", type=int)
    parser.add_argument("--no-sandbox", action="store_true")


def run(arguments: Namespace) -> int:
    from cnngrader.assignment.loader import load_assignment
    from cnngrader.collecting.templates import Templates
    from cnngrader.sandbox.confinement import why_unavailable

    assignment, confine = load_assignment(arguments.assignment), not arguments.no_sandbox
    if confine and (why := why_unavailable()):
        raise UserError(f"Submissions cannot be confined: {why}. Add --no-sandbox to go on.")
    hidden = [path.resolve() for path in (arguments.out, *arguments.paths)]
    with Templates(assignment, confine=confine, hidden=hidden) as templates:
        from cnngrader.collecting.setting import prepare
        from cnngrader.course.batch import grade_class

        setting = prepare(
            assignment,
            arguments.mode,
            confine=confine,
            time_limit=arguments.time_limit,
            announce_stand_in=print if arguments.mode == "quick" else None,
        )
        return grade_class(setting, templates, arguments.paths, arguments.out, arguments.jobs)
