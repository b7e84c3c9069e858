"""Which files a piece of code needs, judged from its text."""

import re
from collections.abc import Iterable

from cnngrader.records.evidence import Cell
from cnngrader.submissions.cells import read_cells
from cnngrader.submissions.lexer import logical_lines
from cnngrader.submissions.names import is_module, is_notebook, stem
from cnngrader.submissions.tree import Allowance, File, Folder, Node, walk
from cnngrader.submissions.unreadable import Unreadable

_IMPORT = re.compile(r"\s*(?:from\s+(\S+)\s+)?import\b(.*)")
_RUN = re.compile(r"""\s*(?:%run|!\s*python3?)\s+(?:-\w\s+)*["']?([^\s"']+)""")


def imported_by(cells: Iterable[Cell]) -> set[str]:
    """Every part of every dotted name that is imported, and the stem of each script that is run."""
    names = set()
    for text, outline in (
        line for cell in cells if cell.kind == "code" for line in logical_lines(cell.source)
    ):
        if run := _RUN.match(text):
            names.add(stem(run[1]))
        for statement in re.split("[;:]", outline):
            if found := _IMPORT.match(statement):
                without_aliases = re.sub(r"\bas\s+\w+", "", found[2])
                names.update(re.findall(r"\w+", f"{found[1] or ''} {without_aliases}"))
    return names


def imported_by_file(file: File) -> set[str]:
    try:
        return imported_by(read_cells(file))
    except Unreadable:  # An empty or broken helper matters only if it is run.
        return set()


def neighbours_of(main: File, cells: list[Cell], folder: Folder) -> dict[str, File]:
    """What `main` needs from a folder that may hold other people's work too."""
    siblings = {node.name: node for node in folder.children() if node.name != main.name}
    found = _saved_model(main, siblings)
    wanted, seen = imported_by(cells), set()
    while wanted:
        seen.add(name := wanted.pop())
        for path, file in _importable(name, siblings).items():
            found[path] = file
            if is_module(path):
                wanted |= imported_by_file(file) - seen
    allowance = Allowance()
    return {path: allowance.admit(file) for path, file in sorted(found.items()) if file.regular}


def _importable(name: str, siblings: dict[str, Node]) -> dict[str, File]:
    if isinstance(module := siblings.get(f"{name}.py"), File) and module.regular:
        return {module.name: module}
    if not isinstance(package := siblings.get(name), Folder):
        return {}
    files = dict(walk(package, f"{name}/"))
    # Without `__init__.py` it may be a folder of data that only shares a library's name.
    with_data = f"{name}/__init__.py" in files
    return {
        path: file
        for path, file in files.items()
        if is_module(path) or (with_data and not is_notebook(path))
    }


def _saved_model(main: File, siblings: dict[str, Node]) -> dict[str, File]:
    models = {
        name: node
        for name, node in siblings.items()
        if isinstance(node, File) and name.lower().endswith(".keras")
    }
    own = {name: file for name, file in models.items() if stem(name) == stem(main.name)}
    return own or (models if len(models) == 1 else {})
