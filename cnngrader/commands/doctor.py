from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "assignment", metavar="NAME|DIR", nargs="?", help="check for what this assignment needs"
    )


def run(arguments: Namespace) -> int:
    from cnngrader.authoring.loader import load_assignment
    from cnngrader.commands.checkup import examine
    from cnngrader.common.remarks import report

    return report(examine(load_assignment(arguments.assignment) if arguments.assignment else None))
