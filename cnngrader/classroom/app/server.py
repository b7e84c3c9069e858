"""Starts the app, decides who may use it, and keeps the folders' files up to date behind it."""

import gc
import ipaddress
import logging
import secrets
import signal
import socket
import sys
import threading
import time
import webbrowser
from contextlib import ExitStack, closing, suppress
from urllib.parse import urlsplit

import waitress
from flask import Flask, abort, current_app, g, redirect, request, session, url_for
from werkzeug import Response

from cnngrader.classroom.app.actions import actions
from cnngrader.classroom.app.pages import pages
from cnngrader.classroom.app.site import Site
from cnngrader.classroom.course import Course
from cnngrader.classroom.gradebook import Gradebook
from cnngrader.classroom.manual import take_manual
from cnngrader.classroom.model import CLASS
from cnngrader.classroom.publishing import publish_all, publish_report, publish_summaries
from cnngrader.classroom.sheets import MAX_BYTES
from cnngrader.common.errors import UserError
from cnngrader.common.text import log_safe

DEFAULT_PORT = 8765
MAX_REQUEST = MAX_BYTES + 10**6  # an uploaded gradebook, and its form
QUIET_SECONDS = 1  # grades.csv and index.html are written in a pause this long,
LONGEST_WAIT = 10  # or after this many seconds without one
RETRY_SECONDS = 3
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; style-src 'self' 'unsafe-inline'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",  # so that Back never shows an old mark
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
OPEN_TO_OTHERS = (
    "Other machines can reach this, and nothing is encrypted. Whoever has the link can read "
    "and change every mark."
)


def serve(course: Course, host: str, port: int | None, *, open_browser: bool) -> None:
    """Until Ctrl-C."""
    listener = _listen(host, port)
    address, port = listener.getsockname()[:2]
    for book in course.books:
        try:
            _say(*take_manual(book))
        except UserError as error:  # the app is where a contradiction can be settled
            _say(f"{error}\nNothing was taken from that file.")
    course.lines()  # so that the first page need not wait for every row
    site, token = Site(course), secrets.token_urlsafe(24)
    app = create_app(site, token, f"cnngrader-{port}")
    where = ipaddress.ip_address(address)
    name = socket.gethostname() if where.is_unspecified else f"[{host}]" if ":" in host else host
    link = f"http://{name}:{port}/?token="
    _say(f"The gradebook is at {link}{token}", *[OPEN_TO_OTHERS] * (not where.is_loopback))
    _say("Every mark is saved as it is made. Stop with Ctrl-C.")
    if open_browser:
        # Other users can read a browser's command line, so that link works only once.
        app.config["ONCE"] = once = secrets.token_urlsafe(24)
        threading.Thread(target=webbrowser.open, args=[link + once], daemon=True).start()
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    sys.setswitchinterval(0.0005)  # a page need not wait long for the publisher's thread
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    publisher = _Publisher(site)
    publisher.start()
    with suppress(KeyboardInterrupt):
        waitress.create_server(
            app, sockets=[listener], ident="cnngrader", max_request_body_size=MAX_REQUEST
        ).run()
    publisher.stop()
    with site.lock:
        for book in course.books:
            publish_all(book)


def _say(*lines: str) -> None:
    for line in lines:
        print(log_safe(line), flush=True)


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        if port is None:
            with suppress(OSError):
                return socket.create_server((host, DEFAULT_PORT), family=family)
        return socket.create_server((host, port or 0), family=family)
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot listen on {host}, port {port or 0}: {error}.") from None


def create_app(site: Site, token: str, cookie: str) -> Flask:
    app = Flask(__name__)
    app.extensions["site"] = site
    app.config.update(
        TOKEN=token,
        SECRET_KEY=secrets.token_bytes(32),
        SESSION_COOKIE_NAME=cookie,  # browsers share cookies among a host's ports
        SESSION_COOKIE_SAMESITE="Lax",
        MAX_CONTENT_LENGTH=MAX_REQUEST,
    )
    app.before_request(_admit)
    app.after_request(_add_headers)
    app.teardown_request(lambda _: g.pop("held", ExitStack()).close())
    app.register_blueprint(pages)
    app.register_blueprint(actions)
    return app


def _admit() -> Response | None:
    """The link's token becomes a signed cookie, which nothing else can get."""
    config = current_app.config
    if request.method == "GET" and (offered := request.args.get("token", "").encode()):
        for name in ("TOKEN", "ONCE"):
            if config.get(name) and secrets.compare_digest(offered, config[name].encode()):
                config["ONCE"] = None if name == "ONCE" else config.get("ONCE")
                session.setdefault("id", secrets.token_hex(8))
                return redirect(url_for("pages.home"))
    if "id" not in session:
        abort(Response("Open the link that `cnngrader serve` printed.", 403, mimetype="text/plain"))
    # A page on another port of this host is sent the cookie too, but cannot forge its origin.
    origin = urlsplit(request.headers.get("Origin", "")).netloc
    if request.method not in ("GET", "HEAD") and origin != request.host:
        abort(Response("That came from another site.", 403, mimetype="text/plain"))
    if request.endpoint in ("static", "pages.style"):
        return None
    if "name" not in session and request.endpoint not in ("pages.marker", "actions.name_marker"):
        if request.method == "GET":
            return redirect(url_for("pages.marker"))
        abort(Response("Give your name first, in another tab.", 403, mimetype="text/plain"))
    g.held = ExitStack()
    g.held.enter_context(current_app.extensions["site"].turn())
    return None


def _add_headers(response: Response) -> Response:
    for name, value in HEADERS.items():
        response.headers.setdefault(name, value)
    return response


class _Publisher(threading.Thread):
    """Writes the files that are behind, between requests. A changed item can affect them all."""

    def __init__(self, site: Site) -> None:
        super().__init__(daemon=True)
        self._site, self._stopping = site, threading.Event()
        self._summarized, self._told = time.monotonic(), {""}

    def stop(self) -> None:
        self._stopping.set()
        self.join()

    def run(self) -> None:
        with ExitStack() as stack:
            folders = [book.folder for book in self._site.course.books]
            books = [stack.enter_context(closing(Gradebook(folder))) for folder in folders]
            gc.freeze()  # or a collection would now and then stall a page to look through these
            while not self._stopping.wait(0.2):
                now = time.monotonic()
                is_quiet = now - self._site.last_request > QUIET_SECONDS
                summarize = is_quiet or now - self._summarized > LONGEST_WAIT
                self._site.problem = "".join([self._publish(book, summarize) for book in books])
                self._summarized = now if summarize else self._summarized
                self._stopping.wait(RETRY_SECONDS if self._site.problem else 0)

    def _publish(self, book: Gradebook, summarize: bool) -> str:
        """Returns what went wrong. One file that cannot be written holds up no other."""
        problem = ""
        try:
            behind = sorted(book.unpublished(), key=lambda id: id == CLASS)
        except UserError as error:
            return f"{error} "
        for id in behind:
            with self._site.lock:  # requests go first
                if self._stopping.is_set():
                    break
            try:
                if id != CLASS:
                    publish_report(book, id)
                elif summarize or self._site.problem:
                    publish_summaries(book)
            except Exception as error:
                problem = f"Your marks are saved, but a file is not up to date: {error}. "
        if problem not in self._told:
            self._told.add(problem)
            _say(problem)
        return problem
