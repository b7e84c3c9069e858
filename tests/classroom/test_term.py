"""Latecomers, new attempts, removals and exports, over several gradings and folders."""

import pytest

from tests.helpers.classes import HALF, RIGHT, RUBRIC, Class, Marker, app_for, cnngrader, table
from tests.helpers.entry_points import notebook

GRADEBOOK = """\
Student,ID,Section,Two shapes (8),Week 2 (9)
Points Possible,,,10,100
"Lee, Ada",11,A,,
"Ng, Bo",12,A,,
"Oh, Cy",13,A,,
"""


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    made = Class(tmp_path_factory.mktemp("term"), "[late]\npercent = 20")
    made.hand_in("leeada_11_901_hw", HALF)
    made.hand_in("ohcy_13_903_hw", RIGHT)
    made.zip()
    (made.folder / "gradebook.csv").write_text(GRADEBOOK)
    made.grade("--roster", made.folder / "gradebook.csv")
    return made


@pytest.fixture
def class_(graded, tmp_path):
    made = graded.copy_to(tmp_path)
    made.inbox, made.gradebook = tmp_path / "submissions.zip", tmp_path / "gradebook.csv"
    return made


@pytest.mark.parametrize("beside_the_zip", [False, True])
def test_a_latecomer_joins_the_class_late_and_the_zero_gives_way(class_, beside_the_zip):
    class_.mark("canvas-12,total,0,Nothing came.")
    class_.grade()
    late = notebook(class_.folder / "ngbo_LATE_12_902_hw.ipynb", RIGHT)
    assert "Added: canvas-12." in class_.grade_only(late, *[class_.inbox] * beside_the_zip).text
    for _ in range(2):
        assert class_.scores == {"canvas-11": "6", "canvas-12": "8", "canvas-13": "10"}
        assert "Nothing came" not in class_.report("canvas-12")
        class_.grade("--roster", class_.gradebook)


def test_work_under_another_name_finds_its_student_and_their_extension(class_):
    class_.mark("canvas-12,,,,4,excused")
    class_.grade_only(notebook(class_.folder / "mail" / "Bo Ng.ipynb", HALF))
    assert class_.scores == {"canvas-11": "6", "canvas-12": "6", "canvas-13": "10"}
    assert "Your extension covers" in class_.report("canvas-12")
    cnngrader("export", class_.out, class_.gradebook)
    filled = table(class_.out / "upload-grades.csv")
    assert [row["Two shapes (8)"] for row in filled] == ["10", "6", "6", "10"]


def test_a_mailed_file_keeps_the_late_mark_of_the_upload_before_it(class_):
    class_.grade_only(notebook(class_.folder / "ngbo_LATE_12_902_hw.ipynb", HALF))
    class_.grade_only(notebook(class_.folder / "mail" / "Bo Ng.ipynb", RIGHT))
    assert class_.scores["canvas-12"] == "8"


def test_a_latecomers_options_change_nobody_else(class_):
    late = notebook(class_.folder / "ngbo_12_902_hw.ipynb", f"{RIGHT}\nx = 1")
    class_.set_rubric(RUBRIC.replace("points = 6", "points = 7") + class_.more)
    assert "That took 1 run" in class_.grade_only(late, "--time-limit", 9).text
    assert list(class_.scores.values()) == ["7", "11", "11"]


def test_attempts_are_kept_and_each_brings_back_its_own_marks(class_):
    with app_for(class_) as app:
        marker = Marker(app, "M").answer("Lee, Ada", "Valid").save("valid", number="5")
        again = notebook(class_.folder / "leeada_LATE_11_999_hw.ipynb", RIGHT)
        assert "replaces the earlier: canvas-11" in class_.grade_only(again).text
        marker.answer("Lee, Ada", "Valid").save("valid", number="4")
        marker.student("Lee, Ada").save(":days-late", number="1")
        assert "another attempt counts: canvas-11" in class_.grade().text  # the old download
        assert class_.scores["canvas-11"] == "6"
        assert "(8, 8, 3)" in marker.follow("Attempt 1").text(".code")
        marker.student("Lee, Ada")
        assert marker.press("Use this").text("#standing") == "5/10 graded override attempt 1 of 2"
        class_.grade_only(again)
        assert class_.scores["canvas-11"] == "5"
        assert marker.press("Use this").text("#standing").startswith("6/10")
        marker.press("Use this")
        class_.grade_only(notebook(again, RIGHT, ""))
        assert marker.student("Lee, Ada").text("#standing").endswith("attempt 3 of 3")


