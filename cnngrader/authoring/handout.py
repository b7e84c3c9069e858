"""All that students need beside the starter of an assignment that is not shipped."""

import shutil
from pathlib import Path
from typing import Any

import tomli_w

from cnngrader.authoring.excerpts import excerpt
from cnngrader.authoring.placeholders import NOT_SHOWN
from cnngrader.authoring.recordings import copy_recordings, file_of, require_recordings, source_of
from cnngrader.authoring.rubric_files import read_rubric_files
from cnngrader.common.errors import UserError
from cnngrader.common.files import write_atomically
from cnngrader.common.places import CHECKS_FILE, DATA, RUBRIC_FILE, starter_name
from cnngrader.datasets import store
from cnngrader.datasets.catalogue import SOURCES
from cnngrader.datasets.generated import GENERATED
from cnngrader.datasets.images import Served
from cnngrader.records.rubric import Assignment, Criterion

INHERITED = "inherited"  # a folder, for the code of an assignment that this one extends


def write_handout(
    assignment: Assignment, starters: list[tuple[Assignment, str]], folder: Path
) -> None:
    """The starter, a rubric with no secrets in it, and the served images but no sealed one."""
    if folder.exists() and any(folder.iterdir()):
        raise UserError(
            f"{folder} is not empty. Choose a new folder, so that all of it can go out."
        )
    require_recordings(assignment)
    name = assignment.dataset
    own = store.describe(name) if name and name not in (*GENERATED, *SOURCES) else None
    is_needed = any(f"{DATA}/{name}" in text for _, text in starters) or (
        own and own.kind == "arrays"
    )
    images = store.fetch(name) if name and is_needed else None
    folder.mkdir(parents=True, exist_ok=True)
    for part, starter in starters:
        (folder / part.file_name).write_text(starter, "utf-8")
    if images and images.kind == "folder":
        tree = Served(images.served_folder).tree
        shutil.copytree(tree, folder / DATA / images.name, copy_function=shutil.copyfile)
    elif images:
        Served(images.served_folder).save_arrays(folder / DATA / f"{images.name}.npz")
    if assignment.is_shipped:
        return
    rubric, rows = folder / assignment.name, list(filter(_is_checkable, assignment.criteria))
    _write_rubric(rubric, _public_table(assignment), _public_code(assignment, rows))
    store_starters(starters, rubric)
    copy_recordings(assignment, rows, rubric, with_secret=False)


def store_starters(starters: list[tuple[Assignment, str]], rubric: Path) -> None:
    """Beside a copy of the rubric, which needs them to tell written answers from their prompts."""
    for part, starter in starters:
        write_atomically(rubric / starter_name(part.part), starter)


def _is_checkable(row: Criterion) -> bool:
    """A check of the instructor's own may hold the answer, where a trial holds none."""
    return not row.is_secret and (not row.is_own or row.is_recorded or row.hand_out)


def _public_code(assignment: Assignment, rows: list[Criterion]) -> list[str]:
    """Of each checks.py, the nearest first, only what these rows need."""
    sources, functions = [], [row.own_function for row in rows if row.own_function]
    for file in (folder / CHECKS_FILE for folder in assignment.folders):
        if names := [each.__name__ for each in functions if file_of(each) == file]:
            sources.append(excerpt(source_of(file), names))
    return sources


def _write_rubric(folder: Path, table: dict[str, Any], sources: list[str]) -> None:
    folder.mkdir(exist_ok=True)
    link = {"extends": INHERITED} if sources[1:] else {}
    (folder / RUBRIC_FILE).write_text(tomli_w.dumps(link | table), "utf-8")
    if sources:
        (folder / CHECKS_FILE).write_text(sources[0], "utf-8")
    if link:
        _write_rubric(folder / INHERITED, {}, sources[1:])


def _public_table(assignment: Assignment) -> dict[str, Any]:
    table = read_rubric_files(assignment.folders[0]).merged
    shown = {row.id: row for row in assignment.criteria if not row.hidden}
    rows = {}
    for id, row in shown.items():
        if not _is_checkable(row):
            rows[id] = {"title": row.title, "points": row.points, "check": "instructor-only"}
            rows[id] |= row.model_dump(include={"model", "notebook"}, exclude_none=True)
        else:
            rows[id] = dict(table["criteria"][id])
            if rows[id].pop("requires", None):
                rows[id]["requires"] = [other for other in row.requires if other in shown]
    for part in assignment.parts:
        if hidden := sum(row.points for row in part.criteria if row.hidden):
            rest = {"title": NOT_SHOWN, "points": hidden, "check": "instructor-only"}
            id = "-".join(filter(None, ["not-shown", part.part]))
            rows[id] = rest | ({"notebook": part.part} if part.part else {})
    return table | {"criteria": rows}
