"""What goes back to the LMS: its own gradebook with our columns filled in, and the feedback."""

import io
import json
import math
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from html import escape
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from cnngrader.classroom.course import Course
from cnngrader.classroom.gradebook import Exported, Gradebook
from cnngrader.classroom.grades import Row
from cnngrader.classroom.manual import marks_csv, take_manual
from cnngrader.classroom.model import DAYS_LATE
from cnngrader.classroom.publishing import publish_all
from cnngrader.classroom.roster import Person, Roster, match, read_roster
from cnngrader.classroom.sheets import Sheet, figure, fold, number, to_csv
from cnngrader.common.errors import UserError
from cnngrader.common.files import write_atomically
from cnngrader.common.phrases import counted
from cnngrader.submissions.intake import Entry
from cnngrader.submissions.lms import canvas_return_name, moodle_return_folder
from cnngrader.submissions.names import is_module, is_notebook, is_zip

_CANVAS_COLUMN = re.compile(r"(.*) \((\d+)\)", re.DOTALL)


class Written(NamedTuple):
    path: Path | None
    summary: str
    lists: Mapping[str, list[str]] = MappingProxyType({})  # people to know about, by the reason


class Column(NamedTuple):
    """Where an LMS's gradebook takes one assignment's grades."""

    at: int
    possible: Callable[[Person], float]
    why_closed: Callable[[list[str]], str | None]  # why a row's grade must stay as it is


def export(course: Course, download: Path | None, titles: Sequence[str]) -> list[Written]:
    """`titles` names each folder's column, or is empty for it. An error exports nothing."""
    books = course.books
    target = books[0].folder.upload_grades
    if download and download.resolve() == target.resolve():
        raise UserError(f"{download} is the one that is written. Give your LMS's download.")
    with ExitStack() as stack:
        written = []
        for book in books:
            stack.enter_context(book.folder.locked())
            written += [Written(None, line) for line in _bring_up_to_date(book)]
        rows = [book.rows for book in books]
        files: dict[Path, str | bytes] = {}
        sent: list[list[Row]] = [[] for _ in books]
        if download:
            roster = read_roster(download)
            for at, column in enumerate(_columns(books, roster, titles)):
                sent[at], summary, lists = _fill(books[at], rows[at], roster, column)
                written.append(Written(target, summary, lists))
            files[target] = _as_csv(roster)
        for book, own in zip(books, rows, strict=True):
            folder = book.folder
            files[folder.upload_feedback], told = _feedback(own, folder.path)
            files[folder.marks] = marks_csv(book)
            written += [
                Written(folder.upload_feedback, *told),
                Written(folder.marks, "your marks."),
            ]
        if len(books) > 1:
            files[books[0].folder.course] = course.csv()
            written.append(Written(books[0].folder.course, "everyone's grades across the folders."))
        for path, content in files.items():
            write_atomically(path, content)
        for book, own, filled in zip(books, rows, sent, strict=True):
            _remember(book, own, filled)
    return written


def lines(written: list[Written]) -> Iterator[str]:
    for path, summary, lists in written:
        yield f"{path}: {summary}" if path else summary
        for title, people in lists.items():
            if people:
                yield f"{title} ({len(people)}):"
                yield from (f"  {person}" for person in people)


def _bring_up_to_date(book: Gradebook) -> list[str]:
    book.refresh()
    record = book.record
    if not record.finished:
        raise UserError(f"The last grading did not finish. First run: {record.command}")
    if file := record.changed_file:
        raise UserError(f"{file} has changed since. First run: {record.command}")
    taken = take_manual(book)
    with book.writing():  # a report may have been deleted
        folder = book.folder.path
        book.unpublish(
            row.id for row in book.rows if row.attempt and not _has_files(folder / row.id)
        )
    publish_all(book)
    return taken


def _has_files(folder: Path) -> bool:
    return (folder / "report.html").exists() and (folder / "feedback.md").exists()


def _remember(book: Gradebook, rows: list[Row], filled: list[Row]) -> None:
    """Feedback alone does not bring the LMS's gradebook up to date."""
    with book.writing():
        earlier = book.exported.items()
        exported = {id: each for id, each in earlier if each.in_gradebook and book.row(id).in_class}
        for row in rows:
            if row.score is not None:
                exported.setdefault(row.id, Exported(row.score, row.max_score, in_gradebook=False))
        exported |= {
            row.id: Exported(row.earned, row.max_score, in_gradebook=True) for row in filled
        }
        book.put_fact("exported", exported)


