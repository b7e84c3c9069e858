"""Fills in one column of the instructor's own gradebook, whichever LMS it is from."""

from collections.abc import Callable
from pathlib import Path

from cnngrader.classroom.exports.registry import Exported
from cnngrader.classroom.graded import GradedClass, Row
from cnngrader.classroom.roster import Person, Roster, match
from cnngrader.classroom.sheets import Sheet, figure, number, to_csv
from cnngrader.common.errors import UserError
from cnngrader.common.phrases import counted
from cnngrader.submissions.intake import Entry

GRADEBOOK = "upload-grades.csv"


def fill(
    graded: GradedClass,
    gradebook: Roster,
    column: int,
    *,
    possible: Callable[[Person], float],
    why_closed: Callable[[list[str]], str | None] = lambda cells: None,
    delimiter: str = ",",
) -> Exported:
    """Scores are scaled to `possible`. `why_closed` says why a row's grade must stay as it is."""
    sheet, people, _ = gradebook
    rows = {row.id: row for row in graded.rows}
    claims = {entry: row for row in graded.rows for entry in _claims(row)}
    found = {person: claims[entry] for person, entry in match(people, list(claims)).items()}
    if not found:
        raise UserError(f"None of the submissions belongs to anyone in {sheet.path}.")
    left, replaced = [], []
    for person in people:
        cells = sheet.rows[person.row]
        row = found.get(person) or rows.get(f"{person.id}-missing")
        who, before = f"{person.name} ({person.id})", cells[column].strip()
        if why := why_closed(cells) or _why_no_grade(graded, person, row):
            left.append(f"{who}: {why}" + (f"; it keeps {before}" if before else ""))
        elif row and row.score is not None:
            share = row.score / row.max_score if row.max_score else 0
            grade = cells[column] = figure(share * possible(person))
            if before and before.replace(",", ".") not in (grade, f"{float(grade):.2f}"):
                replaced.append(f"{who}: {before} becomes {grade}")
    placed = {row.id for row in found.values()}
    strangers = [row for row in graded.rows if row.id not in placed and row.entry.original_names]
    return Exported(
        GRADEBOOK,
        to_csv([sheet.header, *sheet.rows.values()], delimiter),
        f"{counted(len(people) - len(left), 'grade')} in the column {sheet.header[column]}.",
        {
            "Given no grade": left,
            "Not in the gradebook": [row.label for row in strangers],
            "Had another grade": replaced,
            "Graded with points that you gave to earlier work": [
                row.label
                for row in graded.rows
                if row.score is not None and row.changed_since_marked
            ],
        },
    )


def points_possible(sheet: Sheet, row: int | None, column: int) -> float:
    """Read from the cell in which the gradebook states them."""
    if not row or column >= len(sheet.header):
        raise UserError(f"{sheet.path} does not give the points possible. Download it again.")
    try:
        if possible := number(sheet.rows[row][column]):
            return possible
        raise ValueError("there are none")
    except ValueError as error:
        raise UserError(
            f"{sheet.path}, row {row}: the points possible: {error}. Grade it in points."
        ) from None


def _claims(row: Row) -> list[Entry]:
    """What to look for in the gradebook. The roster knows better than a folder's name does."""
    named = [owner for owner in row.owners if owner.name]
    if not named or (row.entry.lms and len(named) == 1):
        return [row.entry]
    # An id that equals no login, as one student's GitHub name may be another's login.
    by_owner = [
        Entry(owner.id if owner.lms else f"{row.id}/{owner.row}", owner.name, Path())
        for owner in named
    ]
    return [row.entry, *by_owner] if row.entry.lms else by_owner


def _why_no_grade(graded: GradedClass, person: Person, row: Row | None) -> str | None:
    if not row:
        return "no submission"
    if row.score is None:
        return f"incomplete: {row.why_open}" if row.status == "incomplete" else row.status
    unaware = row.late is None and not row.overridden
    if unaware and (person.days_late or person.seems_late) and graded.charges_lateness:
        return "late, which the grading did not know: grade with this file as --roster"
    return None
