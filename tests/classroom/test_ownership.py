"""Points stay with the right person and the right work."""

import pytest

from tests.helpers.classes import HALF, RIGHT, RUBRIC, WRITTEN, Class, cnngrader, table
from tests.helpers.entry_points import Graded, assignment

CHANGED = "has changed since you gave it points"


def test_export_follows_the_roster_and_not_a_folder_that_is_named_like_a_login(tmp_path):
    class_ = Class(tmp_path)
    class_.hand_in("hw1-bo", RIGHT)  # Ada's name on GitHub
    class_.hand_in("hw1-pair", HALF)
    roster, book = tmp_path / "roster.csv", tmp_path / "book.csv"
    roster.write_text("github username,name,group\nbo,Ada Lee,\nx1,Bo Ng,pair\nx2,Cy Oh,pair")
    book.write_text(
        "Student,ID,SIS Login ID,Section,Two shapes (7)\nPoints Possible,,,,10\n"
        '"Lee, Ada",1,al,A,\n"Ng, Bo",2,bo,A,\n"Oh, Cy",3,co,A,'
    )
    assert class_.grade("--roster", roster).status == 0
    assert cnngrader("export", class_.out, book).status == 0
    filled = table(class_.out / "upload-grades.csv")[1:]
    assert [row["Two shapes (7)"] for row in filled] == ["10", "6", "6"]


def test_work_that_arrives_after_the_points_is_listed(tmp_path):
    class_ = Class(tmp_path)
    for name in ("ada", "bo"):
        class_.hand_in(name, HALF)
    (class_.inbox / "cy.ipynb").touch()
    class_.grade()
    class_.mark("ada,pooling,1", "bo,pooling,1", "cy,total,2")
    class_.hand_in("ada", RIGHT)
    class_.grade()
    class_.hand_in("cy", RIGHT)
    class_.grade()
    assert {id for id, row in class_.grades.items() if CHANGED in row["message"]} == {"ada", "cy"}


def test_rows_that_were_sorted_above_the_header_still_count(tmp_path):
    class_ = Class(tmp_path)
    for name in ("ada", "zoe"):
        class_.hand_in(name, HALF)
    class_.grade()
    class_.manual.write_text("ada,pooling,1\nid,criterion,points\nzoe,pooling,2")
    class_.grade()
    assert class_.scores == {"ada": "7", "zoe": "8"}


def test_reports_are_not_written_into_the_students_own_folders(tmp_path):
    class_ = Class(tmp_path)
    folders = [class_.hand_in(f"{name}/work").parent for name in ("ada", "bo")]
    done = cnngrader("grade", class_.assignment, *folders, "--out", class_.inbox)
    assert (done.status, "folder of submissions" in done.text) == (2, True)


def test_new_work_is_listed_after_a_grading_that_left_the_student_out(tmp_path):
    class_ = Class(tmp_path)
    ada = class_.hand_in("ada", HALF)
    class_.hand_in("bo")
    class_.grade()
    class_.mark("ada,total,3")
    class_.grade()
    ada.unlink()
    class_.grade()
    class_.hand_in("ada", RIGHT)
    class_.grade()
    assert CHANGED in class_.grades["ada"]["message"]


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ("criteria.valid.points = 5", 0),
        ('title = "Week 4"', 2),
        ('title = "4"\nname = "two-shapes"', 0),
    ],
)
def test_scores_pass_only_to_an_extension_that_is_the_same_assignment(tmp_path, change, status):
    class_ = Class(tmp_path)
    class_.hand_in("ada")
    class_.grade()
    class_.mark("ada,pooling,1")
    class_.assignment = assignment(tmp_path / "next", f'extends = "../two-shapes"\n{change}')
    assert class_.grade().status == status


def test_only_the_instructor_is_told_of_a_criterion_that_stays_blocked(tmp_path):
    class_ = Class(tmp_path, 'requires = ["valid"]')
    class_.hand_in("ada", "q1 = (1, 1, 1)\nq2 = (4, 4, 3)")
    class_.grade()
    class_.mark("ada,valid,6")
    class_.grade()
    assert "still has 0: pooling" in class_.grades["ada"]["message"]
    assert Graded(class_.out / "ada")["review"] == []


def test_a_total_does_not_outlive_the_work_that_it_was_given_for(tmp_path):
    class_ = Class(tmp_path)
    class_.hand_in("ada")
    (class_.inbox / "bo.ipynb").touch()
    class_.grade()
    assert [row["criterion"] for row in table(class_.manual)] == ["", "total"]
    class_.mark("bo,total,1,Nothing was handed in.")
    class_.grade()
    class_.hand_in("bo", HALF)
    for _ in range(2):
        assert "Changed since you gave it points: bo" in class_.grade().text
        assert (class_.grades["bo"]["status"], class_.scores["bo"]) == ("incomplete", "")
        assert "Nothing was handed in" not in class_.report("bo")
    class_.mark("bo,total,1,Nothing was handed in.", "bo,,,Extension granted.,,3")
    class_.grade()
    assert (class_.scores["bo"], "Extension granted" in class_.report("bo")) == ("", True)
    class_.mark("bo,total,0,Too late.")
    class_.grade()
    assert class_.scores["bo"] == "0"
    assert "though this work earned points" in class_.grades["bo"]["message"]
    class_.mark()
    class_.grade()
    assert class_.scores["bo"] == "6"


def test_points_do_not_outlive_the_scale_that_they_were_given_on(tmp_path):
    class_ = Class(tmp_path, WRITTEN)
    for name in ("ada", "bo"):
        class_.hand_in(name, why="It must fit.")
    class_.grade()
    class_.mark("ada,why,9", "bo,why,0")
    class_.grade()
    class_.set_rubric(RUBRIC + WRITTEN.replace("points = 10", "points = 20"))
    refused = cnngrader("export", class_.out)
    assert (refused.status, "assignment.toml has changed" in refused.text) == (2, True)
    class_.grade()
    assert class_.scores == {"ada": "", "bo": "10"}
    assert "out of 10 points, and that is now 20" in class_.grades["ada"]["message"]
    class_.mark("ada,why,18", "bo,why,0")
    class_.grade()
    assert class_.scores == {"ada": "28", "bo": "10"}


def test_a_first_mark_is_on_the_scale_that_the_instructor_was_shown(tmp_path):
    class_ = Class(tmp_path, WRITTEN)
    for name in ("ada", "bo"):
        class_.hand_in(name, why="It must fit.")
    class_.grade()
    class_.mark("ada,why,10", "bo,why,15")
    class_.set_rubric(RUBRIC + WRITTEN.replace("points = 10", "points = 20"))
    class_.grade()
    assert class_.scores == {"ada": "", "bo": "25"}


def test_a_total_for_no_work_does_not_hide_work_that_the_grader_fails_on(tmp_path, monkeypatch):
    class_ = Class(tmp_path)
    class_.hand_in("ada")
    (class_.inbox / "bo.ipynb").touch()
    class_.grade()
    class_.mark("bo,total,0")
    class_.hand_in("bo")
    monkeypatch.setattr("cnngrader.classroom.batch.score", None)
    assert (class_.grade().status, class_.scores["bo"]) == (1, "")
