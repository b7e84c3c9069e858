"""Solutions earn full marks and untouched starters under half, as notebooks and as modules."""

import nbformat
import pytest

from cnngrader.common.places import SHIPPED
from tests.helpers.entry_points import ROOT, grade_all


def as_module(source, path):
    cells = nbformat.read(source, 4).cells
    path.write_text(
        "".join(f"# %%\n{cell.source}\n\n" for cell in cells if cell.cell_type == "code")
    )
    return path


def both_forms(name, folder):
    originals = {
        "solution": ROOT / "solutions" / f"{name}.ipynb",
        "starter": SHIPPED / name / "starter.ipynb",
    }
    paths = {}
    for id, source in originals.items():
        paths[id] = folder / f"{id}.ipynb"
        paths[id].write_bytes(source.read_bytes())
        paths[f"{id}-module"] = as_module(source, folder / f"{id}-module.py")
    return paths


@pytest.mark.parametrize(
    "name", ["shapes", "parameters", "regularized-cnn", "convolution", "residual"]
)
def test_assignments_that_do_not_train(tmp_path, name):
    graded = grade_all(tmp_path, name, both_forms(name, tmp_path))
    assert graded["solution"]["score"] == graded["solution-module"]["score"] == 100
    assert graded["starter"]["score"] == graded["starter-module"]["score"] < 50
    assert {result["status"] for result in graded.values()} == {"graded"}
    assert graded["solution"]["findings"] == graded["solution"]["errors"] == []
    if name == "residual":  # its model is made of the blocks
        assert "Write `ResidualBlock.call`" in graded["starter"]["next_steps"][0]


def test_overfitting_mini(tmp_path):
    paths = both_forms("overfitting-mini", tmp_path)
    solution, starter = grade_all(
        tmp_path, "overfitting-mini", {id: paths[id] for id in ("solution", "starter-module")}
    ).values()
    assert (solution["score"], solution["findings"], solution["errors"]) == (100, [], [])
    assert (starter["status"], list(starter.findings)) == ("graded", ["overfitting"])
    assert starter["score"] < 50
    assert starter["metrics"]["training_accuracy"] > 0.93 > 0.78 > starter["metrics"]["accuracy"]


def test_the_overfitting_solution_meets_all_that_quick_mode_can_judge(tmp_path):
    paths = {"overfitting": ROOT / "solutions" / "overfitting.ipynb"}
    result = grade_all(tmp_path, "overfitting", paths, "--cnn-quick")["overfitting"]
    assert (result["score"], result["findings"], result["errors"]) == (45, [], [])
    assert set(result.statuses.values()) == {"passed", "ungraded"}


def test_a_students_function_may_use_int_and_a_helper_module(tmp_path):
    solution = nbformat.read(ROOT / "solutions" / "shapes.ipynb", 4)
    cells = [cell.source for cell in solution.cells if cell.cell_type == "code"]
    own = """
        import helper
        right = conv_output_shape
        def conv_output_shape(*arguments):
            return [int(side) for side in helper.listed(right(*arguments))]
    """
    (tmp_path / "helper.py").write_text("def listed(shape): return list(shape)")
    assert grade_all(tmp_path, "shapes", {"ada": [*cells, own]})["ada"]["score"] == 100
