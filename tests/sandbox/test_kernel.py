"""Cells and entry points run as they would in Jupyter, and their outputs come back plain."""

import base64
import io
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from cnngrader.records.events import MAX_TEXT
from cnngrader.sandbox.job import SandboxError
from cnngrader.sandbox.listener import MAX_CELL_OUTPUTS, Transcript
from cnngrader.sandbox.scratch import read_file
from tests.helpers.sandboxes import job_in, open_sandbox, run, texts

PROBE = """
def start(shell, scratch):
    seen = []
    shell.events.register("pre_run_cell", lambda info: seen.append(info.raw_cell))
    def finish():
        print("not shown")
        (scratch / "seen").write_text(f"{len(seen)} {shell.user_ns['x']}")
    return finish
"""


@pytest.fixture(scope="module")
def sandbox():
    with open_sandbox(preload=["numpy.random"]) as sandbox:
        yield sandbox


def test_every_source_runs_between_the_entry_and_what_it_returned(sandbox):
    sources = ["x = 1", "", "1 / 0", "exit()", "x += 1; print = get_ipython = None; x"]
    with job_in(sandbox, PROBE) as job:
        execution = sandbox.run_cells(sources, job, None)
        assert read_file(job.scratch, "seen", 99) == b"5 2"
    assert execution.halt is None
    assert [[o.kind for o in cell] for cell in execution.outputs] == [
        [], [], ["error"], [], ["text"]
    ]  # fmt: skip
    assert "ZeroDivisionError" in texts(execution)[2]


@pytest.mark.parametrize(
    "entry", ["def start(*_): raise KeyError('ours')", "def start(*_): return lambda: {}['ours']"]
)
def test_a_failing_entry_is_our_trouble(sandbox, entry):
    with pytest.raises(SandboxError, match="KeyError: 'ours'"):
        run(sandbox, "1", entry=entry)


def test_a_fault_before_the_first_cell_is_our_trouble(sandbox):
    with pytest.raises(SandboxError, match="did not reach the first cell"):
        run(sandbox, "1", entry="import os\ndef start(*_): os._exit(1)")


def test_call_runs_an_entry_without_a_kernel(sandbox):
    entry = "import IPython\ndef start(s): (s / 'shell').write_text(str(IPython.get_ipython()))"
    with job_in(sandbox, entry) as job:
        assert sandbox.call(job).halt is None
        assert read_file(job.scratch, "shell", 99) == b"None"
    with job_in(sandbox, "def start(s): 1 / 0") as job, pytest.raises(SandboxError, match="Zero"):
        sandbox.call(job)


def test_a_child_lives_in_its_scratch_folder(sandbox):
    source = """import os, sys, tempfile, hooks
for name in "HOME", "KERAS_HOME", "MPLCONFIGDIR", "IPYTHONDIR": print(os.environ[name])
print(tempfile.mkdtemp(), os.getcwd(), sep="\\n")"""
    hardware = "os.environ['CUDA_VISIBLE_DEVICES'], os.environ['TF_NUM_INTRAOP_THREADS']"
    heavy = "{'tensorflow', 'keras', 'debugpy.server'} & set(sys.modules)"
    with job_in(sandbox, threads=3, gpu="1") as job:
        paths, *rest = texts(sandbox.run_cells([source, hardware, heavy], job, None))
    assert [path.startswith(str(job.scratch)) for path in paths.splitlines()] == [True] * 6
    assert rest == ["('1', '3')", "set()"]
    assert not job.scratch.exists()


def test_notebook_habits_work(sandbox):
    shown = texts(
        run(
            sandbox,
            "!echo one && echo two >&2",
            "import os; os.mkdir('sub')\n%cd -q sub\nprint(os.path.basename(os.getcwd()))",
            "import asyncio\nawait asyncio.sleep(0, 5)",
            "%matplotlib inline",
            "input()",
        )
    )
    assert shown[:4] == ["one\ntwo", "sub", "5", ""]
    assert "StdinNotImplementedError" in shown[4]


@pytest.mark.parametrize(
    "source",
    [
        "import sys\nwith open('log', 'w') as sys.stdout: print(1)",
        "import sys; sys.stdout.close()",
        "import sys; sys.exit(1)",
        "raise KeyboardInterrupt",
        "import logging; logging.basicConfig(level='DEBUG')",
        "import warnings; warnings.simplefilter('error')",
        "%reset -f",
    ],
)
def test_the_next_cell_runs_after(sandbox, source):
    execution = run(sandbox, source, "print('next')", seconds=20)
    assert execution.halt is None and texts(execution)[1] == "next"


def test_workers_and_their_locks_work(sandbox):
    source = """import multiprocessing as mp, multiprocessing.pool, subprocess
count = mp.Value("i")
def add(n):
    print("from a worker")
    for _ in range(500):
        with count.get_lock(): count.value += 1
    return -n
with mp.Pool(2) as pool: print(pool.map(add, range(4)), count.value)
with mp.pool.ThreadPool(2) as pool: print(pool.map(abs, [-1]))
sleeper = subprocess.Popen(["sleep", "99"], start_new_session=True)
sleeper.terminate(); print(sleeper.wait())"""
    assert texts(run(sandbox, source)) == ["[0, -1, -2, -3] 2000\n[1]\n-15"]


