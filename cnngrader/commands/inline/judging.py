"""Scores evidence that has gaps. A verdict or finding that rests on a gap is not given.

Checks are written for a watched run, where no recorded `fit` means that there was none. Here it
means that nobody was watching. So each check is run while the attributes that it reads are noted,
which holds for an instructor's own checks too, with no list of checks to keep up.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any
from unittest.mock import patch

from cnngrader.grading.blame import Missing, Ungraded
from cnngrader.grading.choice import choose
from cnngrader.grading.registry import known_findings
from cnngrader.grading.score import score, with_criteria
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Evidence, Record
from cnngrader.records.result import Result
from cnngrader.records.rubric import Assignment, Criterion

TEXT = {"cells"}
TRAINING = {
    *("data", "fits", "feeds", "evaluations", "augmenters", "statistics", "folders", "finding"),
    *("outside_weights", "pretrained", "augmentation", "input_range", "preprocessing", "mistakes"),
    *("confusion", "training_accuracy", "starting_accuracy", "served_test_accuracy"),
}
NEEDS_TEXT = "This is judged on the text of your saved notebook, which cannot be read from here."
NEEDS_TRAINING = (
    "This cannot be judged from here: the grader has to watch your training, or measure your "
    "model on sealed images."
)
NO_MODEL = "No variable holds a Keras model, so there is none to judge from here."
NOTICE = (
    "This is a self-check of what is in memory now, not your grade. The grader runs your saved "
    "notebook afresh from the top, so restart and run all cells before you hand it in."
)


def judge(assignment: Assignment, evidence: Evidence) -> Result:
    gaps = TEXT | TRAINING if assignment.dataset or assignment.weights else TEXT
    rows = [_guarded(row, gaps) for row in assignment.criteria]
    assignment = assignment.model_copy(update={"criteria": rows})
    result = score(assignment, evidence, "notebook")
    work, _ = choose(Work(assignment, evidence))
    findings = []
    for finding in result.findings:
        with _noting_reads() as read:
            known_findings()[finding.id].look(work)
        if not read & gaps:
            findings.append(finding)
    result = result.model_copy(update={"findings": findings, "notices": [NOTICE]})
    return with_criteria(result, result.criteria)


def _guarded(row: Criterion, gaps: set[str]) -> Criterion:
    @wraps(row.check)
    def check(work: Work, **options: Any) -> Any:
        with _noting_reads() as read:
            try:
                outcome = row.check(work, **options)
            except Exception as error:
                outcome = error
        if isinstance(outcome, Missing) and outcome.cause == "no model":
            # One that was built inside a function is out of our sight, but not of the grader's.
            raise Ungraded("quick", NO_MODEL, "Build your model, and keep it in `final_model`.")
        # What a network was seen to have, it has, however it was trained.
        settled = row.is_architecture_rule and getattr(outcome, "credit", 0) == 1
        if read & gaps and not settled:
            raise Ungraded("quick", NEEDS_TEXT if read & gaps <= TEXT else NEEDS_TRAINING)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    return row.model_copy(update={"check": check})


@contextmanager
def _noting_reads() -> Iterator[set[str]]:
    read: set[str] = set()

    def note(record: object, name: str) -> object:
        read.add(name)
        return object.__getattribute__(record, name)

    with (
        patch.object(Record, "__getattribute__", note),
        patch.object(Work, "__getattribute__", note),
    ):
        yield read
