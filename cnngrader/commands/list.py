from argparse import ArgumentParser, Namespace

from cnngrader.assignment.tables import read_tables, shipped_names


def add_arguments(parser: ArgumentParser) -> None:
    """It takes none."""


def run(arguments: Namespace) -> int:
    names = shipped_names()
    for name in names:
        table = read_tables(name).merged  # validating would only cost time
        needs = ", ".join(filter(None, [table.get("dataset"), table.get("gpu") and "GPU"]))
        print(
            f"{name:<{max(map(len, names))}}  {table['title']}" + (f" ({needs})" if needs else "")
        )
    return 0
