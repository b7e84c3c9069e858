"""Takes the marked regions out of a solution notebook.

Each mark has a line to itself, and a region ends in the cell where it began. In a code cell:

    # BEGIN SOLUTION
    #| answer = ...  # TODO: a tuple
    answer = (26, 26, 32)
    # END SOLUTION

The region is removed. Its lines that begin `#| ` are what the student gets instead, uncommented
and at that indentation, and a bare `#|` is a blank line. With none, the student gets a TODO.

In a Markdown cell, `<!-- BEGIN SOLUTION -->` and `<!-- END SOLUTION -->` do the same for a written
answer.

A code cell that holds a wrong version is left out whole.

Anything that looks like a mistyped mark is refused, since it would hand out the solution.
"""

import re
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from cnngrader.common.errors import UserError
from cnngrader.submissions.cells import notebook_blocks
from cnngrader.submissions.files import Unreadable
from cnngrader.submissions.script import Block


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
RUBRIC = "<!-- RUBRIC -->"
_WRONG_VERSION = re.compile(r"\bwrong_version\s*\(")
_INSTEAD = re.compile(r"(\s*)#\|(?: (.*))?")


def student_blocks(solution: Path) -> list[Block]:
    """Only sources are kept: outputs and metadata can give answers away."""
    blocks, kept = read_blocks(solution), []
    for number, (kind, source) in enumerate(blocks, 1):
        try:
            left = "\n".join(_without_solutions(source, _MARKS[kind]))
            if kind != "code" or not _WRONG_VERSION.search(left):
                kept.append((kind, left))
            elif left != source.rstrip("\n"):
                raise UserError(
                    "a wrong version needs a cell of its own, which students never get."
                )
        except UserError as error:
            raise UserError(f"{solution}: cell {number}: {error}") from None
    if not any(_MARKS[kind].begin in source for kind, source in blocks):
        raise UserError(
            f"{solution}: no cell has `# BEGIN SOLUTION`, so the starter would be the solution."
        )
    return kept


def is_marked(notebook: Path) -> bool:
    return b"BEGIN SOLUTION" in notebook.read_bytes()


def read_blocks(notebook: Path) -> list[Block]:
    try:
        return notebook_blocks(notebook.read_bytes(), str(notebook))
    except (OSError, Unreadable) as error:
        raise UserError(str(error)) from None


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
        elif _resembles_mark(text) and not (text == RUBRIC and marks is _MARKS["markdown"]):
            raise UserError(
                f"`{text}` looks like a mark but is not one. In this kind of cell, write "
                f"`{marks.begin}` and `{marks.end}`, each on a line of its own. "
                f"`{RUBRIC}` goes in a Markdown cell."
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
