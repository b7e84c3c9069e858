"""Grades into an output folder: adds the submissions to its class, and scores what is new."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cnngrader.classroom import manual, marking
from cnngrader.classroom.batch import Batch, our_fault
from cnngrader.classroom.enrolment import Arrival, Enrolment
from cnngrader.classroom.gradebook import Gradebook
from cnngrader.classroom.model import (
    CLASS,
    READER_FAILED,
    REMOVED,
    UNREADABLE,
    ClassRecord,
    Decision,
    Key,
    Student,
)
from cnngrader.classroom.overview import changed_since_export
from cnngrader.classroom.publishing import publish_all
from cnngrader.classroom.roster import read_roster
from cnngrader.classroom.runners import Runner
from cnngrader.classroom.similarity import Similarity
from cnngrader.classroom.work import WorkStore
from cnngrader.common.errors import UserError
from cnngrader.common.phrases import counted, points, some_of
from cnngrader.common.text import one_line
from cnngrader.grading.score import unreadable
from cnngrader.pipeline import read
from cnngrader.records.rubric import Assignment
from cnngrader.sandbox.config import RunConfig
from cnngrader.submissions.files import Unreadable
from cnngrader.submissions.intake import Entry, find_submissions
from cnngrader.submissions.names import digest

AUTHOR = "cnngrader grade"
TROUBLES_SHOWN = 5


@dataclass(frozen=True)
class Request:
    paths: list[Path]
    command: str
    roster: Path | None = None
    remove: Sequence[str] = ()
    rescale: bool = False


def grade_class(
    config: RunConfig, runner: Callable[[], Runner], book: Gradebook, request: Request
) -> list[str]:
    """Returns what to tell the instructor. The folder must be locked.

    `runner` is not called unless something has to be run.
    """
    given, news = _enrol(config.assignment, book, request)
    batch = Batch(config, book)
    for row in book.rows:
        for attempt in row.student.attempts:
            counts = attempt is row.attempt
            is_given = counts and attempt.number in given.get(row.id, ())
            if is_given or attempt.rubric != book.record.rubric or (counts and row.trouble):
                batch.add(row.id, attempt, is_given=is_given, may_run=counts)
    if not book.folder.manual.exists():
        manual.start_manual(book)
    record = _with_pairs(book).model_copy(update={"finished": True})

    def finish() -> None:
        with book.writing():
            book.put_record(record)
            # New points change the report of someone whose work was not scored again, too.
            book.unpublish(
                r.id for r in book.rows if not r.attempt or r.attempt.rubric != record.rubric
            )
        publish_all(book)

    batch.run(runner, before_retries=finish)
    finish()
    return [*_standing(book, batch.runs), *news, *_warnings(book)]


def _enrol(
    assignment: Assignment, book: Gradebook, request: Request
) -> tuple[dict[str, list[int]], list[str]]:
    """Returns the attempts that were among the paths, and the news. An error changes nothing."""
    folder, record = book.folder, ClassRecord.of(assignment, request.command)
    is_another = book.has_class and not book.record.is_for(assignment)
    if is_another:
        _refuse_if_marked(book, assignment)
    people = read_roster(request.roster).people if request.roster else None
    store = WorkStore(folder.work)
    entries = find_submissions(request.paths, folder.private, several=bool(assignment.notebooks))
    arrivals = [_arrival(entry, assignment, store) for entry in entries]
    with book.writing():
        known = {} if is_another else dict(book.students)
        # Rows of manual-scores.csv were typed while looking at the work and points before this.
        shown_work = {id: book.row(id).work for id in known}
        shown_points = book.rules.possible if known else {}
        if known:
            kept = book.record.model_dump(include={"pairs_digest", "common_lines"})
            record = record.model_copy(update={**kept, "pairs": book.record.pairs})
        decided = {id for id in known if book.decisions[id]} | manual.named_in_file(book, known)
        enrolment = Enrolment(known, arrivals, people, decided)
        news = [f"This replaces the class of {book.record.assignment}."] if is_another else []
        if is_another:
            book.put_fact("exported", {})
        for id in book.students.keys() - enrolment.students.keys():
            book.put_student(Student(id=id, name=id, listed=False))
        for student in enrolment.students.values():
            book.put_student(student)
            for attempt in student.attempts:
                if not attempt.outcome.criteria:
                    result = unreadable(assignment, student.id, attempt.outcome.message)
                    book.put_result(student.id, attempt.number, result)
        book.put_record(record)

        def stamp(key: Key, new: Decision) -> Decision:
            was = shown_points.get(key[1])
            if was and (new.number or 0) <= was and not book.decided(*key).has_value:
                new = new._replace(out_of=was)
            return new._replace(work=shown_work.get(key[0], new.work))

        news += manual.take_manual(book, stamp)
        news += _remove(book, request.remove)
        for id in marking.on_old_scales(book) if request.rescale else ():
            count = marking.rescale(book, AUTHOR, id, in_proportion=True)
            news.append(f"Rescaled {counted(count, 'mark')} for {id}.")
    return enrolment.given, [*news, *_arrival_news(book, known, enrolment.given)]


def _refuse_if_marked(book: Gradebook, assignment: Assignment) -> None:
    folder, name = book.folder, book.record.assignment
    if any(book.decisions.values()) or (folder.manual.exists() and manual.entries(folder.manual)):
        raise UserError(
            f"{folder.path} holds your scores for {name}, not {assignment.name}. "
            f'Choose another --out or, if they are the same one, set name = "{name}".'
        )


def _arrival(entry: Entry, assignment: Assignment, store: WorkStore) -> Arrival:
    entry = replace(entry, path=entry.path.absolute())
    if entry.problem:
        return Arrival(entry, UNREADABLE, problem=entry.problem)
    try:
        submission = read(entry.path, assignment, id=entry.id)
    except Unreadable as error:
        return Arrival(entry, UNREADABLE, problem=str(error))
    except Exception as error:
        return Arrival(entry, READER_FAILED, problem=our_fault(error))
    return Arrival(entry, store.put(submission), submission.file_name)


def _remove(book: Gradebook, ids: Sequence[str]) -> list[str]:
    if unknown := [id for id in ids if id not in book.students]:
        raise UserError(f"--remove: no student has the id {unknown[0]!r}. They are in grades.csv.")
    book.decide(AUTHOR, {(id, REMOVED): Decision(1) for id in ids})
    return [f"Removed from the class: {some_of(ids)}."] if ids else []


def _with_pairs(book: Gradebook) -> ClassRecord:
    record, store = book.record, WorkStore(book.folder.work)
    attempts = {row.id: row.attempt for row in book.rows if row.attempt and row.attempt.kept}
    kept = [(id, attempt.kept) for id, attempt in attempts.items()]
    pairs_digest = digest(repr([record.rubric, len(book.rows), kept]), 32)
    if pairs_digest == record.pairs_digest:
        return record
    similarity = Similarity(record)
    for id, attempt in attempts.items():
        if submission := store.get(id, attempt, code_only=True):
            similarity.add(submission)
    pairs = similarity.pairs(len(book.rows))
    common = similarity.common_lines(len(book.rows)) if pairs else []
    return record.model_copy(
        update={"pairs": pairs, "pairs_digest": pairs_digest, "common_lines": common}
    )


def _standing(book: Gradebook, runs: int) -> Iterator[str]:
    rows = book.rows
    statuses = Counter(row.status for row in rows)
    counts = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
    yield f"{book.record.title}: {counts}. That took {counted(runs, 'run')}."
    if waiting := Counter(row.why_open for row in rows if row.status == "incomplete"):
        yield f"Incomplete: {', '.join(f'{why} ({n})' for why, n in waiting.most_common())}."
    if troubled := [row for row in rows if row.trouble]:
        yield f"The grader's own trouble left {len(troubled)} incomplete. Fix it and grade again:"
        yield from (f"  {row.id}: {one_line(row.message)}" for row in troubled[:TROUBLES_SHOWN])


def _arrival_news(
    book: Gradebook, known: dict[str, Student], given: dict[str, list[int]]
) -> Iterator[str]:
    had = {id: len(student.attempts) for id, student in known.items()}
    rows = [book.row(id) for id in sorted(given)]
    lists = {
        "Added": [row.id for row in rows if any(had.values()) and not had.get(row.id)],
        "New work, which replaces the earlier": [
            row.id for row in rows if 0 < had.get(row.id, 0) < len(row.student.attempts)
        ],
        "Among the paths, but another attempt counts": [
            row.id for row in rows if row.attempt and row.attempt.number not in given[row.id]
        ],
        "Among the paths, but removed from the class": [row.id for row in rows if not row.in_class],
    }
    yield from (f"{title}: {some_of(ids)}." for title, ids in lists.items() if ids)


def _warnings(book: Gradebook) -> Iterator[str]:
    if changed := [row.id for row in book.rows if row.has_marks_for_other_work]:
        yield f"Changed since you gave it points: {some_of(changed)}."
    for id, decisions in marking.on_old_scales(book).items():
        if count := sum(student != CLASS for student, _ in decisions):
            yield (
                f"{id} is now out of {points(book.rules.possible[id])}, which sets aside "
                f"{counted(count, 'mark')}. To rescale, use `cnngrader serve` or add --rescale."
            )
    if regraded := changed_since_export(book):
        yield f"Changed since it was exported, so export again ({len(regraded)}):"
        yield from (
            f"  {row.student.label}: {before}, now {after}" for row, before, after in regraded
        )
    serve = shlex.join(["cnngrader", "serve", str(book.folder.path)])
    yield f"The grades are in {book.folder.grades}. To mark, run: {serve}"
