"""A small assignment, classes for it, and markers for the tests of `grade` and `serve`."""

import csv
import io
import os
import shutil
import subprocess
import sys
import zipfile
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import NamedTuple

from bs4 import BeautifulSoup
from werkzeug.datastructures import MultiDict

from cnngrader.classroom.app.server import create_app
from cnngrader.classroom.app.site import Site
from cnngrader.classroom.course import open_course
from cnngrader.classroom.publishing import publish_all
from cnngrader.cli import main
from tests.helpers.entry_points import Markdown, assignment, notebook

RUBRIC = """
title = "Two shapes"

[limits]
seconds = 20

[criteria.valid]
title = "Valid padding"
points = 6
check = "output-shape"
variable = "q1"
input = [28, 28, 1]
layers = [{ kind = "conv", filters = 32, kernel = 3 }]

[criteria.pooling]
title = "Pooling"
points = 4
check = "output-shape"
variable = "q2"
input = [8, 8, 3]
layers = [{ kind = "max-pool", size = 2 }]
"""
WRITTEN = """
[criteria.why]
title = "Why it shrinks"
points = 10
check = "written"
heading = "Why"
"""
RIGHT = "q1 = (26, 26, 32)\nq2 = (4, 4, 3)"
HALF = "q1 = (26, 26, 32)\nq2 = (8, 8, 3)"


class Done(NamedTuple):
    status: int
    text: str


def cnngrader(*words):
    with redirect_stdout(io.StringIO()) as text, redirect_stderr(text):
        return Done(main(list(map(str, words))), text.getvalue())


def table(path, delimiter=","):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


class Class:
    def __init__(self, folder, more=""):
        self.folder, self.out, self.inbox = folder, folder / "out", folder / "submissions"
        self.manual = self.out / "manual-scores.csv"
        self.more = more
        self.set_rubric(RUBRIC + more)

    def set_rubric(self, text):
        self.assignment = assignment(self.folder / "two-shapes", text)

    def hand_in(self, name, code=RIGHT, why=None):
        prose = [Markdown(f"## Why\n\n{why}")] if why else []
        return notebook(self.inbox / f"{name}.ipynb", code, *prose)

    def zip(self):
        with zipfile.ZipFile(self.folder / "submissions.zip", "w") as archive:
            for path in self.inbox.rglob("*"):
                archive.write(path, path.relative_to(self.inbox))
        self.inbox = self.folder / "submissions.zip"

    def words(self, *options):
        return ["grade", *map(str, [self.assignment, self.inbox, "--out", self.out, *options])]

    def grade_only(self, *words):
        return cnngrader("grade", self.assignment, *words, "--out", self.out)

    def grade(self, *options):
        return cnngrader(*self.words(*options))

    def mark(self, *rows):
        header = "id,criterion,points,comment,days late,extension"
        self.manual.write_text("\n".join([header, *rows]), "utf-8")

    @property
    def grades(self):
        return {row["id"]: row for row in table(self.out / "grades.csv")}

    @property
    def scores(self):
        return {id: row["score"] for id, row in self.grades.items()}

    def report(self, id):
        return (self.out / id / "report.html").read_text("utf-8")

    def copy_to(self, folder):
        """A class of its own that needs no run, since the evidence comes along."""
        shutil.copytree(self.folder, folder, dirs_exist_ok=True)
        return Class(folder, self.more)


class Marker:
    """Uses the app as a browser without scripts would: by its links and forms."""

    def __init__(self, app, name, anonymous=False):
        self.client = app.test_client()
        self.open("/?token=secret")
        self.submit("form.stack", name=name, anonymous="on" if anonymous else None)
        self.home = self.address

    def open(self, address):
        return self._show(self.client.get(address, follow_redirects=True))

    def _show(self, response):
        assert response.status_code == 200, response.text
        self.address = response.request.full_path.rstrip("?")
        self.page = BeautifulSoup(response.text, "html.parser")
        return self

    def text(self, selector="body"):
        return " ".join(" ".join(each.get_text() for each in self.page.select(selector)).split())

    def follow(self, words):
        return self.open(next(a for a in self.page.select("a") if words in a.get_text())["href"])

    def student(self, name):
        return self.open(self.home).follow("Students").follow(name)

    def answer(self, name, title="Why it shrinks"):
        return self.student(name).follow(title)

    def fields(self, form):
        boxes = form.select("input[name]:not([type=checkbox], [type=file]), input[checked]")
        fields = MultiDict((box["name"], box.get("value", "")) for box in boxes)
        for box in form.select("textarea"):
            fields[box["name"]] = box.get_text()
        for box in form.select("select"):
            fields[box["name"]] = (box.select_one("[selected]") or box.option)["value"]
        return fields

    def submit(self, selector, **changes):
        form = self.page.select_one(selector)
        fields = self.fields(form)
        for name, value in changes.items():
            fields.setlist(
                name, value if isinstance(value, list) else [value] * (value is not None)
            )
        headers = {"Origin": "http://localhost", "Referer": f"http://localhost{self.address}"}
        return self._show(
            self.client.post(form["action"], data=fields, headers=headers, follow_redirects=True)
        )

    def save(self, topic="why", **changes):
        return self.submit(f'[id="form-{topic}"]', **changes)

    def press(self, words, at=0):
        button = [each for each in self.page.select("button") if words in each.get_text()][at]
        form = button.find_parent("form")
        form["id"] = "pressed"
        own = {button["name"]: button.get("value", "")} if button.get("name") else {}
        return self.submit("#pressed", **own)

    def add_item(self, text, size, effect="take"):
        return self.submit("#add-item form", text=text, size=size, effect=effect)

    def tick(self, *places, **changes):
        items = self.page.select("[name=item]")
        return self.save(item=[items[place - 1]["value"] for place in places], **changes)


@contextmanager
def app_for(*classes):
    """The app without a server. Its files are up to date after `publish`."""
    with open_course([each.out for each in classes]) as course:
        app = create_app(Site(course), "secret", "session")
        app.publish = lambda: [publish_all(book) for book in course.books]
        yield app


@contextmanager
def served(*words, browser=None):
    """The real command. Its process has the printed `link`."""
    command = [
        sys.executable,
        "-m",
        "cnngrader",
        "serve",
        "--port=0",
        *map(str, words),
    ]
    command += [] if browser else ["--no-browser"]
    env = os.environ | {"BROWSER": str(browser)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            process.link = next(line for line in process.stdout if "token=" in line).split()[-1]
            yield process
        finally:
            process.kill()
