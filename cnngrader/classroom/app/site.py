"""What the requests share: the folders, who is marking what, and how students are named."""

import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

from flask import abort, current_app, get_flashed_messages, request, session, url_for

from cnngrader.classroom import grades, marking, model
from cnngrader.classroom.course import Course
from cnngrader.classroom.gradebook import Gradebook
from cnngrader.classroom.grades import Row
from cnngrader.classroom.publishing import TEMPLATES as CLASS_TEMPLATES
from cnngrader.classroom.work import WorkStore
from cnngrader.reports import notebook
from cnngrader.reports.html import render_page
from cnngrader.submissions.names import digest, stem

TEMPLATES = Path(__file__).with_name("templates")
HOLD_SECONDS = 150  # a hidden tab's timers run only once a minute


class Hold(NamedTuple):
    session: str
    name: str
    until: float


class Desk:
    """One folder. Addresses name a student by a handle, which gives nothing away."""

    def __init__(self, book: Gradebook) -> None:
        self.book, self.work = book, WorkStore(book.folder.work)
        # Not its place among the folders, which would let an old tab save into another one.
        self.slug = digest(f"{book.facts['salt']}{book.folder.path.resolve()}", 8)
        self._handles: dict[str, str] = {}
        self._holds: dict[str, dict[str, Hold]] = {}  # by criterion and student

    def handle(self, id: str) -> str:
        if id not in self._handles:
            self._handles[id] = digest(self.book.facts["salt"] + id, 12)
        return self._handles[id]

    def row(self, handle: str) -> Row:
        id = next((id for id in self.book.students if self.handle(id) == handle), None)
        return self.book.row(id) if id else abort(404)

    def holders(self, criterion: str) -> dict[str, str]:
        """The answers that other markers have open, each with the marker's name."""
        holds, now = self._holds.get(criterion, {}), time.monotonic()
        return {
            id: h.name for id, h in holds.items() if h.session != session["id"] and h.until > now
        }

    def hold(self, criterion: str, student: str) -> None:
        if student not in self.holders(criterion):
            hold = Hold(session["id"], session["name"], time.monotonic() + HOLD_SECONDS)
            self._holds.setdefault(criterion, {})[student] = hold

    def release(self, criterion: str) -> None:
        holds = self._holds.get(criterion, {})
        self._holds[criterion] = {id: h for id, h in holds.items() if h.session != session["id"]}


class Site:
    def __init__(self, course: Course) -> None:
        self.course = course
        self.desks = {desk.slug: desk for desk in map(Desk, course.books)}
        self.lock, self.last_request = threading.Lock(), 0.0
        self.problem = ""  # why a report could not be written

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Requests take turns, since they share each gradebook's connection and mirror."""
        with self.lock:
            yield
            self.last_request = time.monotonic()


class Page[T](NamedTuple):
    items: Sequence[T]
    start: int
    total: int
    previous: str  # addresses, or empty
    next: str


def paged[T](items: Sequence[T], size: int) -> Page[T]:
    last = max(len(items) - 1, 0) // size
    number = min(max(request.args.get("page", 1, int) - 1, 0), last)
    before = same_page(page=number) if number else ""
    after = same_page(page=number + 2) if number < last else ""
    return Page(items[number * size :][:size], number * size, len(items), before, after)


def same_page(**changes: object) -> str:
    return f"{request.path}?{urlencode({**request.args, 'page': 1, **changes})}"


class View:
    """One request's sight of the site. Templates know it as `view`."""

    def __init__(self, slug: str | None = None) -> None:
        self.site: Site = current_app.extensions["site"]
        self.marker, self.anonymous = session.get("name", ""), session.get("anonymous", False)
        self.slug = slug
        if slug:
            self.desk = self.site.desks.get(slug) or abort(404)
            self.book = self.desk.book
            self.book.refresh()

    def render(self, template: str, **context: object) -> str:
        return self.fragment(template, notices=get_flashed_messages(True), **context)

    def fragment(self, template: str, **context: object) -> str:
        modules = {"model": model, "grades": grades, "marking": marking, "notebook": notebook}
        return render_page(
            TEMPLATES / template,
            [CLASS_TEMPLATES],
            view=self,
            request=request,
            url_for=url_for,
            same_page=same_page,
            **modules,
            **context,
        )

    def url(self, endpoint: str, row: Row | None = None, **values: Any) -> str:
        if row:
            values["handle"] = self.desk.handle(row.id)
        return url_for(
            endpoint if "." in endpoint else f"pages.{endpoint}", slug=self.slug, **values
        )

    def name(self, row: Row) -> str:
        return f"Student {self.desk.handle(row.id)[:6]}" if self.anonymous else row.name

    def veil(self, row: Row, text: str) -> str:
        """In anonymous mode, a message must not name the student or their files."""
        if not self.anonymous:
            return text
        names = {row.id, row.name, *row.student.absorbed}
        for attempt in row.student.attempts:
            files = (*attempt.entry.original_names, attempt.entry.path.name, attempt.file_name)
            names |= {*files, *map(stem, files), attempt.entry.name}
        longest_first = sorted(filter(None, names), key=len, reverse=True)
        pattern = rf"(?<![^\W_])({'|'.join(map(re.escape, longest_first))})(?![^\W_])"
        return re.sub(pattern, "\N{HORIZONTAL ELLIPSIS}", text)

    def in_order(self, rows: list[Row]) -> list[Row]:
        """The order of the ids would give an anonymous student's place in the alphabet away."""
        return sorted(rows, key=lambda row: self.desk.handle(row.id)) if self.anonymous else rows

    def progress(self, criterion: str) -> tuple[int, int]:
        """How many answers are marked, and how many there are."""
        rows = marking.answers(self.book, criterion)
        return sum([not marking.needs_marking(row, criterion) for row in rows]), len(rows)

    @cached_property
    def questions(self) -> dict[str, tuple[int, int]]:
        """The progress of each criterion that people mark."""
        ids = {id for row in self.book.rows for id in row.for_a_person}
        return {id: self.progress(id) for id in self.book.record.criteria if id in ids}

    def state(self, row: Row, criterion: str = "") -> str:
        """Changes whenever a page about this student, or this answer of theirs, is out of date."""
        own = {
            topic: decision
            for topic, decision in row.decisions.items()
            if not criterion or criterion in (topic, topic.rpartition(":")[2])
        }
        return digest(
            repr([row.work, row.rules.possible, row.rules.schemes.get(criterion), own]), 16
        )

    @staticmethod
    def time(at: float) -> str:
        moment = datetime.fromtimestamp(at)
        return f"{moment.day} {moment:%b %Y, %H:%M}"
