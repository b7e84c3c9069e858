"""The instructor's file: points, comments, totals and lateness."""

import json
import math

import pytest

from cnngrader.classroom.manual import read_manual
from cnngrader.common.errors import UserError
from tests.helpers.classes import HALF, RUBRIC, WRITTEN, Class, cnngrader, table

LATE = "[late]\npercent_per_day = 10\nmax_percent = 30"


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    made = Class(tmp_path_factory.mktemp("manual"), WRITTEN + LATE)
    made.hand_in("ada_101_90001_hw", HALF, "The kernel must fit.")
    made.hand_in("bo_LATE_102_90002_hw", HALF, "No idea.")
    (made.inbox / "cy_103_90003_hw.ipynb").touch()
    assert made.grade().status == 0
    made.blank = table(made.manual), made.grades
    return made


@pytest.fixture
def class_(graded):
    graded.set_rubric(RUBRIC + WRITTEN + LATE)
    return graded


def regrade(class_, *rows):
    class_.mark(*rows)
    typed = class_.manual.read_bytes()
    done = class_.grade()
    assert "That took 0 runs" in done.text
    assert class_.manual.read_bytes() == typed
    return class_.grades


def test_a_written_answer_waits_for_a_person_with_a_row_ready(class_):
    manual, grades = class_.blank
    assert (manual[0]["id"], manual[0]["criterion"]) == ("canvas-101", "why")
    assert [grades["canvas-101"][key] for key in ("status", "score", "why")] == [
        "incomplete",
        "",
        "",
    ]


def test_points_and_comments_reach_the_grade_and_the_report(class_):
    grades = regrade(
        class_,
        "canvas-101,why,7.5,Say <b>why</b>",
        "canvas-101,pooling,1",
        "canvas-101,,,Well done",
    )
    assert (grades["canvas-101"]["status"], grades["canvas-101"]["score"]) == ("graded", "14.5")
    for words in ("Say &lt;b&gt;why", "changed this from 0 to 1 point", "Well done"):
        assert words in class_.report("canvas-101")
    assert "Well done" in (class_.out / "canvas-101" / "feedback.md").read_text("utf-8")


def test_a_total_is_final_whatever_is_open_late_hidden_or_unreadable(class_):
    class_.set_rubric(RUBRIC + "hidden = true" + WRITTEN + LATE)
    regrade(class_, "canvas-102,total,19", "canvas-103,total,0")
    assert class_.scores == {"canvas-101": "", "canvas-102": "19", "canvas-103": "0"}
    assert "<b>19</b> of 20 points" in class_.report("canvas-102")
    assert "Pooling" not in class_.report("canvas-102")


@pytest.mark.parametrize(
    ("days", "extension", "score"),
    [
        ("", "", ""),  # Canvas says that it is late, but not by how long
        ("", "2", ""),
        ("", "excused", "16"),
        ("0", "", "16"),
        ("0.1", "", "14"),
        ("2.2", "1.2", "14"),
        ("2", "2", "16"),
        ("9", "", "10"),
    ],
)
def test_lateness_follows_the_policy(class_, days, extension, score):
    assert regrade(class_, f"canvas-102,why,10,,{days},{extension}")["canvas-102"]["score"] == score
    result = json.loads((class_.out / "canvas-102" / "result.json").read_bytes())
    assert result["score"] + result["late_penalty"] == 16


def test_points_given_to_earlier_work_are_flagged(class_):
    regrade(class_, "canvas-101,why,3")
    class_.hand_in("ada_101_90001_hw", HALF, "A better answer.")
    for _ in range(2):
        assert "has changed since" in regrade(class_, "canvas-101,why,3")["canvas-101"]["message"]
    assert regrade(class_, "canvas-101,why,9")["canvas-101"]["message"] == ""


def test_too_many_points_stop_the_run_and_nothing_is_taken(class_):
    before = regrade(class_, "canvas-101,why,3")
    class_.mark("canvas-101,why,4", "canvas-102,why,11")
    done = class_.grade()
    assert (done.status, "row 3: 11 points is more than the 10 for why" in done.text) == (2, True)
    assert regrade(class_, "canvas-101,why,3") == before


def test_another_assignment_does_not_inherit_the_scores(class_):
    regrade(class_, "canvas-101,total,3")
    words = class_.words()
    done = cnngrader(words[0], "shapes", *words[2:])
    assert (done.status, "holds your scores for two-shapes" in done.text) == (2, True)


def read(tmp_path, content):
    (tmp_path / "m.csv").write_bytes(content)
    typed = read_manual(tmp_path / "m.csv", {"valid": 6, "why": 10, "total": 16}, ["zoë", "007"])
    return {key: (each.number, each.text) for key, each in typed.items()}


@pytest.mark.parametrize(
    ("encoding", "delimiter", "points", "top"),
    [
        ("utf-8-sig", ",", "7.5", ""),
        ("cp1252", ";", "7,5", ""),
        ("utf-16", "\t", "7.50", ""),
        ("utf-8", ";", "7,5", "sep=;\r\nWeek 3;;\r\n\r\n"),
    ],
)
def test_it_is_read_as_spreadsheets_save_it(tmp_path, encoding, delimiter, points, top):
    text = (
        f"{top}ID|Criterion|Points|Comment|Extension|Notes||\r\n"
        f'Zoë|Why|{points}|"Très bien; ""yes"",\nbut"|||\r\n||||\r\n'
        "7|||'=fine|Excused|private\r\n"
    )
    assert read(tmp_path, text.replace("|", delimiter).encode(encoding)) == {
        ("zoë", "why"): (7.5, 'Très bien; "yes",\nbut'),
        ("007", ":comment"): (None, "=fine"),
        ("007", ":extension"): (math.inf, ""),
    }


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("ada,why,1", "row 2: no student has the id 'ada'"),
        ("\n7,wy,1", "row 3: the criterion is 'wy'"),
        ("7,,1", "row 2: the criterion is ''"),
        ("7,why,-1", "not a number"),
        ("7,why,nan", "not a number"),
        ("7,why,07-May", "not a number"),
        ("7,why,7,5", "only the number 5"),
        ("7,why,7,good, but", "more cells than the header"),
        ("7,why,1\n007,why,2", "row 3: row 2 already gives"),
        ('7,why,1,"open\n7,valid,1', "row 2: a quotation mark"),
    ],
)
def test_a_bad_row_is_named(tmp_path, rows, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, f"id,criterion,points,comment\n{rows}".encode())


def test_a_few_symbols_in_plain_utf_8_are_not_taken_for_another_encoding(tmp_path):
    content = "id,criterion,points,comment\r\n7,why,3,→\r\n7,valid,3,naïve\r\n".encode()
    assert [*read(tmp_path, content).values()] == [(3, "→"), (3, "naïve")]


def test_a_misspelt_column_is_not_ignored(tmp_path):
    with pytest.raises(UserError, match="no column called 'extention'"):
        read(tmp_path, b"id,criterion,points,extention\n7,,,2")
