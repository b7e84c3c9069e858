"""Works out whose each submission is, and adds it to their attempts."""

import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from cnngrader.classroom.model import READER_FAILED, UNREADABLE, Attempt, Outcome, Student
from cnngrader.classroom.roster import Person, match
from cnngrader.submissions.intake import Entry

NOT_YET = "It has not been graded yet. Grade the class again."


class Arrival(NamedTuple):
    """A submission among the paths of this grading."""

    entry: Entry
    work: str  # its name in the `WorkStore`, or else UNREADABLE or READER_FAILED
    file_name: str = ""
    problem: str = ""


class Enrolment:
    """The class after a grading's arrivals. `decided` are those about whom a person has decided."""

    def __init__(
        self,
        known: Mapping[str, Student],
        arrivals: Sequence[Arrival],
        roster: Sequence[Person] | None,
        decided: Collection[str],
    ) -> None:
        self._decided, self._has_roster = decided, roster is not None
        self._is_later = any(student.attempts for student in known.values())
        self.students = {id: s for id, s in known.items() if s.listed or id in decided}
        self.given: dict[str, list[int]] = defaultdict(list)  # the attempts among the arrivals
        # Without a roster, the one that was last given still holds.
        earlier = {p.id: p for s in self.students.values() if s.listed for p in s.owners}
        self._people = [*earlier.values()] if roster is None else roster
        homes = self._homes(arrivals)
        order = {id: at for s in self.students.values() for at, id in enumerate(s.sources)}
        for arrival in sorted(arrivals, key=lambda each: order.get(each.entry.id, len(order))):
            self._add(homes.get(arrival.entry.id), arrival)
        self._find_owners()
        self._list_the_missing()
        for student in [*self.students.values()]:
            self._take_lateness(student)

    def _homes(self, arrivals: Sequence[Arrival]) -> dict[str, str]:
        """The student that each entry belongs to, if they are known, whatever its name is now."""
        students = self.students.values()
        homes = {source: student.id for student in students for source in student.sources}
        # A file is given another id when a namesake is among the paths.
        by_work = {(a.entry.name, a.kept): s.id for s in students for a in s.attempts}
        for entry, work, _, _ in arrivals:
            if not entry.lms and (home := by_work.get((entry.name, work))):
                homes.setdefault(entry.id, home)
        by_owners = {frozenset(p.id for p in s.owners): s.id for s in students if s.listed}
        beside = [student.entry for student in students if student.entry]
        # Someone who was missing under another roster may have another id on this one.
        missing = [owner for s in students if s.listed and not s.attempts for owner in s.owners]
        for people in (self._people, missing):
            new = [each.entry for each in arrivals if each.entry.id not in homes]
            for entry, owners in _owners(people, new, beside).items():
                home = by_owners.get(frozenset(owner.id for owner in owners))
                earlier = self.students[home].entry if home else None
                # Two ids of an LMS are two people, even with one name.
                if home and not (entry.lms and earlier and earlier.lms):
                    homes[entry.id] = home
        return homes

    def _add(self, home: str | None, arrival: Arrival) -> None:
        entry = arrival.entry
        student = self.students[home] if home else Student(id=self._free(entry.id), name=entry.name)
        attempt = self._attempt(student.attempts, arrival)
        sources = tuple(dict.fromkeys([*student.sources, entry.id]))
        student = student.model_copy(update={"sources": sources, "listed": True})
        self.students[student.id] = student.with_attempt(attempt)
        self.given[student.id].append(attempt.number)

    def _attempt(self, attempts: Sequence[Attempt], arrival: Arrival) -> Attempt:
        """Work that is already known stays where it is, so an old download undoes nothing."""
        entry, work, file_name, problem = arrival
        kept = "" if problem else work
        # The first release's digests are the start of today's.
        same = next((a for a in reversed(attempts) if work.startswith(a.kept or a.work)), None)
        last = attempts[-1] if attempts else None
        if same and last and (same is last or not _is_put_back(entry, last)):
            keeps_name = same.entry.lms and not entry.lms
            update = {"entry": same.entry if keeps_name else entry, "file_name": file_name}
            outcome = Outcome(message=problem) if problem else same.outcome
            return same.model_copy(update={**update, "kept": kept, "outcome": outcome})
        is_timed = entry.lms == "canvas" or (entry.lms == "moodle" and self._has_roster)
        if last and last.entry.late and not is_timed:  # later work cannot be less late
            entry = replace(entry, late=True)
        return Attempt(
            number=len(attempts) + 1,
            received=time.time(),
            entry=entry,
            work=same.work if same else work,
            kept=kept,
            file_name=file_name,
            seems_late=bool(last and not is_timed and (last.days_late or last.seems_late)),
            after_the_class=self._is_later and not is_timed,
            outcome=Outcome(message=problem or NOT_YET),
        )

    def _find_owners(self) -> None:
        entries = {s.id: s.entry for s in self.students.values() if s.entry}
        owners = _owners(self._people, [*entries.values()])
        taken = {person.id for each in owners.values() for person in each}
        unchanged = {_identity(person): person for person in self._people}
        for id, entry in entries.items():
            student, is_given = self.students[id], id in self.given
            # A latecomer with an odd name, or another section's roster, unties nobody.
            own = owners.get(entry) or [
                unchanged.get(_identity(person), person)
                for person in student.owners
                if person.id not in taken and (not is_given or _identity(person) in unchanged)
            ]
            if own or is_given or student.owners:
                name = (len(own) == 1 and own[0].name) or entry.name
                stranger = bool(self._people and not own)
                self._update(id, owners=tuple(own), name=name, stranger=stranger)

    def _list_the_missing(self) -> None:
        has_work = {p.id: s.id for s in self.students.values() if s.attempts for p in s.owners}
        missing = {person.id: person for person in self._people if person.id not in has_work}
        for student in [each for each in self.students.values() if not each.attempts]:
            owner = student.owners[0].id if student.owners else student.id
            if person := missing.pop(owner, None):
                self._update(
                    student.id, owners=(person,), name=person.name or student.id, listed=True
                )
            elif student.id not in self._decided:
                self._update(student.id, listed=False)
            elif student.listed and (other := has_work.get(owner)):
                self._update(student.id, listed=False)
                self._update(other, absorbed=(*self.students[other].absorbed, student.id))
        for person in missing.values():
            id = self._free(person.id, "-missing")
            self.students[id] = Student(id=id, name=person.name or id, owners=(person,))

    def _take_lateness(self, student: Student) -> None:
        """A roster is about the latest work. Without that work, it can only add lateness."""
        if not student.attempts:
            return
        attempt = student.attempts[-1]
        is_given = attempt.number in self.given.get(student.id, ())
        days = max((owner.days_late or 0 for owner in student.owners), default=0) or None
        seems_late = any(owner.seems_late for owner in student.owners)
        is_timed = self._has_roster and any(owner.lms == "moodle" for owner in student.owners)
        is_news = (days or 0) > (attempt.days_late or 0) or (seems_late and not attempt.days_late)
        if (is_timed and is_given) or (is_news and (is_timed or attempt.number == 1)):
            attempt = attempt.model_copy(update={"days_late": days, "seems_late": seems_late})
            self.students[student.id] = student.with_attempt(attempt)

    def _update(self, id: str, **fields: object) -> None:
        self.students[id] = self.students[id].model_copy(update=fields)

    def _free(self, id: str, suffix: str = "") -> str:
        """Ids name folders, so they must differ by more than case."""
        taken = {each.casefold() for each in self.students}
        offers = (f"{id}{suffix}-{n}" if n > 1 else id + suffix * n for n in count())
        return next(offer for offer in offers if offer.casefold() not in taken)


def _owners(
    people: Sequence[Person], entries: Sequence[Entry], beside: Sequence[Entry] = ()
) -> dict[Entry, list[Person]]:
    owners = defaultdict(list)
    for person, entry in match(people, entries, beside).items():
        owners[entry].append(person)
    return dict(owners)


def _identity(person: Person) -> Person:
    return replace(person, row=0, days_late=None, seems_late=False)


def _is_put_back(entry: Entry, last: Attempt) -> bool:
    """Whether the very file that held the last attempt now holds earlier work again."""
    is_in_place = entry.path == last.entry.path and ".cnngrader" not in entry.path.parts
    was_unread = last.work in (UNREADABLE, READER_FAILED)
    return entry.original_names == last.entry.original_names and (is_in_place or was_unread)
