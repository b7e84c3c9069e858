import os
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from cnngrader.common.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="its name is the assignment's")
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--extends", metavar="NAME|DIR", help="change an existing assignment")
    start.add_argument("--dataset", metavar="NAME", help="default: patterns")
    parser.add_argument(
        "--solution",
        metavar="FILE",
        type=Path,
        help="with --extends: that assignment's solution, to copy",
    )


def run(arguments: Namespace) -> int:
    from cnngrader.authoring.scaffold import scaffold

    if arguments.solution and not arguments.extends:
        raise UserError("--solution goes only with --extends.")
    files = scaffold(
        arguments.folder,
        extends=arguments.extends,
        dataset=arguments.dataset,
        to_copy=arguments.solution,
    )
    for file in files:
        print(f"Wrote {os.path.relpath(file)}")
    validate = shlex.join(["cnngrader", "validate", str(arguments.folder)])
    if files[-1].suffix == ".ipynb":
        print("The solution is outside the assignment's folder. Keep it from students.")
    else:
        print(f"The solution of {arguments.extends} is not installed, so its starter is inherited.")
        validate += " --solution FILE"
    print(f"Edit these, then run: {validate}")
    return 0
