"""What a gradebook holds: the grader's findings about each attempt, and people's decisions."""

import re
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import BaseModel

from cnngrader.classroom.roster import Person
from cnngrader.common.files import file_digest
from cnngrader.common.places import CHECKS_FILE, RUBRIC_FILE, SHIPPED, starter_name
from cnngrader.common.text import abridged
from cnngrader.grading.topics.written import answer_under
from cnngrader.records.result import Reason, Result, Status
from cnngrader.records.rubric import Assignment, LatePolicy
from cnngrader.submissions.cells import notebook_blocks
from cnngrader.submissions.intake import Entry
from cnngrader.submissions.names import digest
from cnngrader.submissions.script import Block

# A decision is about one student, or about the CLASS, and has a topic: a criterion's id or one of
# these. No criterion's id is `total`, or has a colon in it.
CLASS = ""
TOTAL = "total"
COMMENT = ":comment"
DAYS_LATE = ":days-late"
EXTENSION = ":extension"  # infinite where lateness is excused
ATTEMPT = ":attempt"  # `out_of` is how many there were when it was chosen
REMOVED = ":removed"
DISMISSED = ":dismissed:"  # then a digest of the note or pair
CLASH = ":clash:"  # then `page:topic`: a value that arrived after someone else's
ITEM = ":item:"  # then `criterion:number`
FROM_ZERO = ":from-zero:"  # then the criterion, whose items add up from 0 instead of full points

# These stand in for the digest of the work where there is none.
MISSING, UNREADABLE, READER_FAILED = "missing", "unreadable", "reader failed"

_CELL = re.compile(r"[Cc]ode cell (\d+)")


class Decision(NamedTuple):
    """One value that a person has set. Each topic uses the fields that it needs."""

    number: float | None = None  # with `items`, an adjustment to their sum
    text: str = ""
    items: tuple[int, ...] = ()
    out_of: float | None = None  # the points that were possible when it was given
    work: str = ""  # what it was given for

    @property
    def has_value(self) -> bool:
        return self.number is not None or bool(self.items)


BLANK = Decision()
Key = tuple[str, str]  # a student and a topic


class Change(NamedTuple):
    id: int
    action: str  # shared by the changes that are undone together
    at: float
    who: str
    student: str
    topic: str
    value: Decision
    before: Decision
    page: str  # the browser page that sent it, and its place among that page's requests
    sequence: int


class Judged(BaseModel):
    """A criterion as the grader left it."""

    status: Status
    score: float
    reason: Reason | None = None
    blocked_by: str | None = None
    error: str | None = None
    message: str = ""
    cell: int | None = None


class Note(BaseModel):
    text: str
    cell: int | None = None


class Outcome(BaseModel):
    """As much of a result as the pages about a whole class need."""

    message: str = ""
    max_score: float = 0
    accuracy: float | None = None
    criteria: dict[str, Judged] = {}
    findings: dict[str, str] = {}  # id: title
    notes: list[Note] = []
    cells: dict[int, str] = {}  # the code that open criteria and notes point to

    @classmethod
    def of(cls, result: Result, answers: dict[str, str]) -> Self:
        """`answers` names the variable or function that a criterion asks for."""
        code = {cell.number: cell.source for cell in result.exhibits.cells if cell.number}
        model = " ".join(each.label for each in result.models if each.graded)

        def cell(text: str, name: str = "") -> int | None:
            """The one that the text names, or that defines `name`, or else the graded model's."""
            if named := _CELL.search(text):
                return int(named[1])
            if name:
                defines = re.compile(rf"(?m)^((def|class) +)?{re.escape(name)}\b")
                return max((at for at in code if defines.search(code[at])), default=None)
            return int(named[1]) if (named := _CELL.search(model)) else None

        criteria = {
            each.id: Judged(
                status=each.status,
                score=each.score,
                reason=each.reason,
                blocked_by=each.blocked_by,
                error=each.error,
                message="" if each.status == "passed" else each.message,
                cell=cell(each.message, answers.get(each.id, ""))
                if each.written_answer is None
                else None,
            )
            for each in result.criteria
        }
        findings = {f"{each.title}.": each for each in result.findings}
        notes = [
            Note(text=text, cell=cell(findings[text].where if text in findings else text))
            for text in result.review
        ]
        wanted = {each.cell for each in notes}
        wanted |= {criteria[each.id].cell for each in result.criteria if each.is_open_unasked}
        return cls(
            message=result.message,
            max_score=result.max_score,
            accuracy=result.metrics.accuracy,
            criteria=criteria,
            findings={each.id: each.title for each in result.findings},
            notes=notes,
            cells={at: abridged(code[at], 30, 2_000) for at in code if at in wanted},
        )


