"""From a Moodle download to its grading worksheet."""

import zipfile

import pytest

from tests.helpers.classes import HALF, Class, cnngrader, table

WORKSHEET = """\
Identifier,Full name,Status,Group,Grade,Maximum Grade,Grade can be changed,Last modified (grade)
Participant 11,Ada Lovelace,Submitted for grading,,,100.00,Yes,-
Participant 12,Bo Byron,Submitted for grading - 1 day 3 hours late,,,100.00,Yes,-
Participant 13,Cy Curie,No submission - Assignment is overdue by: 3 days,,,100.00,Yes,-
Participant 14,Di Dirac,Submitted for grading,Red team,,100.00,Yes,-
Participant 15,Ed Euler,Submitted for grading,Red team,,100.00,No,-
"""
GERMAN = """\
ID;Vollständiger Name;Status;Bewertung;Bestwertung;Änderbar;Zuletzt geändert (Bewertung)
Teilnehmer/in11;Ada Lovelace;Abgegeben;;20,00;Ja;-
Teilnehmer/in13;Cy Curie;Keine Abgabe;;20,00;Ja;-
"""


@pytest.fixture(scope="module")
def class_(tmp_path_factory):
    made = Class(tmp_path_factory.mktemp("moodle"), "[late]\npercent_per_day = 10")
    made.hand_in("Ada Lovelace_11_assignsubmission_file/hw")
    made.hand_in("Bo Byron_12_assignsubmission_file/hw")
    made.hand_in("Red team_13_assignsubmission_file/hw", HALF)  # group 13 is not participant 13
    made.zip()
    made.worksheet = made.folder / "worksheet.csv"
    made.worksheet.write_text(WORKSHEET)
    return made


def exported(class_, path, column="Grade"):
    done = cnngrader("export", class_.out, path)
    assert done.status == 0, done.text
    return [row[column] for row in table(class_.out / "upload-grades.csv")], done.text


def test_lateness_that_only_the_worksheet_knows_is_not_exported_as_on_time(class_):
    class_.grade()
    grades, text = exported(class_, class_.worksheet)
    assert grades[:2] == ["100", ""]
    assert "Bo Byron (moodle-12): late" in text


def test_the_worksheet_gives_lateness_groups_and_the_missing(class_):
    class_.grade("--roster", class_.worksheet)
    assert class_.grades["moodle-13-missing"]["status"] == "missing"
    grades, text = exported(class_, class_.worksheet)
    assert grades == ["100", "80", "", "60", ""]
    assert "Ed Euler (moodle-15): the grade is locked" in text
    with zipfile.ZipFile(class_.out / "upload-feedback.zip") as archive:
        assert archive.namelist()[0] == "Ada Lovelace_11_assignsubmission_file_/report.html"


def test_a_grading_without_the_worksheet_keeps_its_lateness(class_):
    class_.grade("--roster", class_.worksheet)
    class_.grade()
    assert (class_.scores["moodle-12"], "moodle-13-missing" in class_.scores) == ("8", True)


def test_a_translated_worksheet_that_excel_has_saved(class_, tmp_path):
    class_.grade()
    (tmp_path / "de.csv").write_bytes(GERMAN.encode("cp1252"))
    assert exported(class_, tmp_path / "de.csv", "Bewertung")[0] == ["20", ""]


@pytest.mark.parametrize("title", ["Status", "Stand"])
@pytest.mark.parametrize(
    ("status", "grade"),
    [
        ("Abgegeben - 2 Tage 3 Stunden zu spät", ""),
        ("Remis - en retard de 5 min - Noté", ""),
        ("Labor A - Gruppe 3", "20"),
        ("Abgegeben - Bewertet - Verlängert bis: Montag, 4. Januar 2027, 12:00", "20"),
        ("Abgegeben - Verlängert bis: Montag, 4. Januar 2027, 12:00", "20"),
    ],
)
def test_lateness_in_another_language_waits_for_the_instructor(
    class_, tmp_path, title, status, grade
):
    (path := tmp_path / "de.csv").write_text(
        GERMAN.replace("Abgegeben", status).replace("Status", title)
    )
    class_.grade("--roster", class_.worksheet)
    for options in ([], ["--roster", path]):
        class_.grade(*options)
        assert exported(class_, path, "Bewertung")[0][0] == grade
    assert (class_.grades["moodle-11"]["status"] == "graded") == bool(grade)
