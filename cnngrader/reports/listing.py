"""Leads from a report's words to the lines of the notebook that they name."""

import re
from collections import defaultdict
from textwrap import dedent

from markupsafe import Markup

from cnngrader.records.evidence import Cell
from cnngrader.records.result import Line, Result
from cnngrader.reports.notebook import line_id, numbered_html

CONTEXT = 2  # lines shown on each side of a faulty one
_PLACE = re.compile(
    r"<code>.*?</code>"  # the student's text, in which nothing is a place
    r"|(?:[Ll]ine (?P<before>\d{1,6}) of )?[Cc]ode cell (?P<cell>\d{1,6})"
    r"(?: failed at line (?P<after>\d{1,6}))?"
)


class Listing:
    def __init__(self, cells: list[Cell], result: Result) -> None:
        self._lines = {cell.number: cell.source.split("\n") for cell in cells if cell.number}
        # By cell and line: whether it is at fault itself, or only on the way there.
        self.marks: defaultdict[int, dict[int, bool]] = defaultdict(dict)
        for error in result.errors:
            for line in error.lines:
                self._mark(line.cell, line.number, is_faulty=line is error.lines[-1])
        for row in result.criteria:  # as where a function failed in a trial
            for found in _PLACE.finditer("" if row.error else row.message):
                if number := found["before"] or found["after"]:
                    self._mark(int(found["cell"]), int(number), is_faulty=True)

    def linked(self, prose: Markup) -> Markup:
        return Markup(_PLACE.sub(self._link, str(prose)))

    def excerpt(self, line: Line, context: int = CONTEXT) -> Markup:
        """The faulty line, numbered and marked, among its neighbours."""
        source, first = line.code, line.number
        if line.number in self.marks.get(line.cell or 0, {}):
            first = max(1, line.number - context)
            around = self._lines[line.cell or 0][first - 1 : line.number + context]
            source = dedent("\n".join(text[:300] for text in around))
        return numbered_html(source, {line.number: True}, first=first)

    def _mark(self, cell: int | None, number: int, *, is_faulty: bool) -> None:
        if cell and 0 < number <= len(self._lines.get(cell, ())):
            self.marks[cell][number] = is_faulty or self.marks[cell].get(number, False)

    def _link(self, found: re.Match[str]) -> str:
        cell, number = int(found["cell"] or 0), int(found["before"] or found["after"] or 0)
        if cell not in self._lines:
            return found[0]
        target = line_id(cell, number) if number in self.marks.get(cell, {}) else f"cell-{cell}"
        return f'<a href="#{target}">{found[0]}</a>'
