"""The options that several commands take."""

from argparse import ArgumentParser

MODES = {
    "quick": "cut training short: feedback, but no accuracy and no grade",
    "submitted-model": "measure the saved model that is handed in, instead of training",
}


def add_assignment(parser: ArgumentParser, nargs: str | None = None) -> None:
    summary = "a name from `cnngrader list`, or an assignment's folder"
    parser.add_argument("assignment", metavar="NAME|DIR", nargs=nargs, help=summary)


def add_install_from(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--install-from",
        metavar="SOURCE",
        help="the address or wheel that Colab or the platform installs cnngrader from; default: "
        "the assignment's install_from, or for a package a wheel of this copy",
    )


def add_run_options(parser: ArgumentParser) -> None:
    """Sets `mode` and `time_limit`."""
    modes = parser.add_mutually_exclusive_group()
    for mode, summary in MODES.items():
        modes.add_argument(f"--{mode}", dest="mode", action="store_const", const=mode, help=summary)
    parser.set_defaults(mode="full")
    parser.add_argument(
        "--time-limit", metavar="SECONDS", type=float, help="in place of the assignment's"
    )
