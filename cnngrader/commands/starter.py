import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from cnngrader.commands.options import add_assignment, add_install_from
from cnngrader.common.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    add_assignment(parser)
    place = parser.add_mutually_exclusive_group()
    place.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="a folder, for several notebooks; default: NAME.ipynb",
    )
    place.add_argument(
        "--handout",
        type=Path,
        metavar="DIR",
        help="write all that students need: the notebook, the rubric without its secrets, and "
        "the images that are not sealed",
    )
    add_install_from(parser)


def run(arguments: Namespace) -> int:
    from cnngrader.authoring.loader import load_assignment
    from cnngrader.authoring.starter import starters_for
    from cnngrader.authoring.validation import stale_percentages
    from cnngrader.common.remarks import report

    assignment = load_assignment(arguments.assignment).installed_from(arguments.install_from)
    starters = starters_for(assignment)
    for part, starter in starters:
        report(stale_percentages(part, starter))
    if arguments.handout:
        from cnngrader.authoring.handout import write_handout

        write_handout(assignment, starters, arguments.handout)
        print(f"Wrote {arguments.handout}. Give students all of it, and nothing else.")
    else:
        if assignment.notebooks:
            (out := arguments.out or Path(f"{assignment.name}-work")).mkdir(exist_ok=True)
        else:
            out = arguments.out or Path(assignment.file_name)
        for part, starter in starters:
            _write_new(out / part.file_name if part.part else out, starter)
        command = shlex.join(["pytest", f"--cnn-assignment={arguments.assignment}", str(out)])
        print(f"Wrote {out}. Check your work with: {command}")
        if not assignment.is_shipped:
            print("Students need the rubric beside it to check theirs: see --handout.")
    if arguments.handout and not assignment.install_from:
        print("To have it install cnngrader in Colab, give --install-from.")
    return 0


def _write_new(out: Path, text: str) -> None:
    try:
        with out.open("xb") as file:
            file.write(text.encode())
    except FileExistsError:
        raise UserError(
            f"{out} already exists, and may hold your work. Choose another with --out."
        ) from None
