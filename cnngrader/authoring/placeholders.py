"""Keeps the figures in a notebook's prose the same as those in its rubric.

In a Markdown cell, `<!-- RUBRIC -->` stands for the rubric and the limits, `{{ title }}` and
`{{ name }}` for the assignment's, and `{{ accuracy.target }}` for an option of a criterion.
"""

import re
from typing import Any

from cnngrader.authoring.regions import RUBRIC
from cnngrader.common.errors import UserError
from cnngrader.common.phrases import percent
from cnngrader.records.rubric import Assignment

RUBRIC_HEAD = "| Criterion | Points |"
_BLANK = re.compile(r"\{\{ *(title|name|[A-Za-z0-9][\w-]*\.[a-z_]+) *\}\}")
_PERCENT = re.compile(r"(?<![\d.])\d+(?:\.\d+)?%")


def filled(prose: str, assignment: Assignment) -> str:
    values = {"title": assignment.title, "name": assignment.name} | options(assignment)
    secret = {row.id for row in assignment.criteria if row.is_secret}

    def fill(blank: re.Match[str]) -> str:
        if blank[1] not in values:
            raise UserError(f"`{blank[0]}` names no option of any criterion.")
        if "." in blank[1] and blank[1].partition(".")[0] in secret:
            raise UserError(f"the text states `{blank[1]}`, which is hidden or withheld.")
        return in_words(values[blank[1]])

    lines = _BLANK.sub(fill, prose).split("\n")
    return "\n".join(rubric(assignment) if line.strip() == RUBRIC else line for line in lines)


def blanked(prose: str, assignment: Assignment) -> str:
    """The reverse of `filled`, as far as it can be told. Of equal figures, the first is taken."""
    prose = unnamed(prose.replace(rubric(assignment), RUBRIC), assignment.name, assignment.title)
    blanks = {text: f"{{{{ {fields[0]} }}}}" for text, fields in shares(assignment).items()}
    return _PERCENT.sub(lambda found: blanks.get(found[0], found[0]), prose)


def unnamed(prose: str, name: str, title: str) -> str:
    """With blanks for that title, and for that name in the command that checks a notebook."""
    prose = re.sub(rf"\A# {re.escape(title)}$", "# {{ title }}", prose, flags=re.M)
    name = re.escape(name)
    prose = re.sub(rf"(--cnn-assignment=\S+ ){name}(?=\.ipynb)", r"\1{{ name }}", prose)
    return re.sub(rf"(?<=--cnn-assignment=){name}(?![\w-])", "{{ name }}", prose)


def stated(text: str, assignment: Assignment) -> dict[str, list[str]]:
    """Those of the assignment's `shares` that are in the text."""
    found = _PERCENT.findall(text)
    return {figure: fields for figure, fields in shares(assignment).items() if figure in found}


def secret_in(text: str, assignment: Assignment) -> str | None:
    """A field whose percentage is in the text, though only secret criteria have it."""
    secret = {row.id for row in assignment.criteria if row.is_secret}
    for fields in stated(text, assignment).values():
        if all(field.partition(".")[0] in secret for field in fields):
            return fields[0]
    return None


def options(assignment: Assignment) -> dict[str, Any]:
    rows = assignment.criteria
    return {f"{row.id}.{name}": value for row in rows for name, value in row.options.items()}


def shares(assignment: Assignment) -> dict[str, list[str]]:
    """The fields that each percentage could stand for."""
    found: dict[str, list[str]] = {}
    for field, value in options(assignment).items():
        if is_share(value):
            found.setdefault(percent(value), []).append(field)
    return found


def is_share(value: object) -> bool:
    return isinstance(value, float) and 0 <= value <= 1


def in_words(value: Any) -> str:
    if is_share(value):
        return percent(value)
    return f"{value:,}" if type(value) is int else str(value)


def rubric(assignment: Assignment) -> str:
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
            RUBRIC_HEAD,
            "|:--|--:|",
            *(f"| {title} | {points:g} |" for title, points in rows),
            f"| **Total** | **{assignment.max_score:g}** |",
            "",
            f"Your notebook must run from top to bottom within {time} and "
            f"{limits.memory_gb:g} GB of memory. "
            + ("Training needs a GPU." if assignment.gpu else "It needs no GPU."),
        ]
    )
