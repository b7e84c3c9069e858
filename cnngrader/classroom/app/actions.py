"""Everything that changes something. A reply is sent only once the change is on the disk."""

import os
import re
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from flask import Blueprint, abort, flash, redirect, request, session, url_for
from werkzeug import Response
from werkzeug.utils import secure_filename

from cnngrader.classroom import manual, marking
from cnngrader.classroom.app.pages import render_export
from cnngrader.classroom.app.site import View
from cnngrader.classroom.course import Course
from cnngrader.classroom.export import export
from cnngrader.classroom.grades import Row
from cnngrader.classroom.model import (
    BLANK,
    CLASS,
    COMMENT,
    DAYS_LATE,
    DISMISSED,
    EXTENSION,
    FROM_ZERO,
    ITEM,
    REMOVED,
    Decision,
)
from cnngrader.classroom.publishing import publish_report
from cnngrader.classroom.sheets import number
from cnngrader.common.errors import UserError
from cnngrader.common.phrases import counted, points
from cnngrader.common.text import one_line, printable

actions = Blueprint("actions", __name__)
MINUS = "-\N{MINUS SIGN}"
MAX_NAME = 60
MAX_ITEM = 500
MAX_COMMENT = 20_000
MAX_DAYS = 10_000
MAX_NOTICE = 1_500  # it travels in the cookie
REPORT_WAIT = 0.02  # seconds, after which the publisher's thread writes the report instead
Reply = Response | dict[str, object] | tuple[dict[str, object], int]


@actions.errorhandler(UserError)
@actions.errorhandler(OSError)
def _refused(error: Exception) -> Reply:
    if _is_from_script():
        return {"error": str(error)}, 422
    flash(str(error)[:MAX_NOTICE], "problem")
    return _back()


def _is_from_script() -> bool:
    return "sequence" in request.form


def _back() -> Response:
    page = urlsplit(request.referrer or "")
    is_ours = page.netloc == request.host and page.path != request.path
    return redirect(page.geturl() if is_ours else url_for("pages.home"), 303)


def _student(view: View) -> str:
    handle = request.form.get("student")
    return view.desk.row(handle).id if handle else CLASS


def _publish(view: View, student: str) -> None:
    with suppress(OSError, UserError):  # the mark is saved, and the publisher tries again
        if student != CLASS:
            publish_report(view.book, student, wait=REPORT_WAIT)


@actions.post("/marker")
def name_marker() -> Response:
    if not (name := one_line(request.form["name"])[:MAX_NAME]):
        raise UserError("Give the name that your marks should carry.")
    if name == manual.AUTHOR:
        raise UserError("That name is kept for what comes from that file.")
    session.update(name=name, anonymous="anonymous" in request.form)
    return redirect(url_for("pages.home"), 303)


@actions.post("/anonymous")
def set_anonymous() -> Response:
    session["anonymous"] = request.form["on"] == "yes"
    return _back()


@actions.post("/<slug>/save")
def save(slug: str) -> Reply:
    view = View(slug)
    row, topic = view.desk.row(request.form["student"]), request.form["topic"]
    key, confirm = (row.id, topic), "confirm" in request.form
    try:
        decision = _decision(view, row, topic)
    except ValueError as error:
        raise UserError(f"{str(error)[0].upper()}{str(error)[1:]}.") from None
    criterion = request.form.get("criterion", "")
    # Whether the page showed all that there was to see, before this change of its own.
    is_current = request.form.get("state") == view.state(row, criterion)
    stands = marking.save(view.book, key, decision, _sender(view), confirm=confirm)
    _publish(view, row.id)
    if not _is_from_script():
        return _back()
    row = view.book.row(row.id)
    return {
        "seen": marking.version(view.book, key) if stands else None,
        "state": view.state(row, criterion),
        "is_current": is_current,
        "parts": view.fragment(
            "parts.html",
            row=row,
            topic=topic,
            criterion=criterion,
            scope=request.form.get("scope", ""),
        ),
    }


