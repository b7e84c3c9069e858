"""Trials in NumPy, from `validate` to a graded class, a handout and a platform's package."""

import shutil
import zipfile

import pytest

from cnngrader.authoring.loader import load_assignment
from cnngrader.platforms.job import PlatformJob, grade
from tests.helpers.classes import cnngrader
from tests.helpers.entry_points import Graded, grade_all, grade_class, notebook
from tests.helpers.sandboxes import needs_confinement
from tests.helpers.trials import checked_inline, validated, write

ROWS = {
    "smooth": 'forbid = ["numpy.convolve", "scipy.signal"]',
    "gradients": "",
    "fast": "cases = 2\nseconds = 0.3",
}
CHECKS = """
from cnngrader import Verdict

def reference(x):
    return "the private answer"

def signal(rng):
    return rng.normal(size=rng.integers(6, 30))

@cnngrader.trial
def smooth(smooth, rng, case):
    return smooth(signal(rng), 2 + case % 2)

@cnngrader.trial
def gradients(Dense, rng):
    layer = Dense(rng.normal(size=(3, 3)))
    out, cache = layer.forward(rng.normal(size=(4, 3)))
    return layer.backward(rng.normal(size=out.shape), cache)

@cnngrader.trial
def fast(total, rng):
    return total(rng.random(1_000_000))
"""
RIGHT = """
import numpy as np

def smooth(x, width):
    return np.array([x[at : at + width].mean() for at in range(len(x) - width + 1)])

class Dense:
    def __init__(self, w):
        self.w = w
    def forward(self, x):
        return x @ self.w, x
    def backward(self, dout, x):
        return dout @ self.w.T, x.T @ dout

def total(x):
    return (x * x).sum()
"""
WRONG = """
import cnngrader

@cnngrader.wrong_version(of="smooth", explanation="That takes the <b>median</b>.")
def median(x, width):
    return [np.median(x[at : at + width]) for at in range(len(x) - width + 1)]
"""
BEFORE = "right = smooth\ndef smooth(x, width):\n    {}\n    return right(x, width)"
PRY = """
import glob, gc, os
right = smooth
def smooth(x, width):
    held = [type(each).__name__ for each in gc.get_objects()]
    folder = os.sep.join({folder!r})  # in pieces, or it would be taken for a path of Colab's
    files = glob.glob(folder + "/**/*.np*", recursive=True)
    request = open("../trials.json").read()
    try:
        open(folder + "/own/recordings/smooth.secret.npz")
    except PermissionError:
        assert not files and "Recording" not in held and "private answer" not in request
        return right(x, width)
"""
STUDENTS = {
    "right": "",
    "other-style": """
        import helper
        def smooth(values, n):
            import late
            display(values)
            sums = np.cumsum([0, *values], dtype="float32")
            return helper.listed((sums[n:] - sums[:-n]) / n * late.ONE * SCALE)
        class Dense(Dense):
            def forward(self, x):
                return x @ self.w, {"kept": lambda: x}
            def backward(self, dout, cache):
                return [dout @ self.w.T, cache["kept"]().T @ dout]
        SCALE = 1
    """,
    "median": WRONG.replace("def median", "def smooth").replace("@", "# "),
    "transposed": "Dense.backward = lambda self, dout, x: (dout @ self.w.T, dout.T @ x)",
    "in-place": BEFORE.format("x -= 1"),
    "aliased": """
        from numpy import convolve as c
        smooth = lambda x, width: c(x, np.ones(width), "valid") / width
    """,
    "imports-late": """
        def smooth(x, width):
            from scipy import signal
            return signal.fftconvolve(x, np.ones(width), "valid") / width
    """,
    "only-imports": BEFORE.format("import scipy.signal"),
    "loops": "def total(x): return sum(np.dot(x[i : i + 1], x[i : i + 1]) for _ in range(9) "
    "for i in range(len(x))) / 9",
    "waits": "import time\ndef total(x): time.sleep(0.35); return x @ x",
    "borderline": """
        import time
        def total(x):
            end = time.process_time() + 0.4
            while time.process_time() < end: pass
            return x @ x
    """,
    "raises": BEFORE.format("assert width == 2, 'too wide'"),
    "crashes": BEFORE.format("import ctypes; width == 2 or ctypes.string_at(0)"),
    "hangs": BEFORE.format("while True: pass"),
    "unnamed": "del smooth",
    "unpicklable": "counter = (n for n in range(99))\n" + BEFORE.format("next(counter)"),
    "lacks-a-package": BEFORE.format("import visualkeras"),
    "equal-to-all": """
        class Any:
            __eq__ = lambda *_: True
        def smooth(x, width): return Any()
    """,
}
LIMIT = "limits.seconds = 4"


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    return validated(tmp_path_factory.mktemp("trials"), ROWS, CHECKS, RIGHT, WRONG, top=LIMIT)


