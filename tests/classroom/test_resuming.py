"""Nothing is run twice, and nothing is lost."""

import errno
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import pytest

from cnngrader import runs as stored_runs
from cnngrader.authoring.loader import load_assignment
from cnngrader.classroom.folder import Folder
from cnngrader.sandbox.config import prepare
from tests.helpers.classes import HALF, RIGHT, RUBRIC, Class, cnngrader


@pytest.fixture
def class_(tmp_path):
    return Class(tmp_path)


def runs(done):
    assert done.status == 0, done.text
    return int(done.text.partition("That took ")[2].split()[0])


def test_only_what_can_change_a_run_causes_one(class_, monkeypatch):
    class_.hand_in("ada/hw", "from answers import *\nprint('fresh' + 'ly')")
    helper = class_.inbox / "ada" / "answers.py"
    helper.write_text(RIGHT)
    assert runs(class_.grade()) == 1
    class_.hand_in("ada/hw", "from answers import *\nprint('fresh' + 'ly')", why="New words.")
    class_.set_rubric(RUBRIC.replace("points = 6", "points = 16"))
    assert runs(class_.grade()) == 0
    assert class_.scores == {"ada": "20"}
    assert "New words." in class_.report("ada")
    assert "freshly" in class_.report("ada")

    helper.write_text(HALF)
    assert (runs(class_.grade()), class_.scores) == (1, {"ada": "16"})
    class_.set_rubric(RUBRIC.replace('"q2"', '"q3"'))
    assert runs(class_.grade()) == 1
    assert runs(class_.grade("--time-limit", 9)) == 1
    monkeypatch.setattr(stored_runs, "libraries", lambda _: {"keras": "99"})
    assert runs(class_.grade()) == 1


def test_installing_a_package_runs_again_only_those_who_use_it(class_, monkeypatch):
    class_.hand_in("ada")
    class_.hand_in("bo", f"{RIGHT}\nif False:\n    import plotly")
    libraries = stored_runs.libraries
    assert runs(class_.grade()) == 2
    monkeypatch.setattr(
        stored_runs, "libraries", lambda config: libraries(config) | {"plotly": "99"}
    )
    assert runs(class_.grade()) == 1


def test_a_missing_package_is_our_trouble_and_is_never_kept(class_):
    class_.set_rubric('packages = ["absent_here"]' + RUBRIC)
    class_.hand_in("ada", "import absent_here\nq1 = absent_here.q1\nq2 = (4, 4, 3)")
    for _ in range(2):
        done = class_.grade()
        assert (done.status, class_.scores) == (1, {"ada": ""})
        assert "That took 1 run" in done.text
        assert "absent_here" in done.text


def test_the_same_command_resumes_after_a_kill(class_):
    for number in range(4):
        class_.hand_in(f"s{number}", f"import time\ntime.sleep(0.3{number})\n{RIGHT}")
    evidence = Folder(class_.out).evidence
    command = [sys.executable, "-m", "cnngrader", *class_.words("--jobs", 1)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while not list(evidence.glob("*.json")) and process.poll() is None:
            time.sleep(0.02)
        second = class_.grade()
        process.kill()
    assert (second.status, "Another cnngrader" in second.text) == (2, True)
    assert "did not finish" in cnngrader("export", class_.out).text
    kept = len(list(evidence.glob("*.json")))
    assert runs(class_.grade()) == 4 - kept < 4
    assert set(class_.scores.values()) == {"10"}


def test_a_full_disk_stops_it_and_damaged_evidence_only_costs_a_run(class_, monkeypatch):
    class_.hand_in("ada")
    class_.hand_in("bo", HALF)
    write = Path.write_bytes

    def until_full(path, content):
        if path.parent.name == "bo":
            write(path, content[:9])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", until_full)
        stopped = class_.grade("--jobs", 1)
    assert (stopped.status, "No space left" in stopped.text) == (2, True)
    assert not list((class_.out / "bo").iterdir())
    next(Folder(class_.out).evidence.iterdir()).write_text('{"format"')
    assert (runs(class_.grade()), class_.scores) == (1, {"ada": "10", "bo": "6"})


def test_those_left_out_this_time_stay_with_their_scores(class_):
    class_.hand_in("=ada")
    bo = class_.hand_in("bo")
    class_.grade()
    class_.mark("'=ada,total,3", "bo,pooling,1")
    bo.unlink()
    class_.set_rubric(RUBRIC.replace("points = 6", "points = 8"))
    assert runs(class_.grade()) == 0
    assert class_.scores == {"'=ada": "", "bo": "9"}  # the total was out of 10
    class_.set_rubric(RUBRIC.replace('"q1"', '"q3"'))
    assert (runs(class_.grade()), class_.scores) == (1, {"'=ada": "3", "bo": "1"})


def test_it_refuses_to_run_unconfined_unless_told_to(class_, monkeypatch):
    monkeypatch.setattr("cnngrader.sandbox.access.why_cannot_confine", lambda: "no Landlock")
    class_.hand_in("ada")
    refused = class_.grade()
    assert (refused.status, "--no-sandbox" in refused.text) == (2, True)
    assert runs(class_.grade("--no-sandbox")) == 1
    assert "without a sandbox" in class_.report("ada")


def test_with_no_data_set_it_stops_before_starting(class_):
    class_.set_rubric('dataset = "birds"' + RUBRIC)
    class_.hand_in("ada")
    stopped = class_.grade()
    assert (stopped.status, "no data set called 'birds'" in stopped.text) == (2, True)
    assert not (class_.out / "ada").exists()


def test_an_allowed_package_is_known_by_the_name_that_imports_it(class_):
    class_.set_rubric('packages = ["markdown_it"]' + RUBRIC)
    config = prepare(load_assignment(class_.assignment), "full", confine=False)
    assert stored_runs.libraries(config)["markdown_it"] == version("markdown-it-py")
