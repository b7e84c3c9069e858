"""Sharing the machine never costs a student anything."""

import signal
from dataclasses import replace

import pytest

from cnngrader.authoring.loader import load_assignment
from cnngrader.classroom import runners
from cnngrader.classroom.runners import Machine
from cnngrader.grading import blame
from cnngrader.records.evidence import Case, Compilation, Evidence, Fit, Halt, TrialRun, Wanted
from cnngrader.sandbox.config import RunConfig
from cnngrader.sandbox.watchdog import crash
from tests.helpers.classes import RIGHT, Class

NEEDS_THE_MACHINE = f"""
import os
if os.environ.get("TZ") == "crowded":
    raise MemoryError
else:
    exec({RIGHT!r})
"""
ENDLESS = "import time\nq1 = (26, 26, 32)\nwhile True:\n    time.sleep({})"


def test_a_failure_beside_others_counts_only_once_it_has_happened_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(Machine, "here", lambda: Machine(2, 8, []))
    class_ = Class(tmp_path)
    class_.hand_in("hungry", NEEDS_THE_MACHINE)
    class_.hand_in("endless", ENDLESS.format(1))
    begin, meanwhile = runners.Local.begin, {}

    def interrupt(self, stage, count):
        if stage != "together":
            meanwhile.update(class_.scores)
            raise KeyboardInterrupt
        begin(self, stage, count)

    with monkeypatch.context() as patch:
        patch.setattr(runners.Local, "begin", interrupt)
        patch.setenv("TZ", "crowded")  # one of the few variables that reach a submission
        assert class_.grade("--time-limit", 1).status == 130
    assert meanwhile == {"hungry": "", "endless": ""}
    assert "That took 2 runs" in class_.grade("--time-limit", 1).text
    assert class_.scores == {"hungry": "10", "endless": "6"}
    assert "That took 0 runs" in class_.grade("--time-limit", 1).text


@pytest.mark.parametrize(("busy_cores", "runs"), [(1, 4), (8, 6)])
def test_time_outs_are_retried_side_by_side_only_while_cores_stay_idle(
    tmp_path, monkeypatch, busy_cores, runs
):
    monkeypatch.setattr(Machine, "here", lambda: Machine(8, 8, []))
    monkeypatch.setattr(runners, "_busy_seconds", lambda: busy_cores * runners.time.monotonic())
    class_ = Class(tmp_path)
    for number in (1, 2):
        class_.hand_in(f"s{number}", ENDLESS.format(number))
    assert f"That took {runs} runs" in class_.grade("--time-limit", 0.5).text


def evidence(**facts):
    return Evidence(mode="full", confined=True, wanted=Wanted(), **facts)


def fit(ending):
    compilation = Compilation(loss="mse", optimizer="sgd")
    return Fit(cell=1, compilation=compilation, training=None, epochs_asked=1, ending=ending)


def error(kind, message=""):
    facts = {"cell": 1, "line": 1, "statement": "", "traceback": ""}
    return {"errors": [{"kind": kind, "message": message, **facts}]}


@pytest.mark.parametrize(
    ("facts", "retried", "beside_others"),
    [
        (error("ValueError"), False, False),
        ({"halt": Halt(kind="crash", detail="it ended Python with exit code 3")}, False, False),
        ({"halt": crash(-signal.SIGKILL)}, True, False),
        ({"halt": Halt(kind="memory", detail="")}, True, False),
        (error("ResourceExhaustedError"), True, False),
        (error("XlaRuntimeError", "RESOURCE_EXHAUSTED: 3 GB"), True, False),
        ({"fits": [fit("time-limit")]}, True, False),
        ({"fits": [fit("too-slow")]}, True, False),
        ({"fits": [fit("finished")], **error("TimeLimit")}, True, False),
        ({"halt": Halt(kind="time", detail="")}, True, True),
        ({"examiner_halts": [Halt(kind="time", detail="")]}, True, True),
        ({"trials": {"f": TrialRun(cases=[Case(raised="MemoryError: ")])}}, True, False),
    ],
)
def test_what_is_tried_again(facts, retried, beside_others):
    seen = evidence(**facts)
    assert (blame.may_do_better_alone(seen), blame.is_stuck(seen)) == (retried, beside_others)


def test_a_full_disk_is_not_the_students_error():
    seen = evidence(**error("OSError", "[Errno 28] No space left on device"))
    assert blame.machine_fault(seen) == "the disk was full"


def test_jobs_fit_the_cores_memory_and_cards():
    assignment = load_assignment("overfitting")
    limits = assignment.limits.model_copy(update={"memory_gb": 8})
    full = RunConfig(assignment, "full", limits, True, type("Data", (), {"stand_in": False})())
    machine = Machine(32, 200, ["0", "1"])
    assert machine.jobs(full) == 6
    assert machine.gpus(4, full) == list("0101")
    assert machine.gpus(1, full) == ["0"]
    assert machine.jobs(replace(full, mode="quick")) == 25
    assert machine.gpus(2, replace(full, mode="quick")) == ["", ""]
    assert Machine(32, 4, []).jobs(full) == 1
    assert Machine(32, 200, []).jobs(full) == 16  # of four threads each
    assert Machine(32, 200, []).gpus(2, full) == [None, None]  # a card that was missed is in sight
