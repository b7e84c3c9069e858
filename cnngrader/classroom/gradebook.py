"""The gradebook: one SQLite file that a grading and the web app can use at the same time.

A grading writes only the class's record, its students and their results. People's decisions go
in a log that is only ever added to, so each has an author and a time, and can be undone. All but
the full results is mirrored in memory, and `refresh` reads only what has changed.
"""

import json
import os
import secrets
import sqlite3
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from cnngrader.classroom.folder import Folder
from cnngrader.classroom.grades import NO_SUBMISSION, Row, Rules
from cnngrader.classroom.model import (
    BLANK,
    CLASS,
    FROM_ZERO,
    ITEM,
    Attempt,
    Change,
    ClassRecord,
    Decision,
    Key,
    Student,
)
from cnngrader.common.errors import UserError
from cnngrader.records.result import Result

FORMAT = 2  # format 1 was class.json
WAIT_SECONDS = 60  # for another process to finish writing
_TABLES = [
    "CREATE TABLE facts (name TEXT PRIMARY KEY, revision INTEGER NOT NULL, json TEXT NOT NULL)",
    "CREATE TABLE students (name TEXT PRIMARY KEY, revision INTEGER NOT NULL, json TEXT NOT NULL)",
    "CREATE INDEX students_by_revision ON students (revision)",
    "CREATE TABLE results (student TEXT, attempt INTEGER, zlib_json BLOB NOT NULL,"
    " PRIMARY KEY (student, attempt))",
    "CREATE TABLE changes (id INTEGER PRIMARY KEY, action TEXT, at REAL, who TEXT, student TEXT,"
    " topic TEXT, json TEXT, page TEXT, sequence INTEGER)",
    # Whose report is behind. A crash between a change and its report leaves the row here.
    "CREATE TABLE unpublished (id INTEGER PRIMARY KEY AUTOINCREMENT, student TEXT UNIQUE)",
]


class Exported(NamedTuple):
    score: float
    max_score: float
    in_gradebook: bool  # and not only in the feedback


