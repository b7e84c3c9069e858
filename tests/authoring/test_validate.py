"""`cnngrader validate` proves the solution and the starter, and tells a safe target from luck."""

import pytest

from cnngrader.authoring.loader import load_assignment
from cnngrader.authoring.validation import margin, stale_percentages
from cnngrader.cli import main
from tests.helpers.entry_points import Markdown, assignment, notebook

RUBRIC = """
title = "Sums"
criteria.a = {title = "A", points = 5, check = "equals", variable = "a", value = 1}
criteria.b = {title = "B", points = 5, check = "equals", variable = "b", value = 2}
criteria.why = {title = "Why", points = 1, check = "written", heading = "Why"}
"""
CHECKS = "def equals(work, variable, value): return work.answer(variable).value == value"


@pytest.fixture
def validate(tmp_path, capsys):
    def run(given, solved, *options):
        (assignment(tmp_path / "sums", RUBRIC) / "checks.py").write_text(CHECKS)
        cell = f"{given}\n# BEGIN SOLUTION\n{solved}\n# END SOLUTION"
        notebook(tmp_path / "solutions/sums.ipynb", Markdown("<!-- RUBRIC -->"), cell)
        return main(["validate", str(tmp_path / "sums"), *options]), capsys.readouterr().out

    return run


def test_a_sound_assignment_passes_and_gets_its_starter(validate, tmp_path):
    status, out = validate("", "a, b = 1, 2")
    assert (status, "warning" in out) == (0, False)
    assert "earns 10 of the 10 automatic points" in out
    assert "Untouched, it earns 0 of 10" in out
    assert "a, b" not in (tmp_path / "sums/starter.ipynb").read_text()


def test_a_wrong_solution_and_a_generous_starter_are_problems(validate):
    status, out = validate("a = 1", "b = 3")
    assert status == 1
    assert "problem  criteria.b: " in out
    assert "problem  starter: Untouched, it earns 5 of 10" in out


def test_a_criterion_that_depends_on_the_seed_is_warned_of(validate):
    lucky = "import random\na, b = 1, 2 if random.random() > 0.5 else 0"  # 0.84, then 0.13
    status, out = validate("", lucky, "--seeds=2")
    assert status == 0
    assert "warning  criteria.b: The solution passes with only 1 of 2 seeds." in out


@pytest.mark.parametrize(
    ("id", "values", "warning", "advice"),
    [
        ("accuracy", [0.88, 0.89, 0.885], None, None),
        ("accuracy", [0.71, 0.72, 0.73], "misses 85% in every run: its best is 73%", "0.7."),
        ("accuracy", [0.86, 0.83, 0.87], "only by luck", "0.81."),
        ("accuracy", [0.845, 0.87, 0.90], "only by luck", "0.81."),  # though every run passed
        ("accuracy", [0.845, 0.846], "only through the tolerance", "0.84."),
        ("training-accuracy", [0.85, 0.86], None, None),
        ("training-accuracy", [0.955], "misses 92% in every run", "0.96."),
        ("training-accuracy", [0.90, 0.94], "only by luck", "0.98."),
    ],
)
def test_a_target_that_is_missed_or_met_by_luck_is_warned_of(id, values, warning, advice):
    (row,) = [row for row in load_assignment("overfitting").criteria if row.id == id]
    row = row.model_copy(update={"options": {"target": 0.85, "ceiling": 0.92, "tolerance": 0.01}})
    remarks = list(margin(row, values))
    assert len(remarks) == bool(warning)
    for remark in remarks:
        assert warning in remark.text
        assert remark.fix.endswith(advice)


def test_a_parents_figure_left_in_the_text_is_warned_of(tmp_path):
    child = load_assignment(
        assignment(tmp_path, "extends = 'overfitting'\ncriteria.accuracy.target = 0.7")
    )
    assert not list(stale_percentages(child, "Reach 70%, but stay under 92%."))
    (remark,) = stale_percentages(child, "Reach 85%.")
    assert "{{ accuracy.target }}" in remark.fix


def test_a_shipped_solution_is_found_in_a_checkout(capsys):
    assert main(["validate", "shapes"]) == 0
    assert "earns 100 of the 100" in capsys.readouterr().out
