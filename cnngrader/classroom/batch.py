"""Gets every student a row: from stored evidence where it can, and otherwise by running."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from cnngrader.classroom.graded import Row
from cnngrader.classroom.history import NO_WORK
from cnngrader.classroom.marking import Marker
from cnngrader.classroom.progress import tracked
from cnngrader.classroom.runners import Runner, Stage, run_all
from cnngrader.classroom.runs import Keys, Run, RunStore, work_digest
from cnngrader.classroom.similarity import Similarity
from cnngrader.classroom.students import Student
from cnngrader.grading import blame
from cnngrader.grading.score import score, unreadable
from cnngrader.pipeline import read
from cnngrader.records.result import Result
from cnngrader.sandbox.config import RunConfig
from cnngrader.submissions.files import Unreadable
from cnngrader.submissions.reader import Submission

TITLES: dict[Stage, str] = {
    "together": "Running",
    "spaced": "Trying time-outs again, with cores to spare",
    "alone": "Trying again alone",
}
WAITING = "It ran short of time or memory beside other submissions, and will be tried again alone."
UNTOUCHED = "Its code is all but the same as the starter's."
CHANGED = "It changed while the class was being graded. Grade the class again."


class Batch:
    def __init__(self, config: RunConfig, store: RunStore, marker: Marker) -> None:
        self._assignment, self._store, self._marker = config.assignment, store, marker
        self._keys, self._wanted = Keys(config), config.assignment.wanted
        self._students: dict[str, list[Student]] = defaultdict(list)  # by key: equal code runs once
        self._queues: dict[Stage, dict[str, None]] = {stage: {} for stage in TITLES}
        self.similarity = Similarity(self._assignment)
        self.rows: dict[str, Row] = {}
        self.runs = 0

    def add(self, student: Student) -> None:
        """Score it now if its evidence is stored, or else queue it."""
        if not (submission := self._read(student)):
            return
        self.similarity.add(submission)
        key = self._keys.of(submission)
        self._students[key].append(student)
        run = self._store.get(key)
        if run and run.covers(self._wanted) and self._is_worth_keeping(run):
            self._queue_retry(key, run, "spaced")
            self._score(student, submission, run)
        else:
            self._queues["together"][key] = None

    def run(self, runner: Callable[[], Runner], before_retries: Callable[[], None]) -> None:
        for stage, queue in self._queues.items():
            if queue:
                runner().begin(stage, len(queue))
                for key, run in tracked(
                    run_all(runner(), self._jobs(queue)), TITLES[stage], len(queue)
                ):
                    self._finish(key, run, stage)
            if stage == "together" and (self._queues["spaced"] or self._queues["alone"]):
                before_retries()

    def _jobs(self, keys: dict[str, None]) -> Iterator[tuple[str, Submission]]:
        for key in list(keys):
            if first := next(self._unchanged(key), None):
                yield key, first[1]

    def _finish(self, key: str, run: Run, stage: Stage) -> None:
        self.runs += 1
        self._store.put(key, run)
        self._queue_retry(key, run, "spaced" if stage == "together" else "alone")
        for student, submission in self._unchanged(key):
            self._score(student, submission, run)

    def _is_worth_keeping(self, run: Run) -> bool:
        return _must_retry(run) or blame.is_reusable(run.evidence, self._assignment)

    def _queue_retry(self, key: str, run: Run, if_stuck: Stage) -> None:
        if _must_retry(run):
            self._queues[if_stuck if blame.is_stuck(run.evidence) else "alone"][key] = None

    def _unchanged(self, key: str) -> Iterator[tuple[Student, Submission]]:
        for student in self._students[key]:
            if submission := self._read(student):
                if self._keys.of(submission) == key:
                    yield student, submission
                else:
                    self._leave_open(student, CHANGED, submission)

    def _read(self, student: Student) -> Submission | None:
        entry = student.entry
        try:
            if entry.problem:
                raise Unreadable(entry.problem)
            return read(entry.path, self._assignment, id=entry.id)
        except Unreadable as error:
            self._keep(student, unreadable(self._assignment, entry.id, str(error)), NO_WORK)
        except Exception as error:
            self._leave_open(student, _our_fault(error))
        return None

    def _score(self, student: Student, submission: Submission, run: Run) -> None:
        if _must_retry(run):
            self._leave_open(student, WAITING, submission)
            return
        try:
            result = score(self._assignment, run.evidence_for(submission), submission.id)
            result.review += [UNTOUCHED] * self.similarity.is_untouched(submission.id)
            self._keep(student, result, work_digest(submission))
        except OSError:  # a full disk stops the class, which then resumes
            raise
        except Exception as error:
            self._leave_open(student, _our_fault(error), submission)

    def _leave_open(
        self, student: Student, message: str, submission: Submission | None = None
    ) -> None:
        result = unreadable(self._assignment, student.entry.id, message)
        work = work_digest(submission) if submission else ""
        self._keep(student, result.model_copy(update={"status": "incomplete"}), work)

    def _keep(self, student: Student, result: Result, work: str) -> None:
        self.rows[student.entry.id] = self._marker.row(student, result, work)


def _must_retry(run: Run) -> bool:
    return run.shared and blame.may_do_better_alone(run.evidence)


def _our_fault(error: Exception) -> str:
    return f"The grader failed, which is not your fault: `{type(error).__name__}: {error}`."[:500]
