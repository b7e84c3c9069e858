"""The pytest plugin: inert without its flag, and one clear line for a mistake."""

import zipfile

import pytest

from tests.helpers.entry_points import ROOT, Graded, notebook, run

SOLUTION = ROOT / "solutions" / "shapes.ipynb"


def test_without_its_flag_it_changes_nothing_and_imports_nothing_heavy(tmp_path):
    (tmp_path / "conftest.py").write_text("import pytest\n@pytest.fixture\ndef given(): return 1")
    (tmp_path / "test_theirs.py").write_text(
        "import sys\n"
        "def test_it(given):\n"
        "    ours = {name for name in sys.modules if name.startswith('cnngrader')}\n"
        "    assert ours == {'cnngrader', 'cnngrader.plugin'}\n"
        "    assert not {'numpy', 'keras', 'pydantic', 'jinja2', 'nbformat'} & set(sys.modules)\n"
    )
    notebook(tmp_path / "theirs.ipynb", "1 / 0")
    done = run("pytest", cwd=tmp_path)
    assert (done.returncode, "1 passed" in done.stdout) == (0, True), done.stdout
    assert not (tmp_path / "cnn-feedback").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--cnn-assignment=overfiting", SOLUTION], "Did you mean 'overfitting'?"),
        (["--cnn-assignment=shapes", "nowhere.ipynb"], "no file called nowhere.ipynb"),
        (["--cnn-assignment=shapes"], "Name the notebook"),
        (
            ["--cnn-assignment=shapes", "--cnn-quick", "--cnn-submitted-model", SOLUTION],
            "Choose one",
        ),
    ],
)
def test_a_mistake_gets_one_clear_line(tmp_path, arguments, words):
    done = run("pytest", *arguments, cwd=tmp_path)
    (line,) = (done.stdout + done.stderr).strip().splitlines()
    assert (done.returncode, words in line) == (4, True)


def test_each_criterion_is_an_item_and_the_files_are_written(tmp_path):
    path = notebook(tmp_path / "ada.ipynb", "q1 = (26, 26, 32)", "q2 = q3 = missing")
    done = run(
        "pytest", "--cnn-assignment=shapes", "-v", "--junitxml=items.xml", path, cwd=tmp_path
    )
    result = Graded(tmp_path / "cnn-feedback" / "ada")
    outcomes = {"passed": "PASSED", "failed": "FAILED", "blocked": "ERROR"}
    assert list(result.statuses.values())[:4] == ["passed", "blocked", "blocked", "failed"]
    for id, status in result.statuses.items():
        assert f"ada.ipynb::{id} {outcomes[status]}" in done.stdout
    assert done.returncode == 1
    assert "name 'missing' is not defined" in (tmp_path / "items.xml").read_text()
    assert {path.name for path in result.folder.iterdir()} == {
        "report.html",
        "feedback.md",
        "result.json",
    }
    assert (result["format"], result["assignment"], result["max_score"]) == (1, "shapes", 100)


def test_an_unreadable_file_is_an_error_that_names_the_cause(tmp_path):
    (tmp_path / "ada.ipynb").write_text(SOLUTION.read_text()[:500])
    done = run("pytest", "--cnn-assignment=shapes", "ada.ipynb", cwd=tmp_path)
    result = Graded(tmp_path / "cnn-feedback" / "ada")
    assert (done.returncode, result["status"]) == (1, "unreadable")
    assert "11 errors" in done.stdout
    assert " ".join(result["message"].split()[:4]) in done.stdout


def test_the_wheel_holds_the_assignments_and_no_solution_and_grades_by_itself(tmp_path):
    run("hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT).check_returncode()
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        notebooks = [name for name in wheel.namelist() if name.endswith(".ipynb")]
        assert "cnngrader/assignments/shapes/starter.ipynb" in notebooks
        assert not [name for name in notebooks if b"BEGIN SOLUTION" in wheel.read(name)]
        wheel.extractall(tmp_path / "installed")
    (tmp_path / "where.py").write_text("from cnngrader.common.places import *; print(SHIPPED)")
    installed = {"PYTHONPATH": str(tmp_path / "installed")}
    assert run("where", cwd=tmp_path, env=installed).stdout.startswith(str(tmp_path))
    done = run("pytest", "--cnn-assignment=shapes", SOLUTION, cwd=tmp_path, env=installed)
    assert "Score: 100 of 100" in done.stdout
