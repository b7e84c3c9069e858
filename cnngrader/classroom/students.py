"""The class list: each submission, and each person on the roster who has none."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from cnngrader.classroom.roster import Person, match
from cnngrader.submissions.intake import Entry

MISSING = "No submission was found."


@dataclass(frozen=True)
class Student:
    """Or a group."""

    entry: Entry
    name: str
    days_late: float | None = None  # as the roster has it
    owners: tuple[Person, ...] = ()
    missing: bool = False
    stranger: bool = False  # there is a roster, and nobody on it could be tied to this


def class_list(entries: list[Entry], people: list[Person]) -> list[Student]:
    found, owners = match(people, entries), defaultdict(list)
    for person, entry in found.items():
        owners[entry.id].append(person)
    students = []
    for entry in entries:
        own = owners[entry.id]
        name = (len(own) == 1 and own[0].name) or entry.name
        days = max((person.days_late or 0 for person in own), default=0)
        students.append(
            Student(entry, name, days or None, tuple(own), stranger=bool(people and not own))
        )
    taken = {entry.id.casefold() for entry in entries}
    for person in (person for person in people if person not in found):
        id = f"{person.id}-missing" if person.id.casefold() in taken else person.id
        entry = Entry(id, person.name or id, Path(), lms=person.lms, problem=MISSING)
        students.append(Student(entry, entry.name, missing=True))
    return sorted(students, key=lambda student: student.entry.id.casefold())
