import textwrap
from argparse import ArgumentParser, Namespace

from cnngrader.authoring.rubric_files import read_rubric_files, shipped_names


def add_arguments(parser: ArgumentParser) -> None:
    """It takes none."""


def run(arguments: Namespace) -> int:
    names = shipped_names()
    width = max(map(len, names))
    indent = " " * (width + 4)
    for name in names:
        table = read_rubric_files(name).merged  # validating would only cost time
        needs = ", ".join(filter(None, [table.get("dataset"), table.get("gpu") and "GPU"]))
        print(f"{name:<{width}}  {table['title']}" + (f" ({needs})" if needs else ""))
        print(textwrap.fill(table["summary"], 79, initial_indent=indent, subsequent_indent=indent))
    return 0
