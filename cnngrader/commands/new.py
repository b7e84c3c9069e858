import os
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from cnngrader.common.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="its name is the assignment's")
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--extends", metavar="NAME|DIR", help="change an existing assignment")
    start.add_argument("--dataset", metavar="NAME", help="to train a model on; default: patterns")
    start.add_argument(
        "--trials", action="store_true", help="have students write functions, with no data set"
    )
    parser.add_argument(
        "--framework",
        choices=["keras", "torch"],
        help="default: keras, or NumPy alone for --trials",
    )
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
    if arguments.framework and arguments.extends:
        raise UserError("--framework does not go with --extends, which keeps the assignment's own.")
    files = scaffold(
        arguments.folder,
        extends=arguments.extends,
        dataset=None if arguments.trials else arguments.dataset or "patterns",
        framework=arguments.framework,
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
