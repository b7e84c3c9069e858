"""Sets each grader up on a workload, untimed, and returns the commands to time and a check."""

import json
import sqlite3
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from textwrap import indent

import nbformat
from nbformat import v4
from workloads import Workload

KERNEL = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}


@dataclass(frozen=True)
class Trial:
    commands: list[list[str | Path]]  # run `jobs` at a time
    graded: Callable[[], int]  # how many submissions were really graded, and passed


def _write(path: Path, cells: list[nbformat.NotebookNode]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(v4.new_notebook(cells=cells, metadata=KERNEL), path)
    return path


def write_notebooks(work: Workload, folder: Path) -> list[Path]:
    return [
        _write(folder / f"s{number}.ipynb", [v4.new_code_cell(cell) for cell in cells])
        for number, cells in enumerate(work.submissions)
    ]


def cnngrader(work: Workload, folder: Path, jobs: int, *, quick: bool = False) -> Trial:
    """One notebook goes through pytest, as a student's does, and a class through `grade`."""
    paths, out = write_notebooks(work, folder), folder / "out"
    name = work.assignment
    if work.rubric:
        (folder / "task").mkdir()
        (folder / "task/assignment.toml").write_text(f'extends = "{name}"\n{work.rubric}')
        name = str(folder / "task")
    if len(paths) == 1:
        options = [f"--cnn-assignment={name}", f"--cnn-out={out}"]
        command = ["pytest", *options, *["--cnn-quick"] * quick]
    else:
        command = ["cnngrader", "grade", name, "--out", str(out), "--jobs", str(jobs)]

    def graded() -> int:
        results = [json.loads(path.read_bytes()) for path in out.glob("*/result.json")]
        done = "incomplete" if quick else "graded"
        return sum(r["status"] == done and r["score"] >= 45 and not r["errors"] for r in results)

    return Trial([[sys.executable, "-m", *command, *paths]], graded)


def python(work: Workload, folder: Path, jobs: int) -> Trial:
    commands: list[list[str | Path]] = []
    for number, cells in enumerate(work.submissions):
        script = folder / f"s{number}.py"
        script.write_text("\n".join([*cells, f"open({str(script)!r} + '.done', 'w')"]))
        commands.append([sys.executable, script])
    return Trial(commands, lambda: len(list(folder.glob("*.done"))))


def nbgrader(work: Workload, folder: Path, jobs: int) -> Trial:
    """A course for each process, since they would contend for one gradebook."""

    def cell(source: str, id: str, *, test: bool) -> nbformat.NotebookNode:
        marks = {"grade": test, "locked": test, "solution": not test, "task": False}
        marks |= {"grade_id": id, "schema_version": 3} | ({"points": 1} if test else {})
        return v4.new_code_cell(source, metadata={"nbgrader": marks})

    def notebook(path: Path, cells: list[str]) -> None:
        answers = [cell(source, f"answer-{at}", test=False) for at, source in enumerate(cells)]
        _write(path / "task" / "work.ipynb", [*answers, cell(work.peer_test, "test", test=True)])

    courses = [folder / f"course-{job}" for job in range(min(jobs, len(work.submissions)))]
    for job, course in enumerate(courses):
        notebook(course / "source", ["pass"] * len(work.submissions[0]))
        for number, cells in list(enumerate(work.submissions))[job::jobs]:
            notebook(course / "submitted" / f"s{number}", cells)
        _quietly(["nbgrader", "generate_assignment", "task"], course)

    def graded() -> int:
        total = 0
        for course in courses:
            with closing(sqlite3.connect(course / "gradebook.db")) as book:
                total += book.execute("select count(*) from grade where auto_score = 1").fetchone()[
                    0
                ]
        return total

    # By default it interrupts a cell after 30 seconds, and grades a half-trained model.
    autograde = ["nbgrader", "autograde", "task", "--Execute.timeout=600"]
    return Trial([[*autograde, f"--CourseDirectory.root={course}"] for course in courses], graded)


def otter(work: Workload, folder: Path, jobs: int) -> Trial:
    """`otter run`, which needs no Docker."""
    names = ["model", "x_test", "y_test", "q1", "conv_forward", "max_pool", "conv_backward"]
    used = ", ".join(name for name in names if name in work.peer_test)
    (folder / "tests").mkdir()
    (folder / "tests" / "q.py").write_text(
        "from otter.test_files import test_case\nOK_FORMAT = False\nname = 'q'\n"
        f"@test_case(points=1)\ndef test({used}):\n{indent(work.peer_test, '    ')}\n"
    )
    _quietly(["otter", "generate"], folder)
    commands: list[list[str | Path]] = []
    for path in write_notebooks(work, folder / "submissions"):
        path.with_suffix("").mkdir()
        commands.append(
            ["otter", "run", "-a", folder / "autograder.zip", "-o", path.with_suffix(""), path]
        )

    def graded() -> int:
        results = [json.loads(path.read_bytes()) for path in folder.glob("*/*/results.json")]
        return sum(any(test.get("score") == 1 for test in result["tests"]) for result in results)

    return Trial(commands, graded)


def _quietly(command: list[str], folder: Path) -> None:
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
