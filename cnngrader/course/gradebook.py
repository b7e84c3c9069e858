"""Fills in the instructor's own Canvas gradebook or Moodle grading worksheet."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from cnngrader.common.errors import UserError
from cnngrader.course.graded import GradedClass, Row
from cnngrader.course.matching import match
from cnngrader.course.roster import Person, read_roster
from cnngrader.course.sheets import Sheet, figure, fold, number, to_csv
from cnngrader.submission.intake import Entry

_CANVAS_COLUMN = re.compile(r"(.*) \((\d+)\)", re.DOTALL)


@dataclass
class Filled:
    column: str
    csv: str = ""
    count: int = 0
    replaced: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)  # who got no grade, and why
    strangers: list[str] = field(default_factory=list)  # submissions with no row


def fill_gradebook(record: GradedClass, path: Path, column: str | None) -> Filled:
    sheet, people = read_roster(path)
    if not (lms := people[0].lms):
        raise UserError(f"{path} is neither a Canvas gradebook nor a Moodle grading worksheet.")
    at = _canvas_column(sheet, record, column) if lms == "canvas" else _moodle_column(sheet, column)
    rows = {row.id: row for row in record.rows}
    claims = {entry: row for row in record.rows for entry in _claims(row)}
    found = {person: claims[entry] for person, entry in match(people, list(claims)).items()}
    if not found:
        raise UserError(f"None of the submissions belongs to anyone in {path}.")
    filled = Filled(sheet.header[at])
    for person in people:
        cells = sheet.rows[person.row]
        row = found.get(person) or rows.get(f"{person.id}-missing")
        who, before = f"{person.name} ({person.id})", cells[at].strip()
        why = _why_not(sheet, cells, before, row)
        unaware = row and row.late is None and not row.overridden
        if not why and unaware and person.days_late and record.charges_lateness:
            why = "late, which the grading did not know: grade with this file as --roster"
        if why:
            filled.left.append(f"{who}: {why}" + (f"; it keeps {before}" if before else ""))
        elif row and row.score is not None:
            share = row.score / row.max_score if row.max_score else 0
            cells[at] = figure(share * _possible(sheet, person, at))
            filled.count += 1
            if before and before.replace(",", ".") not in (cells[at], f"{float(cells[at]):.2f}"):
                filled.replaced.append(f"{who}: {before} becomes {cells[at]}")
    placed = {row.id for row in found.values()}
    filled.strangers = [
        f"{row.name} ({row.id})"
        for row in record.rows
        if row.id not in placed and row.entry.original_names
    ]
    # Canvas reads decimal commas only between semicolons. Moodle expects commas.
    delimiter = ";" if lms == "canvas" and sheet.delimiter == ";" else ","
    filled.csv = to_csv([sheet.header, *sheet.rows.values()], delimiter)
    return filled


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


def _why_not(sheet: Sheet, cells: list[str], before: str, row: Row | None) -> str | None:
    if before.upper() in ("EX", "N/A"):
        return "excused, or not assigned"
    if fold(sheet.cell(cells, "grade can be changed")) == "no":
        return "the grade is locked"
    if not row:
        return "no submission"
    return row.status if row.score is None else None


def _canvas_column(sheet: Sheet, record: GradedClass, asked: str | None) -> int:
    columns = {
        at: found
        for at, title in enumerate(sheet.header)
        if (found := _CANVAS_COLUMN.fullmatch(title.strip()))
    }
    wanted = {fold(asked)} if asked else {fold(record.title), fold(record.assignment)}
    chosen = [at for at, found in columns.items() if wanted & {*map(fold, found.group(0, 1, 2))}]
    if len(chosen) != 1:
        titles = "; ".join(found[0] for found in columns.values()) or "it has none"
        raise UserError(f"Name one of the assignments in {sheet.path} with --column: {titles}.")
    return chosen[0]


def _moodle_column(sheet: Sheet, asked: str | None) -> int:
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


def _possible(sheet: Sheet, person: Person, at: int) -> float:
    """What the gradebook marks the assignment out of."""
    if person.lms == "moodle":
        row, column = person.row, sheet.column("maximum grade") or at + 1
    else:
        rows = (n for n, cells in sheet.rows.items() if "pointspossible" in map(fold, cells[:2]))
        row, column = next(rows, 0), at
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