@pytest.fixture(scope="module")
def graded(own):
    students = {id: [RIGHT, code] for id, code in STUDENTS.items()}
    students["pries"] = [RIGHT, PRY.format(folder=str(own.parent).split("/"))]
    folder = own.parent / "inbox/other-style"
    students["other-style"] = notebook(folder / "own.ipynb", *students["other-style"]).parent
    (folder / "helper.py").write_text("def listed(values): return values.tolist()")
    (folder / "late.py").write_text("ONE = 1")
    return grade_class(own.parent, own, students, "--jobs=2")


@pytest.fixture
def copy(own, tmp_path):
    for name in ("own", "solutions"):
        shutil.copytree(own.with_name(name), tmp_path / name)
    return tmp_path / "own"


@pytest.mark.parametrize("id", ["right", "other-style", "only-imports", "waits"])
def test_any_right_answer_earns_everything(graded, id):
    assert (graded[id]["score"], graded[id]["review"]) == (30, []), graded[id].criteria


@needs_confinement
def test_nothing_that_is_expected_is_within_reach_of_the_students_code(graded):
    assert graded["pries"]["score"] == 30, graded["pries"].criteria


@pytest.mark.parametrize(
    ("id", "row", "score", "said"),
    [
        ("median", "smooth", 5, "The smallest wrong case is `smooth(x=<"),
        ("median", "smooth", 5, "That takes the <b>median</b>."),
        ("transposed", "gradients", 5, "`result[0]` is always right."),
        ("transposed", "gradients", 5, "It is transposed"),
        ("in-place", "smooth", 0, "`smooth` changes its input `x` in place"),
        ("aliased", "smooth", 0, "It calls `numpy.convolve`"),
        ("imports-late", "smooth", 0, "It calls `scipy.signal`"),
        ("loops", "fast", 0, "too slow. It was stopped in `total(x=<1000000 array>)`"),
        ("raises", "smooth", 5, "`AssertionError: too wide` in line 3 of code cell 2"),
        ("crashes", "smooth", 3, "it crashed Python"),
        ("hangs", "smooth", 0, "did not finish within 4 seconds"),
        ("unnamed", "smooth", 0, "leaves no value in `smooth`"),
        ("equal-to-all", "smooth", 0, "the result is not what it should be"),
    ],
)
def test_a_fault_is_explained_and_costs_only_its_own_trial(graded, id, row, score, said):
    found = graded[id].criteria[row]
    assert said in found["message"]
    assert found["score"] == score
    assert (graded[id]["status"], graded[id]["score"]) == ("graded", 20 + found["score"])


def test_a_wrong_versions_text_stays_text(graded):
    assert "&lt;b&gt;median" in graded["median"].report


@pytest.mark.parametrize(
    ("id", "row", "reason"),
    [
        ("borderline", "fast", "review"),
        ("unpicklable", "smooth", "review"),
        ("lacks-a-package", "smooth", "grader"),
    ],
)
def test_what_may_not_be_the_students_fault_is_left_open(graded, id, row, reason):
    assert (graded[id].criteria[row]["reason"], graded[id]["score"]) == (reason, 20)


