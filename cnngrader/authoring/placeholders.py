"""Placeholders keep the numbers in a notebook's prose the same as those in its rubric.

In a Markdown cell, `<!-- RUBRIC -->` stands for the rubric and the limits, `{{ title }}` and
`{{ name }}` for the assignment's, and `{{ accuracy.target }}` for an option of a criterion.
"""

import re
from typing import Any

from cnngrader.authoring.regions import RUBRIC
from cnngrader.common.errors import UserError
from cnngrader.common.phrases import percent
from cnngrader.records.rubric import Assignment, Criterion
from cnngrader.records.tasks import metric_text
from cnngrader.submissions.script import Block

RUBRIC_HEAD = "| Criterion | Points |"
NOT_SHOWN = "Criteria that are not shown"
_PLACEHOLDER = re.compile(r"\{\{ *(title|name|[A-Za-z0-9][\w-]*\.[a-z_]+) *\}\}")
_PERCENT = re.compile(r"(?<![\d.])\d+(?:\.\d+)?%")


def filled(prose: str, assignment: Assignment) -> str:
    values = {"title": assignment.title, "name": assignment.name} | options(assignment)

    def fill(found: re.Match[str]) -> str:
        if found[1] not in values:
            raise UserError(f"`{found[0]}` names no option of any criterion.")
        if is_secret(found[1], assignment):
            raise UserError(f"the text states `{found[1]}`, which is hidden or withheld.")
        return as_text(values[found[1]])

    lines = _PLACEHOLDER.sub(fill, prose).split("\n")
    return "\n".join(rubric(assignment) if line.strip() == RUBRIC else line for line in lines)


def unfilled(blocks: list[Block], assignment: Assignment) -> list[Block]:
    """Puts placeholders back. A percentage that several fields share is taken for the first."""
    table, by_text = rubric(assignment), percentages(assignment)

    def placeholder(found: re.Match[str]) -> str:
        return f"{{{{ {by_text[found[0]][0]} }}}}" if found[0] in by_text else found[0]

    def unfill(prose: str) -> str:
        prose = without_name(prose.replace(table, RUBRIC), assignment.name, assignment.title)
        return _PERCENT.sub(placeholder, prose)

    return [(kind, unfill(source) if kind == "markdown" else source) for kind, source in blocks]


def without_name(prose: str, name: str, title: str) -> str:
    """With placeholders for the title, and for the name in the command that checks a notebook."""
    prose = re.sub(rf"\A# {re.escape(title)}$", "# {{ title }}", prose, flags=re.M)
    name = re.escape(name)
    prose = re.sub(rf"(--cnn-assignment=\S+ ){name}(?=\.ipynb)", r"\1{{ name }}", prose)
    return re.sub(rf"(?<=--cnn-assignment=){name}(?![\w-])", "{{ name }}", prose)


def stated(text: str, assignment: Assignment) -> dict[str, list[str]]:
    """Those of the assignment's percentages that are in the text, each with its fields."""
    found = _PERCENT.findall(text)
    return {figure: fields for figure, fields in percentages(assignment).items() if figure in found}


def secret_in(text: str, assignment: Assignment) -> str | None:
    """A field whose percentage is in the text, though only secret criteria have it."""
    for fields in stated(text, assignment).values():
        if all(is_secret(field, assignment) for field in fields):
            return fields[0]
    return None


def is_secret(field: str, assignment: Assignment) -> bool:
    return any(field.startswith(f"{row.id}.") for row in assignment.criteria if row.is_secret)


def options(assignment: Assignment) -> dict[str, Any]:
    rows = assignment.criteria
    return {f"{row.id}.{name}": _option(row, name) for row in rows for name in row.options}


def _option(row: Criterion, name: str) -> Any:
    """As text if it is a number that is no share, such as a trial's tolerance or an error."""
    value, metric = row.options[name], row.options.get("name", "")
    if isinstance(value, float) and row.is_recorded:
        return f"{value:g}"
    if isinstance(value, float) and row.is_metric and metric_text(metric, value)[-1] != "%":
        return metric_text(metric, value)
    return value


def percentages(assignment: Assignment) -> dict[str, list[str]]:
    """Each percentage in the rubric, with the fields that have that value."""
    found: dict[str, list[str]] = {}
    for field, value in options(assignment).items():
        if is_share(value):
            found.setdefault(percent(value), []).append(field)
    return found


def is_share(value: object) -> bool:
    return isinstance(value, float) and 0 <= value <= 1


def as_text(value: Any) -> str:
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
        rows.append((NOT_SHOWN, hidden))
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
