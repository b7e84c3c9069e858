"""Each fault ends its job with the right halt, and nothing outlives a job or the grader."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from cnngrader.records.limits import Limits
from cnngrader.sandbox import runner
from cnngrader.sandbox.job import SandboxError
from cnngrader.sandbox.scratch import read_file
from tests.helpers.sandboxes import eventually, is_running, job_in, open_sandbox, run, texts

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses forks and signals")

WAIT = "\nimport time; time.sleep(60)"
STUBBORN = "while True:\n    try:\n        while True: pass\n    except BaseException: pass"
TELL_PID = """import os
display({"application/vnd.cnngrader.progress+json": {"pid": os.getpid(), "parent": os.getppid()}},
        raw=True)"""
DETACH = """import subprocess
print(subprocess.check_output("sleep 60 >/dev/null & echo $!", shell=True, start_new_session=True,
      text=True))"""


@pytest.fixture(scope="module")
def sandbox():
    with open_sandbox() as sandbox:
        yield sandbox


@pytest.fixture
def short_grace(monkeypatch):
    monkeypatch.setattr(Limits, "grace_seconds", 2)


FAULTS = {
    "endless": (STUBBORN, {"seconds": 1}, "time", "more than 1 seconds"),
    "exit": ("import os; os._exit(0)", {}, "crash", "exit code 0"),
    "segfault": ("import ctypes; ctypes.string_at(0)", {}, "crash", "Segmentation fault"),
    "memory": ("x = b'x' * 300_000_000" + WAIT, {"memory_gb": 0.25}, "memory", "0.25 GB"),
    "shared memory": (
        "import mmap; m = mmap.mmap(-1, 300_000_000)\nfor _ in range(300): m.write(b'x' * 10**6)"
        + WAIT,
        {"memory_gb": 0.25},
        "memory",
        "0.25 GB",
    ),
    "disk": (
        "for n in range(30): open(f'../{n}', 'wb').write(bytes(10**6))" + WAIT,
        {"disk_gb": 0.02},
        "disk",
        "0.02 GB",
    ),
    "nameless file": (
        "import tempfile; f = tempfile.TemporaryFile(); f.write(bytes(30 * 10**6))" + WAIT,
        {"disk_gb": 0.02},
        "disk",
        "0.02 GB",
    ),
    "threads": (
        "import _thread, time; _thread.stack_size(2**16)\n"
        "for _ in range(4100): _thread.start_new_thread(time.sleep, (60,))" + WAIT,
        {},
        "processes",
        "threads",
    ),
    "processes": (
        "import os; os.system('for n in 1 2 3 4 5 6 7 8 9; do sleep 60 & done')" + WAIT,
        {"processes": 5},
        "processes",
        "more than 5",
    ),
}


@pytest.mark.parametrize(("source", "limits", "kind", "detail"), FAULTS.values(), ids=FAULTS)
def test_a_fault_names_its_cell_and_keeps_earlier_outputs(
    sandbox, short_grace, source, limits, kind, detail
):
    execution = run(sandbox, "print('kept')", source, "print('never')", **limits)
    assert (execution.halt.kind, execution.halt.cell) == (kind, 2)
    assert detail in execution.halt.detail
    assert texts(execution) == ["kept", "", ""]


def test_one_enormous_request_fails_in_its_cell(sandbox):
    execution = run(sandbox, f"bytearray(6 * 10**9 + {os.cpu_count()} * 2**25)", "2", memory_gb=1)
    assert execution.halt is None and "MemoryError" in texts(execution)[0]


@pytest.mark.parametrize(
    ("body", "kind"),
    [("os._exit(3)", "crash"), ("bytearray(6 * 10**9)", "memory"), ("time.sleep(60)", "time")],
)
def test_a_fault_in_a_call_is_a_halt(sandbox, short_grace, body, kind):
    entry = f"import os, time\ndef start(scratch): {body}"
    with job_in(sandbox, entry, seconds=0.5, memory_gb=1) as job:
        halt = sandbox.call(job).halt
    assert (halt.kind, halt.cell) == (kind, None)


@pytest.mark.parametrize("last", ["pass", "import os; os._exit(1)"])
def test_a_detached_process_ends_with_its_job(sandbox, last):
    with open_sandbox(confine=False) as unconfined:
        for each in (sandbox, unconfined):
            assert not is_running(int(texts(run(each, DETACH, last))[0]))


def test_scratch_is_removed_whatever_is_left_in_it(sandbox, tmp_path):
    (tmp_path / "kept").touch()
    source = f"""import os
