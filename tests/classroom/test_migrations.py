"""A folder that the first release graded, marked and exported. Its pages are left out here."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.helpers.classes import Class, Marker, app_for, cnngrader, table

FILES = json.loads(Path(__file__).with_name("folder-format-1.json").read_bytes())


@pytest.fixture
def old(tmp_path):
    class_ = Class(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.replace("ROOT", str(tmp_path)).encode())
    class_.before = figures(class_)
    return class_


def figures(class_):
    return {id: [*row.values()][:-1] for id, row in class_.grades.items() if id != "canvas-107"}


def result(class_, id):
    return json.loads((class_.out / id / "result.json").read_bytes())


def without_new_fields(now, before):
    if isinstance(before, dict):
        return {key: without_new_fields(now[key], value) for key, value in before.items()}
    if isinstance(before, list):
        return [without_new_fields(*pair) for pair in zip(now, before, strict=True)]
    return now


def test_it_opens_with_every_grade_and_report_as_it_was(old):
    before = {id: result(old, id) for id in old.before}
    assert cnngrader("export", old.out).status == 0  # which writes the missing reports again
    assert figures(old) == old.before
    assert without_new_fields({id: result(old, id) for id in old.before}, before) == before
    assert "freshly" in old.report("canvas-103")  # an output, from the evidence
    assert "No padding" not in old.report("canvas-103")  # the prose of one who shared that run
    assert "has changed since" in old.grades["canvas-103"]["message"]
    marks = [[*row.values()] for row in table(old.out / "marks.csv")]
    assert ["canvas-107", "why", "2", "Kept."] in [[each[0], *each[2:5]] for each in marks]
    assert [each[6] for each in marks if each[6]] == ["2", "excused"]


def test_marks_can_be_taken_off_again_without_a_grading(old):
    with app_for(old) as app:
        marker = Marker(app, "M").answer("ada", "Pooling")
        assert marker.save("pooling", number="").text("#points") == "0 of 4"
        assert marker.answer("ada").save(number="").text("#points") == "? of 10"
        assert "The kernel must fit." in marker.text("#answer")
        assert marker.student("bo").save(":extension", number="").text("#standing b") == "13/20"
        assert "17 of 20 13 of 20" in marker.follow("Export").text(".regraded td")


@pytest.mark.parametrize("work_is_gone", [False, True])
def test_grading_it_again_changes_no_grade_and_takes_what_was_typed_since(old, work_is_gone):
    if work_is_gone:
        shutil.rmtree(old.out / ".cnngrader" / "unpacked")
    with old.manual.open("a") as file:
        file.write("canvas-108,,why,1,,,\n")
    done = old.grade("--roster", old.folder / "roster.csv")
    assert "Changed since you gave it points: canvas-103." in done.text
    assert "New work" not in done.text
    assert old.scores["canvas-108"] == "7"
    assert figures(old) | {"canvas-108": 0} == old.before | {"canvas-108": 0}


def test_someone_whom_it_dropped_is_back_and_graded_once_their_work_is_given(old):
    old.grade_only(old.inbox / "hal_108_90008_hw.ipynb")
    assert old.grades["canvas-107"]["status"] == "incomplete"
    assert figures(old) == old.before
    old.grade_only(
        old.hand_in("gil_107_90007_hw", "q1 = (26, 26, 32)\nq2 = (8, 8, 3)", "Left out.")
    )
    assert old.scores["canvas-107"] == "8"
    assert "has changed" not in old.grades["canvas-107"]["message"]


def test_a_late_policy_that_cannot_be_found_is_not_guessed(old):
    old.assignment.rename(old.folder / "elsewhere")
    refused = cnngrader("export", old.out)
    assert (refused.status, "Grade it once more" in refused.text) == (2, True)


def test_a_newer_or_damaged_gradebook_is_refused_and_left_alone(three):
    path = three.out / ".cnngrader" / "gradebook.sqlite"
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    assert "newer cnngrader" in three.grade().text
    path.write_bytes(b"damaged" * 999)
    assert "keep it" in three.grade().text
    assert path.read_bytes() == b"damaged" * 999
