"""Writes and validates an assignment of trials."""

import html
import re
from textwrap import dedent
from unittest.mock import patch

import nbformat
from nbclient import NotebookClient

from tests.helpers.classes import cnngrader
from tests.helpers.entry_points import Markdown, assignment, notebook

SEED = 987_654_321_012


def write(folder, rows, checks, *solution, top=""):
    """`rows` maps each trial's name to its options. The solution's first cell is the marked one."""
    tables = [
        f'[criteria.{name}]\ntitle = "{name}"\npoints = 10\ncheck = "{name}"\n{options}'
        for name, options in rows.items()
    ]
    own = assignment(folder / "own", "\n".join(['title = "Own"', top, *tables]))
    (own / "checks.py").write_text(f"import cnngrader\n{dedent(checks)}")
    marked = f"# BEGIN SOLUTION\n{dedent(solution[0])}\n# END SOLUTION"
    notebook(folder / "solutions/own.ipynb", Markdown("<!-- RUBRIC -->"), marked, *solution[1:])
    return own


def validated(folder, *parts, **more):
    with patch("secrets.randbits", return_value=SEED):
        done = cnngrader("validate", own := write(folder, *parts, **more))
    assert (done.status, "warning" in done.text) == (0, False), done.text
    return own


def checked_inline(folder, *cells, arguments="'own'"):
    """The statuses that `cnngrader.check("own")` shows in a real kernel, and what comes after."""
    *before, after = cells
    path = notebook(
        folder / "inline.ipynb", *before, f"import cnngrader; cnngrader.check({arguments})", after
    )
    book = nbformat.read(path, 4)
    NotebookClient(book, timeout=300, resources={"metadata": {"path": folder}}).execute()
    page = html.unescape(book.cells[-2].outputs[-1].data["text/html"])
    found = re.findall(r'criterion (\w+)" id="criterion-([\w-]+)', page)
    return {id: status for status, id in found}, book.cells[-1].outputs[-1].text.strip()
