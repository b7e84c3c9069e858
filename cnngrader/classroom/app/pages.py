"""The pages. None of them changes a mark."""

import io
import re
from collections import Counter
from collections.abc import Callable
from functools import partial

from flask import Blueprint, abort, redirect, request, send_file, url_for
from markupsafe import Markup
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from cnngrader.classroom import manual, marking
from cnngrader.classroom.app.site import View, paged
from cnngrader.classroom.course import Line
from cnngrader.classroom.grades import Row
from cnngrader.classroom.model import Attempt, Question
from cnngrader.classroom.overview import (
    Overview,
    changed_since_export,
    item_uses,
    open_pairs,
    pair_dismissal,
    queue,
    tags,
)
from cnngrader.classroom.publishing import grades_csv
from cnngrader.classroom.sheets import fold
from cnngrader.classroom.similarity import Similarity
from cnngrader.common.errors import UserError
from cnngrader.grading.score import for_student
from cnngrader.grading.topics.written import answer_under
from cnngrader.reports import confusion, curves
from cnngrader.reports.html import render_html
from cnngrader.reports.prose import prose_html

pages = Blueprint("pages", __name__)
ROWS_ON_A_PAGE = 100
CARDS_ON_A_PAGE = 25
_INERT = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'"
# Not SVG, which can hold a script.
_PICTURES = {
    "png": rb"\x89PNG",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8",
    "webp": rb"RIFF.{4}WEBP",
}


@pages.app_errorhandler(HTTPException)
def _refused(error: HTTPException) -> tuple[str, int]:
    text = "There is no such page, or no longer." if error.code == 404 else error.description
    return View().render("problem.html", text=text), error.code or 500


@pages.errorhandler(UserError)
@pages.errorhandler(OSError)
def _failed(error: Exception) -> tuple[str, int]:
    return View().render("problem.html", text=str(error)), 500


@pages.get("/style.css")
def style() -> Response:
    css = View().fragment("app.css", confusion=confusion)
    response = Response(css, mimetype="text/css", headers={"Cache-Control": "no-cache"})
    response.add_etag()
    return response.make_conditional(request)


@pages.get("/marker")
def marker() -> str:
    return View().render("marker.html")


@pages.get("/")
def home() -> str | Response:
    view = View()
    if len(view.site.desks) == 1:
        return redirect(url_for(".overview", slug=next(iter(view.site.desks))))
    views, lines = [View(slug) for slug in view.site.desks], view.site.course.lines()

    def name(line: Line) -> str:
        at, row = next((at, row) for at, row in enumerate(line.rows) if row)
        return views[at].name(row) if view.anonymous else line.person.name

    named = [(name(line), line) for line in lines]
    if words := fold(request.args.get("q", "")):
        named = [
            each
            for each in named
            if words in fold(each[0] + each[1].person.id * (not view.anonymous))
        ]
    named.sort(key=lambda each: each[0].casefold())
    return view.render("course.html", views=views, page=paged(named, ROWS_ON_A_PAGE))


@pages.get("/<slug>/")
def overview(slug: str) -> str:
    view = View(slug)
    return view.render("overview.html", overview=Overview(view.book), **_alerts(view))


def _alerts(view: View) -> dict[str, object]:
    book = view.book
    return {
        "pairs": open_pairs(book),
        "old_scales": marking.on_old_scales(book),
        "manual_changed": manual.has_changed(book),
        "regraded": changed_since_export(book),
    }


@pages.get("/<slug>/queue")
def waiting(slug: str) -> str:
    view = View(slug)
    concerns, kind = queue(view.book), request.args.get("kind")
    if view.anonymous:
        place = {
            kind: at for at, kind in enumerate(dict.fromkeys(each.kind for _, each in concerns))
        }
        concerns.sort(key=lambda each: (place[each[1].kind], view.desk.handle(each[0].id)))
    return view.render(
        "queue.html",
        kinds=Counter(concern.kind for _, concern in concerns),
        alike=Counter(concern.text for _, concern in concerns if concern.dismissal),
        page=paged([each for each in concerns if kind in (None, each[1].kind)], CARDS_ON_A_PAGE),
        **_alerts(view),
    )


def _question(view: View, criterion: str) -> Question:
    criteria: dict[str, Question] = view.book.record.criteria
    return criteria.get(criterion) or abort(404)


@pages.get("/<slug>/mark/")
def start_marking(slug: str) -> Response:
    view = View(slug)
    unfinished = [id for id, (marked, total) in view.questions.items() if marked < total]
    if criterion := next(iter([*unfinished, *view.questions]), None):
        return redirect(view.url("next_unmarked", criterion=criterion))
    return redirect(view.url("waiting"))


