"""Opens a folder's gradebook, first making it from the class.json of format 1 if there is one.

Format 1 kept each student's row in class.json, their result only as the student saw it, and
every mark in manual-scores.csv. Nothing is scored again here, so no grade changes.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from cnngrader.authoring.loader import load_assignment
from cnngrader.classroom.folder import Folder
from cnngrader.classroom.gradebook import Exported, Gradebook
from cnngrader.classroom.grades import NO_SUBMISSION
from cnngrader.classroom.manual import take_manual
from cnngrader.classroom.model import (
    CLASS,
    MISSING,
    READER_FAILED,
    UNREADABLE,
    Attempt,
    ClassRecord,
    Decision,
    Key,
    Pair,
    Question,
    Student,
)
from cnngrader.classroom.roster import Person
from cnngrader.classroom.work import WorkStore
from cnngrader.common.errors import UserError
from cnngrader.grading.score import score
from cnngrader.pipeline import read
from cnngrader.records.exhibits import Exhibits
from cnngrader.records.result import CriterionResult, Result
from cnngrader.records.rubric import Assignment, LatePolicy
from cnngrader.runs import RunStore, text_digest
from cnngrader.submissions.files import Unreadable
from cnngrader.submissions.intake import Entry
from cnngrader.submissions.names import digest
from cnngrader.submissions.reader import Submission

Json = dict[str, Any]
_OVERRIDE = re.compile(
    r"Your instructor changed this from ([\d,.]+) to .*?\. The grader had said: (.*)", re.DOTALL
)
# What format 1 added to a result because of a mark or the roster. Today's rows add their own.
_DERIVED_NOTES = (
    *("The work has changed since", "Your score for", "Your points for", "You gave points for"),
    "Late by an unknown time",
)
_STRANGER = "Nobody on the roster"
_HIDDEN_NOTICE = "Hidden criteria, worth"


def open_gradebook(folder: Folder, grading: Assignment | None = None) -> Gradebook:
    """Unless it is for `grading` that assignment, the folder must already hold a class."""
    old = folder.private / "class.json"
    if grading or old.exists() or folder.gradebook.exists():
        book = Gradebook(folder)
        with book.writing():
            if is_old := old.exists() and not book.has_class:
                _Format1(book, old, grading).migrate()
        if is_old:
            old.replace(old.with_name("class-format-1.json"))
        if grading or book.has_class:
            return book
        book.close()
    raise UserError(f"No class has been graded into {folder.path}.")


class _Format1:
    def __init__(self, book: Gradebook, path: Path, grading: Assignment | None) -> None:
        self._book, self._folder, self._path, self._grading = book, book.folder, path, grading
        self._runs = RunStore(self._folder.evidence)
        # Its keys cannot be made again, but a result and its evidence share the time taken.
        self._keys: dict[float, list[str]] = {}
        for file in self._folder.evidence.glob("*.json"):
            if run := self._runs.get(file.stem):
                self._keys.setdefault(run.evidence.seconds, []).append(file.stem)

    def migrate(self) -> None:
        try:
            old = json.loads(self._path.read_bytes())
            if old["format"] != 1:
                raise ValueError("unknown format")
            self._assignment = self._find_assignment(old)
            self._record = self._class(old)
            histories = old["earlier"] | {row["entry"]["id"]: row["history"] for row in old["rows"]}
            for row in [*old["rows"], *self._left_out(old["earlier"])]:
                self._book.put_student(self._student(row))
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(
                f"{self._path} is damaged: {error!r}. Delete it and grade again."
            ) from None
        book = self._book
        book.put_record(self._record)
        take_manual(book, lambda key, new: self._stamp(histories[key[0]], key, new))
        for id in book.unpublished() if old["finished"] else ():
            if id != CLASS and not self._is_behind(id, old):
                book.published(book.ticket(id))
        upload = self._folder.upload_grades
        if upload.exists() and upload.stat().st_mtime >= self._path.stat().st_mtime:
            sent = (row for row in old["rows"] if row["score"] is not None)
            exported = {r["entry"]["id"]: Exported(r["score"], r["max_score"], True) for r in sent}
            book.put_fact("exported", exported)

    def _is_behind(self, id: str, old: Json) -> bool:
        """Whether manual-scores.csv may hold something that the student's report does not."""
        return bool(self._book.decisions[id]) and (
            self._book.facts["manual"]["digest"] != old["manual_digest"]
        )

    def _find_assignment(self, old: Json) -> Assignment | None:
        """Format 1 stored neither the late policy nor the reports' figures."""
        own = [Path(name).parent for name in old["rubric_digests"]]
        # It may have moved together with the output folder.
        places = [own[0], self._folder.path.absolute().parent / own[0].name] if own else []
        for place in filter(Path.is_dir, places) if own else [old["assignment"]]:
            with suppress(UserError):
                return load_assignment(place)
        if not self._grading and old["charges_lateness"]:
            raise UserError(
                f"{self._folder.path} is from an earlier cnngrader, and its assignment has moved. "
                f"Grade it once more: {old['command']}"
            )
        return self._grading

    def _class(self, old: Json) -> ClassRecord:
        today = ClassRecord.of(self._assignment, "") if self._assignment else None
        known = today.criteria if today else {}
        written = {
            id
            for row in old["rows"]
            for id, mark in row["marks"].items()
            if mark["written_answer"] is not None
        }
        return ClassRecord(
            assignment=old["assignment"],
            title=old["title"],
            criteria={
                id: known.get(id, Question(title="", points=0, written=id in written)).model_copy(
                    update={"title": title, "points": points}
                )
                for id, (title, points) in old["criteria"].items()
            },
            late=today.late if today else LatePolicy(),
            starter=today.starter if today else [],
            command=old["command"],
            rubric="format 1",
            run_settings=today.run_settings if today else "",
            rubric_files=old["rubric_digests"],
            finished=old["finished"],
            pairs=[Pair(*pair) for pair in old["pairs"]],
        )

    def _left_out(self, earlier: Json) -> Iterator[Json]:
        """Those whom the last grading dropped. Only their reports and their marks are left."""
        for id, history in earlier.items():
            has_report = (self._folder.path / id / "result.json").exists()
            problem = None if has_report else NO_SUBMISSION
            entry = {"id": id, "name": id, "path": "", "problem": problem}
            rest = {"marks": {}, "review": [], "owners": [], "message": "", "is_left_out": True}
            yield {"entry": entry, "name": id, "history": history, **rest}

    def _student(self, row: Json) -> Student:
        entry = TypeAdapter(Entry).validate_python(row["entry"])
        owners = TypeAdapter(tuple[Person, ...]).validate_python(row["owners"])
        if entry.problem == NO_SUBMISSION:
            id = entry.id.removesuffix("-missing")
            person = Person(0, id, entry.name, entry.lms, aliases=() if entry.lms else (id,))
            return Student(id=entry.id, name=row["name"], owners=(person,))
        work = {"none": UNREADABLE, "": READER_FAILED}.get(row["history"]["work"])
        submission = None if work else self._read(entry, row["history"]["work"])
        result = self._result(row)
        key = self._with_exhibits(result, submission)
        self._book.put_result(entry.id, 1, result)
        if row.get("is_left_out"):  # its late mark is lost, so it must be given again to count
            submission = None
        attempt = Attempt(
            number=1,
            received=self._path.stat().st_mtime,
            entry=entry,
            work=work or row["history"]["work"],
            kept=WorkStore(self._folder.work).put(submission) if submission else "",
            file_name=result.file_name,
            days_late=max((owner.days_late or 0 for owner in owners), default=0) or None,
            seems_late=any(owner.seems_late for owner in owners),
            run=key,
            run_settings=self._record.run_settings,
            rubric="" if row.get("is_left_out") else self._record.rubric,
            outcome=self._record.outcome(result),
        )
        return Student(
            id=entry.id,
            name=row["name"],
            owners=owners,
            sources=(entry.id,),
            attempts=(attempt,),
            stranger=any(note.startswith(_STRANGER) for note in row["review"]),
        )

    def _read(self, entry: Entry, work: str) -> Submission | None:
        """The very work that was graded, if it is still where it was or was unpacked."""
        places = [self._folder.private / "unpacked" / entry.id]
        if entry.path.name:
            places += [entry.path, self._folder.path.absolute().parent / entry.path]
        for path in places if self._assignment else ():
            with suppress(Unreadable, OSError):
                assert self._assignment
                if text_digest(submission := read(path, self._assignment, id=entry.id)) == work:
                    return submission
        return None

    def _result(self, row: Json) -> Result:
        """The grader's own result again: with its hidden criteria, and without the marks."""
        id, record = row["entry"]["id"], self._record
        try:
            shown = Result.model_validate_json(
                (self._folder.path / id / "result.json").read_bytes()
            )
        except (OSError, ValueError):
            head = {"assignment": record.assignment, "title": record.title, "status": "incomplete"}
            shown = Result.model_validate({**head, "id": id, "score": 0, "max_score": 0})
        told = {criterion.id: criterion for criterion in shown.criteria}
        criteria = [self._criterion(id, mark, told.get(id)) for id, mark in row["marks"].items()]
        criteria = criteria or [_unmarked(each) for each in shown.criteria]
        return shown.model_copy(
            update={
                "criteria": criteria,
                "max_score": round(sum(each.max_score for each in criteria), 2),
                "message": "" if criteria else row["message"] or shown.message,
                "notices": [each for each in shown.notices if not each.startswith(_HIDDEN_NOTICE)],
                "review": [
                    n for n in row["review"] if not n.startswith((*_DERIVED_NOTES, _STRANGER))
                ],
            }
        )

    def _criterion(self, id: str, mark: Json, told: CriterionResult | None) -> CriterionResult:
        if told:
            return _unmarked(told)
        question = self._record.criteria[id]
        rows = self._assignment.criteria if self._assignment else []
        criterion = CriterionResult(
            id=id,
            title=question.title,
            status=mark["status"],
            score=mark["score"],
            max_score=question.points,
            message=mark["question"],
            reason=mark["reason"],
            written_answer=mark["written_answer"],
            hidden=next((row.hidden for row in rows if row.id == id), True),
        )
        # What the grader gave under a mark is known only from the report, which hid this one.
        return _reopened(criterion) if mark["by_hand"] else criterion

    def _with_exhibits(self, result: Result, submission: Submission | None) -> str:
        """Adds what only report.html showed, and returns the key of the evidence."""
        for key in self._keys.get(result.seconds, []) if result.criteria else ():
            run = self._runs.get(key)
            assert run
            # The stored prose may be a classmate's, whose code was the same.
            code = [cell for cell in run.evidence.cells if cell.kind == "code"]
            own = submission or Submission(result.id, result.file_name, code, {})
            is_same = [c.source for c in own.cells if c.kind == "code"] == [c.source for c in code]
            if is_same and (submission or len(self._keys[result.seconds]) == 1):
                evidence = run.evidence_for(own)
                result.exhibits = Exhibits(cells=evidence.cells)
                if self._assignment and run.covers(self._assignment.wanted):
                    result.exhibits = score(self._assignment, evidence, result.id).exhibits
                return key
        return ""

    def _stamp(self, history: Json, key: Key, new: Decision) -> Decision:
        """Format 1 knew which work and scale each of the rows that it had read was for."""
        student, topic = key
        given, shown = history["given"].get(topic), history["possible"].get(topic)
        if (
            given
            and given["work"]
            and given["typed"] == digest(repr([new.number, new.text or None]))
        ):
            nothing = MISSING if self._book.row(student).work == MISSING else UNREADABLE
            work = nothing if given["work"] == "none" else given["work"]
            return new._replace(work=work, out_of=given["out_of"])
        return (
            new._replace(out_of=shown)
            if shown and not given and (new.number or 0) <= shown
            else new
        )


def _unmarked(criterion: CriterionResult) -> CriterionResult:
    criterion = criterion.model_copy(update={"comment": ""})
    if criterion.message == "Marked by your instructor.":
        return _reopened(criterion)
    if override := _OVERRIDE.fullmatch(criterion.message):
        criterion.score, criterion.message = float(override[1].replace(",", "")), override[2]
        is_full = criterion.score == criterion.max_score
        criterion.status = "passed" if is_full else "partial" if criterion.score else "failed"
    return criterion


def _reopened(criterion: CriterionResult) -> CriterionResult:
    reason = "review" if criterion.written_answer is None else "manual"
    message = "A person will mark this."
    return criterion.model_copy(
        update={"status": "ungraded", "score": 0, "reason": reason, "message": message}
    )