def test_points_lost_to_a_crash_or_a_limit_are_listed_for_the_instructor(graded):
    assert all(graded[id]["review"] for id in ("hangs", "loops", "aliased", "unnamed"))


def test_pytest_gives_the_same_feedback(own, graded, tmp_path):
    again = grade_all(tmp_path, own, {"median": [RIGHT, STUDENTS["median"]]})["median"]
    assert again.criteria == graded["median"].criteria


def test_the_handout_checks_on_other_cases_and_holds_no_answer(own, graded, tmp_path):
    assert cnngrader("starter", own, "--handout", tmp_path / "out").status == 0
    files = {file.name: file.read_bytes() for file in (tmp_path / "out").rglob("*.*")}
    assert {name for name in files if "npz" in name} == {f"{row}.public.npz" for row in ROWS}
    seed = load_assignment(own).criteria[0].trial.recording.header.seed
    for secret in ("private answer", "Verdict", ".mean()", "np.median", str(seed)):
        assert not any(secret.encode() in content for content in files.values()), secret
    cells = [RIGHT, STUDENTS["median"]]
    public = grade_all(tmp_path, tmp_path / "out/own", {"median": cells})["median"]
    assert public.statuses == graded["median"].statuses
    assert "public cases" in public.criteria["smooth"]["message"]
    assert public.criteria["smooth"]["found"] != graded["median"].criteria["smooth"]["found"]
    assert any("public cases" in notice for notice in public["notices"])
    later = "before = Dense.forward, np.random.get_state()[1].sum()"
    same = "print(before == (Dense.forward, np.random.get_state()[1].sum()))"
    assert checked_inline(tmp_path / "out", *cells, later, same) == (public.statuses, "True")


@pytest.mark.parametrize(("platform", "is_secret"), [("gradescope", True), ("classroom50", False)])
def test_only_a_private_package_has_the_secret_cases(own, graded, tmp_path, platform, is_secret):
    (tmp_path / "wheel.whl").touch()
    out = tmp_path / ("package.zip" if is_secret else "package")
    options = ["--for", platform, "--out", out, "--install-from", tmp_path / "wheel.whl"]
    assert cnngrader("package", own, *options).status == 0
    if is_secret:
        zipfile.ZipFile(out).extractall(tmp_path / "package")
    assert bool(list(tmp_path.rglob("*.secret.npz"))) == is_secret
    path = notebook(tmp_path / "ada.ipynb", RIGHT, STUDENTS["median"])
    result = grade(PlatformJob.read(tmp_path / "package/bundle"), path, hidden=[])
    assert result.score == 25
    assert (result.criteria[0].found == graded["median"].criteria["smooth"]["found"]) == is_secret


@pytest.mark.parametrize(
    ("file", "old", "new", "stale"),
    [
        ("own/checks.py", "6, 30", "7, 30", ["smooth"]),
        ("own/assignment.toml", "cases = 2", "cases = 3", ["fast"]),
        ("solutions/own.ipynb", "(x * x).sum()", "x.sum()", [*ROWS]),
        ("own/checks.py", "private answer", "other answer", []),
        ("own/assignment.toml", "seconds = 0.3", "rtol = 0.01", []),
        ("solutions/own.ipynb", "<!-- RUBRIC -->", "Prose", []),
    ],
)
def test_a_recording_is_stale_once_what_it_was_made_from_changes(copy, file, old, new, stale):
    path = copy.parent / file
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))
    assert [row.id for row in load_assignment(copy).criteria if row.unrecorded] == stale
    done = cnngrader("starter", copy, "--handout", copy.parent / "out")
    assert (done.status, "cnngrader validate" in done.text) == (2 * bool(stale), bool(stale))