@pages.get("/<slug>/mark/<criterion>/")
def question(slug: str, criterion: str) -> str:
    view = View(slug)
    view.desk.release(criterion)
    rows = view.in_order(marking.answers(view.book, criterion))
    if item := request.args.get("item", type=int):
        rows = [row for row in rows if item in row.decided(criterion).items]
    return view.render(
        "question.html",
        criterion=criterion,
        question=_question(view, criterion),
        holders=view.desk.holders(criterion),
        page=paged(rows, ROWS_ON_A_PAGE),
    )


@pages.get("/<slug>/mark/<criterion>/next")
def next_unmarked(slug: str, criterion: str) -> Response:
    """Never one that someone else has open."""
    view = View(slug)
    rows, taken = view.in_order(view.book.rows), view.desk.holders(criterion)
    handles = [view.desk.handle(row.id) for row in rows]
    if (after := request.args.get("after")) in handles:
        at = handles.index(after)
        rows = rows[at + 1 :] + rows[:at]
    for row in rows:
        if marking.needs_marking(row, criterion) and row.id not in taken:
            view.desk.hold(criterion, row.id)
            return redirect(view.url("mark", row, criterion=criterion))
    return redirect(view.url("question", criterion=criterion))


@pages.get("/<slug>/mark/<criterion>/<handle>")
def mark(slug: str, criterion: str, handle: str) -> str | Response:
    view = View(slug)
    book, desk = view.book, view.desk
    with book.reading():
        row, question = desk.row(handle), _question(view, criterion)
        result = book.result(row)
    judged = next((each for each in result.criteria if each.id == criterion), None)
    if not (row.attempt and judged):
        return redirect(view.url("student", row))
    desk.release(criterion)
    desk.hold(criterion, row.id)
    answer = judged.written_answer
    if answer and question.written and (cells := desk.work.illustrated(row.attempt)):
        blocks = [(cell.kind, cell.source) for cell in cells]
        answer = answer_under(question.answer, blocks, book.record.starter) or answer
    rows = marking.answers(book, criterion)
    rows = view.in_order(
        rows if row in rows else [r for r in book.rows if r is row or r.outcome.criteria]
    )
    at = rows.index(row) if row in rows else 0
    return view.render(
        "mark.html",
        row=row,
        criterion=criterion,
        question=question,
        wording_html=prose_html(question.wording),
        judged=judged,
        answer=answer and _prose(view, row, row.attempt)(answer),
        cell=next((c for c in result.exhibits.cells if c.number == _cell(row, criterion)), None),
        result=result,
        trainings=curves.trainings(result.exhibits.models),
        uses=item_uses(book.rows, criterion),
        old_scales={id: old for id, old in marking.on_old_scales(book).items() if id == criterion},
        holder=desk.holders(criterion).get(row.id),
        before=rows[at - 1] if at else None,
        after=rows[at + 1] if at + 1 < len(rows) else None,
    )


def _cell(row: Row, criterion: str) -> int:
    return row.outcome.criteria[criterion].cell or 0


def _prose(view: View, row: Row, attempt: Attempt) -> Callable[[str], Markup]:
    address = partial(view.url, "picture", row, attempt=attempt.number)
    return partial(prose_html, picture=lambda id: address(id=id))


def _attempt(row: Row) -> Attempt:
    """The one in the address, or else the one that counts."""
    number = request.args.get("attempt", type=int)
    asked = (each for each in row.student.attempts if each.number == number)
    return next(asked, row.attempt) or abort(404)


@pages.get("/<slug>/students")
def students(slug: str) -> str:
    view, args = View(slug), request.args
    removed = [row for row in view.book.all_rows if row.student.listed and not row.in_class]
    rows = view.in_order(view.book.rows) + view.in_order(removed)
    if tag := args.get("tag"):
        rows = [row for row in rows if tag in tags(row)]
    for word in filter(None, map(fold, args.get("q", "").split())):
        rows = [row for row in rows if word in _searched(view, row)]
    measures: dict[str, Callable[[Row], float | None]] = {
        "score": lambda row: row.so_far if row.score is None else row.score,
        "accuracy": lambda row: row.outcome.accuracy,
    }
    column = args.get("sort", "")
    sign = -1 if column.startswith("-") else 1
    if measure := measures.get(column.lstrip("-")):  # a blank is no zero, so it always comes last
        rows.sort(key=lambda row: (measure(row) is None, sign * (measure(row) or 0)))
    elif column:
        by_status = column.endswith("status")
        rows.sort(
            key=lambda row: row.status if by_status else fold(view.name(row)), reverse=sign < 0
        )
    return view.render("students.html", page=paged(rows, ROWS_ON_A_PAGE))


def _searched(view: View, row: Row) -> str:
    words = [view.name(row), row.id * (not view.anonymous), row.status, *row.labels]
    return " ".join(map(fold, words))


