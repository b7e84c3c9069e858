"""Makes the notebook that students get from the solution notebook, so that the two cannot drift."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import nbformat
from nbformat import v4

from cnngrader.authoring import placeholders
from cnngrader.authoring.loader import load_assignment
from cnngrader.authoring.regions import RUBRIC, read_blocks, student_blocks
from cnngrader.authoring.rubric_files import read_rubric_files, shipped_names
from cnngrader.common.errors import UserError
from cnngrader.common.places import solution_path, starter_name
from cnngrader.records.rubric import Assignment
from cnngrader.submissions.cells import notebook_blocks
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


def find_solution(assignment: Assignment) -> Path | None:
    """The assignment's own, or that of the nearest assignment that it extends."""
    paths = (solution_path(folder, assignment.part) for folder in assignment.folders)
    return next(filter(Path.is_file, paths), None)


def make_starter(solution: Path, assignment: Assignment) -> str:
    """The starter's JSON."""
    blocks = student_blocks(solution)
    # A copy of a parent's solution would send students to the parent's rubric.
    for folder in assignment.folders[1:]:
        parent = read_rubric_files(folder).merged
        name, title = parent["name"], parent.get("title", "")
        blocks = [
            (kind, placeholders.without_name(source, name, title) if kind == "markdown" else source)
            for kind, source in blocks
        ]
    return _starter(blocks, assignment, solution)


def starter_for(assignment: Assignment) -> str:
    """From its solution, or else from its stored starter, or else from the one that it extends."""
    folder, *parents = assignment.folders
    solution, name = solution_path(folder, assignment.part), starter_name(assignment.part)
    if not assignment.is_shipped and solution.is_file():
        return make_starter(solution, assignment)
    if (stored := folder / name).is_file():
        blocks, rubric = read_blocks(stored), placeholders.rubric(assignment)
        if any(placeholders.RUBRIC_HEAD in source and rubric not in source for _, source in blocks):
            raise UserError(
                f"{stored} shows an older rubric. Make it again with `cnngrader validate "
                f"{folder} --solution FILE`."
            )
        return _starter(blocks, assignment, stored)
    if not parents:
        raise UserError(f"{assignment.name} has no {name}, and no {solution}.")
    parent = load_assignment(parents[0])
    if assignment.part not in [each.part for each in parent.parts]:
        raise UserError(f"{assignment.name} has no {solution}, and {parent.name} has none like it.")
    parent = parent.only(assignment.part)
    blocks = notebook_blocks(starter_for(parent).encode(), parent.name)
    return _starter(_inherited(blocks, parent, assignment), assignment, parents[0] / name)


def starters_for(assignment: Assignment) -> list[tuple[Assignment, str]]:
    """For each of its notebooks."""
    return [(part, starter_for(part)) for part in assignment.parts]


def handed_out_as(assignment: Assignment) -> str:
    """The name that students give. A folder named like a shipped assignment needs `./`."""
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
            if field := placeholders.secret_in(source, assignment):
                raise UserError(f"the text states `{field}`, which is hidden or withheld.")
            if kind == "markdown":
                cells.append((kind, placeholders.filled(source, assignment)))
            elif not source.startswith((_INSTALL_HEAD, _CHECK_HEAD)):
                cells.append((kind, source))
        except UserError as error:
            raise UserError(f"{origin}: cell {number}: {error}") from None
    install = _PIP.format(assignment.install_from) if assignment.install_from else _ASK
    after_title = int(bool(cells) and cells[0][0] == "markdown")
    cells.insert(after_title, ("code", f"{_INSTALL_HEAD}\n{_INSTALL}{install}"))
    names = filter(None, [handed_out_as(assignment), assignment.part])
    name = ", ".join(json.dumps(each, ensure_ascii=False) for each in names)
    cells.append(("code", f"{_CHECK_HEAD}\nimport cnngrader\n\ncnngrader.check({name})"))
    return notebook_json(cells, assignment)


def _inherited(blocks: list[Block], parent: Assignment, child: Assignment) -> list[Block]:
    """The parent's starter with placeholders for the child, unless its text would be untrue."""
    blocks = placeholders.unfilled(blocks, parent)
    text = "\n".join(source for _, source in blocks)
    for obstacle in _obstacles(text, parent, child):
        raise UserError(
            f"{child.name} cannot use the starter of {parent.name}: {obstacle}. Give it a marked "
            f"solution of its own, as solutions/{child.folders[0].name}.ipynb beside its folder. "
            "`cnngrader new --extends --solution` starts one from the parent's."
        )
    notes = "".join(f"\n- {note}" for note in _changes(parent, child))
    notes = notes and f"\n\nIn this version, whatever the rest of the notebook says:\n{notes}"
    return [(kind, source.replace(RUBRIC, RUBRIC + notes)) for kind, source in blocks]


def _obstacles(text: str, parent: Assignment, child: Assignment) -> Iterator[str]:
    if RUBRIC not in text:
        yield "that has no rubric to replace"
    for field in ("dataset", "weights", "augmentation"):
        if getattr(parent, field) != getattr(child, field):
            yield f"that was written for another `{field}`"
    before = {row.id: row for row in parent.criteria if not row.hidden}
    for row in child.criteria:
        if not (old := before.get(row.id)):
            for name in filter(None, [*row.roles, row.answer]):
                if not re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text):
                    yield f"that never asks for `{name}`, which `criteria.{row.id}` needs"
        elif (old.check.__name__, old.model) != (row.check.__name__, row.model):
            yield f"that was written for another check in `criteria.{row.id}`"
        else:
            for name, value in row.options.items():
                if value != old.options.get(name) and not placeholders.is_share(value):
                    yield f"that was written for another `criteria.{row.id}.{name}`"
    now = placeholders.options(child)
    for figure, fields in placeholders.percentages(parent).items():
        if f"{{{{ {fields[0]} }}}}" not in text:
            continue
        for field in fields:
            if field not in now or placeholders.is_secret(field, child):
                yield f"that states {figure} for `criteria.{field}`, now removed or kept secret"
            elif now[field] != now.get(fields[0]):
                yield f"its {figure} may mean `{fields[0]}` or `{field}`, which now differ"


def _changes(parent: Assignment, child: Assignment) -> Iterator[str]:
    """What differs from the parent, whose prose may spell a number out or state a removed rule."""
    before, now = placeholders.options(parent), placeholders.options(child)
    kept = {row.id for row in child.criteria}
    for row in child.criteria:
        changed = [
            f"{name.replace('_', ' ')} {placeholders.as_text(now[field])}"
            for name, value in row.options.items()
            if isinstance(value, int | float)
            if now[field := f"{row.id}.{name}"] != before.get(field)
        ]
        if changed and not row.is_secret:
            yield f"{row.title}: {', '.join(changed)}."
    for row in parent.criteria:
        if row.id not in kept and not row.hidden:
            yield f"{row.title}: not marked."
