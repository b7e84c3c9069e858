"""On no platform does an unfinished grading pass for a final one, or for a zero."""

import base64
import json
import time

import pytest

from cnngrader.platforms import classroom50, github, gradescope, job
from cnngrader.platforms.job import PlatformJob
from cnngrader.records.result import Finding, Metrics
from tests.helpers.entry_points import assignment, notebook
from tests.helpers.platforms import (
    CLASSROOM50_VARIABLES,
    QUIZ,
    commands_in,
    outputs_in,
    quiz,
    result,
    row,
)
from tests.helpers.sandboxes import needs_confinement

PASSED = row("passed", 6, 6)
UNFINISHED = {
    **{
        reason: result(PASSED, row("ungraded", 0, 4, reason=reason))
        for reason in ("quick", "manual", "review", "grader")
    },
    "unreadable": result().model_copy(update={"status": "unreadable", "max_score": 10}),
    "hidden": result(PASSED, row("failed", 0, 4, title="Not for students", hidden=True)),
}


@pytest.fixture
def output(tmp_path, monkeypatch):
    files = {name: str(tmp_path / name) for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
    for name, value in (CLASSROOM50_VARIABLES | files).items():
        monkeypatch.setenv(name, value)
    return tmp_path / "GITHUB_OUTPUT"


def all_text(folder):
    return "".join(path.read_text() for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("why", UNFINISHED)
def test_github_gives_no_score(why, output, tmp_path, capsys):
    status = github.report(UNFINISHED[why], tmp_path)
    outputs, log = outputs_in(output), capsys.readouterr().out
    reported = json.loads(base64.b64decode(outputs["result"]))
    assert status == (why in ("review", "grader", "unreadable"))
    assert (outputs["score"], outputs["max-score"], reported["max_score"]) == ("", "", 0)
    assert reported["tests"][0]["message"].startswith("Not ")
    assert commands_in(log)[0].startswith("::warning title=Not ")
    assert "Not for students" not in all_text(tmp_path) + log + str(reported)


@pytest.mark.parametrize("why", UNFINISHED)
def test_classroom50_records_a_submission_but_no_points(why, output, tmp_path):
    assert classroom50.report(UNFINISHED[why], tmp_path) == 0
    recorded, outputs = json.loads((tmp_path / "result.json").read_text()), outputs_in(output)
    assert (recorded["score"], recorded["max-score"]) == (0, 0)
    assert recorded["tests"][0]["test-name"] == outputs["summary"]
    assert outputs["summary"].startswith("Not ")
    assert (outputs["status"] == "error") == (why == "grader")
    assert "Not for students" not in all_text(tmp_path)


@pytest.mark.parametrize("why", [why for why in UNFINISHED if why != "hidden"])
def test_gradescope_hides_the_total_and_scores_no_open_row(why):
    results = json.loads(gradescope.results_json(UNFINISHED[why]))
    assert results["tests"][0]["visibility"] == "hidden"
    assert "**Not " in results["output"]
    assert {test.get("score") for test in results["tests"]} <= {None, 6}
    assert results["tests"][1] == results["tests"][0] | {"visibility": "visible"}
    # What nobody asked to leave open gives Gradescope no number to publish.
    has_number = any("score" in part for part in [results, *results["tests"]])
    assert has_number == (why not in ("review", "grader"))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([row("partial", 39.9, 40), row("partial", 2.5, 10), PASSED], [(39, 40), (3, 10), (6, 6)]),
        ([row("passed", 2.5, 2.5), row("partial", 1.2, 7)], [(25, 25), (12, 70)]),
        ([row("passed", 0.25, 0.25), row("failed", 0, 0)], [(25, 25), (0, 0)]),
    ],
)
def test_classroom50_points_are_whole_and_keep_their_weights(rows, expected):
    tests = classroom50.scores(result(*rows))["tests"]
    assert repr([(test["score"], test["max-score"]) for test in tests]) == repr(expected)


def test_long_feedback_stays_within_githubs_limits(output, tmp_path, capsys):
    rows = [row("failed", 0, 1, message="\N{GRINNING FACE}" * 4000) for _ in range(100)]
    github.report(result(*rows), tmp_path)
    assert len(outputs_in(output)["result"]) < 2**17 - 100
    assert (tmp_path / "GITHUB_STEP_SUMMARY").stat().st_size < 2**20
    assert capsys.readouterr().out.count("\n::error ") <= 10


def test_the_leaderboard_has_measured_accuracy_unless_it_is_in_doubt():
    def board(**details):
        return json.loads(gradescope.results_json(result(PASSED, **details)))["leaderboard"]

    measured = Metrics(accuracy=0.8512)
    assert board(metrics=measured) == [{"name": "Accuracy (%)", "value": 85.12}]
    assert board() == []
    error = {"name": "mean absolute error", "value": 2.5, "order": "asc"}
    assert board(metrics=Metrics(others={"mae": 2.5, "of-unknown-direction": 1})) == [error]
    leak = Finding(id="trained-on-test-data", title="", message="")
    assert board(metrics=measured, findings=[leak]) == []


def test_missing_data_is_our_trouble(tmp_path):
    folder = quiz(tmp_path / "quiz")
    assignment(folder, 'dataset = "absent"' + QUIZ)
    work = notebook(tmp_path / "work.ipynb", "q1 = 1")
    graded = job.grade(PlatformJob(assignment=str(folder)), work, hidden=[])
    assert job.grader_failed(graded)
    assert {row.status for row in graded.criteria} == {"ungraded"}


def test_the_handouts_own_starter_is_never_graded_for_a_renamed_notebook(tmp_path):
    planned = PlatformJob(assignment=str(quiz(tmp_path / "quiz")))
    notebook(tmp_path / "mine.ipynb", "q1 = (26, 26, 32)")
    graded = job.grade(planned, tmp_path, hidden=[])
    assert graded.file_name == "mine.ipynb"


def test_a_github_runner_that_cannot_confine_runs_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(job, "why_cannot_confine", lambda: "confinement needs Linux")
    runs = []
    monkeypatch.setattr(job, "collect", lambda *given, **_: runs.append(given))
    work = notebook(tmp_path / "work.ipynb", "q1 = 1")
    graded = job.grade(PlatformJob(assignment="shapes"), work, hidden=[])
    assert "cannot confine" in graded.message
    assert not runs


@needs_confinement
@pytest.mark.parametrize(("limit", "status"), [(None, "ungraded"), (0.5, "failed")])
def test_only_the_instructors_time_limit_costs_points(tmp_path, monkeypatch, limit, status):
    monkeypatch.setattr(job, "MIN_SECONDS", 0.5)
    work = notebook(tmp_path / "work.ipynb", "q1 = (26, 26, 32)", "import time; time.sleep(60)")
    planned = PlatformJob(assignment=str(quiz(tmp_path / "quiz")), time_limit=limit)
    graded = job.grade(planned, work, hidden=[], deadline=time.time())
    assert [row.status for row in graded.criteria] == ["passed", status]


def test_an_annotations_title_cannot_end_its_command(capsys):
    github.log(result(row("failed", 0, 6, title="The shape, 100%: exactly")))
    assert "::error title=The shape%2C 100%25%3A exactly (0 / 6)::" in capsys.readouterr().out