@pages.get("/<slug>/student/<handle>")
def student(slug: str, handle: str) -> str:
    view = View(slug)
    row = view.desk.row(handle)
    pairs = [pair for pair in view.book.record.pairs if row.id in pair[1:]]
    return view.render("student.html", row=row, pairs=pairs)


@pages.get("/<slug>/student/<handle>/report")
def report(slug: str, handle: str) -> Response:
    view = View(slug)
    with view.book.reading():
        row = view.desk.row(handle)
        result = for_student(row.applied_to(view.book.result(row)))
    if view.anonymous:
        message = view.veil(row, result.message)
        result = result.model_copy(
            update={"id": view.name(row), "file_name": "", "message": message}
        )
    headers = {"Content-Security-Policy": _INERT}
    return Response(render_html(result), mimetype="text/html", headers=headers)


@pages.get("/<slug>/student/<handle>/notebook")
def notebook(slug: str, handle: str) -> str:
    view = View(slug)
    with view.book.reading():
        row = view.desk.row(handle)
        attempt = _attempt(row)
        result = view.book.result(row, attempt)
    submission = view.desk.work.get(row.id, attempt, code_only=True)
    cells = result.exhibits.cells or (submission.cells if submission else [])
    if (illustrated := view.desk.work.illustrated(attempt)) and len(illustrated) == len(cells):
        cells = [
            ran if ran.kind == "code" else own for ran, own in zip(cells, illustrated, strict=True)
        ]
    modules = submission.files if submission else {}
    return view.render(
        "notebook.html",
        row=row,
        result=result,
        attempt=attempt,
        cells=cells,
        prose=_prose(view, row, attempt),
        modules={name: content.decode(errors="replace") for name, content in modules.items()},
    )


@pages.get("/<slug>/student/<handle>/picture/<id>")
def picture(slug: str, handle: str, id: str) -> Response:
    desk = View(slug).desk
    content = desk.work.picture(_attempt(desk.row(handle)), id) or b""
    kinds = (kind for kind, start in _PICTURES.items() if re.match(start, content, re.DOTALL))
    kind = next(kinds, None) or abort(404)
    return Response(content, mimetype=f"image/{kind}", headers={"Content-Security-Policy": _INERT})


@pages.get("/<slug>/pairs")
def pairs(slug: str) -> str:
    view = View(slug)
    waiting = {*open_pairs(view.book)}
    found = sorted(view.book.record.pairs, key=lambda pair: pair not in waiting)
    return view.render("pairs.html", waiting=waiting, page=paged(found, ROWS_ON_A_PAGE))


@pages.get("/<slug>/pair/<handle>/<other>")
def pair(slug: str, handle: str, other: str) -> str:
    view = View(slug)
    book, rows = view.book, [view.desk.row(handle), view.desk.row(other)]
    ids = (rows[0].id, rows[1].id)
    pair = next((each for each in book.record.pairs if each[1:] == ids), None) or abort(404)
    one, two = (r.attempt and view.desk.work.get(r.id, r.attempt, code_only=True) for r in rows)
    shared = Similarity(book.record).shared
    listings = [shared(one, two), shared(two, one)] if one and two else None
    dismissal = pair_dismissal(book, pair)
    return view.render("pair.html", pair=pair, rows=rows, listings=listings, dismissal=dismissal)


@pages.get("/<slug>/history")
def history(slug: str) -> str:
    view = View(slug)
    page = paged([*marking.grouped(view.book).items()], CARDS_ON_A_PAGE * 2)
    return view.render("history.html", page=page)


@pages.get("/export")
def export() -> str:
    return render_export()


def render_export(**outcome: object) -> str:
    view = View()
    views = [View(slug) for slug in view.site.desks]
    regraded = {each.slug: changed_since_export(each.book) for each in views}
    shown = views[0] if len(views) == 1 else view
    return shown.render(
        "export.html", views=views, regraded=regraded, **{"written": [], "error": "", **outcome}
    )


@pages.get("/<slug>/files/<name>")
def download(slug: str, name: str) -> Response:
    view = View(slug)
    book, folder = view.book, view.book.folder
    fresh: dict[str, Callable[[], str]] = {
        folder.grades.name: partial(grades_csv, book),
        folder.marks.name: partial(manual.marks_csv, book),
        folder.course.name: view.site.course.csv,
    }
    if name in fresh:
        content = io.BytesIO(fresh[name]().encode(errors="replace"))
        return send_file(content, as_attachment=True, download_name=name)
    path = folder.path / name
    if path not in (folder.upload_grades, folder.upload_feedback) or not path.exists():
        abort(404)
    return send_file(path.absolute(), as_attachment=True)
