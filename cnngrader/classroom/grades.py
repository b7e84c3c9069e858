"""A student's grade: the grader's outcome with people's decisions applied.

`Row` is the only place where a grade is added up. Pages, reports and exports all read it.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from cnngrader.classroom.model import (
    ATTEMPT,
    BLANK,
    CLASH,
    COMMENT,
    DAYS_LATE,
    DISMISSED,
    EXTENSION,
    FROM_ZERO,
    ITEM,
    MISSING,
    REMOVED,
    TOTAL,
    UNREADABLE,
    Attempt,
    ClassRecord,
    Decision,
    Outcome,
    Student,
)
from cnngrader.common.phrases import counted, points, some_of
from cnngrader.grading.score import with_criteria
from cnngrader.records.result import CriterionResult, Result, Status
from cnngrader.submissions.names import digest

# For the student.
NO_SUBMISSION = "No submission was found."
HOW_LATE = "This is marked as late. It becomes a grade once your instructor has said by how long."
LOOK_AGAIN = "This becomes a grade once your instructor has looked at it again."
# For the instructor.
CHANGED = "The work has changed since you gave it points"
STRANGER = "Nobody on the roster could be tied to this submission."
OUTDATED = "It has not been graded by today's rubric. Grade again, with this work among the paths."

Kind = Literal[
    "clash", "trouble", "criterion", "unreadable", "set aside", "late", "flag", "missing"
]
_NOTHING = Outcome(message=NO_SUBMISSION)


@dataclass
class Scheme:
    """The rubric items of one criterion, and what they are added to."""

    items: dict[int, Decision] = field(default_factory=dict)
    from_zero: bool = False


class Rules:
    """All that a grade depends on, besides the student's own work and marks."""

    def __init__(self, record: ClassRecord, decisions: Mapping[str, Decision]) -> None:
        self.record, self.possible = record, record.possible
        self.schemes = {id: Scheme(from_zero=FROM_ZERO + id in decisions) for id in self.possible}
        items = (topic.removeprefix(ITEM) for topic in decisions if topic.startswith(ITEM))
        for id, number in sorted((id, int(n)) for id, n in (each.split(":") for each in items)):
            if id in self.schemes:
                self.schemes[id].items[number] = decisions[f"{ITEM}{id}:{number}"]

    def items(self, topic: str, decision: Decision) -> list[Decision]:
        """Those of the decision's items that have not been deleted."""
        known = self.schemes[topic].items if topic in self.schemes else {}
        return [known[number] for number in decision.items if number in known]

    def points(self, topic: str, decision: Decision) -> float | None:
        if not decision.items:
            return decision.number
        if not (items := self.items(topic, decision)):
            return None
        most = decision.out_of or 0
        total = (0 if self.schemes[topic].from_zero else most) + (decision.number or 0)
        return round(min(max(total + sum([each.number or 0 for each in items]), 0), most), 2)

    def old_scale(self, topic: str, decision: Decision) -> float | None:
        """The points that it was given out of, if those have changed. Zero suits any scale."""
        if decision.number or decision.items:
            for each in (decision, *self.items(topic, decision)):
                if each.out_of != self.possible[topic]:
                    return each.out_of
        return None


class Concern(NamedTuple):
    """Something that needs a person."""

    kind: Kind
    text: str
    topic: str = ""  # the decision that settles it
    cell: int | None = None
    dismissal: str = ""  # the topic that dismisses it, if that is allowed


