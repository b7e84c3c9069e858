"""A small assignment, and classes for it, shared by the tests of `cnngrader grade`."""

import csv
import io
import zipfile
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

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
