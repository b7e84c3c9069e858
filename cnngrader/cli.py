"""The command line. Each command is a module of `cnngrader.commands`, loaded only when it runs."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from cnngrader.common.errors import UserError

# A command's module has `add_arguments(parser)` and `run(arguments) -> exit status`.
COMMANDS = {
    "list": "list the assignments",
    "starter": "write an assignment's starter notebook",
    "check": "grade your own work, and show the feedback",
    "doctor": "check the backend, GPU, confinement and data, and say how to fix them",
    "data": "add or fetch a data set",
    "grade": "grade a class",
    "serve": "mark a class in the browser",
    "export": "fill in a gradebook and zip the feedback for an LMS",
    "new": "start an assignment of your own",
    "validate": "prove that an assignment's solution passes and its starter does not",
    "package": "write what GitHub, Classroom 50 or Gradescope needs to grade an assignment",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="cnngrader",
        description="Grade CNN coursework.",
        epilog="Students check their own work with: cnngrader check NAME NOTEBOOK",
    )
    if words == ["--version"]:
        from importlib.metadata import version

        print(f"cnngrader {version('cnngrader')}")
        return 0
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        if words[:1] == [name]:
            module = import_module(f"cnngrader.commands.{name}")
            module.add_arguments(command)
            command.add_argument("--verbose", action="store_true", help="log each step, to debug")
            command.set_defaults(run=module.run)
    if not words:
        parser.print_help(sys.stderr)
        return 2
    arguments = parser.parse_args(words)
    if arguments.verbose:
        import_module("cnngrader.common.logs").be_verbose()
    try:
        return int(arguments.run(arguments))
    except (UserError, OSError) as error:
        from cnngrader.common.text import log_safe

        print(log_safe(f"cnngrader: {error}"), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
