"""A mistake in an assignment is refused in one line that names its file and field."""

import pytest

from cnngrader.authoring.loader import load_assignment
from cnngrader.cli import main
from tests.helpers.entry_points import assignment, notebook

BASE = """
title = "Café"
dataset = "patterns"
[criteria.accuracy]
title = "Accuracy"
points = 10
check = "accuracy"
target = 0.8
floor = 0.5
"""
MISTAKES = [
    ('title = "Café"', "", "title: missing"),
    ("dataset", "datset", "datset: unknown field. Did you mean 'dataset'?"),
    ('"patterns"', '"pattern"', "dataset: there is no data set called 'pattern'. Did you mean"),
    ('dataset = "patterns"', "", "dataset: missing, and `criteria.accuracy` needs one"),
    ("dataset =", "gpu = 'maybe'\ndataset =", "gpu: must be a valid boolean"),
    ("dataset =", "weights = ['vgg-17']\ndataset =", "weights: There are no weights called"),
    ("dataset =", "format = 2\ndataset =", "format: must be 1"),
    ("dataset =", "limits.seconds = true\ndataset =", "limits.seconds: must be a number"),
    ("dataset =", "limits.minutes = 2\ndataset =", "limits.minutes: unknown field"),
    ("dataset =", "install_from = 'cnngrader'\ndataset =", "install_from: must be a git+https"),
    ("dataset =", "extends = 'overfiting'\ndataset =", "extends: There is no assignment"),
    ("dataset =", "extends = '.'\ndataset =", "extends: the assignment ends up extending itself"),
    ("[criteria.accuracy]", "[[criteria]]", "criteria: write each one as a table"),
    ("10", "'ten'", "criteria.accuracy.points: must be a valid number"),
    ("10", "true", "criteria.accuracy.points: must be a number"),
    ('"accuracy"', '"acuracy"', "criteria.accuracy.check: there is no check called 'acuracy'"),
    ("0.8", "80", "criteria.accuracy.target: must be a share from 0 to 1"),
    ("0.8", "'80%'", "criteria.accuracy.target: must be a share from 0 to 1"),
    ("0.8", "0.4", "criteria.accuracy.floor: must be below `target`"),
    ("0.5", "0.5\nhiden = true", "criteria.accuracy.hiden: unknown field. Did you mean 'hidden'?"),
    ("0.5", "0.5\nremove = 'no'", "criteria.accuracy.remove: must be true or false"),
    ("0.5", "0.5\nrequires = ['x']", "criteria.accuracy.requires: no earlier criterion is 'x'"),
    ("0.8", "0,8", "(at line 8, column 11)"),
    ('"Accuracy"', "“Accuracy”", "straight quotes"),
]


@pytest.fixture
def refusal(capsys):
    def validate(folder):
        assert main(["validate", str(folder)]) == 2
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return validate


@pytest.mark.parametrize(("old", "new", "message"), MISTAKES)
def test_the_file_and_field_are_named(tmp_path, refusal, old, new, message):
    line = refusal(assignment(tmp_path / "a", BASE.replace(old, new)))
    assert line.startswith(f"cnngrader: {tmp_path}/a/assignment.toml: ")
    assert message in line


def test_a_mistake_is_put_down_to_the_file_that_made_it(tmp_path, refusal):
    child = assignment(tmp_path / "child", "extends = '../parent'\ncriteria.accuracy.points = 5")
    assignment(tmp_path / "parent", BASE.replace("0.8", "80"))
    assert "parent/assignment.toml: criteria.accuracy.target" in refusal(child)
    assignment(tmp_path / "parent", BASE.replace("patterns", "birds"))
    assert "parent/assignment.toml: dataset" in refusal(child)
    assignment(child, "extends = '../parent'\ncriteria.accuracy.target = 0.4")
    assert "child/assignment.toml: criteria.accuracy.target: must be above" in refusal(child)
    assignment(child, "extends = '../parent'\ncriteria.acuracy.remove = true")
    assert "Did you mean 'accuracy'?" in refusal(child)


def test_a_file_as_windows_saves_it_is_read_or_its_encoding_is_named(tmp_path, refusal):
    clean = load_assignment(assignment(tmp_path, BASE))
    file = tmp_path / "assignment.toml"
    file.write_text(BASE, "utf-8-sig", newline="\r\n")
    assert load_assignment(tmp_path) == clean
    for encoding in ("utf-16", "cp1252"):
        file.write_text(BASE, encoding)
        assert "is not UTF-8 text" in refusal(tmp_path)
    file.rename(tmp_path / "assignment.toml.txt")
    assert "Rename assignment.toml.txt" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("\nimport nowhere", "checks.py: line 2: ModuleNotFoundError"),
        ("def mine(work:", "checks.py: SyntaxError"),
        ("def mine(): ...", "checks.py: `mine` must take `work`"),
        ("def mine(work, limit: int): ...", "criteria.a.limit: missing"),
    ],
)
def test_a_mistake_in_checks_py_is_named(tmp_path, refusal, code, message):
    assignment(tmp_path, "title = 'A'\ncriteria.a = {title = 'A', points = 1, check = 'mine'}")
    (tmp_path / "checks.py").write_text(code)
    assert message in refusal(tmp_path)


def test_a_solution_must_exist_and_lie_outside_the_folder(tmp_path, refusal):
    folder = assignment(tmp_path / "a", BASE)
    assert f"no solution at {tmp_path}/solutions/a.ipynb" in refusal(folder)
    notebook(folder / "answers.ipynb", "# BEGIN SOLUTION\nx = 1\n# END SOLUTION")
    assert "answers.ipynb holds a solution" in refusal(folder)
