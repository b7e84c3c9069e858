"""A fault stays contained, finished work keeps its credit, and the message names the cell."""

import signal
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest

from tests.helpers.entry_points import assignment, grade_all, notebook

QUIZ = """
    title = "Two questions"
    [limits]
    seconds = {seconds}
    memory_gb = 0.6
    disk_gb = 0.05
    processes = 12
    [criteria.before]
    title = "Before"
    points = 1
    check = "output-shape"
    variable = "before"
    input = [4, 4, 1]
    layers = [{{kind = "flatten"}}]
    [criteria.after]
    title = "After"
    points = 1
    check = "output-shape"
    variable = "after"
    input = [4, 4, 1]
    layers = [{{kind = "flatten"}}]
"""
SWALLOWING = (
    "while True:\n    try:\n        while True: time.sleep(0.01)\n    except BaseException: pass"
)
WITHIN = QUIZ[QUIZ.index("    [criteria.after]") :].replace("after", "within").format()
FATAL = {
    "exit": ("os._exit(0)", "exit"),
    "segfault": ("ctypes.string_at(0)", "Segmentation fault"),
    "memory": ("[bytearray(b'x') * 10**7 for _ in range(300)], time.sleep(30)", "memory"),
    "disk": (
        "[open(f'{n}', 'w').write('x' * 10**7) for n in range(9)], time.sleep(30)",
        "GB of files",
    ),
    "processes": (
        "[subprocess.Popen(['sleep', '99']) for _ in range(30)], time.sleep(30)",
        "processes",
    ),
}
SURVIVED = {
    "flood": "for _ in range(200_000): print('x' * 1000)",
    "detached": "subprocess.Popen(['sleep', '987654'], start_new_session=True)",
    "stderr-warning": "import warnings; warnings.warn('careful')",
    "closed-stdout": "sys.stdout.close(); sys.stderr.close(); 1 / 0",
    "deep-recursion": "def f(): f()\nf()",
    "hundreds-of-errors": "\n".join(f"a{n} = a{n - 1} + missing" for n in range(1, 500)),
}


def around(fault):
    return ["import ctypes, os, subprocess, sys, time\nbefore = 16", fault, "after = 16"]


def sleepers():
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", "987654"]]


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    faults = {id: f"within = {code}" for id, (code, _) in FATAL.items()}
    faults |= {id: f"within = 16\n{code}" for id, code in SURVIVED.items()}
    quiz = assignment(folder / "quiz", QUIZ.format(seconds=60) + WITHIN)
    return grade_all(folder, quiz, {id: around(code) for id, code in faults.items()})


@pytest.mark.parametrize("id", FATAL)
def test_a_fatal_fault_costs_only_what_depends_on_it(graded, id):
    result = graded[id]
    assert (result["status"], result.statuses) == (
        "graded",
        {"before": "passed", "after": "passed", "within": "blocked"},
    )
    assert "code cell 2" in result.criteria["within"]["message"]
    assert FATAL[id][1] in result.criteria["within"]["message"]


@pytest.mark.parametrize("id", SURVIVED)
def test_a_lesser_fault_costs_nothing(graded, id):
    assert (graded[id]["status"], graded[id]["score"]) == ("graded", 3)
    assert len(graded[id].report) < 500_000


def test_a_detached_process_does_not_outlive_its_run(graded):
    assert graded["detached"]["errors"] == []
    assert sleepers() == []


def test_endless_loops_end(tmp_path):
    quiz = assignment(tmp_path / "quiz", QUIZ.format(seconds=2))
    loops = {"plain": around("while True: time.sleep(0.01)"), "swallowing": around(SWALLOWING)}
    plain, swallowing = grade_all(tmp_path, quiz, loops).values()
    assert (plain["score"], plain["errors"][0]["cell"]) == (2, 2)
    assert "time limit" in plain["errors"][0]["explanation"]
    assert swallowing.statuses == {"before": "passed", "after": "blocked"}
    assert "code cell 2" in swallowing.criteria["after"]["message"]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_ending_the_grader_leaves_no_process_behind(tmp_path, ending):
    quiz = assignment(tmp_path / "quiz", QUIZ.format(seconds=100))
    path = notebook(
        tmp_path / "ada.ipynb", *around(f"subprocess.Popen(['sleep', '99'])\n{SWALLOWING}")
    )
    command = [sys.executable, "-m", "pytest", f"--cnn-assignment={quiz}", path]
    # A shell's background jobs ignore Ctrl-C, and their children would too.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, preexec_fn=heed
    ) as grader:
        family = []
        for _ in range(600):
            family = psutil.Process(grader.pid).children(recursive=True)
            if len(family) >= 3 and family[-1].is_running() and family[-1].name() == "sleep":
                break
            time.sleep(0.05)
        grader.send_signal(ending)
        assert "Traceback" not in grader.communicate(timeout=30)[0]
    _, alive = psutil.wait_procs(family, timeout=10)
    assert len(family) >= 3
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []


@pytest.mark.parametrize("read", ["work.answer('q9').value", "work.network.parameters"])
def test_a_check_that_reads_what_was_never_collected_fails_nobody(tmp_path, read):
    own = '[criteria.own]\ntitle = "Own"\npoints = 5\ncheck = "same"\nvariable = "q1"'
    folder = assignment(tmp_path / "quiz", f'title = "Quiz"\n{own}')
    (folder / "checks.py").write_text(f"def same(work, *, variable): return {read} == 1")
    graded = grade_all(tmp_path, folder, {"ada": ["q1 = q9 = 1"]})["ada"]
    assert (graded["status"], graded.criteria["own"]["reason"]) == ("incomplete", "grader")