def _sender(view: View) -> marking.Sender:
    form = request.form
    page = form.get("page") or secrets.token_hex(8)
    if not re.fullmatch(r"[0-9a-z]{1,40}", page):
        abort(400)
    seen, sequence, edit = (form.get(name, 0, int) for name in ("seen", "sequence", "edit"))
    return marking.Sender(view.marker, seen, page, sequence, edit)


def _shown_scale() -> float | None:
    most = request.form.get("out_of", type=float)
    return most if most is None or 0 <= most < 1e9 else abort(400)


def _decision(view: View, row: Row, topic: str) -> Decision:
    """For the work and the scale that the page showed, even if a grading has changed them since."""
    form = request.form
    text, typed = printable(form.get("text", "")).strip(), form.get("number", "").strip()
    if len(text) > MAX_COMMENT:
        raise ValueError(f"a comment can have {MAX_COMMENT:,} characters")
    if topic == COMMENT:
        return Decision(text=text)
    if topic in (DAYS_LATE, EXTENSION):
        days = manual.days(typed, topic) if typed else None
        if MAX_DAYS < (days or 0) < float("inf"):
            raise ValueError(f"{typed} is too many days")
        return Decision(days, work=form["work"])
    if topic not in row.rules.possible or (most := _shown_scale()) is None:
        raise ValueError("the rubric no longer has this criterion")
    items = tuple(sorted({*form.getlist("item", int)}))
    if not {*items} <= row.rules.schemes[topic].items.keys():
        raise ValueError("one of those rubric items has been deleted. Reload the page")
    typed = form.get("adjustment", "").strip() if items else typed
    value = round(_signed(typed) if items else number(typed, small=True), 2) if typed else None
    # Points that are set aside may exceed today's most, and their comment can still be edited.
    present = row.decided(topic)
    is_unchanged = "confirm" not in form and (value, items) == (present.number, present.items)
    if abs(value or 0) > most and not is_unchanged:
        raise ValueError(f"{typed} is more than the {counted(most, 'point')} possible")
    return Decision(value, text, items, most, form["work"])


def _signed(text: str) -> float:
    rest = text.lstrip(MINUS)
    return number(rest, small=True) * (1 if rest == text else -1)


@actions.post("/<slug>/pulse")
def pulse(slug: str) -> Reply:
    """An open page keeps its hold on an answer, and learns whether it is out of date."""
    view = View(slug)
    row, criterion = view.desk.row(request.form["student"]), request.form.get("criterion", "")
    if criterion in view.book.record.criteria:
        view.desk.hold(criterion, row.id)
    return {"state": view.state(row, criterion)}


@actions.post("/<slug>/settle")
def settle(slug: str) -> Response:
    view, form = View(slug), request.form
    student, take = _student(view), form["keep"] == "clash"
    marking.settle(
        view.book, view.marker, (student, form["clash"]), take=take, seen=form.get("seen", 0, int)
    )
    _publish(view, student)
    return _back()


@actions.post("/<slug>/item/<criterion>")
def item(slug: str, criterion: str) -> Response:
    """Add, change or delete a rubric item."""
    view, form = View(slug), request.form
    if criterion not in view.book.record.criteria or (most := _shown_scale()) is None:
        abort(404)
    new, id, takes_off = BLANK, form.get("id", type=int), True
    if "delete" not in form:
        try:
            size = round(abs(_signed(form["size"].strip())), 4)
        except ValueError as error:
            raise UserError(f"The item's points: {error}.") from None
        if size > most or not (text := one_line(form["text"])[:MAX_ITEM]):
            raise UserError(f"An item needs words, and at most {points(most)} points.")
        sign = form["size"].strip()[:1]  # if one is typed, it overrides the menu
        takes_off = sign in MINUS or (form["effect"] == "take" and sign != "+")
        new = Decision(-size if takes_off and size else size, text, out_of=most)
    if id is None:
        marking.add_item(view.book, view.marker, criterion, new, gives=not takes_off)
    elif view.book.last_change(*(key := (CLASS, f"{ITEM}{criterion}:{id}"))):
        marking.save(view.book, key, new, _sender(view), confirm=True)
    return _back()


