"""An assignment may expect several notebooks, each run by itself for its own criteria."""

import shutil

import pytest

from cnngrader.authoring.loader import load_assignment
from cnngrader.common.errors import UserError
from cnngrader.platforms.job import PlatformJob, grade
from tests.helpers.classes import cnngrader
from tests.helpers.entry_points import Graded, Markdown, assignment, grade_class, notebook
from tests.helpers.trials import checked_inline

RUBRIC = """
title = "Two parts"
[criteria]
double = {title = "Double", points = 6, check = "doubling", notebook = "part1"}
halve = {title = "Halve", points = 3, check = "halving", notebook = "part2"}
why = {title = "Why", points = 1, check = "written", heading = "Why", notebook = "part2"}
"""
CHECKS = """
import cnngrader
@cnngrader.trial
def doubling(f, rng): return f(rng.random(5))
@cnngrader.trial
def halving(f, rng): return f(rng.random(5))
"""
DOUBLE, HALVE = "def f(x): return 2 * x", "def f(x): return x / 2"
CHECK = "import cnngrader\ncnngrader.check('own', 'part2')"
WORK = {
    "ada": {"part1": [DOUBLE], "Ada part_2 (1)": [HALVE, Markdown("## Why\n\nSay why.\n\nSo.")]},
    "renamed": {"part1": [DOUBLE], "Untitled": [HALVE, CHECK]},
    "leans": {"part1": [DOUBLE, "two = 2"], "part2": ["n = two", "def f(x): return x / n"]},
    "half": {"part2": [HALVE]},
    "unclear": {"part1": [DOUBLE], "part20": [HALVE]},
}


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    folder = tmp_path_factory.mktemp("several")
    (assignment(folder / "own", RUBRIC) / "checks.py").write_text(CHECKS)
    for name, code in {"part1": DOUBLE, "part2": HALVE}.items():
        prose = Markdown("<!-- RUBRIC -->\n## Why\n\nSay why.")
        marked = f"# BEGIN SOLUTION\n{code}\n# END SOLUTION"
        notebook(folder / f"solutions/own/{name}.ipynb", prose, marked)
    done = cnngrader("validate", folder / "own")
    assert (done.status, "part2: solution: It earns 3 of the 3" in done.text) == (0, True), (
        done.text
    )
    for id, notebooks in WORK.items():
        for name, cells in notebooks.items():
            notebook(folder / f"inbox/{id}/{name}.ipynb", *cells)
    return folder / "own"


@pytest.fixture(scope="module")
def graded(own):
    return grade_class(own.parent, own, {id: own.parent / "inbox" / id for id in WORK})


def test_each_notebook_answers_its_own_criteria(graded):
    assert graded["ada"]["score"] == graded["renamed"]["score"] == 9
    assert graded["ada"].criteria["why"]["written_answer"] == "So."
    assert not graded["renamed"]["errors"]


def test_they_share_no_variables_and_their_cells_are_numbered_through(graded):
    leans = graded["leans"]
    assert (leans["score"], [error["cell"] for error in leans["errors"]]) == (6, [3])
    assert leans.criteria["halve"]["error"] == leans["errors"][0]["id"]
    assert all(f'id="cell-{number}"' in leans.report for number in (1, 4))


def test_an_absent_notebook_costs_its_own_points_and_is_listed(graded):
    assert (graded["half"]["score"], graded["half"].statuses["double"]) == (3, "failed")
    assert graded["half"]["review"] == ["There is no `part1.ipynb`."]


def test_a_notebook_that_may_be_the_absent_one_is_never_passed_over(graded):
    assert graded["unclear"]["status"] == "unreadable"
    assert "part20.ipynb" in graded["unclear"]["message"]


def test_one_students_folder_is_no_class_and_loose_notebooks_are_refused(own, tmp_path):
    ada = own.parent / "inbox/ada"
    cnngrader("grade", own, ada, "--out", tmp_path / "out")
    assert Graded(tmp_path / "out/ada")["score"] == 9
    shutil.copytree(ada, tmp_path / "submissions")
    done = cnngrader("grade", own, tmp_path / "submissions", "--out", tmp_path / "other")
    assert (done.status, "Cannot tell whose" in done.text) == (2, True)


def test_the_handout_has_a_starter_for_each_and_checks_them(own, tmp_path):
    out = tmp_path / "handout"
    assert cnngrader("starter", own, "--handout", out).status == 0
    assert "Halve" not in (out / "part1.ipynb").read_text()
    assert "Halve" in (out / "part2.ipynb").read_text()
    notebook(out / "part1.ipynb", DOUBLE)
    done = cnngrader("check", out / "own", out, "--out", tmp_path / "feedback")
    assert (done.status, Graded(tmp_path / "feedback/handout")["score"]) == (1, 6), done.text
    statuses, _ = checked_inline(out, HALVE, "print()", arguments="'own', 'part2'")
    assert statuses == {"halve": "passed", "why": "ungraded"}


def test_a_platform_grades_them_too(own, tmp_path):
    (wheel := tmp_path / "wheel.whl").touch()
    out = tmp_path / "package"
    done = cnngrader("package", own, "--for=classroom50", "--out", out, "--install-from", wheel)
    assert (done.status, "Left out" in done.text) == (0, False), done.text
    result = grade(PlatformJob.read(out / "bundle"), own.parent / "inbox/ada", hidden=[])
    assert (result.score, result.criteria[-1].written_answer) == (9, "So.")


@pytest.mark.parametrize(
    ("new", "said"),
    [("}", "halve.notebook: missing"), (', notebook = "b", requires = ["double"]}', "another")],
)
def test_a_rubric_that_mixes_them_up_is_refused(tmp_path, new, said):
    (tmp_path / "checks.py").write_text(CHECKS)
    with pytest.raises(UserError, match=said):
        load_assignment(assignment(tmp_path, RUBRIC.replace(', notebook = "part2"}', new, 1)))
