"""Makes the notebook that students get from the solution notebook, so that the two cannot drift.

Each mark has a line to itself, and a region ends in the cell where it began. In a code cell:

    # BEGIN SOLUTION
    #| answer = ...  # TODO: a tuple
    answer = (26, 26, 32)
    # END SOLUTION

The region is removed. Its lines that begin `#| ` are what the student gets instead, uncommented
and at that indentation, and a bare `#|` is a blank line. With none, the student gets a TODO.

In a Markdown cell, `<!-- BEGIN SOLUTION -->` and `<!-- END SOLUTION -->` do the same for a written
answer, and `<!-- RUBRIC -->` becomes the rubric, without its hidden criteria, and the limits.

Anything that looks like a mistyped mark is refused, since it would hand out the solution.
"""

import re
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

import nbformat
from nbformat import v4

from cnngrader.assignment.schema import Assignment
from cnngrader.errors import UserError
from cnngrader.submission.limits import Unreadable
from cnngrader.submission.notebook import notebook_blocks


class _Marks(NamedTuple):
    begin: str
    end: str
    placeholder: str


_MARKS = {
    "code": _Marks("# BEGIN SOLUTION", "# END SOLUTION", "...  # TODO"),
    "markdown": _Marks(
        "<!-- BEGIN SOLUTION -->", "<!-- END SOLUTION -->", "*Write your answer here.*"
    ),
}
_RUBRIC = "<!-- RUBRIC -->"
_INSTEAD = re.compile(r"(\s*)#\|(?: (.*))?")


def make_starter(solution: Path, assignment: Assignment) -> str:
    """The starter's JSON. Only sources are copied: outputs and metadata can give answers away."""
    try:
        blocks = notebook_blocks(solution.read_bytes(), str(solution))
    except (OSError, Unreadable) as error:
        raise UserError(str(error)) from None
    cells = []
    for number, (kind, source) in enumerate(blocks, 1):
        try:
            lines = _without_solutions(source, _MARKS[kind])
        except UserError as error:
            raise UserError(f"{solution}: cell {number}: {error}") from None
        lines = [_rubric(assignment) if line.strip() == _RUBRIC else line for line in lines]
        new_cell = v4.new_code_cell if kind == "code" else v4.new_markdown_cell
        cells.append(new_cell("\n".join(lines), id=f"cell-{number}"))
    if not any(_MARKS[kind].begin in source for kind, source in blocks):
        raise UserError(
            f"{solution}: no cell has `# BEGIN SOLUTION`, so the starter would be the solution."
        )
    metadata = {
        "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
        "language_info": {"name": "python"},
        **({"accelerator": "GPU"} if assignment.gpu else {}),  # Colab then offers a GPU runtime
    }
    return f"{nbformat.writes(v4.new_notebook(cells=cells, metadata=metadata))}\n"


def _without_solutions(source: str, marks: _Marks) -> list[str]:
    kept: list[str] = []
    region: list[str] | None = None  # what the student gets for the open region
    indent = ""
    for line in source.splitlines():
        text = line.strip()
        if text == marks.begin:
            if region is not None:
                raise UserError(f"`{marks.begin}` comes twice with no `{marks.end}` between.")
            region, indent = [], line[: line.index(text)]
        elif text == marks.end:
            if region is None:
                raise UserError(f"`{marks.end}` has no `{marks.begin}` before it.")
            kept += region or [indent + marks.placeholder]
            region = None
        elif _resembles_mark(text) and not (text == _RUBRIC and marks is _MARKS["markdown"]):
            raise UserError(
                f"`{text}` looks like a mark but is not one. In this kind of cell, write "
                f"`{marks.begin}` and `{marks.end}`, each on a line of its own. "
                f"`{_RUBRIC}` goes in a Markdown cell."
            )
        elif re.match(r"# ?\|" if region is not None else r"#\|", text):
            instead = _INSTEAD.fullmatch(line)
            if region is None or instead is None:
                raise UserError(f"`{text}` must begin `#| ` and come after a `{marks.begin}`.")
            region.append(f"{instead[1]}{instead[2] or ''}".rstrip())
        elif region is None:
            kept.append(line)
    if region is not None:
        raise UserError(f"`{marks.begin}` has no `{marks.end}` after it.")
    return kept


def _resembles_mark(line: str) -> bool:
    if re.search(r"(BEGIN|END)[\W_]*SOLUTION|#\s*SOLUTION\b|<!--\s*(?i:solution|rubric)\W*$", line):
        return True
    comment = re.split(r"#|<!-", line)[-1]
    if comment == line and not re.fullmatch(r"[\w\s]+", line):
        return False  # code or prose, not a mark that lost its `#`
    words = [word for word in re.findall(r"[a-z]+", comment.lower()) if word not in ("of", "the")]
    edges = ("begin", "start", "end", "stop")
    if len(words) == 1:
        spellings = ["beginsolution", "endsolution", *(["rubric"] if "<!-" in line else [])]
        return words != ["solution"] and bool(get_close_matches(words[0], spellings, cutoff=0.83))
    return (
        len(words) <= 3
        and bool(get_close_matches("solution", words[:2], cutoff=0.7))
        and any(get_close_matches(edge, words[:2], cutoff=0.66) for edge in edges)
    )


def _rubric(assignment: Assignment) -> str:
    rows = [
        (" ".join(row.title.split()).replace("|", r"\|"), row.points)
        for row in assignment.criteria
        if not row.hidden
    ]
    if hidden := sum(row.points for row in assignment.criteria if row.hidden):
        rows.append(("Criteria that are not shown", hidden))
    limits = assignment.limits
    minutes, seconds = divmod(limits.seconds, 60)
    time = f"{limits.seconds:g} seconds" if seconds or minutes < 2 else f"{minutes:g} minutes"
    return "\n".join(
        [
            "| Criterion | Points |",
            "|:--|--:|",
            *(f"| {title} | {points:g} |" for title, points in rows),
            f"| **Total** | **{assignment.max_score:g}** |",
            "",
            f"Your notebook must run from top to bottom within {time} and "
            f"{limits.memory_gb:g} GB of memory. "
            + ("Training needs a GPU." if assignment.gpu else "It needs no GPU."),
        ]
    )
