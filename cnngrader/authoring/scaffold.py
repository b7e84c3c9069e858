"""Writes the files of a new assignment."""

import os
import re
import textwrap
from pathlib import Path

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
from cnngrader.datasets.images import Served
from cnngrader.submissions.script import script_blocks


def scaffold(
    path: Path, *, extends: str | None, dataset: str | None, to_copy: Path | None
) -> list[Path]:
    """Returns the files that it wrote."""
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
    checks = _render("checks.py")
    if extends:
        parent = load_assignment(extends)
        at = parent.name if parent.is_shipped else os.path.relpath(parent.folders[0], folder)
        toml = _render("extension.toml", parent=parent, extends=Path(at).as_posix())
        to_copy = to_copy or find_solution(parent)  # a wheel carries no solutions
        blocks = placeholders.unfilled(read_blocks(to_copy), parent) if to_copy else []
        checks = textwrap.indent(checks, "# ")  # so that it replaces no inherited check
    else:
        data = _describe(dataset or "patterns")
        toml = _render(
            "assignment.toml", title=re.sub("[-_]", " ", folder.name).capitalize(), **data
        )
        blocks = list(script_blocks(_render("solution.py", **data)))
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
    """What the templates need to know of a data set."""
    if name in ("patterns", "cifar10"):  # both are shaped as CIFAR-10, and need not be here yet
        return {
            "dataset": name,
            "classes": len(SOURCES["cifar10"].classes),
            "folder": None,
            "tolerance": 0.02,
        }
    dataset = store.fetch(name)
    served = Served(dataset.served_folder)
    # The served set lists its training images first, as tree/NAME/[PART/]CLASS/FILE.
    part = (served.folder / served.images.files[0]).relative_to(served.tree).parts[:-2]
    return {
        "dataset": name,
        "classes": len(served.classes),
        "folder": "/".join(["data", name, *part]),
        "tolerance": round(max(0.02, 0.5 / dataset.sealed_size**0.5), 2),  # its sampling error
    }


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
