"""Which submission is whose. Where two could be meant, neither is chosen."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from os.path import commonprefix

from cnngrader.classroom.roster import Person
from cnngrader.classroom.sheets import fold, plain_id
from cnngrader.common.errors import UserError
from cnngrader.submissions.intake import Entry


def match(people: Sequence[Person], entries: Sequence[Entry]) -> dict[Person, Entry]:
    """By id, then by login or student number, then by group, then by name."""
    by_id = {entry.id: entry for entry in entries}
    found = {
        person: entry
        for person in people
        if (entry := by_id.get(person.id)) and (entry.lms != "moodle" or _is_named(entry, person))
    }
    # GitHub Classroom's repositories are all called `assignment-username`.
    plain = [entry.id for entry in entries if not entry.lms and not entry.problem]
    start = commonprefix(plain) if len(plain) > 1 else ""  # noqa: RUF071
    prefix = re.sub(r"[^-_]*\Z", "", start)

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
                if shared or not (entry.lms and person.lms)  # there, the ids have decided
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
