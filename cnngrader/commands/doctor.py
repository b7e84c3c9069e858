from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "assignment", metavar="NAME|DIR", nargs="?", help="check for what this assignment needs"
    )


def run(arguments: Namespace) -> int:
    from cnngrader.assignment.loader import load_assignment
    from cnngrader.common.remarks import report
    from cnngrader.doctor import examine

    return report(examine(load_assignment(arguments.assignment) if arguments.assignment else None))
