"""A Moodle grading worksheet."""

import re

from cnngrader.classroom.exports.filling import fill, points_possible
from cnngrader.classroom.exports.registry import Exported, Request, export
from cnngrader.classroom.sheets import Sheet, fold
from cnngrader.common.errors import UserError


@export
def moodle(request: Request) -> Exported | None:
    gradebook = request.gradebook
    if not gradebook or gradebook.lms != "moodle":
        return None
    sheet = gradebook.sheet
    column = _column(sheet, request.column)
    maximum = sheet.column("maximum grade") or column + 1

    def why_closed(cells: list[str]) -> str | None:
        locked = fold(sheet.cell(cells, "grade can be changed")) == "no"
        return "the grade is locked" if locked else None

    return fill(
        request.graded,
        gradebook,
        column,
        possible=lambda person: points_possible(sheet, person.row, maximum),
        why_closed=why_closed,
    )


def _column(sheet: Sheet, asked: str | None) -> int:
    if (at := sheet.column(asked or "grade")) is not None:
        return at
    # In any language the maximum, which is the same number in every row, follows the grade.
    maxima = [
        at
        for at in range(2, len(sheet.header))
        if len(cells := {row[at].strip() for row in sheet.rows.values()}) == 1
        and re.fullmatch(r"\d[\d.,]*", cells.pop())
    ]
    if asked or len(maxima) != 1:
        titles = "; ".join(sheet.header)
        raise UserError(f"Name the grade's column in {sheet.path} with --column: {titles}.")
    return maxima[0] - 1
