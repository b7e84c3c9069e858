"""Writes the files of a new assignment."""

import math
import os
import re
from pathlib import Path

import numpy as np
from jinja2 import StrictUndefined, Template

from cnngrader.authoring import placeholders
from cnngrader.authoring.loader import load_assignment
from cnngrader.authoring.regions import read_blocks
from cnngrader.authoring.rubric_files import shipped_names
from cnngrader.authoring.starter import find_solution, notebook_json, starter_for
from cnngrader.common.errors import UserError
from cnngrader.common.places import CHECKS_FILE, RUBRIC_FILE, STARTER, solution_path
from cnngrader.datasets import store
from cnngrader.datasets.catalogue import SOURCES
from cnngrader.datasets.generated import GENERATED
from cnngrader.datasets.images import SIDE, Served
from cnngrader.submissions.script import script_blocks


def scaffold(
    path: Path,
    *,
    extends: str | None,
    dataset: str | None,
    framework: str | None,
    to_copy: Path | None,
) -> list[Path]:
    """Returns the files that it wrote. With no `dataset`, the assignment is one of trials."""
    folder = path.resolve()
    solution = solution_path(folder)
    reserved = [*shipped_names(), "solutions"]
    if not re.fullmatch(r"\w[\w.-]*", folder.name) or folder.name in reserved:
        raise UserError(
            f"{folder.name!r} cannot name an assignment. Use letters, digits, - and _, and no "
            "name from `cnngrader list`."
        )
    for taken in filter(Path.exists, (folder, solution)):
        raise UserError(f"{taken} already exists. Choose another name.")
    checks, title = _render("checks.py"), re.sub("[-_]", " ", folder.name).capitalize()
    if extends:
        parent = load_assignment(extends)
        at = parent.name if parent.is_shipped else os.path.relpath(parent.folders[0], folder)
        toml = _render("extension.toml", parent=parent, extends=Path(at).as_posix())
        to_copy = to_copy or find_solution(parent)  # a wheel carries no solutions
        blocks = placeholders.unfilled(read_blocks(to_copy), parent) if to_copy else []
    elif dataset:
        data = _describe(dataset) | {"framework": framework or "keras"}
        toml = _render("training/assignment.toml", title=title, **data)
        parts = ("task", data["framework"])
        blocks = list(script_blocks("\n".join(_render(f"training/{p}.py", **data) for p in parts)))
    else:
        toml = _render("trials/assignment.toml", title=title, framework=framework)
        checks = _render("trials/checks.py", framework=framework)
        blocks = list(script_blocks(_render("trials/solution.py", framework=framework)))
    files = {folder / RUBRIC_FILE: toml, folder / CHECKS_FILE: checks}
    folder.mkdir(parents=True)
    for file, text in files.items():
        file.write_text(text, "utf-8")
    if not blocks:
        return [*files]
    assignment = load_assignment(folder)
    solution.parent.mkdir(exist_ok=True)
    solution.write_text(notebook_json(blocks, assignment), "utf-8")
    (folder / STARTER).write_text(starter_for(assignment), "utf-8")
    return [*files, folder / STARTER, solution]


def _describe(name: str) -> dict[str, object]:
    """What the templates need to know of a data set, and a guess at a fair target."""
    source = store.describe(name)
    # The shapes of a built-in set of arrays are known without a copy.
    is_known = source and source.kind == "arrays" and name in (*GENERATED, *SOURCES)
    dataset = None if is_known else store.fetch(name)
    assert source
    facts: dict[str, object] = {
        "dataset": name,
        "task": source.task,
        "outputs": math.prod(source.target_shape)
        if source.task == "numbers"
        else len(source.classes),
        "shape": (*source.image_shape, 1)[:3] if source.kind == "arrays" else (SIDE, SIDE, 3),
        "folder": None,
        "tolerance": 0.02,
        "floor": round(chance := 1 / max(1, len(source.classes)), 2),
        "target": round(chance + 0.15, 2),
    }
    if not dataset:
        return facts
    served = Served(dataset.served_folder)
    facts["tolerance"] = round(max(0.02, 0.5 / dataset.sealed_size**0.5), 2)  # its sampling error
    if source.kind == "folder":
        # The served set lists its training images first, as tree/NAME/[PART/]FOLDER/FILE.
        part = (served.folder / served.images.files[0]).relative_to(served.tree).parts[:-2]
        facts["folder"] = "/".join(["data", name, *part])
    if source.task == "numbers":
        guessing = float(np.abs(served.labels - served.labels.mean(axis=0)).mean())
        facts |= {"floor": float(f"{guessing:.3g}"), "target": float(f"{0.8 * guessing:.3g}")}
    return facts


def _render(template: str, **context: object) -> str:
    return render_file(Path(__file__).with_name("templates") / f"{template}.jinja", **context)


def render_file(template: Path, **context: object) -> str:
    """Fills in `<< name >>`, since solutions and workflows have double braces of their own."""
    text: str = Template(
        template.read_text("utf-8"),
        undefined=StrictUndefined,
        variable_start_string="<<",
        variable_end_string=">>",
        trim_blocks=True,
        keep_trailing_newline=True,
    ).render(context)
    return text