# The gradebook


def _columns(books: Sequence[Gradebook], roster: Roster, titles: Sequence[str]) -> list[Column]:
    sheet, asked = roster.sheet, titles or [""] * len(books)
    if len(asked) != len(books):
        raise UserError("Give --column once for each folder, in their order, or not at all.")
    if roster.lms == "moodle":
        if len(books) > 1:
            raise UserError("A Moodle worksheet is for one assignment. Export each folder alone.")
        return [_moodle_column(sheet, asked[0])]
    if roster.lms != "canvas":
        raise UserError(
            f"{sheet.path} is no gradebook that we can fill in. Give your LMS's download, or take "
            f"the scores from {books[0].folder.grades}."
        )
    columns = [
        _canvas_column(sheet, [title] if title else [book.record.title, book.record.assignment])
        for book, title in zip(books, asked, strict=True)
    ]
    if len({column.at for column in columns}) < len(columns):
        raise UserError("Two folders would fill the same column. Name each one's with --column.")
    return columns


def _canvas_column(sheet: Sheet, titles: list[str]) -> Column:
    columns = {
        at: found
        for at, title in enumerate(sheet.header)
        if (found := _CANVAS_COLUMN.fullmatch(title.strip()))
    }
    options = (
        [at for at, found in columns.items() if fold(title) in map(fold, found.group(0, 1, 2))]
        for title in titles
    )
    chosen = next(filter(None, options), [])
    if len(chosen) != 1:
        offered = "; ".join(found[0] for found in columns.values()) or "it has none"
        raise UserError(
            f"For {titles[0]}, name one of the assignments in {sheet.path} "
            f"with --column: {offered}."
        )
    (at,) = chosen
    rows = (row for row, cells in sheet.rows.items() if "pointspossible" in map(fold, cells[:2]))
    row = next(rows, None)

    def why_closed(cells: list[str]) -> str | None:
        return "excused, or not assigned" if cells[at].strip().upper() in ("EX", "N/A") else None

    return Column(at, lambda _: _points_possible(sheet, row, at), why_closed)


def _moodle_column(sheet: Sheet, asked: str) -> Column:
    if (at := sheet.column(asked or "grade")) is None:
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
        at = maxima[0] - 1
    maximum = sheet.column("maximum grade") or at + 1

    def why_closed(cells: list[str]) -> str | None:
        locked = fold(sheet.cell(cells, "grade can be changed")) == "no"
        return "the grade is locked" if locked else None

    return Column(at, lambda person: _points_possible(sheet, person.row, maximum), why_closed)


def _points_possible(sheet: Sheet, row: int | None, column: int) -> float:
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


def _fill(
    book: Gradebook, rows: list[Row], roster: Roster, column: Column
) -> tuple[list[Row], str, dict[str, list[str]]]:
    """Puts the scores in the roster's sheet, on its own scale. Returns those that went in."""
    sheet, people, _ = roster
    # Of two with one id, `match` takes the first: the one with work.
    claims = {
        entry: row
        for row in sorted(rows, key=lambda row: not row.attempt)
        for entry in _claims(row)
    }
    found = {person: claims[entry] for person, entry in match(people, list(claims)).items()}
    if not found:
        raise UserError(f"None of the submissions belongs to anyone in {sheet.path}.")
    filled, left, replaced = [], [], []
    for person in people:
        cells, row = sheet.rows[person.row], found.get(person)
        who, before = f"{person.name} ({person.id})", cells[column.at].strip()
        if why := column.why_closed(cells) or _why_no_grade(book, person, row):
            left.append(f"{who}: {why}" + (f"; it keeps {before}" if before else ""))
        elif row:
            share = row.earned / row.max_score if row.max_score else 0
            grade = cells[column.at] = figure(share * column.possible(person))
            filled.append(row)
            if before and before.replace(",", ".") not in (grade, f"{float(grade):.2f}"):
                replaced.append(f"{who}: {before} becomes {grade}")
    placed, sent = {row.id for row in found.values()}, dict.fromkeys(filled)
    lists = {
        "Given no grade": left,
        "Not in the gradebook": [
            row.student.label
            for row in rows
            if row.id not in placed and (row.attempt or row.overridden)
        ],
        "Had another grade": replaced,
        "Graded with points that you gave to earlier work": [
            row.student.label for row in sent if row.to_check and not row.overridden
        ],
        "Graded, but still in your queue": [
            f"{row.student.label}: {row.concerns[0].text}" for row in sent if row.concerns
        ],
    }
    summary = f"{counted(len(filled), 'grade')} in the column {sheet.header[column.at]}."
    return filled, summary, lists


