"""What can be tried of a GPU without one: its failures, its libraries and its driver."""

import os
import shutil
import subprocess

import pytest

from cnngrader.grading.blame import machine_fault
from cnngrader.records.evidence import Error, Evidence, Halt, Wanted
from cnngrader.sandbox import gpus
from tests.helpers.classes import RIGHT, Class
from tests.helpers.entry_points import grade_all
from tests.helpers.sandboxes import needs_confinement, open_sandbox, run, texts
from tests.helpers.snippets import START

STACK = "".join(f'  File "/lib/keras/src/m{n}.py", line {n}, in call\n\n' for n in range(90))
GRAPH_ERROR = (
    f"Graph execution error:\n\nDetected at node Pow defined at (most recent call last):\n{STACK}"
    "libdevice not found at ./libdevice.10.bc\n\t [[{{node Pow}}]] [Op:__inference_step_1]"
)
NO_DRIVER = "E0000 00:00:1.2 7 cuda_platform.cc:52] failed call to cuInit: CUDA_ERROR_NO_DEVICE"


def fault(device, kind="", message="", log=None):
    error = Error(cell=1, line=1, statement="", traceback="", kind=kind, message=message)
    halt = None if log is None else Halt(kind="crash", detail="", log=log)
    facts = {"mode": "full", "confined": True, "wanted": Wanted()}
    return machine_fault(Evidence(**facts, device=device, errors=[error], halt=halt))


@pytest.mark.parametrize(
    "message",
    [
        "DNN library initialization failed. Look at the errors above for more details.",
        "Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR",
        "Failed to get convolution algorithm. This is probably because cuDNN failed",
        "ptxas exited with non-zero error code 65280",
        "cudaSetDevice() on GPU:0 failed. Status: CUDA_ERROR_OUT_OF_MEMORY",
        "Failed copying input tensor to GPU:0: Dst tensor is not initialized.",
        "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 16777216 bytes.",
        "libcudnn.so.9: cannot open shared object file",
    ],
)
def test_a_cards_failure_is_the_machines(message):
    assert message in fault("Tesla T4", "InternalError", message)


@pytest.mark.parametrize(
    ("device", "kind", "message"),
    [
        ("Tesla T4", "InvalidArgumentError", "[/job:localhost/device:GPU:0] Incompatible shapes"),
        ("Tesla T4", "ImportError", "cannot import name 'CuDNNLSTM' from 'keras.layers'"),
        ("Tesla T4", "NameError", "name 'cuda' is not defined"),
        ("CPU", "ResourceExhaustedError", "OOM when allocating tensor by allocator cpu"),
    ],
)
def test_a_students_mistake_stays_theirs(device, kind, message):
    assert fault(device, kind, message) is None


def test_a_crash_is_not_put_down_to_a_card_that_was_never_there():
    assert fault("CPU", log=NO_DRIVER) is None
    assert "CUDA_ERROR_NO_DEVICE" in fault("Tesla T4", log=NO_DRIVER)


def test_the_reason_is_kept_and_nobody_gets_a_final_grade(tmp_path):
    last_words = b"F0000 00:00:1.2 7 cuda_dnn.cc:53] Check failed: CUDNN_STATUS_NOT_INITIALIZED"
    failures = {
        "libdevice": "import tensorflow as tf\nraise tf.errors.InternalError(None, None, text)",
        "CUDNN_STATUS_NOT_INITIALIZED": f"import os; os.write(2, {last_words!r}); os.abort()",
    }
    cells = {
        f"s{at}": [
            START,
            f"text = {GRAPH_ERROR!r}",
            f"def main():\n    {code.replace(chr(10), '; ')}\n    build().fit(x, y)\nmain()",
        ]
        for at, code in enumerate(failures.values())
    }
    graded = grade_all(tmp_path, "overfitting-mini", cells)
    for reason, result in zip(failures, graded.values(), strict=True):
        assert (result["status"], reason in result["message"]) == ("incomplete", True)
        assert {row["reason"] for row in result["criteria"]} == {"grader"}


def test_a_run_that_the_card_failed_is_not_reused(tmp_path):
    class_ = Class(tmp_path)
    class_.hand_in("ada", "def work(): raise OSError('CUDA_ERROR_OUT_OF_MEMORY')\nq1 = q2 = work()")
    class_.hand_in("bo", RIGHT)
    class_.grade("--jobs", 1)
    assert class_.scores == {"ada": "", "bo": "10"}
    assert "That took 1 run" in class_.grade("--jobs", 1).text


@pytest.fixture
def compiled():
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")

    def compile_(path, source):
        path.parent.mkdir(parents=True, exist_ok=True)
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", path]
        subprocess.run(command, input=source, text=True, check=True)

    return compile_


@needs_confinement
def test_cuda_from_a_module_or_conda_can_be_used_and_nothing_beside_it(
    tmp_path, monkeypatch, compiled
):
    module, conda = tmp_path / "module", tmp_path / "conda"
    compiled(conda / "targets/x86_64-linux/lib/libtrial.so.12.1", "int answer() { return 7; }")
    (conda / "lib").mkdir()
    (conda / "lib/libtrial.so.12").symlink_to("../targets/x86_64-linux/lib/libtrial.so.12.1")
    files = [module / "nvvm/libdevice/libdevice.10.bc", module / "bin/ptxas", conda / "lib/marks"]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("#!/bin/sh\necho compiled")
        file.chmod(0o755)
    inherited = os.environ.get("LD_LIBRARY_PATH", "")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{conda}/lib:{inherited}")
    monkeypatch.setenv("CUDA_HOME", str(module))
    cells = ["import ctypes; ctypes.CDLL('libtrial.so.12').answer()", "!ptxas"]
    with open_sandbox() as sandbox:
        shown = texts(run(sandbox, *cells, *(f"len(open('{file}').read())" for file in files)))
    assert shown[:3] == ["7", "compiled", "23"]
    assert "PermissionError" in shown[-1]


def test_the_driver_is_woken_unconfined_and_knows_of_a_card_with_no_device_file(
    tmp_path, monkeypatch, compiled
):
    """As under WSL 2, or on a freshly booted host."""
    node = tmp_path / "nvidia-uvm"
    compiled(
        tmp_path / "libcuda.so.1",
        f"""#include <stdio.h>
        int cuInit(int flags) {{ return fclose(fopen("{node}", "w")); }}
        int cuDeviceGetCount(int *count) {{ *count = 2; return 0; }}""",
    )
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '')}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(gpus, "DEVICES", tmp_path)
    monkeypatch.setattr(gpus, "wake_driver", gpus.wake_driver.__wrapped__)
    assert (gpus.gpu_cards(), node.exists()) == (["0", "1"], True)


def test_thread_stacks_and_mapped_libraries_are_not_the_students_memory(tmp_path):
    with (library := tmp_path / "libbig.so").open("wb") as file:
        file.truncate(700 * 2**20)
    threads = """import threading, time
over = threading.Event()
for _ in range(1000): threading.Thread(target=over.wait).start()
over.set()"""
    mapped = f"""import mmap
file = open('{library}'); pages = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
print(sum(pages[::4096])); time.sleep(0.5)"""
    with open_sandbox() as sandbox:
        execution = run(sandbox, threads, mapped, readable=[library], memory_gb=0.4)
    assert (execution.halt, texts(execution)) == (None, ["", "0"])
