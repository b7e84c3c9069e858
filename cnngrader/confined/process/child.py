"""One child process: it gives up its rights, moves into its scratch folder and does its job.

The fork server forks it. Where a fork is unsafe or absent, it starts as this module's `main`.
"""

import json
import multiprocessing
import os
import site
import sys
import tempfile
import threading
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypedDict

from cnngrader.confined.process.confinement import become_guest, confine
from cnngrader.confined.process.driver import run_notebook
from cnngrader.confined.process.kernel import forget_shell, prepare_shell
from cnngrader.records.events import Reporter
from cnngrader.records.limits import MAX_THREADS
from cnngrader.records.messages import ERROR_STREAM
from cnngrader.sandbox.access import Grants
from cnngrader.sandbox.environment import THREAD_CAPS, homes
from cnngrader.sandbox.processes import kill_job
from cnngrader.sandbox.scratch import remove

# What a kernel would otherwise import anew in every child.
KERNEL_MODULES = """
    ipykernel.debugger tornado.platform.asyncio IPython.core.debugger
    IPython.core.oinspect IPython.core.completerlib IPython.core.logger numpy.random
"""
# Address space that is reserved but never used, besides the stacks of threads.
UNUSED_MEMORY = 2 * 10**9
USUAL_STACK = 8 * 2**20
NATIVE_THREADS, THREADS_FOR_A_CORE = 256, 4  # in the pools of TensorFlow, XLA and CUDA


class Setup(TypedDict):
    """What is the same for all the children of a sandbox."""

    preload: list[str]
    grants: Grants | None  # None when unconfined
    guest: bool
    fonts: str  # where matplotlib's list of fonts is kept between runs


def warm_up(setup: Setup) -> None:
    os.environ["MPLCONFIGDIR"] = setup["fonts"]
    names = KERNEL_MODULES.split()
    if setup["grants"] or setup["guest"]:
        names += [
            "py_landlock",
            "cnngrader.confined.process.syscalls",
            "cnngrader.confined.process.workers",
        ]
    if not any(Path(setup["fonts"]).glob("*.json")):
        names.append("matplotlib.font_manager")
    for name in [*names, *setup["preload"]]:
        import_module(name)
    prepare_shell()


def run(setup: Setup, request: dict[str, Any], report: Reporter) -> None:
    with report.last_step():
        scratch, sources = Path(request["scratch"]), request["sources"]
        fonts = {path.name: path.read_bytes() for path in Path(setup["fonts"]).glob("*.json")}
        if sys.platform == "linux":
            _set_rlimits(request["memory"], request["disk"])
            # As in Colab. Python's default since 3.14 cannot send workers what a cell defined.
            multiprocessing.set_start_method("fork", force=True)
        if setup["grants"] or setup["guest"]:
            from cnngrader.confined.process.workers import adapt_multiprocessing

            if setup["grants"]:
                confine(setup["grants"], request["readable"], scratch)
            else:
                become_guest()
            adapt_multiprocessing(report.send)
        _enter_scratch(scratch, fonts)  # after confining, as the folder may hold links
        _limit_hardware(request["threads"], request["gpu"])
        if sources is None:
            forget_shell()
            sys.path.append(str(Path.cwd()))  # last, so that no file there replaces a library
            resolve_name(request["entry"])(scratch)
            return
        # As in Jupyter: after the standard library, before the installed packages.
        packages = [index for index, path in enumerate(sys.path) if path in site.getsitepackages()]
        first = min(packages, default=len(sys.path))
        sys.path[first:first] = ["", str(Path.cwd())]
        entry = resolve_name(request["entry"])
        run_notebook(sources, lambda shell: entry(shell, scratch), report)
        report.give_up()  # a cell stopped the kernel's loop


def take_over_standard_streams() -> tuple[dict[str, Any], Reporter]:
    """The request comes on standard input and events leave by standard output."""
    request = json.loads(sys.stdin.buffer.readline())
    report = Reporter(os.dup(1))
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(null, descriptor)
    os.close(null)
    return request, report


def _enter_scratch(scratch: Path, fonts: dict[str, bytes]) -> None:
    os.environ.update(homes(scratch))
    (scratch / "content").mkdir(exist_ok=True)
    os.chdir(scratch / "content")
    with (scratch / ERROR_STREAM).open("ab") as log:  # where native code says why it failed
        os.dup2(log.fileno(), 2)
    own_fonts = Path(os.environ["MPLCONFIGDIR"])
    own_fonts.mkdir(exist_ok=True)
    for name, content in fonts.items():
        (own_fonts / name).write_bytes(content)
    # Reset what libraries cached when the fork server imported them.
    tempfile.tempdir = None
    if keras_config := sys.modules.get("keras.src.backend.config"):
        vars(keras_config)["_KERAS_DIR"] = os.environ["KERAS_HOME"]
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()


def _limit_hardware(threads: int, gpu: str | None) -> None:
    if gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    os.environ.update(dict.fromkeys(THREAD_CAPS, str(threads)))
    if opencv := sys.modules.get("cv2"):
        opencv.setNumThreads(threads)


def _set_rlimits(memory: int, disk: int) -> None:
    """A backstop against one huge request, well above the limits that the watchdog enforces."""
    import resource

    def set_limit(kind: int, soft: int, hard: int) -> None:
        given = resource.getrlimit(kind)[1]
        hard = hard if given == resource.RLIM_INFINITY else min(hard, given)
        resource.setrlimit(kind, (min(soft, hard), hard))

    # Linux counts the whole stack of every thread, though little of it is ever used.
    stack = max(USUAL_STACK, resource.getrlimit(resource.RLIMIT_STACK)[0])
    native = NATIVE_THREADS + THREADS_FOR_A_CORE * (os.cpu_count() or 1)
    data, start = memory + UNUSED_MEMORY + native * stack, threading.Thread.start

    def make_room(threads: int) -> None:
        set_limit(resource.RLIMIT_DATA, data + threads * stack, data + MAX_THREADS * stack)

    def start_thread(thread: threading.Thread) -> None:
        make_room(threading.active_count())
        start(thread)

    make_room(0)
    threading.Thread.start = start_thread  # type: ignore[method-assign, assignment]
    set_limit(resource.RLIMIT_FSIZE, 2 * disk, 2 * disk)
    set_limit(resource.RLIMIT_CORE, 0, 0)


def main() -> None:
    root, grader = Path.cwd(), os.dup(0)
    setup = json.loads((root / "setup.json").read_bytes())
    request, report = take_over_standard_streams()

    def end_with_grader() -> None:
        os.read(grader, 1)
        remove(root)
        kill_job(os.getpid())

    try:
        warm_up(setup)
    except Exception:
        with report.last_step():
            raise
    threading.Thread(target=end_with_grader, daemon=True).start()
    report.send("started")
    run(setup, request, report)


if __name__ == "__main__":
    main()
