"""The options that several commands take."""

from argparse import ArgumentParser

MODES = {
    "quick": "cut training short: feedback, but no accuracy and no grade",
    "submitted-model": "measure the .keras file that is handed in, instead of training",
}


def add_run_options(parser: ArgumentParser) -> None:
    """Sets `mode` and `time_limit`."""
    modes = parser.add_mutually_exclusive_group()
    for mode, summary in MODES.items():
        modes.add_argument(f"--{mode}", dest="mode", action="store_const", const=mode, help=summary)
    parser.set_defaults(mode="full")
    parser.add_argument(
        "--time-limit", metavar="SECONDS", type=float, help="in place of the assignment's"
    )