def test_a_file_that_is_put_back_counts_again(three):
    for code, points in ((HALF, "0"), (RIGHT, "4")):
        three.hand_in("ada", code, "The kernel must fit.")
        three.grade()
        assert three.grades["ada"]["pooling"] == points


def test_a_replacement_that_is_later_given_beside_the_class_is_no_new_student(three):
    again = notebook(three.folder / "later" / "bo.ipynb", RIGHT)
    three.grade_only(again)
    three.grade_only(three.inbox, again)
    assert {id: row["pooling"] for id, row in three.grades.items()} == dict.fromkeys(
        ["ada", "bo", "cy"], "4"
    )


def test_a_namesake_in_the_lms_does_not_replace_anyones_work(class_):
    (roster := class_.folder / "names.csv").write_text("name\nAda Lee\nCy Oh")
    class_.grade("--roster", roster)
    class_.grade_only(notebook(class_.folder / "leeada_77_907_hw.ipynb", RIGHT))
    assert (class_.scores["canvas-11"], class_.scores["canvas-77"]) == ("6", "10")


def test_what_was_given_to_a_missing_member_of_a_group_is_pointed_out(tmp_path, class_):
    (roster := tmp_path / "groups.csv").write_text("id,group\ndi,red\ned,red")
    class_.mark("di,total,0")
    class_.grade("--roster", roster)
    class_.grade_only(notebook(tmp_path / "red.ipynb", RIGHT))
    assert class_.scores == {"canvas-11": "6", "canvas-13": "10", "red": "10"}
    assert "What you gave di" in class_.grades["red"]["message"]


def test_only_an_explicit_removal_takes_a_student_out(class_):
    assert class_.grade("--remove", "nobody").status == 2
    class_.grade("--remove", "canvas-11")
    assert "removed from the class: canvas-11" in class_.grade().text
    assert "canvas-11" not in class_.scores
    with app_for(class_) as app:
        Marker(app, "M").student("Lee, Ada").press("Put back")
        app.publish()
    assert class_.scores["canvas-11"] == "6"


def test_another_assignment_without_marks_starts_afresh(class_):
    class_.assignment = class_.assignment.rename(class_.folder / "other")
    assert class_.grade_only(notebook(class_.folder / "di.ipynb", RIGHT)).status == 0
    assert class_.scores == {"di": "10"}


def test_a_run_lists_the_exported_grades_that_it_changes_until_they_are_exported(class_):
    cnngrader("export", class_.out, class_.gradebook)
    assert "export again" not in class_.grade().text
    class_.mark("canvas-11,pooling,2")
    changed = "export again (1):\n  Lee, Ada (canvas-11): 6 of 10, now 8 of 10"
    assert changed in class_.grade().text
    cnngrader("export", class_.out)  # the feedback alone does not correct the LMS
    assert changed in class_.grade().text
    cnngrader("export", class_.out, class_.gradebook)
    assert "export again" not in class_.grade().text


def test_folders_are_served_and_exported_as_one_course(class_, graded, tmp_path):
    second = Class(tmp_path / "second")
    second.set_rubric(RUBRIC.replace("Two shapes", "Week 2"))
    second.hand_in("hw2-ada_lee", RIGHT)
    second.hand_in("hw2-bo_ng", HALF)
    second.grade()
    assert cnngrader("export", class_.out, second.out, class_.gradebook).status == 0
    from_command = (upload := class_.out / "upload-grades.csv").read_bytes()
    assert [[*row.values()][3:] for row in table(upload)[1:]] == [
        ["6", "100"],
        ["", "60"],
        ["10", ""],
    ]
    upload.unlink()
    with app_for(class_, second) as app, class_.gradebook.open("rb") as file:
        marker = Marker(app, "M")
        assert marker.text("#course td") == (
            "Lee, Ada canvas-11 6 10 16 Ng, Bo canvas-12 missing 6 Oh, Cy canvas-13 10"
        )
        marker.follow("Export").submit("form.stack", gradebook=file)
        assert "Ng, Bo (canvas-12): missing" in marker.text(".written")
        assert marker.client.get(marker.page.select_one(".written a")["href"]).data == from_command
    refused = cnngrader("export", class_.out, graded.out, class_.gradebook)
    assert (refused.status, "the same column" in refused.text) == (2, True)
