"""Copies are shown, and right answers that must look alike are not."""

import re

from cnngrader.authoring.loader import load_assignment
from cnngrader.classroom.model import ClassRecord
from cnngrader.classroom.similarity import Similarity
from cnngrader.records.evidence import Cell
from cnngrader.submissions.reader import Submission, read_submission
from tests.helpers.classes import RIGHT, Class, Marker, app_for
from tests.helpers.entry_points import ROOT, notebook

OWN = """
def tally(rows, size=3):
    seen = {}
    for place, row in enumerate(rows[1:]):
        if place % size == 2 and row not in seen:
            seen[row] = [value * 0.25 for value in row if value > 7]
        elif len(row) > size + 4:
            seen.pop(row[-1], None)
    return sorted(seen.items(), key=lambda pair: -sum(pair[1]))[:size]

best = tally([(1, 9, 8), (4, 12), (7, 7, 30, 2)], size=2)
print("kept", len(best), max(best, default=(0, 1)))
"""
OTHER = "\n".join(f"w{n} = [k ** {n} for k in range({n}, 40)]" for n in range(12))
DISGUISED = re.sub(r"\b(tally|rows?|seen|best|size)\b", r"my_\1", OWN).replace(
    '"kept", ', "'Mine:',  # my own\n    "
)


def pairs(assignment, codes):
    similarity = Similarity(ClassRecord.of(load_assignment(assignment), ""))
    for id, code in codes.items():
        similarity.add(Submission(id, "", [Cell(kind="code", source=code)], {}))
    return [(pair.first, pair.second) for pair in similarity.pairs(len(codes))]


def test_a_copy_is_found_through_renaming_comments_and_padding(tmp_path):
    codes = {"ada": OWN, "bo": OTHER, "cy": f"{DISGUISED}\nz = 1 + 2"}
    assert pairs(Class(tmp_path).assignment, codes) == [("ada", "cy")]


def test_a_pair_is_shown_only_to_the_instructor_and_only_while_it_is_alike(tmp_path):
    class_ = Class(tmp_path)
    class_.hand_in("ada", f"{RIGHT}\n{OWN}")
    for code, shown in ((DISGUISED, True), (DISGUISED, True), (OTHER, False)):
        class_.hand_in("copier", f"{RIGHT}\n{code}")
        class_.grade()
        page = (class_.out / "index.html").read_text("utf-8")
        assert ("copier" in page.partition('id="similar"')[2].partition("</section>")[0]) == shown
        assert class_.scores == {"ada": "10", "copier": "10"}
        assert "copier" not in class_.report("ada")


def test_a_pair_shows_the_shared_code_of_modules_too_and_can_be_dismissed(tmp_path):
    class_ = Class(tmp_path)
    class_.hand_in("ada", f"{RIGHT}\n{OWN}\nonly_hers = {{'a': 1}} if q1 else ...")
    class_.hand_in("bo/hw", f"{RIGHT}\nimport helper")
    (class_.inbox / "bo" / "helper.py").write_text(DISGUISED)
    class_.grade()
    with app_for(class_) as app:
        marker = Marker(app, "M").follow("Queue").follow("Similar pairs").follow("ada and bo")
        assert marker.text(".sides .label") == "code cell 1 helper.py"
        assert "def tally(" in marker.text("mark")
        assert "def my_tally(" in marker.text("mark")
        assert "only_hers" in marker.text("pre > span")
        assert "0 of 1 to look at" in marker.press("Dismiss").follow("Queue").text()
        class_.grade()
        assert "0 of 1 to look at" in marker.follow("Queue").text()
        (class_.inbox / "bo" / "helper.py").write_text(OWN)
        class_.grade()
        assert "1 of 1 to look at" in marker.follow("Queue").text()


def test_the_starter_is_no_likeness_even_renamed(tmp_path):
    assignment = Class(tmp_path).assignment
    notebook(assignment / "starter.ipynb", OWN)
    assert pairs(assignment, {"a": OWN, "b": OWN, "c": DISGUISED, "d": DISGUISED}) == []


def test_what_much_of_the_class_has_is_no_likeness(tmp_path):
    assert pairs(Class(tmp_path).assignment, dict.fromkeys("abcdef", OWN)) == []


def test_right_answers_to_a_short_assignment_are_not_flagged():
    for name in ("shapes", "regularized-cnn"):
        cells = read_submission(ROOT / "solutions" / f"{name}.ipynb").cells
        code = "\n".join(cell.source for cell in cells if cell.kind == "code")
        assert pairs(name, {"ada": code, "bo": code}) == [], name


def test_a_copy_to_the_letter_is_shown_however_common_its_code(tmp_path):
    similarity = Similarity(ClassRecord.of(load_assignment(Class(tmp_path).assignment), ""))
    for id, prose in zip("abcdef", "123451", strict=True):
        cells = [Cell(kind="code", source=OWN), Cell(kind="markdown", source=prose)]
        similarity.add(Submission(id, "", cells, {}))
    assert similarity.pairs(6) == [(1, "a", "f")]