class Attempt(BaseModel):
    """One piece of work that a student handed in."""

    number: int
    received: float  # when a grading first saw it
    entry: Entry
    work: str  # a digest, or UNREADABLE
    kept: str = ""  # its name in the `WorkStore`
    file_name: str = ""
    days_late: float | None = None  # by the roster
    seems_late: bool = False  # by a roster in a language that we cannot read
    after_the_class: bool = False  # it arrived after the first grading
    run: str = ""  # the key of its evidence
    run_settings: str = ""  # `ClassRecord.run_settings` when it was run
    rubric: str = ""  # `ClassRecord.rubric` when it was scored
    outcome: Outcome = Outcome()


class Student(BaseModel):
    """Or a group."""

    id: str
    name: str
    owners: tuple[Person, ...] = ()  # by the roster
    sources: tuple[str, ...] = ()  # the ids under which their work has come
    attempts: tuple[Attempt, ...] = ()
    stranger: bool = False  # there is a roster, and nobody on it could be tied to this
    listed: bool = True  # false for a missing student who left the roster, or whose work turned up
    absorbed: tuple[str, ...] = ()  # the missing students whose work this turned out to be

    @property
    def label(self) -> str:
        return self.id if self.name == self.id else f"{self.name} ({self.id})"

    @property
    def entry(self) -> Entry | None:
        """The latest hand-in, or the latest through an LMS, whose name tells whose it is."""
        entries = [attempt.entry for attempt in reversed(self.attempts)]
        return next((entry for entry in entries if entry.lms), entries[0] if entries else None)

    def with_attempt(self, attempt: Attempt) -> Self:
        at = attempt.number
        attempts = (*self.attempts[: at - 1], attempt, *self.attempts[at:])
        return self.model_copy(update={"attempts": attempts})


class Question(BaseModel):
    """A criterion, as a marker sees it."""

    title: str
    points: float
    written: bool = False
    answer: str = ""  # the heading, variable or function that holds the answer
    wording: str = ""  # what the starter has under that heading


class Pair(NamedTuple):
    share: float  # of the unusual code of the one that has less of it
    first: str
    second: str


class ClassRecord(BaseModel):
    """The assignment as it was last graded, so that marking needs nothing outside the folder."""

    assignment: str
    title: str
    criteria: dict[str, Question]
    late: LatePolicy
    starter: list[Block] = []
    command: str  # what grades it again
    rubric: str  # a digest of all that the scoring reads
    run_settings: str = ""  # a digest of the part that decides how code is run
    rubric_files: dict[str, str] = {}  # the instructor's own, and their digests
    finished: bool = False
    pairs: list[Pair] = []
    pairs_digest: str = ""
    common_lines: list[str] = []  # what much of the class has, as `Similarity` compares it

    @classmethod
    def of(cls, assignment: Assignment, command: str) -> Self:
        written = {row.id for row in assignment.rows_using("written")}
        paths = filter(None, (part.starter for part in assignment.parts))
        starter = [
            block for path in paths for block in notebook_blocks(path.read_bytes(), str(path))
        ]
        starters = [starter_name(part.part) for part in assignment.parts]
        files = {
            file: file_digest(file)
            for folder in assignment.folders
            for name in (RUBRIC_FILE, CHECKS_FILE, *starters)
            if (file := folder / name).is_file()
        }
        recordings = [row.trial.key for row in assignment.criteria if row.is_recorded and row.trial]
        settings = {"dataset", "seed", "gpu", "limits", "weights", "packages"}
        return cls(
            assignment=assignment.name,
            title=assignment.title,
            criteria={
                row.id: Question(
                    title=row.title,
                    points=row.points,
                    written=row.id in written,
                    answer=row.answer or "",
                    wording=answer_under(str(row.answer), starter, []) if row.id in written else "",
                )
                for row in assignment.criteria
            },
            late=assignment.late,
            starter=starter,
            command=command,
            rubric=digest("".join([*files.values(), *recordings]), 32),
            run_settings=digest(assignment.model_dump_json(include=settings), 32),
            rubric_files={
                str(file.resolve()): was
                for file, was in files.items()
                if file.parent.parent != SHIPPED and file.suffix != ".ipynb"
            },
        )

    @property
    def possible(self) -> dict[str, float]:
        """The points of each criterion, and of the TOTAL."""
        points = {id: question.points for id, question in self.criteria.items()}
        return points | {TOTAL: round(sum(points.values()), 2)}

    @property
    def charges_lateness(self) -> bool:
        return self.late.percent + self.late.percent_per_day > 0

    @property
    def changed_file(self) -> Path | None:
        """A rubric that is gone has not changed: it has moved, or the output folder has."""
        files = ((Path(name), was) for name, was in self.rubric_files.items())
        return next(
            (path for path, was in files if path.exists() and file_digest(path) != was), None
        )

    def is_for(self, assignment: Assignment) -> bool:
        """An extension that keeps its parent's title only changes the points or a threshold."""
        parents = [folder.name for folder in assignment.folders[1:]]
        is_extension = self.assignment in parents and self.title == assignment.title
        return self.assignment == assignment.name or is_extension

    def outcome(self, result: Result) -> Outcome:
        return Outcome.of(result, {id: each.answer for id, each in self.criteria.items()})
