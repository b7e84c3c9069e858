"""The outcome of grading one submission. Every report renders from this alone."""

from typing import Literal

from pydantic import BaseModel, Field

from cnngrader.records.evidence import Mode
from cnngrader.records.exhibits import Exhibits

Status = Literal["passed", "partial", "failed", "blocked", "ungraded"]
# "quick" and "manual" were asked for. "review" waits for a person. "grader" is our own trouble.
Reason = Literal["quick", "manual", "review", "grader"]
# What a step changes. Of several steps about one subject, only one is put forward.
Subject = Literal["", "classes", "loss", "scaling", "rate", "regularization", "unstarted"]
PICTURE = "picture:"  # then its digest, as the address of a pasted picture in Markdown


class CriterionResult(BaseModel):
    id: str
    title: str
    status: Status
    score: float
    max_score: float
    message: str  # Text in `backticks` is code, here and in every other message.
    question: str = ""  # what was asked, where the check can put it in a sentence
    expected: str = ""
    found: str = ""
    next_step: str = ""
    about: Subject = ""
    same_step_as: str | None = None  # the criterion that spells its step out
    blocked_by: str | None = None  # the criterion that carries the failure
    error: str | None = None  # the id of the failed statement that holds up its points
    reason: Reason | None = None  # why it is ungraded
    written_answer: str | None = None  # the student's text, for a manual criterion
    comment: str = ""  # the instructor's
    hidden: bool = False
    is_missing: bool = Field(default=False, exclude=True)  # there was nothing to judge
    crashed: bool = Field(default=False, exclude=True)  # the student's function raised when tried

    @property
    def lost(self) -> float:
        """The points that it has not earned, or not yet."""
        return self.max_score - self.score

    @property
    def is_open_as_asked(self) -> bool:
        return self.reason in ("quick", "manual")

    @property
    def is_open_unasked(self) -> bool:
        return self.reason in ("review", "grader")


class Finding(BaseModel):
    id: str
    title: str
    message: str  # what went wrong, and how we know
    where: str = ""  # such as "code cell 7" or "layer `dense_1`"
    advice: str = ""  # what to try
    about: Subject = ""
    harm: int = 0  # where it holds the model back, how basic a cause it is: 1 is the most basic
    excused: bool = Field(default=False, exclude=True)  # it did no harm, and costs no points


class Metrics(BaseModel):
    accuracy: float | None = None
    training_accuracy: float | None = None
    others: dict[str, float] = {}  # on sealed images, by name, such as "mean-iou"


class Line(BaseModel):
    """A line of the student's code, in a cell or in a file that they handed in."""

    cell: int | None = None
    file: str = ""
    number: int
    in_module: int | None = None  # its number in the module that the cell was cut from
    code: str = ""

    @property
    def place(self) -> str:
        return (
            f"line {self.number} of {f'code cell {self.cell}' if self.cell else f'`{self.file}`'}"
        )


class FailedStatement(BaseModel):
    id: str = ""
    cell: int  # where the fault is, which may be in a function that the statement calls
    statement: str
    traceback: str
    lines: list[Line] = []  # from the statement down to the faulty line
    summary: str = ""  # what went wrong, in one line
    explanation: str = ""
    consequences: int = 0  # later statements that failed because of it

    def holds_up(self, criteria: list[CriterionResult]) -> list[CriterionResult]:
        return [row for row in criteria if row.error == self.id]


class SeenScore(BaseModel):
    """An accuracy that the notebook may have shown."""

    title: str
    value: float
    why: str  # it is not the sealed accuracy


class ModelSummary(BaseModel):
    label: str  # such as "`model` (code cell 4)"
    graded: bool
    why: str = ""  # why this one was graded
    name: str = ""  # such as "`baseline_model`", where an assignment grades several
    parameters: int | None = None
    accuracy: float | None = None
    others: dict[str, float] = {}  # as in `Metrics`, for one that has a name
    scores: list[SeenScore] = []


class Result(BaseModel):
    format: Literal[1] = 1
    assignment: str
    title: str
    id: str
    file_name: str = ""
    status: Literal["graded", "incomplete", "unreadable"]
    score: float
    max_score: float
    message: str = ""  # why it is incomplete or unreadable
    criteria: list[CriterionResult] = []
    findings: list[Finding] = []
    metrics: Metrics = Metrics()
    next_steps: list[str] = []  # at most three, the most basic first
    notices: list[str] = []  # how it was graded, where the reader must know
    review: list[str] = []  # what an instructor should look at
    remarks: list[str] = []  # from the instructor: a comment, lateness, a total set by hand
    late_penalty: float = 0  # the points already taken off `score`
    overridden: bool = False  # `score` is the instructor's, whatever the criteria say
    errors: list[FailedStatement] = []
    models: list[ModelSummary] = []
    mode: Mode = "full"
    confined: bool = True
    device: str = ""
    data: str = ""  # the copy that accuracy was measured on
    seconds: float = 0
    exhibits: Exhibits = Field(default_factory=Exhibits, exclude=True)
