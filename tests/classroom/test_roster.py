"""Tying submissions to the people on a roster."""

from pathlib import Path

import pytest

from cnngrader.classroom.roster import match, read_roster
from cnngrader.common.errors import UserError
from cnngrader.submissions.intake import Entry


def plain(*ids):
    return [Entry(id, id, Path()) for id in ids]


def canvas(name, number):
    return Entry(f"canvas-{number}", name, Path(), lms="canvas", lms_id=str(number))


@pytest.mark.parametrize(
    ("roster", "entries", "expected"),
    [
        ("id\nADA\n7\nbo", plain("ada", "007"), ["ada", "007", None]),
        ("name,email\nAda L,al1@example.org", plain("al1"), ["al1"]),
        ("username\nada\nlee", plain("hw1-ada", "hw1-bo-lee"), ["hw1-ada", None]),
        ("name\nZoë Ng", plain("ng_zoe", "other"), ["ng_zoe"]),
        ("id,name\n1,Jo Li\n2,Jo Li", plain("jo-li", "other"), [None, None]),
        ("id,group\na,Team 1\nb,Team 1", [canvas("team1", 5)], ["canvas-5", "canvas-5"]),
        ("id,name\n5,Ada Lee\n9,Bo Ng", [canvas("ngbo", 5)], [None, "canvas-5"]),
        ("id,group\nada,ada\nbo,ada", plain("ada", "cy"), ["ada", "ada"]),
        ("id\n5\n9", [canvas("ngbo", 5)], ["canvas-5", None]),
        ('Student,ID,Section\n"Ng, Bo",6,A', [canvas("ngbo", 5)], [None]),
        ('Student,ID,SIS Login ID,Section\n"Ng, Bo",6,bn,A', plain("bn"), ["bn"]),
    ],
)
def test_whose_it_is(tmp_path, roster, entries, expected):
    (tmp_path / "roster.csv").write_text(roster, "utf-8")
    people = read_roster(tmp_path / "roster.csv").people
    found = match(people, entries)
    assert [found[person].id if person in found else None for person in people] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"id\nada\nAda", "rows 2 and 3"),
        (b"ada\nbo", "no header row"),
        (b"id,name", "lists no students"),
        (b"PK\x03\x04\x00\x00", "not a CSV file"),
        (b"Student,ID,Section\nAda,1.2E+11,A", "row 2: '1.2E\\+11' is not a Canvas id"),
    ],
)
def test_a_bad_roster_is_refused(tmp_path, content, message):
    (tmp_path / "roster.csv").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_roster(tmp_path / "roster.csv")


@pytest.mark.parametrize("roster", ["1,Ada,1\n2,Bo,2\n3,Cy,1", "1,Ada,2\n2,Bo,1"])
def test_a_file_that_could_be_a_students_or_a_groups_is_refused(tmp_path, roster):
    (tmp_path / "roster.csv").write_text(f"id,name,group\n{roster}")
    with pytest.raises(UserError, match="or after a group"):
        match(read_roster(tmp_path / "roster.csv").people, plain("1", "2"))
