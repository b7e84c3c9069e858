"""The class as it was last graded: what grades.csv, index.html and the exports are made from."""

import json
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from cnngrader.classroom.history import History
from cnngrader.classroom.roster import Person
from cnngrader.classroom.sheets import as_text, figure, to_csv
from cnngrader.classroom.similarity import Pair
from cnngrader.common.errors import UserError
from cnngrader.common.files import write_atomically
from cnngrader.records.result import Reason, Status
from cnngrader.submissions.intake import Entry


class Mark(BaseModel):
    status: Status
    score: float
    reason: Reason | None = None
    by_hand: bool = False
    comment: str = ""
    question: str = ""  # why a person is needed
    written_answer: str | None = None

    @property
    def points(self) -> float | None:
        return None if self.status == "ungraded" else self.score


class Row(BaseModel):
    entry: Entry
    name: str
    status: Literal["graded", "incomplete", "unreadable", "missing"]
    score: float | None = None  # only once it is final
    so_far: float | None = None  # until then, if anything has been judged
    max_score: float
    late: bool | None = None  # None where nothing says
    late_penalty: float = 0
    overridden: bool = False
    accuracy: float | None = None
    marks: dict[str, Mark] = {}
    findings: dict[str, str] = {}  # id: title
    message: str = ""
    review: list[str] = []
    trouble: bool = False  # it is incomplete through the grader's own fault
    has_report: bool = True
    owners: list[Person] = []  # whose it is, by the roster
    history: History = History()

    @property
    def id(self) -> str:
        return self.entry.id

    @property
    def label(self) -> str:
        return self.id if self.name == self.id else f"{self.name} ({self.id})"

    @property
    def changed_since_marked(self) -> bool:
        return any(map(self.history.is_resubmitted, self.history.given))

    @property
    def why_open(self) -> str:
        """In a few words, for a row with no score."""
        reasons = {mark.reason for mark in self.marks.values()}
        if self.status != "incomplete":
            return self.status
        if self.trouble:
            return "the grader's trouble"
        if "quick" in reasons:
            return "cut short by --quick"
        return "answers to mark" if reasons & {"manual", "review"} else "a decision of yours"


class GradedClass(BaseModel):
    format: Literal[1] = 1
    assignment: str
    title: str
    criteria: dict[str, tuple[str, float]]  # id: title and points
    charges_lateness: bool
    command: str  # what grades it again
    manual_digest: str = ""  # of the manual scores that it includes
    rubric_digests: dict[str, str] = {}  # of the files that it was scored by
    finished: bool = False
    rows: list[Row] = []
    pairs: list[Pair] = []
    pairs_digest: str = ""
    earlier: dict[str, History] = {}  # graded into this folder before, but not given this time

    @classmethod
    def load(cls, path: Path) -> Self | None:
        try:
            return cls.model_validate(json.loads(path.read_bytes()))
        except FileNotFoundError:
            return None
        except ValueError:
            raise UserError(f"{path} is damaged or from a newer cnngrader. Delete it.") from None

    def save(self, path: Path) -> None:
        write_atomically(path, json.dumps(self.model_dump(), default=str))

    def grades_csv(self) -> str:
        own = ["id", "name", "status", "score", "max_score", "late", "late_penalty", "accuracy"]
        criteria = [f"{id} points" if id in [*own, "message"] else id for id in self.criteria]
        return to_csv([[*own, *criteria, "message"], *map(self._line, self.rows)])

    def _line(self, row: Row) -> list[str]:
        return [
            as_text(row.id),
            as_text(row.name),
            row.status,
            figure(row.score),
            figure(row.max_score),
            "yes" if row.late else "",
            figure(row.late_penalty or None),
            "" if row.accuracy is None else f"{row.accuracy:.4f}",
            *(figure(row.marks[id].points) if id in row.marks else "" for id in self.criteria),
            as_text(" ".join(filter(None, [row.message, *row.review]))),
        ]
