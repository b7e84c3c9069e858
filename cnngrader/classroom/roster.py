"""Who is in the class, from a gradebook or a plain list, and which submission is whose."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os.path import commonprefix
from pathlib import Path
from typing import NamedTuple

from cnngrader.classroom.sheets import Sheet, fold, plain_id, read_sheet
from cnngrader.common.errors import UserError
from cnngrader.common.text import one_line
from cnngrader.submissions.intake import Entry
from cnngrader.submissions.lms import Lms
from cnngrader.submissions.names import safe_id

IDS = ["id", "github username", "username", "login", "student id", "identifier", "id number"]
OTHER_IDS = ["sis user id", "sis login id", "email", "email address"]
NAMES = ["name", "full name", "student", "student name"]
_PARTICIPANT = re.compile(r"(\D+?)\s*(\d+)")  # "Participant 12", in the site's language
_LATE = re.compile(r"((?:\d+ (?:year|day|hour|min|sec)s?\s+)+)late\b")
# In any language, lateness is the status's second part: a number with a unit, and no year.
_SEEMS_LATE = re.compile(
    r"(?:(?! - ).)+ - (?:(?! - )\D)*\d{1,3} ?[^\W\d](?:(?! - |\d{4}).)*(?: - |$)"
)
_IN_DAYS = {"year": 365, "day": 1, "hour": 1 / 24, "min": 1 / 1440, "sec": 1 / 86400}


@dataclass(frozen=True)
class Person:
    row: int  # in the file
    id: str  # the one that their submission would have
    name: str
    lms: Lms | None = None
    aliases: tuple[str, ...] = ()  # what a file or folder of theirs may be called
    groups: tuple[str, ...] = ()  # what their group may be called
    anonymous: str = ""  # what Moodle calls everyone under blind marking
    days_late: float | None = None
    seems_late: bool = False  # by a status in a language that we cannot read


class Roster(NamedTuple):
    sheet: Sheet
    people: list[Person]
    lms: Lms | None


def read_roster(path: Path) -> Roster:
    sheet = read_sheet(path, _is_header, "an id or name column, as in a gradebook or a roster")
    lms = _lms_of(sheet.header, next(iter(sheet.rows.values()), []))
    people: dict[str, Person] = {}
    for at, row in sheet.rows.items():
        person = None if row == sheet.header else _person(sheet, lms, at, row)
        if person and (first := people.setdefault(person.id.casefold(), person)) is not person:
            raise UserError(f"{path}: rows {first.row} and {at} are both {person.id}.")
    if not people:
        raise UserError(f"{path} lists no students.")
    return Roster(sheet, list(people.values()), lms)


def _lms_of(header: list[str], below: list[str]) -> Lms | None:
    titles = list(map(fold, header))
    if {"id", "section"} <= {*titles} and {"student", "lastname"} & {*titles[:2]}:
        return "canvas"
    if len(header) < 6 or not below or any(map(str.isdigit, header[0])):
        return None
    # Moodle translates the titles, but puts the two times in brackets in every language we know.
    bracketed = sum(title.strip().endswith((")", "\uff09")) for title in header)
    return "moodle" if bracketed and _PARTICIPANT.fullmatch(below[0].strip()) else None


def _is_header(row: list[str], below: list[str]) -> bool:
    titles = {*map(fold, [*IDS, *OTHER_IDS, *NAMES, "last name"])}
    return bool(_lms_of(row, below) or titles & {*map(fold, row)})


def _person(sheet: Sheet, lms: Lms | None, at: int, row: list[str]) -> Person | None:
    ids = [cell for title in [*IDS, *OTHER_IDS] if (cell := sheet.cell(row, title))]
    aliases = (*ids, *(id.partition("@")[0] for id in ids))
    halves = [sheet.cell(row, "last name", "surname"), sheet.cell(row, "first name")]
    name = one_line(sheet.cell(row, *NAMES) or ", ".join(filter(None, halves)))
    groups: tuple[str, ...] = (sheet.cell(row, "group", "group name", "team"),)
    if lms == "canvas":
        id = plain_id(sheet.cell(row, "id"))
        if not id or name == "Student, Test":  # Points Possible, posting policy, Student View
            return None
        if not id.isdigit():
            raise UserError(
                f"{sheet.path}, row {at}: {id.upper()!r} is not a Canvas id. Download it again."
            )
        return Person(at, f"canvas-{id}", name, lms, aliases, groups)
    if lms == "moodle":
        if not (participant := _PARTICIPANT.fullmatch(row[0].strip())):
            raise UserError(f"{sheet.path}, row {at}: {row[0]!r} is not a Moodle participant.")
        anonymous, id = participant[1], f"moodle-{participant[2]}"
        name = anonymous if fold(sheet.header[1]) == "status" else one_line(row[1])
        # Where the titles are translated, the group is among the cells that follow the name.
        statuses = [sheet.cell(row, "status")]
        if sheet.column("status") is None:
            groups = tuple(cell for cell in row[2:8] if not fold(cell).isdigit())
            statuses = row[1:8]
        days = _days_late(statuses[0])
        seems_late = days is None and any(map(_SEEMS_LATE.match, statuses))
        return Person(at, id, name, lms, aliases, groups, anonymous, days, seems_late)
    if not (ids or name):
        raise UserError(f"{sheet.path}, row {at}: there is neither an id nor a name.")
    return Person(at, safe_id(ids[0] if ids else name), name, None, aliases, groups)


def _days_late(status: str) -> float | None:
    late = _LATE.search(status)
    spans = re.findall(r"(\d+) ([a-z]+?)s?\b", late[1] if late else "")
    return sum(int(count) * _IN_DAYS[unit] for count, unit in spans) or None


def match(
    people: Sequence[Person], entries: Sequence[Entry], beside: Sequence[Entry] = ()
) -> dict[Person, Entry]:
    """By id, then by login or student number, then by group, then by name.

    Where two could be meant, neither is chosen. `beside` only helps to find a shared prefix.
    """
    by_id = defaultdict(list)
    for entry in reversed(entries):
        by_id[entry.id].append(entry)
    found = {
        person: entry
        for person in people
        for entry in by_id[person.id]
        if entry.lms != "moodle" or _is_named(entry, person)
    }
    prefix = shared_prefix([*entries, *beside])

    def ids(entry: Entry) -> list[str]:
        if entry.lms:  # its number may be someone else's student number, so the name must agree
            return [f"{entry.lms_id}:{name}" for name in ("", fold(entry.name))]
        return [plain_id(entry.id), plain_id(entry.id.removeprefix(prefix))]

    def names(entry: Entry) -> list[str]:
        return [fold(entry.name), fold(entry.name.removeprefix(prefix))]

    def pair(
        theirs: Callable[[Person], list[str]], its: Callable[[Entry], list[str]], *, shared: bool
    ) -> None:
        taken = set() if shared else set(found.values())
        owners: dict[str, set[Entry]] = defaultdict(set)
        for entry in set(entries) - taken:
            for key in filter(None, its(entry)):
                owners[key].add(entry)
        options = {
            person: {
                entry
                for key in theirs(person)
                for entry in owners[key]
                if shared or not (entry.lms and person.lms)  # two LMS ids that differ
            }
            for person in people
            if person not in found
        }
        wanted = Counter(entry for each in options.values() for entry in each)
        for person, each in options.items():
            if len(each) == 1 and (shared or wanted[next(iter(each))] == 1):
                found[person] = each.pop()

    pair(_ids, ids, shared=False)
    members = defaultdict(list)
    for person in people:
        for group in {*map(fold, person.groups)} - {""}:
            members[group].append(person)
    for owner, entry in found.items():
        for name in [] if entry.lms else names(entry):
            _refuse_if_a_group_too(entry, name, owner, members[name])
    pair(lambda person: [*map(fold, person.groups)], names, shared=True)
    pair(_spellings, names, shared=False)
    return found


def shared_prefix(entries: Sequence[Entry]) -> str:
    """GitHub Classroom's repositories are all called `assignment-username`."""
    plain = [entry.id for entry in entries if not entry.lms and not entry.problem]
    start = commonprefix(plain) if len(plain) > 1 else ""  # noqa: RUF071
    return re.sub(r"[^-_]*\Z", "", start)


def _refuse_if_a_group_too(entry: Entry, name: str, owner: Person, group: list[Person]) -> None:
    """`1.ipynb` may be the work of student 1 or of group 1. A group may be named after a member."""
    if group not in ([], [owner]) and (owner not in group or name.isdigit()):
        raise UserError(
            f"{entry.id} could be named after the roster's row {owner.row}, or after a group. "
            "Remove the roster's column that the submissions are not named by."
        )


def _is_named(entry: Entry, person: Person) -> bool:
    """Moodle numbers groups and participants apart, so a number alone proves nothing.

    Older downloads put the group's name before the student's.
    """
    return fold(entry.name).endswith(
        tuple(filter(None, map(fold, (person.name, person.anonymous))))
    )


def _ids(person: Person) -> list[str]:
    ids = [*map(plain_id, person.aliases)]
    return ids + [f"{id}:{name}" for id in ids for name in _spellings(person)]


def _spellings(person: Person) -> list[str]:
    """With the family name first, and last."""
    name = person.name
    before, _, after = name.partition(",") if "," in name else name.rpartition(" ")
    return [fold(before + after), fold(after + before)]
