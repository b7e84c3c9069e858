from argparse import ArgumentParser, Namespace
from pathlib import Path

from cnngrader.assignment.loader import load_assignment
from cnngrader.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("assignment", metavar="NAME|DIR")
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: NAME.ipynb")


def run(arguments: Namespace) -> int:
    assignment = load_assignment(arguments.assignment)
    starter = assignment.file("starter.ipynb")
    if starter is None:
        raise UserError(f"{assignment.name} has no starter.ipynb.")
    out = arguments.out or Path(f"{assignment.name}.ipynb")
    try:
        with out.open("xb") as file:
            file.write(starter.read_bytes())
    except FileExistsError:
        raise UserError(
            f"{out} already exists, and may hold your work. Choose another with --out."
        ) from None
    print(
        f"Wrote {out}. Check your work with: pytest --cnn-assignment={arguments.assignment} {out}"
    )
    return 0
