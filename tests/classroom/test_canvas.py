"""From a Canvas download to the gradebook and the feedback that go back."""

import zipfile

import nbformat
import pytest

from tests.helpers.classes import HALF, RIGHT, Class, cnngrader, table

GRADEBOOK = """\
Student,ID,SIS Login ID,Section,Quiz (7),Two shapes (8),Current Score
,,,,Manual Posting,,
    Points Possible,,,,5.00,50.00,(read only)
"Lovelace, Ada",101,ada,A,4.00,,80
"Byron, Bo",102,bo,A,3.00,10.00,60
"Curie, Cy",103,cy,A,,,
"Dirac, Di",104,di,A,,,
"Euler, Ed",105,ed,A,,,
"Fermi, Flo",106,flo,A,,EX,
"Gauss, Gil",107,gil,A,,,
"Hertz, Hal",108,hal,A,,,
"Student, Test",999,x,A,,,
"""


@pytest.fixture(scope="module")
def class_(tmp_path_factory):
    made = Class(tmp_path_factory.mktemp("canvas"), "[late]\npercent = 20")
    made.hand_in("lovelaceada_101_90001_hw")
    made.hand_in("byronbo_LATE_102_90002_hw-1", HALF)
    made.hand_in("curiecy_103_90003_hw", "from answers import q1, q2")
    (made.inbox / "curiecy_103_90004_answers-2.py").write_text(RIGHT)
    (made.inbox / "diracdi_104_90005_hw.ipynb").write_text('{"cells": [')
    (made.inbox / "eulered_105_90006_hw.py").write_text("import os\nos._exit(3)")
    made.hand_in("fermiflo_106_90007_hw")
    (made.inbox / "hertzhal_108_link.html").write_text("<a></a>")
    made.hand_in("team_1_555_90008_hw")
    made.zip()
    made.gradebook = made.folder / "gradebook.csv"
    made.gradebook.write_text(GRADEBOOK)
    made.done = made.grade("--roster", made.gradebook)
    made.exported = cnngrader("export", made.out, made.gradebook)
    return made


def test_everyone_gets_a_row_and_only_final_scores_are_numbers(class_):
    assert class_.done.status == 0, class_.done.text
    assert {id[7:]: (row["status"], row["score"]) for id, row in class_.grades.items()} == {
        "101": ("graded", "10"),
        "102": ("graded", "4"),
        "103": ("graded", "10"),
        "104": ("unreadable", ""),
        "105": ("graded", "0"),
        "106": ("graded", "10"),
        "107": ("missing", ""),
        "108": ("unreadable", ""),
        "555": ("graded", "10"),
    }
    late = class_.grades["canvas-102"]
    assert (late["name"], late["valid"], late["late_penalty"]) == ("Byron, Bo", "6", "2")
    assert "20% of the points possible" in class_.report("canvas-102")
    assert "Nobody on the roster" in class_.grades["canvas-555"]["message"]


def test_equal_code_runs_once_and_a_students_folder_holds_only_their_reports(class_):
    assert "That took 4 runs" in class_.done.text
    names = {path.name for path in (class_.out / "canvas-106").iterdir()}
    assert names == {"report.html", "feedback.md", "result.json"}
    assert "lovelace" not in class_.report("canvas-106").lower()


def test_the_gradebook_is_filled_to_its_own_scale_and_otherwise_untouched(class_):
    cnngrader("export", class_.out, class_.gradebook)
    before, after = table(class_.gradebook), table(class_.out / "upload-grades.csv")
    column = [row.pop("Two shapes (8)") for row in after]
    assert column == ["", "50.00", "50", "20", "50", "", "0", "EX", "", "", ""]
    assert after == [{k: v for k, v in row.items() if k != "Two shapes (8)"} for row in before]
    for line in (
        "Dirac, Di (canvas-104): unreadable",
        "Gauss, Gil (canvas-107): missing",
        "Byron, Bo (canvas-102): 10.00 becomes 20",
        "Not in the gradebook (1):\n  team_1 (canvas-555)",
    ):
        assert line in class_.exported.text


def test_feedback_goes_back_as_the_kind_of_file_that_was_uploaded(class_):
    with zipfile.ZipFile(class_.out / "upload-feedback.zip") as archive:
        files = {name: archive.read(name).decode() for name in archive.namelist()}
    numbers = {tuple([part for part in name.split("_") if part.isdigit()][:2]) for name in files}
    assert {("555", "90008"), ("102", "90002"), ("103", "90003")} < numbers
    returned = nbformat.reads(files["lovelaceada_101_90001_hw.ipynb"], 4)
    nbformat.validate(returned)
    assert "10 of 10 points" in returned.cells[0].source
    assert files["eulered_105_90006_hw.py"].startswith("# # Two shapes")
    assert "Hertz, Hal (canvas-108)" in class_.exported.text.partition("Left out")[2]


def test_a_column_is_never_guessed(class_, tmp_path):
    renamed = tmp_path / "renamed.csv"
    renamed.write_text(GRADEBOOK.replace("Two shapes", "Lab 1"))
    refused = cnngrader("export", class_.out, renamed)
    assert refused.status == 2
    assert "--column: Quiz (7); Lab 1 (8)" in refused.text
    assert (
        "4 grades in the column Lab 1"
        in cnngrader("export", class_.out, renamed, "--column", "lab 1").text
    )


def test_canvas_copy_has_no_byte_order_mark(class_):
    assert (class_.out / "upload-grades.csv").read_bytes().startswith(b"Student,ID")


def test_an_export_takes_in_what_was_typed_since_the_grading(class_):
    class_.mark("canvas-107,total,1")
    assert "Took 1 change" in cnngrader("export", class_.out, class_.gradebook).text
    assert table(class_.out / "upload-grades.csv")[8]["Two shapes (8)"] == "5"
    assert class_.scores["canvas-107"] == "1"
