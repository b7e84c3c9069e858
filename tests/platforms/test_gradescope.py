"""run_autograder, from the zip, as root on a kernel that has no Landlock."""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from zipfile import ZipFile

import pytest

from tests.helpers.entry_points import notebook
from tests.helpers.guests import needs_root, python_home_for_anyone
from tests.helpers.platforms import SUBMISSIONS, offline_python, package, quiz, run

pytestmark = needs_root
HIDDEN = """
    [criteria.unseen]
    title = "A row that is not for students"
    points = 5
    check = "is-word"
    variable = "q2"
    hidden = true
"""
# As under gVisor.
WITHOUT_LANDLOCK = """
import errno, os, sys, pyseccomp
rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
rules.add_rule(pyseccomp.ERRNO(errno.ENOSYS), "landlock_create_ruleset")
rules.load()
os.execv(sys.argv[1], sys.argv[1:])
"""


@pytest.fixture(scope="module")
def image():
    """Gradescope's folders under one of ours, with what setup.sh would have installed."""
    with tempfile.TemporaryDirectory() as name:
        (base := Path(name)).chmod(0o755)
        source = base / "autograder" / "source"
        archive = package(quiz(base / "quiz", HIDDEN), "gradescope", base / "quiz.zip")
        with ZipFile(archive) as opened:
            opened.extractall(source)
            assert opened.getinfo("run_autograder").external_attr >> 16 & 0o111
        shutil.rmtree(base / "quiz")
        python = offline_python(base / "opt" / "python")
        done = run(python, "-m", "pip", "install", "-r", "requirements.txt", cwd=source / "bundle")
        assert done.returncode == 0, done.stdout
        python_home_for_anyone(base / "stdlib")
        script = (source / "run_autograder").read_text()
        script = script.replace("=/opt/cnngrader", f"={base}/opt")
        (base / "run").write_text(script.replace("=/autograder", f"={base}/autograder"))
        (base / "run").chmod(0o755)
        yield base


def submit(image, cells):
    root = image / "autograder"
    notebook(root / "submission" / "quiz.ipynb", *cells)
    command = sys.executable, "-c", WITHOUT_LANDLOCK, image / "run"
    done = run(*command, cwd=root, PYTHONHOME=image / "stdlib")
    assert done.returncode == 0, done.stdout
    return json.loads((root / "results" / "results.json").read_text())


@pytest.mark.parametrize("kind", SUBMISSIONS)
def test_hidden_criteria_count_but_are_not_shown(image, kind):
    cells, score = SUBMISSIONS[kind]
    results = submit(image, cells)
    assert (
        results["score"]
        == score + 5 * (kind != "wrong")
        == sum(t["score"] for t in results["tests"])
    )
    assert [test["visibility"] for test in results["tests"]] == ["visible", "visible", "hidden"]
    assert f"Score: {score} of 10 points" in results["output"]
    assert "not for students" not in results["output"]


def test_the_submission_cannot_reach_the_results_or_the_rubric(image):
    paths = [
        *map(str, image.glob("autograder/source/bundle/assignments/0/quiz/*")),
        *map(str, image.glob("opt/python/lib/*/site-packages/cnngrader/assignments/shapes/*")),
        *(f"{image}/autograder/results/{name}" for name in ("", "results.json")),
    ]
    assert len(paths) == 8
    # Backwards, since the grader moves a notebook's own /tmp/... paths into its scratch folder.
    backwards = [path[::-1] for path in [*paths, f"{image}/run"]]
    reach = f"[any(os.access(p[::-1], right) for right in (2, 4)) for p in {backwards}]"
    results = submit(image, [f"import os; q2 = str([os.getuid(), *{reach}])"])
    assert results["tests"][1]["output"] == f"You said {[65534, *[False] * 8, True]}"


def test_a_run_that_the_container_kills_is_left_open(image):
    results = submit(image, ["q1 = (26, 26, 32)", "import signal; signal.raise_signal(9)"])
    assert "Not a final grade" in results["output"]
    assert "for want of memory" in results["output"]
    assert [test.get("status") for test in results["tests"]] == [None, None, "passed", None, None]
    assert not any("score" in part for part in [results, *results["tests"]])


def test_results_are_valid_when_the_grader_itself_dies(image, tmp_path):
    python = image / "opt" / "python" / "bin" / "python"
    link = python.readlink()
    python.unlink()
    python.write_text("#!/bin/sh\nkill -KILL $$\n")
    python.chmod(0o755)
    try:
        results = submit(image, SUBMISSIONS["good"][0])
    finally:
        python.unlink()
        python.symlink_to(link)
    assert "Not a final grade" in results["output"]
    assert results["tests"][0]["visibility"] == "hidden"
    assert not any("score" in part for part in [results, *results["tests"]])
