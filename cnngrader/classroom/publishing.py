"""Keeps the files that are made from the gradebook up to date: reports, grades.csv, index.html.

Each is written under a lock from a fresh reading, so that a grading and the app beside it never
put an older grade over a newer one.
"""

import base64
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from markupsafe import Markup

from cnngrader.classroom.gradebook import Gradebook
from cnngrader.classroom.grades import Row
from cnngrader.classroom.model import CLASS
from cnngrader.classroom.overview import Overview, open_pairs, queue, tags
from cnngrader.classroom.sheets import as_text, figure, to_csv
from cnngrader.common.files import write_atomically
from cnngrader.pipeline import publish
from cnngrader.reports.html import render_page

TEMPLATES = Path(__file__).with_name("templates")


def publish_all(book: Gradebook) -> None:
    for id in book.unpublished():
        if id != CLASS:
            publish_report(book, id)
    publish_summaries(book)


def publish_report(book: Gradebook, id: str, *, wait: float = -1) -> None:
    """Raises `TimeoutError` if another writer keeps the lock for more than `wait` seconds."""
    with _behind(book, id, "reports.lock", wait) as is_behind:
        row = book.row(id)
        # A report that exists must follow too, as when a missing student's total is cleared.
        if is_behind and row.in_class and (has_report(row) or (book.folder.path / id).exists()):
            publish(row.applied_to(book.result(row)), book.folder.path)


def publish_summaries(book: Gradebook) -> None:
    with _behind(book, CLASS, "summaries.lock") as is_behind:
        if is_behind:
            write_atomically(book.folder.grades, grades_csv(book))
            write_atomically(book.folder.index, _index(book))


@contextmanager
def _behind(book: Gradebook, id: str, lock: str, wait: float = -1) -> Iterator[bool]:
    with book.folder.lock(lock).acquire(wait, poll_interval=0.002):
        with book.reading():
            ticket = book.ticket(id)
            yield ticket is not None
        if ticket is not None:
            book.published(ticket)


def has_report(row: Row) -> bool:
    return bool(row.attempt or row.overridden)


def grades_csv(book: Gradebook) -> str:
    own = ["id", "name", "status", "score", "max_score", "late", "late_penalty", "accuracy"]
    criteria = book.record.criteria
    titles = [f"{id} points" if id in [*own, "message"] else id for id in criteria]
    lines = [
        [
            as_text(row.id),
            as_text(row.name),
            row.status,
            figure(row.score),
            figure(row.max_score),
            "yes" if row.late else "",
            figure(row.late_penalty or None),
            "" if row.outcome.accuracy is None else f"{row.outcome.accuracy:.4f}",
            *(figure(row.points(id)) for id in criteria),
            as_text(" ".join(filter(None, [row.message, *row.review]))),
        ]
        for row in book.rows
    ]
    return to_csv([[*own, *titles, "message"], *lines])


def _index(book: Gradebook) -> str:
    script = (TEMPLATES / "table.js").read_text("utf-8")
    return render_page(
        TEMPLATES / "index.html",
        book=book,
        overview=Overview(book),
        pairs=open_pairs(book),
        queue=queue(book),
        tags=tags,
        has_report=has_report,
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
