"""A Canvas gradebook."""

import re

from cnngrader.classroom.exports.filling import fill, points_possible
from cnngrader.classroom.exports.registry import Exported, Request, export
from cnngrader.classroom.sheets import Sheet, fold
from cnngrader.common.errors import UserError

_COLUMN = re.compile(r"(.*) \((\d+)\)", re.DOTALL)


@export
def canvas(request: Request) -> Exported | None:
    graded, gradebook = request.graded, request.gradebook
    if not gradebook or gradebook.lms != "canvas":
        return None
    sheet = gradebook.sheet
    column = _column(
        sheet, [request.column] if request.column else [graded.title, graded.assignment]
    )
    rows = (at for at, cells in sheet.rows.items() if "pointspossible" in map(fold, cells[:2]))
    row = next(rows, None)

    def why_closed(cells: list[str]) -> str | None:
        return (
            "excused, or not assigned" if cells[column].strip().upper() in ("EX", "N/A") else None
        )

    return fill(
        graded,
        gradebook,
        column,
        possible=lambda _: points_possible(sheet, row, column),
        why_closed=why_closed,
        delimiter=";" if sheet.delimiter == ";" else ",",  # only then does it read decimal commas
    )


def _column(sheet: Sheet, titles: list[str]) -> int:
    columns = {
        at: found
        for at, title in enumerate(sheet.header)
        if (found := _COLUMN.fullmatch(title.strip()))
    }
    wanted = set(map(fold, titles))
    chosen = [at for at, found in columns.items() if wanted & {*map(fold, found.group(0, 1, 2))}]
    if len(chosen) != 1:
        offered = "; ".join(found[0] for found in columns.values()) or "it has none"
        raise UserError(f"Name one of the assignments in {sheet.path} with --column: {offered}.")
    return chosen[0]
