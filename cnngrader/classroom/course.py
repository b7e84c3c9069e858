"""Several graded folders as one course: each person's grades across them."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from cnngrader.classroom.folder import Folder
from cnngrader.classroom.gradebook import Gradebook
from cnngrader.classroom.grades import Row
from cnngrader.classroom.migrations import open_gradebook
from cnngrader.classroom.model import Student
from cnngrader.classroom.roster import Person, match, shared_prefix
from cnngrader.classroom.sheets import as_text, figure, to_csv
from cnngrader.submissions.intake import Entry


class Member(NamedTuple):
    person: Person
    ids: dict[int, str]  # by the folder's place in the course


class Line(NamedTuple):
    person: Person
    rows: list[Row | None]  # one for each folder

    @property
    def score(self) -> float | None:
        """Only once every assignment has a final grade."""
        scores = [row.score for row in self.rows if row and row.score is not None]
        return round(sum(scores), 2) if len(scores) == len(self.rows) else None


class Course:
    def __init__(self, books: Sequence[Gradebook]) -> None:
        self.books = books
        self._members: list[Member] = []
        self._known: list[int] = []

    def lines(self) -> list[Line]:
        """By name. Someone who cannot be told from a namesake has a line for each folder."""
        for book in self.books:
            book.refresh()
        if (revisions := [book.revisions["students"] for book in self.books]) != self._known:
            self._members, self._known = _members(self.books), revisions
        lines = []
        for person, ids in self._members:
            rows = [book.row(ids[at]) if at in ids else None for at, book in enumerate(self.books)]
            rows = [row if row and row.in_class else None for row in rows]
            lines += [Line(person, rows)] if any(rows) else []
        return lines

    def csv(self) -> str:
        titles = [f"{book.record.title} ({book.folder.path.name})" for book in self.books]
        lines = [
            [
                *map(as_text, [line.person.id, line.person.name, _email(line.person)]),
                *(figure(row.score if row else None) for row in line.rows),
                figure(line.score),
            ]
            for line in self.lines()
        ]
        return to_csv([["id", "name", "email", *map(as_text, titles), "total"], *lines])


@contextmanager
def open_course(paths: Sequence[Path]) -> Iterator[Course]:
    folders = {path.resolve(): Folder(path) for path in paths}.values()
    with ExitStack() as stack:
        yield Course([stack.enter_context(closing(open_gradebook(each))) for each in folders])


def _email(person: Person) -> str:
    return next((alias for alias in person.aliases if "@" in alias), "")


def _members(books: Sequence[Gradebook]) -> list[Member]:
    members: dict[Person, dict[int, str]] = {}
    for at, book in enumerate(books):
        students = [student for student in book.students.values() if student.listed]
        prefix = shared_prefix([student.entry for student in students if student.entry])
        claims = {
            Entry(person.id, person.name, Path(student.id), lms=person.lms): (person, student.id)
            for student in students
            for person in _people(student, prefix, at)
        }
        found = match([*members], [*claims])
        for person, entry in found.items():
            members[person][at] = claims[entry][1]
        for entry in claims.keys() - found.values():
            person, id = claims[entry]
            members[replace(person, row=len(members))] = {at: id}
    return sorted(
        map(Member._make, members.items()), key=lambda m: (m.person.name.casefold(), m.person.id)
    )


def _people(student: Student, prefix: str, folder: int) -> list[Person]:
    """Known only by what holds from one assignment to the next, as Moodle's numbers do not."""
    people, entry = list(student.owners), student.entry
    if not people:
        id, name = student.id.removeprefix(prefix), student.name.removeprefix(prefix)
        people = [Person(0, id, name, entry.lms if entry else None, aliases=(id,))]
    for at, person in enumerate(people):
        if person.lms == "moodle":
            is_blind = person.name == person.anonymous
            id = _email(person) or f"{person.id} in folder {folder + 1}"
            person = Person(0, id, id if is_blind else person.name, aliases=(_email(person),))
        people[at] = replace(person, name=person.name or person.id, groups=())
    return people
