"""What a marker can do, so that nobody overwrites what they have not seen."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from cnngrader.classroom.gradebook import Gradebook
from cnngrader.classroom.grades import Row, item_label, signed
from cnngrader.classroom.model import (
    ATTEMPT,
    BLANK,
    CLASH,
    CLASS,
    COMMENT,
    DAYS_LATE,
    DISMISSED,
    EXTENSION,
    FROM_ZERO,
    ITEM,
    MISSING,
    REMOVED,
    TOTAL,
    Change,
    Decision,
    Key,
)
from cnngrader.common.errors import UserError
from cnngrader.common.phrases import counted, points

UNDO = "undo:"  # the action that undoes another has this before the other's name
# A clash cannot be stored as BLANK, which means that there is none.
_CLEARED = Decision(work="cleared")
_TITLES = {
    TOTAL: "Total",
    COMMENT: "Comment",
    DAYS_LATE: "Days late",
    EXTENSION: "Extension",
    ATTEMPT: "The attempt that counts",
    REMOVED: "Removed from the class",
}


class Sender(NamedTuple):
    """Who is saving, and what their page knew."""

    who: str
    seen: int  # the change whose value the page showed, or 0
    page: str
    sequence: int = 0  # requests from one page can overtake each other
    edit: int = 0  # saves in one spell of typing are undone together


def save(
    book: Gradebook, key: Key, new: Decision, sender: Sender, *, confirm: bool = False
) -> bool:
    """Returns whether it stands. If the sender had not seen the present value, both are kept.

    Unless it is to `confirm` them, unchanged points stay tied to their old work and scale.
    """
    student, topic = key
    clash = (student, f"{CLASH}{sender.page}:{topic}")
    with book.writing():
        last, present = book.last_change(*key), book.decided(*key)
        for earlier in (last, book.last_change(*clash)):
            if earlier and earlier.page == sender.page and earlier.sequence > sender.sequence:
                return earlier is last
        if not (new.has_value or new.text):
            new = BLANK
        elif not confirm and (new.number, new.items) == (present.number, present.items):
            new = present._replace(text=new.text)
        shown = (
            book.changes[sender.seen - 1].value if 0 < sender.seen <= len(book.changes) else BLANK
        )
        stands = present in (shown, new) or bool(last and last.page == sender.page)
        book.decide(
            sender.who,
            {key: new, clash: BLANK} if stands else {clash: _CLEARED if new == BLANK else new},
            action=f"{sender.page}.{sender.edit}",
            page=sender.page,
            sequence=sender.sequence,
        )
    return stands


def settle(book: Gradebook, who: str, clash: Key, *, take: bool, seen: int) -> None:
    """End a clash by taking its value, or by keeping the one that stands."""
    student, topic = clash[0], clash[1].removeprefix(CLASH).partition(":")[2]
    with book.writing():
        value = book.decided(*clash)
        if value == BLANK or version(book, (student, topic), clash) != seen:
            raise UserError("That has changed again since you saw it. Look at it once more.")
        taken = {(student, topic): BLANK if value == _CLEARED else value} if take else {}
        book.decide(who, {clash: BLANK, **taken})


def version(book: Gradebook, *keys: Key) -> int:
    return max(last.id if (last := book.last_change(*key)) else 0 for key in keys)


def add_item(book: Gradebook, who: str, criterion: str, item: Decision, *, gives: bool) -> None:
    """If the first item `gives` points, the question's items are counted up from zero."""
    with book.writing():
        # No number is used twice, so a deleted item cannot come back as another.
        decisions = {(CLASS, f"{ITEM}{criterion}:{len(book.changes) + 1}"): item}
        is_used = any(row.decided(criterion).items for row in book.all_rows)
        if not (
            is_used or any(each.number for each in book.rules.schemes[criterion].items.values())
        ):
            decisions[CLASS, FROM_ZERO + criterion] = Decision(1) if gives else BLANK
        book.decide(who, decisions)


def zero_missing(book: Gradebook, who: str) -> int:
    """Returns how many got it. A total that is already there stays."""
    with book.writing():
        totals = {row.id: row.decided(TOTAL) for row in book.rows if not row.attempt}
        return book.decide(
            who,
            {
                (id, TOTAL): Decision(0, total.text, (), book.rules.possible[TOTAL], MISSING)
                for id, total in totals.items()
                if not total.has_value
            },
        )


def choose_attempt(book: Gradebook, who: str, student: str, number: int) -> None:
    """What was last given for that attempt comes back with it, and no other's days late."""
    with book.writing():
        attempts = book.students[student].attempts
        if not 0 < number <= len(attempts):
            raise UserError(f"There is no attempt {number}.")
        work, decisions = attempts[number - 1].work, {}
        own = [change for change in book.changes if change.student == student]
        choices = {change.action for change in own if change.topic == ATTEMPT}
        for change in own:
            topic = change.topic
            if change.action not in choices and (
                topic == DAYS_LATE or topic in book.rules.possible
            ):
                if change.value.work == work:
                    decisions[student, topic] = change.value
                elif change.before.work == work and change.value == BLANK:
                    decisions.pop((student, topic), None)
        if book.decided(student, DAYS_LATE).work in {each.work for each in attempts} - {work}:
            decisions.setdefault((student, DAYS_LATE), BLANK)
        is_latest = number == len(attempts)
        decisions[student, ATTEMPT] = BLANK if is_latest else Decision(number, out_of=len(attempts))
        book.decide(who, decisions)