class Row:
    def __init__(self, student: Student, decisions: Mapping[str, Decision], rules: Rules) -> None:
        self.student, self.decisions, self.rules = student, decisions, rules
        self.id, self.name = student.id, student.name
        self.attempt = counting_attempt(student, decisions.get(ATTEMPT, BLANK))
        self.work = self.attempt.work if self.attempt else MISSING
        self.outcome = self.attempt.outcome if self.attempt else _NOTHING
        self.in_class = student.listed and REMOVED not in decisions
        self.given: dict[str, float] = {}  # the points from people that count, TOTAL included
        self.set_aside: dict[str, str] = {}  # those that do not, each with the reason
        self.to_check: list[str] = []  # those that were given for other work, and still count
        self.concerns: list[Concern] = []
        self.remarks: list[str] = []  # for the student, after any comments
        self.held = ""  # why a grade whose criteria are all judged is not final
        self.late_penalty = 0.0
        self._take_marks()
        self.overridden = TOTAL in self.given
        self.open: list[str] = []  # the criteria that have no points yet
        self.for_a_person: list[str] = []  # those that the grader leaves to one
        earned = 0.0
        for id, judged in self.outcome.criteria.items():
            earned += self.given.get(id, judged.score)
            if judged.status == "ungraded":
                if id not in self.given:
                    self.open.append(id)
                if judged.reason in ("manual", "review"):
                    self.for_a_person.append(id)
        self.earned, self.max_score = round(earned, 2), rules.possible[TOTAL]
        self.days_late = self.decided(DAYS_LATE).number
        if self.days_late is None and self.attempt:
            self.days_late = self.attempt.days_late
        self.extension = self.decided(EXTENSION).number
        self.trouble = False  # it is incomplete through the grader's own fault
        self.status = self._settle()
        self.score = self.earned if self.status == "graded" else None
        self._add_notes()

    def decided(self, topic: str) -> Decision:
        return self.decisions.get(topic, BLANK)

    @property
    def so_far(self) -> float | None:
        return self.earned if self.status == "incomplete" and self.outcome.criteria else None

    @property
    def late(self) -> bool | None:
        """None where nothing says."""
        if self.days_late is None:
            return (self.attempt and self.attempt.entry.late) or None
        return self.days_late > 0

    @property
    def is_latest(self) -> bool:
        return not self.attempt or self.attempt.number == len(self.student.attempts)

    @property
    def has_marks_for_other_work(self) -> bool:
        is_total = any(each.kind == "set aside" and each.topic == TOTAL for each in self.concerns)
        return bool(self.to_check) or (is_total and self.decided(TOTAL).work != self.work)

    @property
    def labels(self) -> list[str]:
        """Each way in which a person, or lateness, has a hand in the grade."""
        labels = [] if self.in_class else ["removed"]
        if self.overridden:
            labels.append("total set by hand")
        if any(map(self.is_override, self.given)):
            labels.append("override")
        if self.late:
            late = f"{counted(self.days_late, 'day')} late" if self.days_late else "late"
            labels.append(late + f": {signed(-self.late_penalty)}" * bool(self.late_penalty))
        elif DAYS_LATE in self.decisions:
            labels.append("on time by hand")
        if (days := self.extension) is not None:
            labels.append(f"extension: {'excused' if days == math.inf else counted(days, 'day')}")
        if self.attempt and len(self.student.attempts) > 1:
            labels.append(f"attempt {self.attempt.number} of {len(self.student.attempts)}")
        return labels

    def is_override(self, id: str) -> bool:
        judged = self.outcome.criteria.get(id)
        return bool(id in self.given and judged and judged.status != "ungraded")

    @property
    def review(self) -> list[str]:
        """The concerns that the row's status and message do not already tell."""
        told = ("criterion", "trouble", "unreadable", "missing")
        return [each.text for each in self.concerns if each.kind not in told]

    @property
    def message(self) -> str:
        """Why there is no grade."""
        if self.status == "graded":
            return ""
        judged = [self.outcome.criteria[id] for id in self.open]
        judged.sort(key=lambda each: each.reason in ("quick", "manual"))
        if judged:
            return judged[0].message
        return self.held if self.outcome.criteria else self.outcome.message

    @property
    def why_open(self) -> str:
        """In a few words, for a row with no score."""
        reasons = {self.outcome.criteria[id].reason for id in self.open}
        if self.status != "incomplete":
            return self.status
        if self.trouble:
            return "the grader's trouble"
        if "quick" in reasons:
            return "cut short by --quick"
        if any(each.kind == "set aside" for each in self.concerns):
            return "points set aside"
        return "answers to mark" if reasons else "days late to give"

    def points(self, id: str) -> float | None:
        judged = self.outcome.criteria.get(id)
        return self.given.get(id, judged.score) if judged and id not in self.open else None

    def criterion_status(self, id: str) -> Status:
        if (given := self.given.get(id)) is None:
            return self.outcome.criteria[id].status
        return "passed" if given == self.rules.possible[id] else "partial" if given else "failed"

    def comment(self, topic: str) -> str:
        """The rubric items and the marker's own words. Points that are set aside hide theirs."""
        if topic in self.set_aside:
            return ""
        decision = self.decided(topic)
        items = [item_label(each) for each in self.rules.items(topic, decision)]
        return "\n".join(filter(None, [*items, decision.text]))

    def _take_marks(self) -> None:
        rules = self.rules
        for topic, decision in self.decisions.items():
            if topic[0] == ":":
                continue
            if topic != TOTAL and (
                topic not in rules.possible or topic not in self.outcome.criteria
            ):
                is_judged = self.outcome.criteria or self.work == UNREADABLE
                if is_judged and decision.has_value and TOTAL not in self.decisions:
                    self._flag(f"Your points for {topic} are not used: it has no such criterion.")
            elif (given := rules.points(topic, decision)) is not None:
                if reason := self._why_set_aside(topic, decision, given):
                    self.set_aside[topic] = reason
                    continue
                self.given[topic] = given
                if decision.work != self.work:
                    self.to_check.append(topic)

    def _why_set_aside(self, topic: str, decision: Decision, given: float) -> str:
        if topic == TOTAL and decision.work != self.work:
            if not given and decision.work in (MISSING, UNREADABLE):
                reason = "Work has arrived, so the total of 0 no longer counts."
                self._flag(reason, TOTAL)
                return reason
            reason = f"{CHANGED}, so your total is set aside."
        elif (was := self.rules.old_scale(topic, decision)) is not None:
            now = points(self.rules.possible[topic])
            reason = f"Your score for {topic} was out of {counted(was, 'point')}, and that is now "
            reason += f"{now}. It is set aside until you rescale or confirm it."
        else:
            return ""
        self.held = LOOK_AGAIN
        self.concerns.append(Concern("set aside", reason, topic))
        return reason

    def _settle(self) -> Literal["graded", "incomplete", "unreadable", "missing"]:
        outcome, concerns = self.outcome, self.concerns
        if self.overridden:
            self.earned = self.given[TOTAL]
            self.remarks.append(
                f"Your instructor set your total to {counted(self.earned, 'point')}."
            )
            return "graded"
        if not self.attempt or self.work == UNREADABLE:
            status: Literal["missing", "unreadable"] = "unreadable" if self.attempt else "missing"
            if not self.held:  # or else a total that is set aside is already in the queue
                concerns.append(Concern(status, outcome.message, TOTAL))
            return status
        if not outcome.criteria:
            self.trouble = True
            concerns.append(Concern("trouble", outcome.message))
            return "incomplete"
        self.max_score = outcome.max_score  # a mode may leave a criterion out
        if self.attempt.rubric != self.rules.record.rubric:
            self.held = LOOK_AGAIN
            concerns.append(Concern("set aside", OUTDATED))
        for id in self.open:
            judged = outcome.criteria[id]
            if judged.reason == "review":
                concerns.append(Concern("criterion", judged.message, id, judged.cell))
            elif judged.reason == "grader" and not self.trouble:
                self.trouble = True
                concerns.append(Concern("trouble", judged.message, cell=judged.cell))
        self._charge_lateness(self.attempt)
        return "incomplete" if self.open or self.held else "graded"

    def _charge_lateness(self, attempt: Attempt) -> None:
        days, extension, policy = self.days_late, self.extension or 0, self.rules.record.late
        charges = self.rules.record.charges_lateness
        given_for = self.decided(DAYS_LATE).work
        if charges and given_for not in ("", MISSING, self.work):
            self._flag("The days late were given for another attempt: check them.", DAYS_LATE)
        if not ((attempt.entry.late or attempt.seems_late) if days is None else days):
            if charges and days is None and attempt.after_the_class and extension != math.inf:
                text = "It came after the class was first graded, and counts as on time."
                self._flag(text, DAYS_LATE)
            return
        if extension >= (math.inf if days is None else days):
            self.remarks.append("Your extension covers your late hand-in, so nothing is taken off.")
            return
        if not charges:
            return
        # Only a flat penalty for work that the LMS itself calls late can do without the days.
        if days is None and (policy.percent_per_day or extension or not attempt.entry.late):
            self.held = self.held or HOW_LATE
            text = "Late by an unknown time. Give its days late."
            self.concerns.append(Concern("late", text, DAYS_LATE))
            return
        begun = math.ceil(round((days or 0) - extension, 6))
        percent = min(policy.max_percent, policy.percent + policy.percent_per_day * begun)
        penalty = round(self.max_score * percent / 100, 2)
        self.late_penalty = min(self.earned, penalty)
        self.earned = round(self.earned - self.late_penalty, 2)
        late = "late" if days is None else f"{counted(begun, 'day')} late"
        self.remarks.append(
            f"This was {late}{', after your extension' if extension else ''}. That costs "
            f"{points(percent)}% of the points possible, which is {counted(penalty, 'point')}."
        )

    def _add_notes(self) -> None:
        for note in self.outcome.notes:
            self._flag(note.text, cell=note.cell)
        if self.student.stranger:
            self._flag(STRANGER)
        for other in self.student.absorbed:
            self._flag(f"What you gave {other} while their work was missing does not count here.")
        for _, topic, _ in clashes(self.decisions):
            self.concerns.append(Concern("clash", "Two markers, or two tabs, disagree.", topic))
        if self.overridden:
            if not self.earned and any(each.score for each in self.outcome.criteria.values()):
                self._flag("Your total of 0 stands, though this work earned points.", TOTAL)
            return
        for id in self.to_check:
            text = f"{CHANGED} for {id}. They still count: check them."
            self.concerns.append(Concern("flag", text, id))
        # Nothing says what a blocked criterion would have earned, so a person must.
        judged = self.outcome.criteria
        blocked = [item for item in judged.items() if item[1].status == "blocked"]
        for id, given in self.given.items() if blocked else ():
            error = judged[id].error if id in judged else None
            held_up = [
                at
                for at, each in blocked
                if (each.error == error if error else each.blocked_by == id)
                if at not in self.given
            ]
            if given and held_up:
                cause = "the same error" if error else "it"
                text = f"You gave points for {id}, but what {cause} blocked still has 0: "
                self._flag(f"{text}{some_of(held_up)}.", held_up[0])

    def _flag(self, text: str, topic: str = "", cell: int | None = None) -> None:
        """A dismissal holds for one piece of work, so new work raises the flag again."""
        dismissal = DISMISSED + digest(self.work + text, 16)
        if dismissal not in self.decisions:
            self.concerns.append(Concern("flag", text, topic, cell, dismissal))

    def applied_to(self, result: Result) -> Result:
        """The result of the attempt that counts, as the student's report tells it."""
        if result.criteria:
            result = with_criteria(result, [self._marked(each) for each in result.criteria])
        remarks = [*filter(None, map(self.comment, (COMMENT, TOTAL))), *self.remarks]
        result = result.model_copy(
            update={
                "id": self.id,
                "status": "unreadable" if self.status == "missing" else self.status,
                "score": self.earned,
                "max_score": self.max_score,
                "message": result.message or self.held,
                "remarks": remarks,
                "review": self.review,
                "late_penalty": self.late_penalty,
                "overridden": self.overridden,
            }
        )
        if self.overridden:  # it is shown whole, so there are no hidden points to take out of it
            result.message = "" if result.criteria else result.message
            result.criteria = [each for each in result.criteria if not each.hidden]
        return result

    def _marked(self, criterion: CriterionResult) -> CriterionResult:
        criterion = criterion.model_copy(update={"comment": self.comment(criterion.id)})
        if (given := self.given.get(criterion.id)) is None:
            return criterion
        if criterion.status == "ungraded":
            criterion.message, criterion.next_step = "Marked by your instructor.", ""
        elif given != criterion.score:
            criterion.message = (
                f"Your instructor changed this from {points(criterion.score)} to "
                f"{counted(given, 'point')}. The grader had said: {criterion.message}"
            )
        criterion.score, criterion.reason, criterion.blocked_by = given, None, None
        criterion.status, criterion.error = self.criterion_status(criterion.id), None
        if criterion.status == "passed":
            criterion.next_step = ""
        return criterion


def counting_attempt(student: Student, choice: Decision) -> Attempt | None:
    """The latest, unless a person has chosen another since that came."""
    attempts = student.attempts
    if choice.number and choice.out_of == len(attempts):
        return attempts[int(choice.number) - 1]
    return attempts[-1] if attempts else None


def clashes(decisions: Mapping[str, Decision]) -> Iterator[tuple[str, str, Decision]]:
    """Each unsettled clash: its own topic, the topic that it contests, and its value."""
    for topic, decision in decisions.items():
        if topic.startswith(CLASH):
            yield topic, topic.removeprefix(CLASH).partition(":")[2], decision


def signed(value: float) -> str:
    return f"{'-' if value < 0 else '+' if value else ''}{points(abs(value))}"


def item_label(item: Decision) -> str:
    return f"{item.text} ({signed(item.number)})" if item.number else item.text
