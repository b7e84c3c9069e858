"""autograder.py, run as Classroom 50's runner runs it."""

import json
import shutil
import sys

import pytest

from tests.helpers.platforms import (
    CLASSROOM50_VARIABLES,
    SUBMISSIONS,
    checkout,
    commands_in,
    offline_python,
    outputs_in,
    package,
    quiz,
    run,
)
from tests.helpers.sandboxes import needs_confinement


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    base = tmp_path_factory.mktemp("classroom50")
    package(quiz(base / "quiz"), "classroom50", base / "autograder")
    shutil.rmtree(base / "quiz")
    offline_python(base / "cnngrader" / "venv")
    return base


def submit(runner, work, **variables):
    output = work.with_name("output")
    output.write_text("")
    variables = CLASSROOM50_VARIABLES | {"RUNNER_TEMP": runner, "GITHUB_OUTPUT": output} | variables
    done = run(sys.executable, runner / "autograder" / "autograder.py", cwd=work, **variables)
    return done, outputs_in(output)


@needs_confinement
@pytest.mark.parametrize("kind", SUBMISSIONS)
def test_it_exits_0_with_whole_points(runner, tmp_path, kind):
    cells, score = SUBMISSIONS[kind]
    work = checkout(tmp_path / "work", cells)
    (work / "result.json").symlink_to(tmp_path / "elsewhere")
    done, outputs = submit(runner, work)

    assert done.returncode == 0, done.stdout
    result = json.loads((work / "result.json").read_text())
    assert set(result) == {
        *("schema", "classroom", "assignment", "assignment_type", "owner", "submission"),
        *("commit", "release", "review", "datetime", "score", "max-score", "tests"),
    }
    assert (result["schema"], result["classroom"], result["submission"]) == (
        "classroom50/result/v1",
        "vision",
        "submit/1",
    )
    assert repr((result["score"], result["max-score"])) == f"({score}, 10)"
    assert outputs == {
        "status": "success" if kind == "good" else "failure",
        "summary": f"Score: {score} of 10 points",
    }
    assert f"{score} of 10 points" in (work / "release-body.md").read_text()
    assert (work / "cnn-report.html").is_file()
    assert not (tmp_path / "elsewhere").exists()
    assert all(" title=" in line and "##[" not in line for line in commands_in(done.stdout))


def test_a_failed_installation_is_an_error_and_no_score(runner, tmp_path):
    work = checkout(tmp_path / "work", SUBMISSIONS["good"][0])
    done, _ = submit(runner, work, PIP_CONSTRAINT=tmp_path / "absent.txt")
    assert done.returncode == 1
    assert "This is not a grade" in done.stdout
    assert not (work / "result.json").exists()