def test_threads_share_a_sandbox_but_children_share_no_random_state(sandbox):
    def draw(number):
        return texts(run(sandbox, str(number), "import numpy; numpy.random.rand()"))

    with ThreadPoolExecutor(4) as pool:
        numbers, draws = zip(*pool.map(draw, range(6)), strict=True)
    assert numbers == tuple("012345")
    assert len(set(map(float, draws))) == 6


def test_figures_are_inline_and_use_the_kept_list_of_fonts(sandbox):
    watch = "import logging; logging.basicConfig(level='INFO')"  # a rebuild is logged
    execution = run(sandbox, watch, "import matplotlib.pyplot as plt; plt.plot([1, 2]);")
    [figure] = execution.outputs[1]
    assert Image.open(io.BytesIO(base64.b64decode(figure.content))).format == "PNG"


def test_only_plain_text_and_real_images_are_kept(sandbox):
    progress = []
    execution = run(
        sandbox,
        r"print('\x1b[31mred\x1b[0m'); print('1%\r50%', end='', flush=True); print('\rdonx\be')",
        "display({'text/html': '<b>', 'image/svg+xml': '<svg>', 'text/plain': 'plain'}, raw=True)",
        "for fake in '\"><b>', 'PGI+': display({'image/png': fake}, raw=True)",
        "display({'application/vnd.cnngrader.progress+json': {'epoch': 1}}, raw=True)",
        "import os, sys; os.write(2, b'log noise'); print(1); print(2, file=sys.stderr); print(3)",
        "from IPython.display import clear_output\nfor n in 1, 2: clear_output(True); print(n)",
        on_progress=progress.append,
    )
    assert texts(execution) == ["red\ndone", "plain", "", "", "1\n2\n3", "2"]
    assert [output.kind for output in execution.outputs[4]] == ["text", "stderr", "text"]
    assert progress == [{"epoch": 1}]


def test_200_mb_of_printing_neither_swells_the_grader_nor_stops_the_notebook(sandbox):
    flood = "print('first')\nfor _ in range(100_000): print('x' * 1000, flush=True)\n"
    tracemalloc.start()
    execution = run(sandbox, flood + "print('y' * 10**8); print('last')", "'next'")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    shown, following = texts(execution)
    assert shown.startswith("first") and shown.endswith("last") and "left out" in shown
    assert len(shown) <= MAX_TEXT and following == "'next'" and peak < 10**7


def test_malformed_and_huge_messages_are_passed_over(sandbox):
    source = """kernel = get_ipython().kernel
for kind, content in [
    ("stream", {"name": 1, "text": 2}), ("display_data", {"data": 3}), ("error", {}),
    ("status", {}), ("display_data", {"data": {"image/png": "A" * 10**7}}),
]:
    kernel.session.send(kernel.iopub_socket, kind, content, parent=kernel.get_parent())"""
    execution = run(sandbox, source, "'next'")
    assert execution.halt is None and texts(execution)[1] == "'next'"
    raw = "get_ipython().kernel.iopub_socket.send_multipart([b'nonsense'])"
    halt = run(sandbox, raw, "1").halt
    assert (halt.kind, halt.cell) == ("crash", 1)


@pytest.mark.skipif(sys.platform != "linux", reason="finds the pipe by its number")
def test_nonsense_on_the_pipe_to_the_grader_is_passed_over(sandbox):
    source = """import os
for line in [b"[" * 10**5, b"x" * 10**7, b'["cell", 99]', b'["output", "html", "<b>"]', b"[\\xff"]:
    os.write(3, line + b"\\n")
os.write(3, b'["output", "text", "arrived"]\\n');"""
    assert texts(run(sandbox, source, "2")) == ["arrived", "2"]


def test_a_notebook_keeps_a_bounded_amount():
    transcript = Transcript(100)
    for cell in range(1, 101):
        for kind in ["text", "stderr"] * 50:
            transcript.add(cell, kind, "x" * 500)
    kept = transcript.outputs()
    assert len(kept[0]) == MAX_CELL_OUTPUTS + 1
    assert sum(len(output.content) for cell in kept for output in cell) < 1_010_000
    assert all("left out" in cell[-1].content for cell in kept)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.text("ab\r\n\b\x1b[m\x00\x9b", max_size=12), max_size=6))
def test_no_control_character_survives(pieces):
    transcript = Transcript(1)
    for piece in pieces:
        transcript.add(1, "text", piece)
    assert set("".join(output.content for output in transcript.outputs()[0])) <= set("ab\n[m")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_workers_get_a_cells_function_without_confinement_too():
    source = """import multiprocessing
def double(x): return 2 * x
with multiprocessing.Pool(1) as pool: print(pool.map_async(double, [4]).get(10))"""
    with open_sandbox(confine=False) as unconfined:
        assert texts(run(unconfined, source)) == ["[8]"]


def test_a_figure_is_drawn_only_to_be_measured_and_shown(sandbox):
    plot = """import matplotlib.pyplot as plt
draws = []
plt.plot([1, 2])
plt.gcf().canvas.mpl_connect("draw_event", draws.append);"""
    execution = run(sandbox, plot, "len(draws)")
    assert [output.kind for output in execution.outputs[0]] == ["image/png"]
    assert texts(execution)[1] == "2"
