from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", metavar="DIR", type=Path, nargs="+", help="each --out of `cnngrader grade`")
    add("--host", metavar="H", default="127.0.0.1", help="default: %(default)s, this machine only")
    add("--port", metavar="N", type=int, help="default: 8765, or any that is free")
    add("--no-browser", action="store_true", help="only print the link")


def run(arguments: Namespace) -> int:
    from cnngrader.classroom.app.server import serve
    from cnngrader.classroom.course import open_course

    with open_course(arguments.folders) as course:
        serve(course, arguments.host, arguments.port, open_browser=not arguments.no_browser)
    return 0