class Gradebook:
    """Not for two threads at once."""

    _order: list[str]

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._forget()
        with folder.lock("opening.lock"), self._explained():
            self._db = sqlite3.connect(
                folder.gradebook,
                timeout=WAIT_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
            (found,) = self._db.execute("PRAGMA user_version").fetchone()
            if found > FORMAT:
                raise UserError(f"{folder.gradebook} is from a newer cnngrader. Upgrade this one.")
            if not found:
                self._db.execute("PRAGMA journal_mode = WAL")
                self._db.execute("BEGIN IMMEDIATE")
                for statement in (*_TABLES, f"PRAGMA user_version = {FORMAT}"):
                    self._db.execute(statement)
                self.put_fact("salt", secrets.token_hex(16))
                self._db.execute("COMMIT")
        self._file = folder.gradebook.stat()
        self.refresh()

    def close(self) -> None:
        self._db.close()

    # Reading

    @property
    def has_class(self) -> bool:
        return "class" in self.facts

    @property
    def record(self) -> ClassRecord:
        return self.rules.record

    @property
    def rows(self) -> list[Row]:
        """The class, in the order of its ids."""
        return [row for row in self.all_rows if row.in_class]

    @property
    def all_rows(self) -> list[Row]:
        """With those who were removed."""
        self._order = self._order or sorted(self.students, key=str.casefold)
        return [self.row(id) for id in self._order]

    def row(self, id: str) -> Row:
        if id not in self._rows:
            self._rows[id] = Row(self.students[id], dict(self.decisions[id]), self.rules)
        return self._rows[id]

    def decided(self, student: str, topic: str) -> Decision:
        return self.decisions[student].get(topic, BLANK)

    def last_change(self, student: str, topic: str) -> Change | None:
        return self._last.get((student, topic))

    def result(self, row: Row, attempt: Attempt | None = None) -> Result:
        """The grader's whole result, by default for the attempt that counts."""
        attempt = attempt or row.attempt
        query = "SELECT zlib_json FROM results WHERE student = ? AND attempt = ?"
        if attempt and (found := self._all(query, row.id, attempt.number)):
            return Result.model_validate(json.loads(zlib.decompress(found[0][0])))
        return Result(
            assignment=self.record.assignment,
            title=self.record.title,
            id=row.id,
            status="unreadable",
            score=0,
            max_score=row.max_score,
            message=row.outcome.message or NO_SUBMISSION,
        )

    @property
    def exported(self) -> dict[str, Exported]:
        return {id: Exported(*each) for id, each in self.facts.get("exported", {}).items()}

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Refreshes, and keeps `result` in step with the rows whatever is written meanwhile."""
        with self._transaction("BEGIN"):
            yield

    def refresh(self) -> None:
        with self.reading():
            pass

    def _forget(self) -> None:
        self.facts: dict[str, Any] = {}
        self.students: dict[str, Student] = {}
        self.changes: list[Change] = []  # a change's id is its place here, from 1
        self.decisions: dict[str, dict[str, Decision]] = defaultdict(dict)  # by student and topic
        self.revisions = {"facts": 0, "students": 0}
        self._last: dict[Key, Change] = {}
        self._rows: dict[str, Row] = {}
        self._order = []

    def _catch_up(self) -> None:
        facts = self._newer("facts")
        self.facts |= facts
        for id, stored in self._newer("students").items():
            if id not in self.students:
                self._order = []
            self.students[id] = Student.model_validate(stored)
            self._rows.pop(id, None)
        new_scheme = False
        for *head, stored, page, sequence in self._all(
            "SELECT * FROM changes WHERE id > ? ORDER BY id", len(self.changes)
        ):
            id, action, at, who, student, topic = head
            number, text, items, out_of, work = json.loads(stored)
            value, before = (
                Decision(number, text, tuple(items), out_of, work),
                self.decided(*head[4:]),
            )
            change = Change(id, action, at, who, student, topic, value, before, page, sequence)
            self.changes.append(change)
            self._last[student, topic] = change
            self.decisions[student][topic] = value
            if value == BLANK:
                del self.decisions[student][topic]
            self._rows.pop(student, None)
            new_scheme |= topic.startswith((ITEM, FROM_ZERO))
        if "class" in facts or new_scheme:
            record = ClassRecord.model_validate(facts["class"]) if "class" in facts else self.record
            self.rules: Rules = Rules(record, self.decisions[CLASS])
            self._rows = {}

    def _newer(self, table: str) -> dict[str, Any]:
        query = f"SELECT name, revision, json FROM {table} WHERE revision > ?"
        found = self._all(query, self.revisions[table])
        self.revisions[table] = max([self.revisions[table], *(each[1] for each in found)])
        return {name: json.loads(stored) for name, _, stored in found}

    # Writing. Each of these must be called inside `writing`.

    @contextmanager
    def writing(self, *, durable: bool = True) -> Iterator[None]:
        """All or nothing, with no other writer. Even when not `durable`, it survives `kill -9`."""
        if not self._db.in_transaction:
            self._all(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        with self._transaction("BEGIN IMMEDIATE"):
            yield
            self._catch_up()

    def decide(
        self,
        who: str,
        decisions: Mapping[Key, Decision],
        *,
        action: str = "",
        page: str = "",
        sequence: int = 0,
    ) -> int:
        """Returns how many of the decisions were changes."""
        action, now = action or secrets.token_hex(8), time.time()
        changes = {key: new for key, new in decisions.items() if new != self.decided(*key)}
        self._db.executemany(
            "INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
            [(action, now, who, *key, json.dumps(changes[key]), page, sequence) for key in changes],
        )
        affected = {student for student, _ in changes}
        if any(topic.startswith((ITEM, FROM_ZERO)) for _, topic in changes):
            affected |= {
                student
                for student, own in self.decisions.items()
                if any(each.items for each in own.values())
            }
        self.unpublish(affected)
        self._catch_up()
        return len(changes)

    def put_record(self, record: ClassRecord) -> None:
        self.put_fact("class", record.model_dump())
        self.unpublish([CLASS])
        self._catch_up()

    def put_fact(self, name: str, value: object) -> None:
        self._put("facts", name, value)

    def put_student(self, student: Student) -> None:
        if student != self.students.get(student.id):
            self._put("students", student.id, student.model_dump())
            self.unpublish([student.id])

    def put_result(self, student: str, attempt: int, result: Result) -> None:
        # Unlike `model_dump`, `dict` keeps the fields that result.json leaves out.
        packed = zlib.compress(json.dumps(result, default=dict).encode(), 1)
        self._all("REPLACE INTO results VALUES (?, ?, ?)", student, attempt, packed)
        self.unpublish([student])

    def _put(self, table: str, name: str, value: object) -> None:
        revision = f"(SELECT coalesce(max(revision), 0) + 1 FROM {table})"
        stored = json.dumps(value, default=str)
        self._all(f"REPLACE INTO {table} VALUES (?, {revision}, ?)", name, stored)

    # The files that are behind. CLASS stands for grades.csv and index.html.

    def unpublish(self, students: Iterable[str]) -> None:
        if ids := set(students):
            query = "REPLACE INTO unpublished (student) VALUES (?)"
            self._db.executemany(query, [(id,) for id in {*ids, CLASS}])

    def unpublished(self) -> list[str]:
        """The one changed last comes first."""
        return [id for (id,) in self._all("SELECT student FROM unpublished ORDER BY id DESC")]

    def ticket(self, student: str) -> int | None:
        """What to give to `published`, if that student's files are behind."""
        found = self._all("SELECT id FROM unpublished WHERE student = ?", student)
        return found[0][0] if found else None

    def published(self, ticket: int | None) -> None:
        """A later change has a new ticket, so it is never missed."""
        with self.writing(durable=False):
            self._all("DELETE FROM unpublished WHERE id = ?", ticket)

    def _all(self, query: str, *values: object) -> list[Any]:
        with self._explained():
            return self._db.execute(query, values).fetchall()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        if self._db.in_transaction:
            yield
            return
        # SQLite would go on saving into a file that has been deleted.
        path = self.folder.gradebook
        if not (path.exists() and os.path.samestat(path.stat(), self._file)):
            raise UserError(
                f"{self.folder.path} has been moved or replaced. Start cnngrader again."
            )
        written = self._db.total_changes
        try:
            with self._explained():
                self._db.execute(begin)
                self._catch_up()
                yield
                self._db.execute("COMMIT")
        except BaseException:
            self._db.rollback()
            if self._db.total_changes != written:  # the mirror may hold what was rolled back
                self._forget()
                with suppress(UserError):
                    self.refresh()
            raise

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise UserError(
                f"Cannot use {self.folder.gradebook}: {error}. It holds your marks, so keep it."
            ) from error
