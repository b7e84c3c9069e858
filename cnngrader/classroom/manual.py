"""manual-scores.csv, the instructor's file. It is written once, and after that only read."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from cnngrader.classroom.sheets import Sheet, as_text, fold, number, plain_id, read_sheet, to_csv
from cnngrader.common.errors import UserError
from cnngrader.common.files import write_atomically
from cnngrader.records.rubric import Assignment

COLUMNS = ["id", "name", "criterion", "points", "comment", "days late", "extension"]
TOTAL = "total"
PROBLEMS_SHOWN = 10


@dataclass
class ManualScores:
    """What the instructor has said about one submission."""

    points: dict[str, float] = field(default_factory=dict)  # by criterion
    comments: dict[str, str] = field(default_factory=dict)  # by criterion or TOTAL; "" is general
    total: float | None = None
    days_late: float | None = None
    extension: float | None = None  # days; infinite where lateness is excused

    @property
    def entries(self) -> dict[str, float]:
        return self.points | ({} if self.total is None else {TOTAL: self.total})

    def without(self, ids: Collection[str]) -> Self:
        """With neither the points nor the comments of these entries."""
        return replace(
            self,
            points={id: value for id, value in self.points.items() if id not in ids},
            comments={id: text for id, text in self.comments.items() if id not in ids},
            total=None if TOTAL in ids else self.total,
        )


def most_points(assignment: Assignment) -> dict[str, float]:
    return {row.id: row.points for row in assignment.criteria} | {TOTAL: assignment.max_score}


def start_manual(
    path: Path, assignment: Assignment, names: dict[str, str], without_work: Collection[str]
) -> None:
    """A row to fill in for each written answer, or else for each student."""
    criteria = [row.id for row in assignment.rows_using("written")] or [""]
    wanted = [(id, criterion) for criterion in criteria for id in names if id not in without_work]
    wanted += [(id, TOTAL) for id in without_work]
    rows = [
        [as_text(id), as_text(names[id]), criterion, "", "", "", ""] for id, criterion in wanted
    ]
    write_atomically(path, to_csv([COLUMNS, *rows]))


def has_entries(path: Path) -> bool:
    sheet = _read_sheet(path)
    rows = (sheet.above | sheet.rows).values()
    return any(sheet.cell(row, title) for row in rows for title in COLUMNS[3:])


def _read_sheet(path: Path) -> Sheet:
    return read_sheet(
        path,
        lambda row, _: {"id", "criterion", "points"} <= set(map(fold, row)),
        "the columns id, criterion and points",
    )


def read_manual(
    path: Path, assignment: Assignment, ids: Collection[str]
) -> dict[str, ManualScores]:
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
    reader, problems = _Reader(sheet, assignment, ids), []
    students = _Names(ids)
    sorted_up = {at: row for at, row in sheet.above.items() if students.find(sheet.cell(row, "id"))}
    for at, row in (sorted_up | sheet.rows).items():
        try:
            reader.read(at, row)
        except ValueError as error:
            problems.append(f"{path}, row {at}: {error}.")
    if problems:
        more = len(problems) - PROBLEMS_SHOWN
        raise UserError("\n".join(problems[:PROBLEMS_SHOWN] + [f"And {more} more."] * (more > 0)))
    return dict(reader.marks)


class _Names:
    def __init__(self, names: Iterable[str]) -> None:
        self._alike = defaultdict(list)
        for name in names:
            self._alike[plain_id(name)].append(name)

    def find(self, text: str) -> str | None:
        alike = self._alike[plain_id(text)]
        return alike[0] if len(alike) == 1 else text if text in alike else None


class _Reader:
    def __init__(self, sheet: Sheet, assignment: Assignment, ids: Collection[str]) -> None:
        self._sheet, self._ids = sheet, _Names(ids)
        self._possible = most_points(assignment)
        self._criteria = _Names(self._possible)
        self._given: dict[tuple[str, str], tuple[float, int]] = {}
        self.marks: dict[str, ManualScores] = defaultdict(ManualScores)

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
        marks = self.marks[id]
        if points:
            most = self._possible[criterion]
            value = self._once(id, criterion, number(points, small=most < 1000), at)
            if value > most:
                raise ValueError(f"{points} points is more than the {most:g} for {criterion}")
            if criterion == TOTAL:
                marks.total = value
            else:
                marks.points[criterion] = value
        if comment and comment not in marks.comments.get(criterion, "").split("\n"):
            marks.comments[criterion] = f"{marks.comments.get(criterion, '')}\n{comment}".strip()
        if days_late:
            marks.days_late = self._once(id, "days late", number(days_late, small=True), at)
        if extension:
            days = math.inf if fold(extension) == "excused" else number(extension, small=True)
            marks.extension = self._once(id, "the extension", days, at)

    def _once(self, id: str, what: str, value: float, at: int) -> float:
        first, row = self._given.setdefault((id, what), (value, at))
        if first != value:
            raise ValueError(f"row {row} already gives {id} {first:g} for {what}")
        return value
