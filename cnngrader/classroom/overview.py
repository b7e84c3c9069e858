"""The class at a glance, and the queue of what needs a person."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import NamedTuple, get_args

from cnngrader.classroom.gradebook import Gradebook
from cnngrader.classroom.grades import Concern, Kind, Row
from cnngrader.classroom.model import CLASS, DISMISSED, Pair, Question
from cnngrader.common.phrases import points
from cnngrader.submissions.names import digest

BANDS = 10
LESSONS_SHOWN = 8
LEADERS_SHOWN = 10
_URGENCY = {kind: at for at, kind in enumerate(get_args(Kind))}


@dataclass
class Tally:
    """How the class did on one criterion."""

    id: str
    question: Question
    statuses: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    earned: float = 0
    mistakes: list[str] = field(default_factory=list)  # what the grader told those who lost points

    @property
    def judged(self) -> int:
        return sum(self.statuses.values()) - self.statuses["ungraded"]

    @property
    def rate(self) -> float | None:
        """The share who passed. Full marks are too rare in a written answer, so its mean counts."""
        if not self.judged:
            return None
        if self.question.written and self.question.points:
            return self.earned / self.question.points / self.judged
        return self.statuses["passed"] / self.judged


class Lesson(NamedTuple):
    """Something to teach again."""

    title: str
    detail: str
    students: int
    tag: str  # one of `tags`


class Overview:
    def __init__(self, book: Gradebook) -> None:
        self.rows = rows = book.rows
        self.statuses = Counter(row.status for row in rows)
        self.rubric = _tallies(book, rows)
        # While written answers are unmarked, final scores would show only a few of the class.
        self.is_final = not any(row.open for row in rows if row.score is None)
        shares = _final_shares(rows) if self.is_final else _graders_shares(book, rows)
        bands = Counter(min(int(share * BANDS + 1e-9), BANDS - 1) for share in shares)
        self.bands = [bands[band] for band in range(BANDS)] if shares else []
        final = _final_shares(rows)
        self.averages = {"median": median(final), "mean": fmean(final)} if final else {}
        lessons = [*_findings(rows), *_mistakes(self.rubric), *_items(book, rows)]
        self.lessons = sorted(lessons, key=lambda each: -each.students)[:LESSONS_SHOWN]
        measured = [row for row in rows if row.outcome.accuracy is not None]
        self.leaders = sorted(measured, key=lambda row: -(row.outcome.accuracy or 0))[
            :LEADERS_SHOWN
        ]


def tags(row: Row) -> list[str]:
    """What the overview's links search for."""
    statuses = ((id, row.criterion_status(id)) for id in row.outcome.criteria)
    return [
        *(f"finding:{id};" for id in row.outcome.findings),
        *(f"lost:{id};" for id, status in statuses if status not in ("passed", "ungraded")),
        *(f"item:{number};" for id in row.given for number in row.decisions[id].items),
    ]


def _tallies(book: Gradebook, rows: list[Row]) -> list[Tally]:
    tallies = {id: Tally(id, question) for id, question in book.record.criteria.items()}
    for row in rows:
        for id, judged in row.outcome.criteria.items():
            if not (tally := tallies.get(id)):
                continue
            if id in row.given:
                tally.statuses[row.criterion_status(id)] += 1
                tally.earned += row.given[id]
            else:
                tally.statuses[judged.status] += 1
                if judged.status in ("failed", "partial"):
                    tally.mistakes.append(judged.message)
    return [*tallies.values()]


def _final_shares(rows: list[Row]) -> list[float]:
    return [row.score / row.max_score for row in rows if row.score is not None and row.max_score]


def _graders_shares(book: Gradebook, rows: list[Row]) -> list[float]:
    """Of the points that the grader could judge for each student."""
    possible, shares = book.rules.possible, []
    for row in rows:
        earned = most = 0.0
        for id, judged in row.outcome.criteria.items():
            if judged.status != "ungraded" and id in possible:
                earned, most = earned + judged.score, most + possible[id]
        shares += [earned / most] if most else []
    return shares


def _findings(rows: list[Row]) -> list[Lesson]:
    titles = defaultdict(list)
    for row in rows:
        for id, title in row.outcome.findings.items():
            titles[id].append(title)
    return [
        Lesson(Counter(seen).most_common(1)[0][0], "", len(seen), f"finding:{id};")
        for id, seen in sorted(titles.items())
    ]


def _mistakes(rubric: list[Tally]) -> list[Lesson]:
    lessons = []
    for tally in (each for each in rubric if each.mistakes):
        message, count = Counter(tally.mistakes).most_common(1)[0]
        detail = f"{count:,} were told: {message}" if count > 1 else ""
        lessons.append(
            Lesson(tally.question.title, detail, len(tally.mistakes), f"lost:{tally.id};")
        )
    return lessons


def item_uses(rows: list[Row], criterion: str) -> Counter[int]:
    return Counter([number for row in rows for number in row.decided(criterion).items])


def _items(book: Gradebook, rows: list[Row]) -> list[Lesson]:
    return [
        Lesson(item.text, book.record.criteria[id].title, uses[number], f"item:{number};")
        for id, scheme in book.rules.schemes.items()
        if scheme.items and (uses := item_uses(rows, id))
        for number, item in scheme.items.items()
        if (item.number or 0) < 0 and uses[number]
    ]


def queue(book: Gradebook) -> list[tuple[Row, Concern]]:
    """What blocks a grade comes before what only deserves a look."""
    found = [(row, concern) for row in book.rows for concern in row.concerns]
    return sorted(found, key=lambda each: _URGENCY[each[1].kind])


def pair_dismissal(book: Gradebook, pair: Pair) -> str:
    """It holds until either of the two hands in new work."""
    return DISMISSED + digest(repr([(id, book.row(id).work) for id in pair[1:]]), 16)


def open_pairs(book: Gradebook) -> list[Pair]:
    return [
        pair
        for pair in book.record.pairs
        if book.row(pair.first).in_class and book.row(pair.second).in_class
        if pair_dismissal(book, pair) not in book.decisions[CLASS]
    ]


class Regraded(NamedTuple):
    row: Row
    before: str
    after: str


def changed_since_export(book: Gradebook) -> list[Regraded]:
    changed = []
    for id, (score, most, _) in book.exported.items():
        row = book.row(id)
        if not row.in_class or (row.score, row.max_score) != (score, most):
            after: str = "removed" if not row.in_class else row.status
            if after == "graded":
                after = f"{points(row.earned)} of {points(row.max_score)}"
            changed.append(Regraded(row, f"{points(score)} of {points(most)}", after))
    return changed