def on_old_scales(book: Gradebook) -> dict[str, dict[Key, Decision]]:
    """By criterion, the marks and items that were given when it had other points."""
    found: dict[str, dict[Key, Decision]] = defaultdict(dict)
    possible = book.rules.possible
    for student, own in book.decisions.items():
        for topic, each in own.items():
            id = topic.split(":")[2] if topic.startswith(ITEM) else topic
            has_scale = each.number or each.items or student == CLASS
            if id in possible and each.out_of != possible[id] and has_scale:
                found[id][student, topic] = each
    return dict(found)


def rescale(book: Gradebook, who: str, criterion: str, *, in_proportion: bool) -> int:
    """Bring marks to today's points, in proportion or else as they are where they still fit."""
    with book.writing():
        most, decisions = book.rules.possible[criterion], {}
        for key, each in on_old_scales(book).get(criterion, {}).items():
            number = each.number
            if in_proportion and number and each.out_of:
                number = round(number * most / each.out_of, 4 if key[0] == CLASS else 2)
            if key[0] == CLASS or each.items or (number or 0) <= most:
                decisions[key] = each._replace(number=number, out_of=most)
        book.decide(who, decisions)
    return sum(student != CLASS for student, _ in decisions)


def grouped(book: Gradebook, student: str | None = None) -> dict[str, list[Change]]:
    """The changes by action, the latest action first. With a `student`, only those about them."""
    actions: dict[str, list[Change]] = defaultdict(list)
    for change in book.changes:
        if student is None or student == change.student:
            actions[change.action].append(change)
    return dict(sorted(actions.items(), key=lambda each: -each[1][-1].id))


def net(changes: Iterable[Change]) -> list[Change]:
    """One change for each decision, from its first value to its last."""
    merged: dict[Key, Change] = {}
    for change in changes:
        earlier = merged.get(key := (change.student, change.topic))
        if earlier and earlier.value == change.before:  # and not someone else's value in between
            change = change._replace(before=earlier.before)
        merged[key] = change
    return list(merged.values())


def undoable(book: Gradebook, changes: list[Change]) -> list[Change]:
    """Those that have not been changed again since."""
    return [each for each in changes if book.decided(each.student, each.topic) == each.value]


def last_action(book: Gradebook, who: str) -> str:
    """Their latest that is no undo, and has not been undone."""
    undone = set()
    for change in reversed(book.changes):
        if change.action.startswith(UNDO):
            undone.add(change.action.removeprefix(UNDO))
        elif change.who == who and change.action not in undone:
            return change.action
    raise UserError("You have nothing to undo.")


def undo(book: Gradebook, who: str, action: str, student: str | None = None) -> list[Change]:
    """Returns the changes that were undone."""
    with book.writing():
        if not (changes := undoable(book, net(grouped(book, student).get(action, [])))):
            raise UserError("That has been changed again since. Undo the later change first.")
        decisions = {(each.student, each.topic): each.before for each in changes}
        book.decide(who, decisions, action=UNDO + action)
    return changes


def needs_marking(row: Row, criterion: str) -> bool:
    is_open = criterion in row.for_a_person and criterion in row.open
    return not row.overridden and (is_open or criterion in row.to_check)


def answers(book: Gradebook, criterion: str) -> list[Row]:
    """Those whom a person has marked on this criterion, or has to."""
    return [
        row
        for row in book.rows
        if criterion in row.for_a_person
        or (criterion in row.decisions and criterion in row.outcome.criteria)
    ]


def title_of(book: Gradebook, topic: str) -> str:
    kind, _, rest = topic[1:].partition(":")
    if topic.startswith(CLASH):
        return f"A clashing value for {title_of(book, rest.partition(':')[2])}"
    if topic.startswith((ITEM, FROM_ZERO)):
        what = "A rubric item of" if kind == "item" else "Counting up from zero in"
        return f"{what} {title_of(book, rest.partition(':')[0])}"
    if topic.startswith(DISMISSED):
        return "Dismissed"
    question = book.record.criteria.get(topic)
    return question.title if question else _TITLES.get(topic, topic)


def describe(book: Gradebook, topic: str, value: Decision, *, is_past: bool = False) -> str:
    """A decision in words. One that `is_past` gives no points for items, which may have changed."""
    if topic.startswith(CLASH):
        topic = topic.removeprefix(CLASH).partition(":")[2]
    if value in (BLANK, _CLEARED):
        return "the latest" if topic == ATTEMPT else "nothing"
    if topic.startswith(ITEM):
        return item_label(value)
    if topic == REMOVED or topic.startswith((FROM_ZERO, DISMISSED)):
        return value.text or "yes"
    number = book.rules.points(topic, value)
    if number is None or (is_past and value.items):
        words = []
    elif topic in (DAYS_LATE, EXTENSION):
        words = ["excused" if number == math.inf else counted(number, "day")]
    elif topic == ATTEMPT:
        words = [f"attempt {points(number)}"]
    else:
        words = [f"{points(number)} of {points(value.out_of or 0)}"]
    words += [item.text if is_past else item_label(item) for item in book.rules.items(topic, value)]
    words += [f"adjusted by {signed(value.number)}"] if value.items and value.number else []
    words += [f"“{value.text}”"] if value.text else []
    return ", ".join(words) or "deleted rubric items"
