"""Builds notebooks from strings, and grades them through the real commands."""

import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from textwrap import dedent

import nbformat
from nbformat import v4

from cnngrader.classroom.folder import Folder
from cnngrader.classroom.gradebook import Gradebook

ROOT = Path(__file__).parents[2]


class Markdown(str):
    pass


def notebook(path, *cells):
    made = [
        (v4.new_markdown_cell if isinstance(cell, Markdown) else v4.new_code_cell)(
            dedent(cell).strip()
        )
        for cell in cells
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(v4.new_notebook(cells=made), path)
    return path


def assignment(folder, toml):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "assignment.toml").write_text(dedent(toml))
    return folder


def run(module, *arguments, cwd, env=None, python=sys.executable):
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")
    }
    return subprocess.run(
        [python, "-m", module, *map(str, arguments)],
        cwd=cwd,
        env=inherited | (env or {}),
        capture_output=True,
        text=True,
        timeout=900,
    )


class Graded(dict):
    """A result.json."""

    def __init__(self, folder):
        super().__init__(json.loads((folder / "result.json").read_bytes()))
        self.folder = folder
        self.criteria = {criterion["id"]: criterion for criterion in self["criteria"]}
        self.statuses = {id: criterion["status"] for id, criterion in self.criteria.items()}
        self.findings = {finding["id"]: finding for finding in self["findings"]}

    @property
    def report(self):
        return (self.folder / "report.html").read_text("utf-8")


def grade_all(folder, name, submissions, *options, env=None):
    """Grade many in one run, so that TensorFlow is imported once.

    `submissions` maps ids to lists of cells, or to paths whose stem is the id.
    """
    paths = [
        cells if isinstance(cells, Path) else notebook(folder / f"{id}.ipynb", *cells)
        for id, cells in submissions.items()
    ]
    out = folder / "out"
    done = run(
        "pytest",
        f"--cnn-assignment={name}",
        f"--cnn-out={out}",
        *options,
        *paths,
        cwd=folder,
        env=env,
    )
    assert done.returncode in (0, 1), done.stdout + done.stderr
    assert "Traceback" not in done.stdout + done.stderr
    return {id: Graded(out / id) for id in submissions}


def grade_class(folder, name, submissions, *options):
    """As `grade_all`, through `cnngrader grade`. Each `review` holds the instructor's notes."""
    paths = [
        cells if isinstance(cells, Path) else notebook(folder / "inbox" / f"{id}.ipynb", *cells)
        for id, cells in submissions.items()
    ]
    out = folder / "out"
    done = run("cnngrader", "grade", name, *paths, "--out", out, *options, cwd=folder)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    graded = {id: Graded(out / id) for id in submissions}
    with closing(Gradebook(Folder(out))) as book:
        for id, result in graded.items():
            assert result["review"] == []
            result["review"] = book.row(id).review
    return graded
