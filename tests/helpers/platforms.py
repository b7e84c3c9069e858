"""What the platforms' tests share: an assignment, submissions, and a Python to install into."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from cnngrader.cli import main
from cnngrader.grading.score import with_criteria
from cnngrader.records.result import CriterionResult, Result
from tests.helpers.entry_points import assignment, notebook
from tests.helpers.guests import link_or_copy

QUIZ = """
    title = "Quiz"
    [criteria.shape]
    title = "The shape, 100%: exactly"
    points = 6
    check = "output-shape"
    variable = "q1"
    input = [28, 28, 1]
    layers = [{ kind = "conv", filters = 32, kernel = 3 }]
    [criteria.own]
    title = "My own check"
    points = 4
    check = "is-word"
    variable = "q2"
"""
CHECKS = """\
from pathlib import Path

from cnngrader import Verdict


def is_word(work, *, variable):
    given = work.answer(variable).value
    return Verdict(given == Path(__file__).with_name("word.txt").read_text(), f"You said {given}")
"""
CLASSROOM50_VARIABLES = {
    "CLASSROOM": "vision",
    "ASSIGNMENT": "quiz",
    "ASSIGNMENT_TYPE": "individual",
    "OWNER": "student",
    "SUBMISSION_TAG": "submit/1",
    "COMMIT_URL": "https://example.org/commit",
    "RELEASE_URL": "https://example.org/release",
    "REVIEW_URL": "https://example.org/review",
}
COMMANDS = "x\n::error::forged\n  ::add-mask::forged\n##[error]forged\nscore=99"
SUBMISSIONS = {
    "good": (["q1 = (26, 26, 32)", "q2 = 'kernel'"], 10),
    "wrong": ([f"q1 = (26, 26, 32); q2 = {COMMANDS!r}; print(q2)", "raise ValueError(q2)"], 6),
    "crashing": (["q2 = 'kernel'", "import ctypes; q1 = ctypes.string_at(0)"], 4),
}


def quiz(folder, extra=""):
    assignment(folder, QUIZ + extra)
    (folder / "checks.py").write_text(CHECKS)
    (folder / "word.txt").write_text("kernel")
    notebook(folder / "starter.ipynb", "q1 = ...")
    return folder


def package(source, platform, out, *options):
    assert main(["package", str(source), "--for", platform, "--out", str(out), *options]) == 0
    return out


def checkout(folder, cells):
    """A student's repository, with all that would take over a careless grader."""
    notebook(folder / "quiz.ipynb", *cells)
    for name in ("conftest", "sitecustomize", "pip", "venv", "json", "cnngrader/__init__"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / f"{name}.py").write_text("raise SystemExit('the repository took over')")
    (folder / "pip.conf").write_text("[install]\ntarget = /nowhere")
    (folder / "requirements.txt").write_text("./nothing.whl")
    for name in ("quiz", "shapes", "bundle"):
        assignment(folder / name, "not even TOML")
    return folder


def offline_python(folder):
    """An environment in which pip finds every dependency, and so needs no network.

    TensorFlow and the other large ones are there in name only.
    """
    venv.create(folder, symlinks=True)
    ours = Path(sysconfig.get_path("purelib"))
    large = {
        "tensorflow",
        "keras",
        "nvidia",
        "jax",
        "jaxlib",
        "torch",
        "scipy",
        "sklearn",
        "pandas",
    }
    shutil.copytree(
        ours,
        folder / ours.relative_to(sys.prefix),
        ignore=lambda at, names: [
            name for name in names if Path(at) == ours and (name in large or "cnngrader" in name)
        ],
        copy_function=link_or_copy,
        dirs_exist_ok=True,
    )
    return folder / "bin" / "python"


def run(*command, cwd, **variables):
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("GITHUB_", "RUNNER_", "CNNGRADER_", "PYTEST_"))
    }
    return subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=inherited | {"PIP_NO_INDEX": "1"} | {name: str(v) for name, v in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )


def commands_in(log):
    """The lines that a GitHub runner would take for workflow commands."""
    return [line for line in log.split("\n") if line.lstrip().startswith("::") or "##[" in line]


def outputs_in(file):
    return dict(line.split("=", 1) for line in file.read_text().splitlines())


def row(status, score, max_score, **details):
    details = {"id": status, "title": f"A {status} row", "message": "Why."} | details
    return CriterionResult(status=status, score=score, max_score=max_score, **details)


def result(*rows, **details):
    blank = Result(assignment="a", title="A", id="feedback", status="graded", score=0, max_score=0)
    return with_criteria(blank.model_copy(update=details), list(rows))