@actions.post("/<slug>/switch")
def switch(slug: str) -> Response:
    """Anything that is only on or off: a dismissal, a removal, or counting up from zero."""
    view, form = View(slug), request.form
    student, topic, book = _student(view), form["topic"], view.book
    if not (topic == REMOVED or topic.startswith((DISMISSED, FROM_ZERO))):
        abort(400)
    keys, reason = [(student, topic)], ""
    with book.writing():
        for each in book.row(student).concerns if student != CLASS else ():
            reason = each.text if each.dismissal == topic else reason
        if reason and "all" in form:
            keys = [(r.id, c.dismissal) for r in book.rows for c in r.concerns if c.text == reason]
        if student == CLASS and topic.startswith(DISMISSED):
            reason = "a similar pair"
        value = Decision(1, reason) if form["on"] == "yes" else BLANK
        book.decide(view.marker, dict.fromkeys(keys, value))
    _publish(view, student)
    return _back()


@actions.post("/<slug>/zero-missing")
def zero_missing(slug: str) -> Response:
    view = View(slug)
    flash(f"Gave 0 to {counted(marking.zero_missing(view.book, view.marker), 'student')}.")
    return _back()


@actions.post("/<slug>/attempt")
def attempt(slug: str) -> Response:
    view = View(slug)
    row = view.desk.row(request.form["student"])
    marking.choose_attempt(view.book, view.marker, row.id, request.form.get("number", 0, int))
    _publish(view, row.id)
    return _back()


@actions.post("/<slug>/rescale/<criterion>")
def rescale(slug: str, criterion: str) -> Response:
    view, in_proportion = View(slug), request.form["how"] == "proportion"
    if _shown_scale() != view.book.rules.possible.get(criterion, -1):
        raise UserError("Its points have changed again. Look at it once more.")
    count = marking.rescale(view.book, view.marker, criterion, in_proportion=in_proportion)
    flash(f"{'Rescaled' if in_proportion else 'Kept'} {counted(count, 'mark')}.")
    return _back()


@actions.post("/<slug>/undo")
def undo(slug: str) -> Response:
    """The action that is named, or else this marker's last, which is then shown."""
    view, name = View(slug), request.form.get("action")
    book = view.book
    action = name or marking.last_action(book, view.marker)
    first, *others = marking.undo(book, view.marker, action, _student(view) or None)
    _publish(view, first.student)
    what = marking.title_of(book, first.topic)
    now = marking.describe(book, first.topic, first.before)
    row = book.row(first.student) if first.student != CLASS else None
    if others:
        flash(f"Undid {counted(len(others) + 1, 'change')}.")
    else:
        flash(
            f"Undone. {what}{f' for {view.name(row)}' if row else ''} is back to: {now}"[
                :MAX_NOTICE
            ]
        )
    if name or others or not row:
        return _back()
    if first.topic in book.record.criteria:
        return redirect(view.url("mark", row, criterion=first.topic), 303)
    return redirect(view.url("student", row), 303)


@actions.post("/<slug>/take-manual")
def take_manual(slug: str) -> Response:
    flash(" ".join(manual.take_manual(View(slug).book))[:MAX_NOTICE] or "It holds nothing new.")
    return _back()


@actions.post("/export")
def run_export() -> str:
    desks, upload = View().site.desks, request.files.get("gradebook")
    slugs = [slug for slug in desks if slug in request.form.getlist("folder")]
    if not slugs:
        return render_export(error="Choose at least one assignment.")
    titles = [request.form.get(f"column-{slug}", "").strip() for slug in slugs]
    with tempfile.TemporaryDirectory() as scratch:
        path = None
        if upload and upload.filename:
            upload.save(
                path := Path(scratch, secure_filename(upload.filename)[-100:] or "gradebook")
            )
        try:
            written = export(Course([desks[slug].book for slug in slugs]), path, titles)
        except (UserError, OSError) as error:
            text = (
                str(error).replace(f"{scratch}{os.sep}", "").replace("--column", "the column's box")
            )
            return render_export(error=text)
    return render_export(written=written)
