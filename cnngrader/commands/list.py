from argparse import ArgumentParser, Namespace

from cnngrader.assignment.loader import shipped_names, shipped_table


def add_arguments(parser: ArgumentParser) -> None:
    """It takes none."""


def run(arguments: Namespace) -> int:
    for name in shipped_names():
        table = shipped_table(name)
        needs = ", ".join(filter(None, [table.get("dataset"), table.get("gpu") and "GPU"]))
        print(f"{name:<19}{table['title']}" + (f" ({needs})" if needs else ""))
    return 0
