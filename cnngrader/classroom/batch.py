"""Scores attempts: from stored evidence where it can, and otherwise by running them."""

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from cnngrader.classroom.gradebook import Gradebook
from cnngrader.classroom.model import Attempt
from cnngrader.classroom.publishing import publish_report
from cnngrader.classroom.runners import Runner, Stage, run_all
from cnngrader.classroom.similarity import Similarity
from cnngrader.classroom.work import WorkStore
from cnngrader.common.errors import UserError
from cnngrader.common.logs import keep_log
from cnngrader.grading import blame
from cnngrader.grading.illustrations import illustrate
from cnngrader.grading.score import score, unreadable
from cnngrader.records.result import Result
from cnngrader.runs import Keys, Run, RunStore
from cnngrader.sandbox.config import RunConfig
from cnngrader.submissions.reader import Submission

TITLES: dict[Stage, str] = {
    "together": "Running",
    "spaced": "Trying time-outs again, with cores to spare",
    "alone": "Trying again alone",
}
WAITING = "It ran short of time or memory beside other submissions, and will be tried again alone."
UNTOUCHED = "Its code is all but the same as the starter's."
LOG_SECONDS = 30


class Batch:
    def __init__(self, config: RunConfig, book: Gradebook) -> None:
        self._assignment, self._book = config.assignment, book
        self._runs, self._work = RunStore(book.folder.evidence), WorkStore(book.folder.work)
        self._keys, self._wanted = Keys(config), config.assignment.wanted
        self._similarity = Similarity(book.record)
        # By key, since equal code runs once.
        self._attempts: dict[str, list[tuple[str, Attempt]]] = defaultdict(list)
        self._queues: dict[Stage, dict[str, None]] = {stage: {} for stage in TITLES}
        self.runs = 0

    def add(self, id: str, attempt: Attempt, *, is_given: bool, may_run: bool) -> None:
        """Score it now if its evidence is stored, or else queue it.

        Work that is not among this grading's paths keeps its last run, if that serves the rubric.
        So options such as --quick, given for a latecomer, change nobody else's grade.
        """
        if not (submission := self._work.get(id, attempt)):
            return
        if not is_given and attempt.run_settings == self._book.record.run_settings:
            run = self._stored(attempt.run)
            if run and not _must_retry(run):
                self._score(attempt, submission, attempt.run, run)
                return
        key = self._keys.of(submission)
        if run := self._stored(key):
            self._score(attempt, submission, key, run)
        if may_run:
            self._attempts[key].append((id, attempt))
            if run:
                self._queue_retry(key, run, "spaced")
            else:
                self._queues["together"][key] = None

    def run(self, runner: Callable[[], Runner], before_retries: Callable[[], None]) -> None:
        for stage, queue in self._queues.items():
            if queue:
                runner().begin(stage, len(queue))
                finished = run_all(runner(), self._jobs(queue))
                for key, run in _with_progress(finished, TITLES[stage], len(queue)):
                    self._finish(key, run, stage)
            if stage == "together" and (self._queues["spaced"] or self._queues["alone"]):
                before_retries()

    def _stored(self, key: str) -> Run | None:
        run = self._runs.get(key)
        if not (run and run.covers(self._wanted)):
            return None
        is_reusable = all(blame.is_reusable(each, self._assignment) for each in run.evidence.runs)
        return run if is_reusable or _must_retry(run) else None

    def _jobs(self, keys: dict[str, None]) -> Iterator[tuple[str, Submission]]:
        for key in list(keys):
            yield key, self._read(*self._attempts[key][0])

    def _read(self, id: str, attempt: Attempt) -> Submission:
        if submission := self._work.get(id, attempt):
            return submission
        raise UserError(f"{self._book.folder.work} was emptied meanwhile. Grade the class again.")

    def _finish(self, key: str, run: Run, stage: Stage) -> None:
        self.runs += 1
        self._runs.put(key, run)
        self._queue_retry(key, run, "spaced" if stage == "together" else "alone")
        for id, attempt in self._attempts[key]:
            keep_log(self._book.folder.path, id, run.evidence.joined_logs)
            self._score(attempt, self._read(id, attempt), key, run)

    def _queue_retry(self, key: str, run: Run, if_stuck: Stage) -> None:
        if _must_retry(run):
            is_stuck = all(map(blame.is_stuck, run.evidence.runs))
            self._queues[if_stuck if is_stuck else "alone"][key] = None

    def _score(self, attempt: Attempt, submission: Submission, key: str, run: Run) -> None:
        id, problem = submission.id, WAITING
        if not _must_retry(run):
            try:
                result = score(self._assignment, run.evidence_for(submission), id)
                illustrate(result, self._assignment, self._work.pasted(attempt))
                result.review += [UNTOUCHED] * self._similarity.is_untouched(submission)
                self._keep(attempt, key, result)
                return
            except (OSError, UserError):  # a full disk stops the class, which then resumes
                raise
            except Exception as error:
                problem = our_fault(error)
        self._keep(attempt, key, unreadable(self._assignment, id, problem))

    def _keep(self, attempt: Attempt, key: str, result: Result) -> None:
        book, record = self._book, self._book.record
        scored = {"rubric": record.rubric, "outcome": record.outcome(result)}
        attempt = attempt.model_copy(
            update={"run": key, "run_settings": record.run_settings, **scored}
        )
        with book.writing(durable=False):
            book.put_student(book.students[result.id].with_attempt(attempt))
            book.put_result(result.id, attempt.number, result)
        publish_report(book, result.id)


def _must_retry(run: Run) -> bool:
    return run.shared and any(map(blame.may_do_better_alone, run.evidence.runs))


def our_fault(error: Exception) -> str:
    return f"The grader failed, which is not your fault: `{type(error).__name__}: {error}`."[:500]


def _with_progress[T](items: Iterable[T], title: str, total: int) -> Iterator[T]:
    """A bar on a terminal, and now and then a line in a log."""
    if sys.stderr.isatty():
        columns = [*Progress.get_default_columns(), MofNCompleteColumn()]
        # Trainings finish minutes apart, so the pace is taken over the whole run.
        with Progress(*columns, console=Console(stderr=True), speed_estimate_period=10**7) as bar:
            task = bar.add_task(title, total=total)
            bar.advance(task, 0)
            for item in items:
                yield item
                bar.advance(task)
        return
    print(f"{title}: 0 of {total}", file=sys.stderr)
    started = said = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if (now := time.monotonic()) - said > LOG_SECONDS and done < total:
            said, left = now, timedelta(seconds=round((now - started) / done * (total - done)))
            print(f"{title}: {done} of {total}, about {left} left", file=sys.stderr)
