"""Marks in and out as CSV. manual-scores.csv is the instructor's: it is written once, then read.

The gradebook remembers the rows that it last took from the file, and takes only those that have
changed since. So an old row never undoes a later mark in the app.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from cnngrader.classroom.gradebook import Gradebook
from cnngrader.classroom.grades import item_label
from cnngrader.classroom.marking import describe
from cnngrader.classroom.model import (
    BLANK,
    COMMENT,
    DAYS_LATE,
    EXTENSION,
    MISSING,
    TOTAL,
    UNREADABLE,
    Decision,
    Key,
)
from cnngrader.classroom.sheets import Sheet, as_text, fold, number, plain_id, read_sheet, to_csv
from cnngrader.common.errors import UserError
from cnngrader.common.files import file_digest, write_atomically
from cnngrader.common.phrases import counted, some_of

COLUMNS = ["id", "name", "criterion", "points", "comment", "days late", "extension"]
AUTHOR = "manual-scores.csv"
PROBLEMS_SHOWN = 10


class Typed(NamedTuple):
    """What the file says on one topic."""

    number: float | None = None
    text: str = ""
    row: int = 0


# Ties new points to the work and the scale that they were given for.
Stamp = Callable[[Key, Decision], Decision]


def start_manual(book: Gradebook) -> None:
    """A row to fill in for each written answer, or else for each student."""
    criteria = [id for id, question in book.record.criteria.items() if question.written] or [""]
    nothing = (MISSING, UNREADABLE)
    wanted = [(row, id) for id in criteria for row in book.rows if row.work not in nothing]
    wanted += [(row, TOTAL) for row in book.rows if row.work in nothing]
    rows = [[as_text(row.id), as_text(row.name), id, "", "", "", ""] for row, id in wanted]
    write_atomically(book.folder.manual, to_csv([COLUMNS, *rows]))
    with book.writing():
        book.put_fact("manual", {"digest": file_digest(book.folder.manual), "rows": []})


def has_changed(book: Gradebook) -> bool:
    path = book.folder.manual
    return path.exists() and file_digest(path) != book.facts.get("manual", {}).get("digest")


def entries(path: Path) -> list[str]:
    """The id, as typed, of each row that has been filled in."""
    sheet = _read_sheet(path)
    rows = (sheet.above | sheet.rows).values()
    return [sheet.cell(row, "id") for row in rows if any(sheet.cell(row, t) for t in COLUMNS[3:])]


def named_in_file(book: Gradebook, ids: Collection[str]) -> set[str]:
    """Those of `ids` for whom the file has an entry that may not have been taken yet."""
    if not has_changed(book):
        return set()
    names = _Names(ids)
    return {id for typed in entries(book.folder.manual) if (id := names.find(typed))}


def take_manual(book: Gradebook, stamp: Stamp | None = None) -> list[str]:
    """Take all the changed rows, or none. Returns what to tell the instructor."""
    path = book.folder.manual
    with book.writing():
        if not has_changed(book):
            return []
        digest, possible = file_digest(path), book.rules.possible
        stored = book.facts.get("manual", {}).get("rows", [])
        before = {(id, topic): Typed(value, text) for id, topic, value, text in stored}
        # An unchanged row may name a criterion that the rubric has since lost.
        criteria = {topic: 0.0 for _, topic in before if topic[0] != ":"} | possible
        now = read_manual(path, criteria, book.students)
        decisions, problems = {}, []
        for key in {**before, **now}:
            was, typed = before.get(key, Typed()), now.get(key, Typed())
            try:
                new = _merged(book, key, was, typed)
            except ValueError as error:
                problems.append(f"{path}, row {typed.row}: {error}.")
                continue
            if new is None:
                continue
            # Editing a row's comment confirms its points too, if they are the ones that stand.
            fits = typed.number is not None and typed.number <= possible.get(key[1], math.inf)
            if fits and typed.number == new.number and not new.items:
                new = new._replace(work=book.row(key[0]).work, out_of=possible.get(key[1]))
                new = stamp(key, new) if stamp else new
            decisions[key] = new if new.has_value or new.text else BLANK
        _refuse(problems)
        cleared = [
            id
            for (id, topic), new in decisions.items()
            if book.decided(id, topic).has_value and not new.has_value
        ]
        count = book.decide(AUTHOR, decisions)
        rows = [(*key, typed.number, typed.text) for key, typed in now.items()]
        book.put_fact("manual", {"digest": digest, "rows": rows})
    lines = [f"Took {counted(count, 'change')} from {path}."] if count else []
    if cleared:
        lines.append(f"Cleared, since their rows are gone from it: {some_of(sorted({*cleared}))}.")
    return lines


def _merged(book: Gradebook, key: Key, was: Typed, typed: Typed) -> Decision | None:
    """The decision with what has changed in the file, or None if nothing is to change."""
    student, topic = key
    present, last = book.decided(*key), book.last_change(*key)
    points, by_file = book.rules.points(topic, present), not last or last.who == AUTHOR
    new, clashes = present, False
    if typed.number not in (was.number, points):
        if typed.number is not None:
            clashes = points != was.number
            new = new._replace(number=typed.number, items=())
        elif by_file and points == was.number:
            new = new._replace(number=None, items=())
    if typed.text not in (was.text, present.text):
        clashes |= bool(typed.text) and present.text != was.text
        if typed.text or (by_file and present.text == was.text):
            new = new._replace(text=typed.text)
    if new == present:
        return None
    if typed.number is not None and typed.number not in (was.number, points) and topic[0] != ":":
        if topic not in book.rules.possible:
            raise ValueError(f"the rubric no longer has the criterion {topic}")
        if typed.number > (most := book.rules.possible[topic]):
            raise ValueError(f"{typed.number:g} points is more than the {most:g} for {topic}")
    if not book.students[student].listed and (typed.number is not None or typed.text):
        raise ValueError(f"{student} is no longer in the class. The ids are in grades.csv")
    if clashes and last:
        in_file = Decision(typed.number, typed.text, out_of=book.rules.possible.get(topic))
        raise ValueError(
            f"it gives {student} {describe(book, topic, in_file)} for {topic.lstrip(':')}, but "
            f"{last.who} gave {describe(book, topic, present)} on {_time(last.at)}. Delete the row "
            "to keep that, or change it in `cnngrader serve`"
        )
    return new


def marks_csv(book: Gradebook) -> str:
    """Every mark, comment, lateness and extension, in the columns of manual-scores.csv."""
    return to_csv([[*COLUMNS, "notes"], *_mark_rows(book)])


def _mark_rows(book: Gradebook) -> Iterator[list[str]]:
    for row in book.all_rows:
        for topic, decision in row.decisions.items() if row.student.listed else ():
            if topic[0] == ":" and topic not in (COMMENT, DAYS_LATE, EXTENSION):
                continue
            value, last = book.rules.points(topic, decision), book.last_change(row.id, topic)
            figure = "" if value is None else "excused" if value == math.inf else f"{value:.10g}"
            notes = [
                *([f"{last.who}, {_time(last.at)}"] if last else []),
                *map(item_label, book.rules.items(topic, decision)),
                row.set_aside.get(topic, ""),
            ]
            is_mark = topic[0] != ":"
            cells = [row.id, row.name, topic * is_mark, figure * is_mark, decision.text]
            cells += [figure * (topic == DAYS_LATE), figure * (topic == EXTENSION)]
            yield [*map(as_text, [*cells, "; ".join(filter(None, notes))])]


def _time(at: float) -> str:
    return f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M}"


def _read_sheet(path: Path) -> Sheet:
    return read_sheet(
        path,
        lambda row, _: {"id", "criterion", "points"} <= set(map(fold, row)),
        "the columns id, criterion and points",
    )


def read_manual(path: Path, possible: dict[str, float], ids: Collection[str]) -> dict[Key, Typed]:
    sheet = _read_sheet(path)
    known = set(map(fold, COLUMNS))
    # A misspelt title would silently drop a whole column.
    if unknown := [
        t for t in sheet.header if fold(t) not in known and fold(t)[:4] not in ("", "note")
    ]:
        raise UserError(
            f"{path}: there is no column called {unknown[0]!r}. Use {', '.join(COLUMNS)}, "
            "or notes for what only you should see."
        )
    reader, problems = _Reader(sheet, possible, ids), []
    students = _Names(ids)
    sorted_up = {at: row for at, row in sheet.above.items() if students.find(sheet.cell(row, "id"))}
    for at, row in (sorted_up | sheet.rows).items():
        try:
            reader.read(at, row)
        except ValueError as error:
            problems.append(f"{path}, row {at}: {error}.")
    _refuse(problems)
    return reader.typed


def _refuse(problems: list[str]) -> None:
    if problems:
        more = len(problems) - PROBLEMS_SHOWN
        raise UserError("\n".join(problems[:PROBLEMS_SHOWN] + [f"And {more} more."] * (more > 0)))


def days(text: str, topic: str) -> float:
    return math.inf if topic == EXTENSION and fold(text) == "excused" else number(text, small=True)


class _Names:
    """Finds a name however a spreadsheet has changed it, unless that makes two alike."""

    def __init__(self, names: Iterable[str]) -> None:
        self._alike = defaultdict(list)
        for name in names:
            self._alike[plain_id(name)].append(name)

    def find(self, text: str) -> str | None:
        alike = self._alike[plain_id(text)]
        return alike[0] if len(alike) == 1 else text if text in alike else None


class _Reader:
    def __init__(self, sheet: Sheet, possible: dict[str, float], ids: Collection[str]) -> None:
        self._sheet, self._ids = sheet, _Names(ids)
        self._possible, self._criteria = possible, _Names(possible)
        self.typed: dict[Key, Typed] = {}

    def read(self, at: int, row: list[str]) -> None:
        cells = [self._sheet.cell(row, title) for title in COLUMNS]
        typed_id, _, typed_criterion, points, comment, days_late, extension = cells
        if any(map(str.strip, row[len(self._sheet.header) :])):
            raise ValueError('it has more cells than the header. Put "quotes" around a comma')
        if not (points or comment or days_late or extension) or fold(points) == "points":
            return  # still to be filled in, or the header of a second file pasted below
        if not (id := self._ids.find(typed_id)):
            raise ValueError(f"no student has the id {typed_id!r}. The ids are in grades.csv")
        criterion = self._criteria.find(typed_criterion) or ""
        if not criterion and (typed_criterion or points):
            raise ValueError(
                f"the criterion is {typed_criterion!r}. Choose from {', '.join(self._possible)}"
            )
        if comment.isdigit():
            raise ValueError(
                f"the comment is only the number {comment}. Is it in the wrong column?"
            )
        if points:
            self._number(
                (id, criterion), number(points, small=self._possible[criterion] < 1000), at
            )
        if comment:
            key, comment = (id, criterion or COMMENT), comment.replace("\r\n", "\n")
            typed = self.typed.get(key, Typed(row=at))
            if comment not in typed.text.split("\n"):
                self.typed[key] = typed._replace(text=f"{typed.text}\n{comment}".strip())
        for topic, text in ((DAYS_LATE, days_late), (EXTENSION, extension)):
            if text:
                self._number((id, topic), days(text, topic), at)

    def _number(self, key: Key, value: float, at: int) -> None:
        typed = self.typed.get(key, Typed())
        if typed.number not in (None, value):
            what = key[1].lstrip(":")
            raise ValueError(f"row {typed.row} already gives {key[0]} {typed.number:g} for {what}")
        self.typed[key] = Typed(value, typed.text, at)
