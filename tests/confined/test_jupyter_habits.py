"""What plain Jupyter runs, runs here. A low grade with another cause reaches the instructor."""

import nbformat
import pytest

from tests.helpers.entry_points import ROOT, assignment, grade_all, grade_class

SOLUTION = [
    cell.source
    for cell in nbformat.read(ROOT / "solutions" / "shapes.ipynb", 4).cells
    if cell.cell_type == "code"
]
SIDE = "def side(n, k, s, p): return -(-n // s) if p == 'same' else (n - k) // s + 1"
BY_HELPER = (
    "def conv_output_shape(h, w, c, f, k, s, p): return side(h, k, s, p), side(w, k, s, p), f"
)
HARMLESS = {
    "restart-by-kill": ["!pip install -U numpy\nimport os\nos.kill(os.getpid(), 9)", *SOLUTION],
    "restart-by-shutdown": [
        "import IPython, time\nIPython.Application.instance().kernel.do_shutdown(True)",
        "time.sleep(0.3)",
        *SOLUTION,
    ],
    "half-an-emoji": [
        r'print("\ud83d\udcca"); display("\ud83d", {"\udcca": float("nan")}); "\x00\ud83d"',
        *SOLUTION,
    ],
    "await": [
        "import asyncio\nawait asyncio.sleep(0)\nseven = await asyncio.sleep(0, 7)",
        "async with asyncio.timeout(9):\n    assert seven == 7",
        *SOLUTION,
    ],
    "arguments": [
        "import argparse, sys\nargparse.ArgumentParser().parse_args()\nassert sys.argv[1] == '-f'",
        *SOLUTION,
    ],
    "int-in-an-f-string": [
        "import numpy as np\ny = np.ones((3, 1))\nf'a {int(y[0])} {f\"b {int(y.sum(0))}\"}'",
        *SOLUTION,
    ],
    "cached-helper": [*SOLUTION, f"import functools\n@functools.lru_cache\n{SIDE}", BY_HELPER],
    "cached-answer": [*SOLUTION, SIDE, f"import functools\n@functools.cache\n{BY_HELPER}"],
}
OTHERS = {
    "exits-midway": [*SOLUTION[:3], "import os\nos._exit(1)", "os.abort()", *SOLUTION[3:]],
    "name-reused": [*SOLUTION, "q1, q3 = 1.75, 3.25"],
    "always-crashes": ["import os", *["os._exit(1)"] * 9, *SOLUTION],
    "another-week": ["answer = 42"],
    "early-error": ["size = 1 / 0", "q1 = q2 = q3 = q4 = q5 = q6 = size", *SOLUTION[6:]],
    "simply-wrong": [*SOLUTION, "q1 = q2 = q3 = q4 = q5 = q6 = q7 = (1, 2, 3)"],
}


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    return grade_class(tmp_path_factory.mktemp("habits"), "shapes", HARMLESS | OTHERS)


@pytest.mark.parametrize("id", HARMLESS)
def test_it_costs_nothing_and_is_no_error(graded, id):
    assert (graded[id]["score"], graded[id]["errors"], graded[id]["review"]) == (100, [], [])


def test_the_cells_after_an_exit_still_run(graded):
    result = graded["exits-midway"]
    assert (result["score"], [error["cell"] for error in result["errors"]]) == (100, [4, 5])


def test_the_cell_that_overwrote_an_answer_is_named(graded):
    result = graded["name-reused"]
    assert result["score"] == 84
    assert f"code cell {len(SOLUTION) + 1} then overwrites `q1`" in result["criteria"][0]["message"]


@pytest.mark.parametrize(
    ("id", "cause"),
    [
        ("always-crashes", "ended Python"),
        ("another-week", "leaves no value"),
        ("early-error", "ZeroDivisionError"),
    ],
)
def test_a_costly_accident_is_listed_for_the_instructor(graded, id, cause):
    assert graded[id]["status"] == "graded"
    assert cause in " ".join(graded[id]["review"])


def test_wrong_answers_are_no_accident(graded):
    assert (graded["simply-wrong"]["score"] < 60, graded["simply-wrong"]["review"]) == (True, [])


def test_a_students_own_result_holds_no_notes_for_review(tmp_path):
    assert grade_all(tmp_path, "shapes", {"ada": OTHERS["another-week"]})["ada"]["review"] == []


def test_waiting_for_ever_meets_the_time_limit(tmp_path):
    cells = ["import asyncio\nawait asyncio.Event().wait()", *SOLUTION]
    result = grade_all(tmp_path, "shapes", {"ada": cells}, "--cnn-time-limit=1")["ada"]
    assert (result["score"], "time limit" in result["errors"][0]["explanation"]) == (100, True)


@pytest.mark.parametrize("verdict", ["np.int64(1) == 1", "Verdict(np.True_, '', 1, np.int64(1))"])
def test_an_instructors_check_may_return_numpys_values(tmp_path, verdict):
    own = '[criteria.own]\ntitle = "Own"\npoints = 5\ncheck = "same"\nvariable = "q1"'
    folder = assignment(tmp_path / "quiz", f'title = "Quiz"\n{own}')
    imports = "import numpy as np\nfrom cnngrader import Verdict"
    (folder / "checks.py").write_text(f"{imports}\ndef same(work, *, variable): return {verdict}")
    assert grade_all(tmp_path, folder, {"ada": ["q1 = 1"]})["ada"]["score"] == 5
