"""Adapts a starter to an assignment that extends its own, where that leaves its text true."""

import re
from collections.abc import Iterator

from cnngrader.authoring import figures
from cnngrader.authoring.regions import RUBRIC
from cnngrader.common.errors import UserError
from cnngrader.records.rubric import Assignment
from cnngrader.submissions.script import Block


def adapted(blocks: list[Block], parent: Assignment, child: Assignment) -> list[Block]:
    """The parent's blocks, with blanks for the child's figures."""
    blocks = [
        (kind, figures.blanked(source, parent) if kind == "markdown" else source)
        for kind, source in blocks
    ]
    text = "\n".join(source for _, source in blocks)
    for obstacle in _obstacles(text, parent, child):
        raise UserError(
            f"{child.name} cannot use the starter of {parent.name}: {obstacle}. Give it a marked "
            f"solution of its own, as solutions/{child.folders[0].name}.ipynb beside its folder. "
            "`cnngrader new --extends --solution` starts one from the parent's."
        )
    notes = "".join(f"\n- {note}" for note in _changes(parent, child))
    notes = notes and f"\n\nIn this version, whatever the rest of the notebook says:\n{notes}"
    return [(kind, source.replace(RUBRIC, RUBRIC + notes)) for kind, source in blocks]


def _obstacles(text: str, parent: Assignment, child: Assignment) -> Iterator[str]:
    if RUBRIC not in text:
        yield "that has no rubric to replace"
    for field in ("dataset", "weights", "augmentation"):
        if getattr(parent, field) != getattr(child, field):
            yield f"that was written for another `{field}`"
    before = {row.id: row for row in parent.criteria if not row.hidden}
    for row in child.criteria:
        if not (old := before.get(row.id)):
            for name in filter(None, [*row.roles, row.answer]):
                if not re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text):
                    yield f"that never asks for `{name}`, which `criteria.{row.id}` needs"
        elif (old.check.__name__, old.model) != (row.check.__name__, row.model):
            yield f"that was written for another check in `criteria.{row.id}`"
        else:
            for name, value in row.options.items():
                if value != old.options.get(name) and not figures.is_share(value):
                    yield f"that was written for another `criteria.{row.id}.{name}`"
    now, secret = figures.options(child), {row.id for row in child.criteria if row.is_secret}
    for figure, fields in figures.shares(parent).items():
        if f"{{{{ {fields[0]} }}}}" not in text:
            continue
        for field in fields:
            if field not in now or field.partition(".")[0] in secret:
                yield f"that states {figure} for `criteria.{field}`, now removed or kept secret"
            elif now[field] != now.get(fields[0]):
                yield f"its {figure} may mean `{fields[0]}` or `{field}`, which now differ"


def _changes(parent: Assignment, child: Assignment) -> Iterator[str]:
    """Prose may put a figure in words, or state a rule that has gone."""
    before, kept = figures.options(parent), {row.id for row in child.criteria}
    for row in child.criteria:
        changed = [
            f"{name.replace('_', ' ')} {figures.in_words(value)}"
            for name, value in row.options.items()
            if isinstance(value, int | float) and value != before.get(f"{row.id}.{name}")
        ]
        if changed and not row.is_secret:
            yield f"{row.title}: {', '.join(changed)}."
    for row in parent.criteria:
        if row.id not in kept and not row.hidden:
            yield f"{row.title}: not marked."
