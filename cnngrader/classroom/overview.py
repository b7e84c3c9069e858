"""index.html: the class at a glance, and the queue of what needs a person."""

import base64
import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median

from markupsafe import Markup

from cnngrader.classroom.graded import GradedClass, Mark, Row
from cnngrader.classroom.history import NO_WORK
from cnngrader.classroom.manual import TOTAL
from cnngrader.reports.html import render_page

BANDS = 10
FINDINGS_SHOWN = 10
LEADERS_SHOWN = 10
PAIRS_SHOWN = 200
TEMPLATES = Path(__file__).with_name("templates")
SCRIPTS = ["table.js", "scores-file.js", "marking.js"]


@dataclass(frozen=True)
class Tally:
    """How the class did on one criterion."""

    id: str
    title: str
    points: float
    statuses: Counter[str]
    to_mark: list[tuple[Row, Mark]]

    @property
    def judged(self) -> int:
        return self.statuses.total() - self.statuses["ungraded"]

    @property
    def mean_mark(self) -> float | None:
        """For a written answer, whose full marks are too rare for a pass rate to say much."""
        written = [mark for _, mark in self.to_mark if mark.written_answer is not None]
        marked = [mark.score for mark in written if mark.by_hand]
        return mean(marked) / self.points if marked and self.points else None


def render_overview(record: GradedClass) -> str:
    rows = record.rows
    shares = [row.score / row.max_score for row in rows if row.score is not None and row.max_score]
    bands = Counter(min(int(share * BANDS + 1e-9), BANDS - 1) for share in shares)
    undecided_first = sorted(rows, key=lambda row: (not row.trouble, row.score is not None))
    measured = [row for row in rows if row.accuracy is not None]
    script = "\n".join((TEMPLATES / n).read_text("utf-8") for n in SCRIPTS)
    return render_page(
        TEMPLATES / "overview.html",
        record=record,
        rows={row.id: row for row in rows},
        statuses=Counter(row.status for row in rows),
        averages={"median": median(shares), "mean": mean(shares)} if shares else {},
        bands=[bands[band] for band in range(BANDS)],
        rubric=[_tally(id, *details, rows) for id, details in record.criteria.items()],
        totals=_totals(record),
        findings=_findings(rows)[:FINDINGS_SHOWN],
        leaders=sorted(measured, key=lambda row: -(row.accuracy or 0))[:LEADERS_SHOWN],
        attention=[(row, notes) for row in undecided_first if (notes := _notes(row))],
        pairs=record.pairs[:PAIRS_SHOWN],
        pair_count=len(record.pairs),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _tally(id: str, title: str, points: float, rows: list[Row]) -> Tally:
    marks = [(row, row.marks[id]) for row in rows if id in row.marks]
    to_mark = [
        (row, mark)
        for row, mark in marks
        if not row.overridden
        and (mark.reason in ("manual", "review") or mark.written_answer is not None)
    ]
    to_mark.sort(key=lambda each: each[1].by_hand)
    return Tally(id, title, points, Counter(mark.status for _, mark in marks), to_mark)


def _totals(record: GradedClass) -> Tally:
    """Work that is missing or unreadable has no criteria, so it is given a total."""
    possible = sum(points for _, points in record.criteria.values())
    to_mark = [
        (
            row,
            Mark(
                status="ungraded",
                score=row.score or 0,
                by_hand=row.overridden,
                question=row.message,
            ),
        )
        for row in record.rows
        if row.history.work == NO_WORK
    ]
    return Tally(TOTAL, "A total for missing or unreadable work", possible, Counter(), to_mark)


def _findings(rows: list[Row]) -> list[tuple[str, str, int]]:
    titles: dict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        for id, title in row.findings.items():
            titles[id][title] += 1
    found = [(id, seen.most_common(1)[0][0], seen.total()) for id, seen in titles.items()]
    return sorted(found, key=lambda each: (-each[2], each[0]))


def _notes(row: Row) -> list[str]:
    """What to look at, besides the criteria that wait for points."""
    undecided = row.trouble or row.status in ("unreadable", "missing")
    return [row.message] * undecided + row.review