def _claims(row: Row) -> list[Entry]:
    """What to look for in the gradebook. The roster knows better than a folder's name does."""
    entry, owners = row.student.entry, row.student.owners
    if not entry:
        id, lms = (owners[0].id, owners[0].lms) if owners else (row.id, None)
        return [Entry(id, row.name, Path(), lms=lms, problem=row.message or "missing")]
    named = [owner for owner in owners if owner.name]
    if not named or (entry.lms and len(named) == 1):
        return [entry]
    # An id that equals no login, as one student's GitHub name may be another's login.
    by_owner = [
        Entry(owner.id if owner.lms else f"{row.id}/{owner.row}", owner.name, Path())
        for owner in named
    ]
    return [entry, *by_owner] if entry.lms else by_owner


def _why_no_grade(book: Gradebook, person: Person, row: Row | None) -> str | None:
    if not row:
        return "no submission"
    if row.score is None:
        return f"incomplete: {row.why_open}" if row.status == "incomplete" else row.status
    # A worksheet tells how late the latest attempt was.
    is_settled = row.overridden or DAYS_LATE in row.decisions or not row.is_latest
    is_later = math.ceil(person.days_late or 0) > math.ceil(row.days_late or 0)
    is_news = is_later or (person.seems_late and row.late is None)
    if is_news and book.record.charges_lateness and not is_settled:
        return "late, which the grading did not know: grade with this file as --roster"
    return None


def _as_csv(roster: Roster) -> str:
    sheet, is_canvas = roster.sheet, roster.lms == "canvas"
    # Canvas reads decimal commas only in a file with semicolons.
    delimiter = ";" if is_canvas and sheet.delimiter == ";" else ","
    return to_csv([sheet.header, *sheet.rows.values()], delimiter, for_excel=not is_canvas)


# The feedback


def _feedback(rows: list[Row], out: Path) -> tuple[bytes, tuple[str, dict[str, list[str]]]]:
    """The reports in one zip, under the names that the students' LMS takes back."""
    content, left_out = io.BytesIO(), []
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for row in rows:
            if not (entry := row.student.entry):
                continue
            if file := _returned_file(entry, out / row.id):
                archive.writestr(*file)
            else:
                left_out.append(
                    f"{row.student.label}: send {out / row.id / 'report.html'} yourself"
                )
    unfinished = sum(row.status == "incomplete" for row in rows)
    summary = "the reports." + (f" Marked as not final: {unfinished}." if unfinished else "")
    lists = {"Left out, with no notebook, module or zip for Canvas to attach it to": left_out}
    return content.getvalue(), (summary, lists)


def _returned_file(entry: Entry, folder: Path) -> tuple[str, bytes] | None:
    report, names = (folder / "report.html").read_bytes(), entry.original_names
    if entry.lms != "canvas":
        place = moodle_return_folder(names[0]) if entry.lms else folder.name
        return f"{place}/report.html", report
    # Canvas shows a returned file under the name of the upload, so it must be of the same kind.
    text = (folder / "feedback.md").read_text("utf-8")
    for name in filter(None, map(canvas_return_name, names)):
        if is_notebook(name):
            return name, _as_notebook(text, report.decode())
        if is_zip(name):
            return name, _as_zip(report)
        if is_module(name):
            return name, "".join(f"# {line}\n" for line in text.splitlines()).encode()
    return None


def _as_notebook(text: str, report: str) -> bytes:
    frame = f'<iframe sandbox width="100%" height="900" srcdoc="{escape(report)}"></iframe>'
    shown = {"output_type": "display_data", "metadata": {}, "data": {"text/html": frame}}
    cells = [
        {"cell_type": "markdown", "metadata": {}, "source": text},
        {
            "cell_type": "code",
            "metadata": {},
            "source": "# The full report. If it does not show, trust this notebook.",
            "execution_count": None,
            "outputs": [shown],
        },
    ]
    return json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": cells}).encode()


def _as_zip(report: bytes) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("report.html", report)
    return content.getvalue()
