"""All that students need beside the starter of an assignment that is not shipped."""

import inspect
import shutil
from pathlib import Path
from typing import Any

import tomli_w

from cnngrader.authoring.placeholders import NOT_SHOWN
from cnngrader.authoring.rubric_files import read_rubric_files
from cnngrader.common.errors import UserError
from cnngrader.common.places import DATA, RUBRIC_FILE, STARTER
from cnngrader.datasets import store
from cnngrader.datasets.images import Served
from cnngrader.records.rubric import Assignment, Criterion


def write_handout(assignment: Assignment, starter: str, folder: Path) -> None:
    """The starter, a rubric with no secrets in it, and the served images but no sealed one."""
    if folder.exists() and any(folder.iterdir()):
        raise UserError(
            f"{folder} is not empty. Choose a new folder, so that all of it can go out."
        )
    name = assignment.dataset
    images = store.fetch(name) if name and f"{DATA}/{name}" in starter else None
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{assignment.name}.ipynb").write_text(starter, "utf-8")
    if images and images.kind == "folder":
        tree = Served(images.served_folder).tree
        shutil.copytree(tree, folder / DATA / images.name, copy_function=shutil.copyfile)
    if assignment.is_shipped:
        return
    rubric, code = folder / assignment.name, _public_code(assignment)
    rubric.mkdir(exist_ok=True)
    (rubric / RUBRIC_FILE).write_text(tomli_w.dumps(_public_table(assignment, code)), "utf-8")
    (rubric / STARTER).write_text(starter, "utf-8")  # to tell written answers from its prompts
    if code:
        shutil.copyfile(code, rubric / code.name)


def _code(row: Criterion) -> Path | None:
    """The checks.py that a row uses."""
    return Path(inspect.getfile(row.check)) if row.is_own else None


def _public_code(assignment: Assignment) -> Path | None:
    """The first checks.py that a shown row needs and no secret one uses."""
    secret = {_code(row) for row in assignment.criteria if row.is_secret}
    return next(
        (file for file in map(_code, assignment.criteria) if file and file not in secret), None
    )


def _public_table(assignment: Assignment, code: Path | None) -> dict[str, Any]:
    table = read_rubric_files(assignment.folders[0]).merged
    shown = {row.id: row for row in assignment.criteria if not row.hidden}
    rows = {}
    for id, row in shown.items():
        if row.is_secret or _code(row) not in (None, code):
            rows[id] = {"title": row.title, "points": row.points, "check": "instructor-only"}
            rows[id] |= {"model": row.model} if row.model else {}
        else:
            rows[id] = dict(table["criteria"][id])
            if rows[id].pop("requires", None):
                rows[id]["requires"] = [other for other in row.requires if other in shown]
    if hidden := sum(row.points for row in assignment.criteria if row.hidden):
        rows["not-shown"] = {"title": NOT_SHOWN, "points": hidden, "check": "instructor-only"}
    return table | {"criteria": rows}