os.symlink({str(tmp_path)!r}, "link"); os.mkfifo("pipe"); os.mkdir("shut", 0)
for _ in range(2500): os.mkdir("deep"); os.chdir("deep")"""
    with job_in(sandbox) as job:
        sandbox.run_cells([source], job, None)
        assert (job.scratch / "content/deep/deep").exists()
    assert not job.scratch.exists() and (tmp_path / "kept").exists()


def test_only_plain_files_inside_scratch_are_read(tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/file").write_bytes(b"12345")
    (tmp_path / "link").symlink_to("folder/file")
    (tmp_path / "linked").symlink_to("folder")
    os.mkfifo(tmp_path / "pipe")
    assert read_file(tmp_path, "folder/file", 5) == b"12345"
    assert read_file(tmp_path, "absent/file", 5) is None
    with pytest.raises(ValueError, match="larger"):
        read_file(tmp_path, "folder/file", 4)
    for name in ("link", "linked/file", "pipe", "folder", "../x", str(tmp_path / "folder/file")):
        with pytest.raises(ValueError, match="is not"):
            read_file(tmp_path, name, 99)


def test_a_fork_server_that_cannot_start_says_why():
    with open_sandbox(["no_such_module"]) as broken, pytest.raises(SandboxError, match="no_such"):
        run(broken, "1")


def test_a_dead_fork_server_is_our_trouble_and_is_started_again(sandbox):
    with pytest.raises(SandboxError, match="fork server died"):
        run(sandbox, TELL_PID + WAIT, on_progress=lambda p: os.kill(p["parent"], signal.SIGKILL))
    assert texts(run(sandbox, "1 + 1")) == ["2"]


def test_close_from_another_thread_ends_a_running_job():
    sandbox, seen = open_sandbox(), {}

    def close(progress):
        seen.update(progress)
        threading.Thread(target=sandbox.close).start()

    with pytest.raises(SandboxError, match="closed"):
        run(sandbox, TELL_PID + WAIT, on_progress=close)
    assert not any(map(is_running, seen.values()))


GRADER = """
import sys
from tests.helpers.sandboxes import *
from cnngrader.sandbox import runner
runner.CAN_FORK = sys.argv[1] == "fork"
with open_sandbox(confine=CAN_CONFINE and runner.CAN_FORK) as sandbox:
    run(sandbox, sys.argv[2], on_progress=lambda progress: print(*progress.values(), flush=True))
"""


@pytest.mark.parametrize(
    ("start", "number"),
    [("fork", signal.SIGINT), ("fork", signal.SIGKILL), ("plain", signal.SIGKILL)],
)
def test_ending_the_grader_leaves_nothing_behind(tmp_path, start, number):
    source = "import subprocess; sleeper = subprocess.Popen(['sleep', '60'])\n" + TELL_PID
    source = source.replace('{"pid"', '{"sleeper": sleeper.pid, "pid"') + WAIT
    with subprocess.Popen(
        [sys.executable, "-c", GRADER, start, source],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as grader:
        pids = [int(pid) for pid in grader.stdout.readline().split()]
        assert len(pids) == 3 and any(tmp_path.iterdir())
        grader.send_signal(number)
    assert eventually(lambda: not any(map(is_running, pids)) and not any(tmp_path.iterdir()))


def test_without_fork_a_plain_subprocess_does_the_same(monkeypatch, short_grace):
    monkeypatch.setattr(runner, "CAN_FORK", False)
    entry = "def start(*arguments): return lambda: (arguments[-1] / 'end').touch()"
    background = DETACH.replace("start_new_session=True", "start_new_session=False")
    with open_sandbox(confine=False) as plain:
        with job_in(plain, entry) as job:
            execution = plain.run_cells(["print('hello')", background], job, None)
            assert read_file(job.scratch, "end", 0) == b"" and execution.halt is None
        assert texts(execution)[0] == "hello"
        assert eventually(lambda: not is_running(int(texts(execution)[1])))
        halt = run(plain, "1", STUBBORN, seconds=1).halt
        assert (halt.kind, halt.cell) == ("time", 2)
        with job_in(
            plain, "import os, time\ndef start(_): os.fork() or time.sleep(60); os._exit(7)"
        ) as job:
            assert "exit code 7" in plain.call(job).halt.detail
