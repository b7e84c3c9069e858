"""Makes the notebook that students get from the solution notebook, so that the two cannot drift."""

import json
from pathlib import Path

import nbformat
from nbformat import v4

from cnngrader.authoring import figures
from cnngrader.authoring.inheriting import adapted
from cnngrader.authoring.loader import load_assignment
from cnngrader.authoring.regions import read_blocks, student_blocks
from cnngrader.authoring.tables import read_tables, shipped_names
from cnngrader.common.errors import UserError
from cnngrader.common.places import SHIPPED, STARTER
from cnngrader.records.rubric import Assignment
from cnngrader.submissions.script import Block

_INSTALL_HEAD = "# Feedback needs cnngrader, which a new Colab session does not have."
_CHECK_HEAD = "# Feedback on what is in memory now. Nothing is trained again."
_INSTALL = """\
from importlib.util import find_spec

if find_spec("cnngrader") is None:
"""
# The `print` keeps the block valid where an export to a module comments out `%pip`.
_PIP = """\
    print("Installing cnngrader. If Colab asks, restart the session and run this cell again.")
    %pip install --quiet "{}"\
"""
_ASK = """\
    print("Ask your instructor for the address or wheel file to install cnngrader from.")
    print("It is not on PyPI: a package of that name there is someone else's.")\
"""


def solution_path(folder: Path) -> Path:
    """Outside the assignment's folder, which is copied to platforms and may reach students."""
    beside = SHIPPED if folder.parent == SHIPPED else folder
    return beside.parent / "solutions" / f"{folder.name}.ipynb"


def find_solution(assignment: Assignment) -> Path | None:
    """Its own, or that of the nearest assignment that it extends."""
    return next(filter(Path.is_file, map(solution_path, assignment.folders)), None)


def make_starter(solution: Path, assignment: Assignment) -> str:
    """The starter's JSON."""
    blocks = student_blocks(solution)
    # A copy of a parent's solution would send students to the parent's rubric.
    for folder in assignment.folders[1:]:
        parent = read_tables(folder).merged
        name, title = parent["name"], parent.get("title", "")
        blocks = [
            (kind, figures.unnamed(source, name, title) if kind == "markdown" else source)
            for kind, source in blocks
        ]
    return _starter(blocks, assignment, solution)


def starter_for(assignment: Assignment) -> str:
    """From its solution, or else from its stored starter, or else from the one that it extends."""
    folder, *parents = assignment.folders
    if not assignment.is_shipped and (solution := solution_path(folder)).is_file():
        return make_starter(solution, assignment)
    if (stored := folder / STARTER).is_file():
        blocks, rubric = read_blocks(stored), figures.rubric(assignment)
        if any(figures.RUBRIC_HEAD in source and rubric not in source for _, source in blocks):
            raise UserError(
                f"{stored} shows an older rubric. Make it again with `cnngrader validate "
                f"{folder} --solution FILE`."
            )
        return _starter(blocks, assignment, stored)
    if not parents:
        raise UserError(f"{assignment.name} has no {STARTER}, and no {solution_path(folder)}.")
    parent = load_assignment(parents[0])
    blocks = [
        (cell.cell_type, cell.source) for cell in nbformat.reads(starter_for(parent), 4).cells
    ]
    return _starter(adapted(blocks, parent, assignment), assignment, parents[0] / STARTER)


def handed_out_as(assignment: Assignment) -> str:
    """What students call it. A folder needs `./` where a shipped assignment would win."""
    shadowed = assignment.name in shipped_names() and not assignment.is_shipped
    return f"./{assignment.name}" if shadowed else assignment.name


def notebook_json(blocks: list[Block], assignment: Assignment) -> str:
    cells = [
        (v4.new_code_cell if kind == "code" else v4.new_markdown_cell)(source, id=f"cell-{number}")
        for number, (kind, source) in enumerate(blocks, 1)
    ]
    metadata = {
        "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
        "language_info": {"name": "python"},
        **({"accelerator": "GPU"} if assignment.gpu else {}),  # Colab then offers a GPU runtime
    }
    return f"{nbformat.writes(v4.new_notebook(cells=cells, metadata=metadata))}\n"


def _starter(blocks: list[Block], assignment: Assignment, origin: Path) -> str:
    cells: list[Block] = []
    for number, (kind, source) in enumerate(blocks, 1):
        try:
            if field := figures.secret_in(source, assignment):
                raise UserError(f"the text states `{field}`, which is hidden or withheld.")
            if kind == "markdown":
                cells.append((kind, figures.filled(source, assignment)))
            elif not source.startswith((_INSTALL_HEAD, _CHECK_HEAD)):
                cells.append((kind, source))
        except UserError as error:
            raise UserError(f"{origin}: cell {number}: {error}") from None
    install = _PIP.format(assignment.install_from) if assignment.install_from else _ASK
    after_title = int(bool(cells) and cells[0][0] == "markdown")
    cells.insert(after_title, ("code", f"{_INSTALL_HEAD}\n{_INSTALL}{install}"))
    name = json.dumps(handed_out_as(assignment), ensure_ascii=False)
    cells.append(("code", f"{_CHECK_HEAD}\nimport cnngrader\n\ncnngrader.check({name})"))
    return notebook_json(cells, assignment)
