"""An environment that cannot grade a known notebook gives nobody a score."""

import pytest

from cnngrader import preflight as check
from tests.helpers.classes import Class
from tests.helpers.entry_points import grade_all, run
from tests.helpers.snippets import START

# Each stands for a library that has changed under us, and that fails only once it is used.
BROKEN_NUMPY = "import numpy\nnumpy.ceil = lambda x: x + 1"
BROKEN_KERAS = """
import sys
if "cnngrader.confined.process.fork_server" in sys.orig_argv:
    import keras
    keras.optimizers.SGD.update_step = lambda *_: None
"""


def with_fault(folder, source):
    (folder / "faulty").mkdir()
    (folder / "faulty" / "sitecustomize.py").write_text(source)
    return {"PYTHONPATH": str(folder / "faulty")}


@pytest.fixture
def tries(monkeypatch, tmp_path):
    monkeypatch.setenv("CNNGRADER_HOME", str(tmp_path / "home"))
    outcomes, try_out = [], check.try_out

    def counted(*arguments, **options):
        outcomes.append(try_out(*arguments, **options))
        return outcomes[-1]

    monkeypatch.setattr(check, "try_out", counted)
    return outcomes


def test_a_pass_is_remembered_until_the_environment_changes(tmp_path, monkeypatch, tries):
    class_ = Class(tmp_path)
    for number in range(2):
        class_.hand_in(f"s{number}", f"q1 = {number}")
        class_.grade()
    assert [outcome.failure for outcome in tries] == [None]

    (tmp_path / "packages" / "newer-2.0.dist-info").mkdir(parents=True)
    monkeypatch.syspath_prepend(tmp_path / "packages")
    class_.hand_in("late")
    assert (class_.grade().status, len(tries)) == (0, 2)


def test_a_failure_gives_nobody_a_score_until_it_is_mended(tmp_path, monkeypatch, tries):
    class_ = Class(tmp_path)
    class_.hand_in("ada")
    class_.hand_in("bo", "q1 = 0")
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", with_fault(tmp_path, BROKEN_NUMPY)["PYTHONPATH"])
        assert class_.grade().status == 1
    assert (class_.scores, len(tries)) == ({"ada": "", "bo": ""}, 1)
    assert "its own test notebook fails" in class_.report("ada")
    assert (class_.grade().status, class_.scores) == (0, {"ada": "10", "bo": "0"})


def test_a_training_step_that_goes_wrong_is_named_by_a_self_check_and_by_doctor(tmp_path):
    env = with_fault(tmp_path, BROKEN_KERAS)
    cells = {"ada": [START, "build().fit(x, y)"]}
    result = grade_all(tmp_path, "overfitting-mini", cells, env=env)["ada"]
    assert set(result.statuses.values()) == {"ungraded"}
    assert "one step gave 0.0, not 0.25" in result["message"]
    doctor = run("cnngrader", "doctor", cwd=tmp_path, env=env)
    assert (doctor.returncode, "one step gave 0.0" in doctor.stdout) == (1, True)
