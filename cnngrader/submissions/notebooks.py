"""Reads a submission of several notebooks as one, in which each cell says whose it is."""

import json
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from cnngrader.common.places import RUBRIC_FILE
from cnngrader.records.evidence import Cell
from cnngrader.submissions.cells import read_cells
from cnngrader.submissions.files import File, Folder, Unreadable, listed, on_disk, quoted
from cnngrader.submissions.names import is_notebook, is_zip, legible, stem, submission_id
from cnngrader.submissions.reader import (
    Submission,
    choose_main,
    contents_of,
    files_beside,
    is_candidate,
    neighbours_of,
)

_SELF_CHECK = re.compile(r"""cnngrader\.check\(.*, *(?:notebook *= *)?["']([\w-]+)["']\)""")


def read_notebooks(
    path: Path, starters: dict[str, Path | None], *, id: str | None, neighbours: bool
) -> Submission:
    """`starters` has the name of each notebook that is expected. Some may be absent."""
    node = on_disk(path)
    with ExitStack() as stack:
        is_alone = isinstance(node, File) and not is_zip(node.name)
        files = (
            {node.name: node} if is_alone and isinstance(node, File) else contents_of(node, stack)
        )
        mains = _chosen(files, starters)
        cells, stored, contents = list[Cell](), list[Any](), dict[str, bytes]()
        others = {path: file for path, file in files.items() if not is_notebook(path)}
        for name, main in mains.items():
            own = read_cells(file := files[main])
            helpers = files_beside(main, others, own)
            if is_alone and neighbours and isinstance(folder := on_disk(path.parent), Folder):
                helpers = neighbours_of(file, own, folder)
            for helper, content in ((helper, each.read()) for helper, each in helpers.items()):
                if contents.setdefault(helper, content) != content:
                    raise Unreadable(
                        f"There are two different files called {quoted(helper)}. Put all of your "
                        "notebooks in one folder."
                    )
            heading = Cell(kind="markdown", source=f"# {name}")
            before = sum(cell.kind == "code" for cell in cells)
            cells += [
                cell.model_copy(
                    update={"notebook": name, "number": cell.number and cell.number + before}
                )
                for cell in (heading, *own)
            ]
            stored += [*_as_stored([heading]), *_stored(file, own)]
    names = ", ".join(legible(files[main].name) for main in mains.values())
    original = json.dumps({"cells": stored}).encode()
    return Submission(id or submission_id(path), names, cells, contents, original)


def one_notebook(submission: Submission, name: str) -> Submission:
    """The code cells before it are left blank, so that its own keep their numbers."""
    own = [cell for cell in submission.cells if cell.notebook == name]
    first = min((cell.number for cell in own if cell.number), default=1)
    blank = [Cell(kind="code", source="", number=number) for number in range(1, first)]
    return replace(submission, file_name=f"{name}.ipynb", cells=[*blank, *own])


def _chosen(files: dict[str, File], starters: dict[str, Path | None]) -> dict[str, str]:
    """The path of each notebook that is there."""
    rubrics = tuple(p.removesuffix(RUBRIC_FILE) for p in files if p.endswith(f"/{RUBRIC_FILE}"))
    candidates = [path for path in files if is_candidate(path) and not path.startswith(rubrics)]
    names = {path: _name_of(path, files[path], list(starters)) for path in candidates}
    mains = {
        name: choose_main(theirs, None, starter)
        for name, starter in starters.items()
        if (theirs := {path: files[path] for path in candidates if names[path] == name})
    }
    absent = [f"{name}.ipynb" for name in starters if name not in mains]
    unknown = [path for path in candidates if is_notebook(path) and not names[path]]
    if absent and (unknown or not mains):
        found = f" We cannot tell which is {listed(unknown)}." if unknown else ""
        raise Unreadable(f"There is no {listed(absent)}.{found} Give each notebook its name.")
    return mains


def _name_of(path: str, file: File, names: list[str]) -> str | None:
    """The one that its file name holds, or else the one that it checks itself as."""

    def pattern(name: str) -> str:
        return r"[\W_]*".join(re.findall(r"[^\W\d_]+|\d+", name)) + r"(?!\d)" * name[-1].isdigit()

    search = re.search if is_notebook(path) else re.fullmatch  # a module may only be a helper
    held = [name for name in names if search(pattern(name), stem(path), re.IGNORECASE)]
    if len(held := [name for name in held if not any(name in x != name for x in held)]) == 1:
        return held[0]
    with suppress(Unreadable):
        checked = _SELF_CHECK.findall("\n".join(cell.source for cell in read_cells(file)))
        if len(own := set(checked) & set(names)) == 1:
            return str(own.pop())
    return None


def _stored(file: File, cells: list[Cell]) -> list[Any]:
    """Its cells as the file has them, with their pasted pictures."""
    with suppress(KeyError, TypeError, ValueError):
        return list(json.loads(file.read(), strict=False)["cells"])
    return list(_as_stored(cells))


def _as_stored(cells: list[Cell]) -> Iterator[dict[str, str]]:
    return ({"cell_type": cell.kind, "source": cell.source} for cell in cells)