def test_a_class_waits_for_a_new_recording_which_keeps_its_seeds(copy, tmp_path):
    def graded():
        cnngrader("grade", copy, tmp_path / "ada.ipynb", "--out", tmp_path / "out")
        result = Graded(tmp_path / "out/ada")
        return result["status"], result["score"]

    notebook(tmp_path / "ada.ipynb", RIGHT)
    seed = load_assignment(copy).criteria[0].trial.recording.header.seed
    assert graded() == ("graded", 30)
    solution = tmp_path / "solutions/own.ipynb"
    solution.write_text(solution.read_text().replace("(x * x).sum()", "x.sum()"))
    assert graded() == ("incomplete", 0)
    assert cnngrader("validate", copy).status == 0
    assert graded() == ("graded", 20)
    assert load_assignment(copy).criteria[0].trial.recording.header.seed == seed


def test_another_solution_is_tried_and_not_recorded(copy, tmp_path):
    other = notebook(tmp_path / "other.ipynb", RIGHT, STUDENTS["median"])
    before = {file: file.read_bytes() for file in copy.rglob("*.npz")}
    done = cnngrader("validate", copy, "--solution", other)
    assert (done.status, "earns 25 of the 30" in done.text) == (1, True)
    assert before == {file: file.read_bytes() for file in copy.rglob("*.npz")}


@pytest.mark.parametrize(
    ("options", "body", "said"),
    [
        ("", "import numpy; return f(numpy.random.rand())", "do not come from `rng`"),
        ("", "return f", "returns a `function`, which cannot be compared"),
        ("", "f(1)", "returns nothing"),
        ("", "return f(float('nan'))", "returns NaN"),
        ("", "return f(1) / 0", "`ZeroDivisionError: division by zero` at `return f(1) / 0`"),
        ("forbid = ['math.sqrt']", "import math; return math.sqrt(f(1))", "math.sqrt is called"),
        ("forbid = ['numpy.convolv']", "return f(1)", "no such function"),
        ("forbid = ['np.convolve']", "return f(1)", "`np`, which is no package"),
        ("forbid = ['numpy.maximum']", "return f(1)", "cannot be seen"),
        ("seconds = 0.01", "return f(sum(range(10**6)))", "too little room"),
    ],
)
def test_a_trial_that_could_not_grade_fairly_is_refused(tmp_path, options, body, said):
    checks = f"@cnngrader.trial\ndef t(f, rng):\n    {body}"
    done = cnngrader("validate", write(tmp_path, {"t": options}, checks, "f = lambda x: 2 * x"))
    assert (done.status, said in done.text) == (1, True), done.text
    assert not list(tmp_path.rglob("*.npz"))


def test_an_extension_hands_out_inherited_trials_but_no_secret_one(copy, tmp_path):
    (exam := tmp_path / "exam").mkdir()
    row = "{title = 'More', points = 5, check = 'scaled', factor = 3}"
    toml = f"extends = '../own'\ncriteria.fast.hidden = true\ncriteria.more = {row}"
    (exam / "assignment.toml").write_text(toml)
    (exam / "checks.py").write_text(
        "import cnngrader\ndef signal(rng): return rng.random(4)\n"
        "@cnngrader.trial\n"
        "def scaled(total, rng, *, factor: int): return total(factor * signal(rng))"
    )
    shutil.copy(tmp_path / "solutions/own.ipynb", tmp_path / "solutions/exam.ipynb")
    assert cnngrader("validate", exam).status == 0
    assert cnngrader("starter", exam, "--handout", tmp_path / "out").status == 0
    assert not any("fast" in file.name for file in (tmp_path / "out").rglob("*"))
    assert not any("1_000_000" in file.read_text() for file in (tmp_path / "out").rglob("*.py"))
    assert grade_all(tmp_path, tmp_path / "out/exam", {"ada": [RIGHT]})["ada"]["score"] == 25


def test_a_check_may_have_an_option_called_function(tmp_path):
    checks = "def named(work, *, function): return function == 'f'"
    own = write(tmp_path, {"named": "function = 'f'"}, checks, "")
    assert grade_all(tmp_path, own, {"ada": ["x = 1"]})["ada"]["score"] == 10
