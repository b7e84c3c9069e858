"""Times cnngrader beside nbgrader, otter-grader and plain Python. See docs/performance.md."""

import argparse
import compileall
import os
import re
import subprocess
import sys
import time
import venv
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import graders
import nbformat
import workloads

ROOT = Path(__file__).parents[1]
Grader = Callable[[workloads.Workload, Path, int], graders.Trial]
PEERS = ["nbgrader", "otter"]
# Each row's workload, the graders beside ours, and how many times it is repeated.
ROWS = {
    "class": (workloads.built(100), PEERS, 1),
    "torch": (workloads.built_in_torch(100), PEERS, 1),
    "trials": (workloads.functions(100), PEERS, 1),
    "one": (workloads.built(1), [*PEERS, "python"], 3),
    "shapes": (workloads.shapes(), PEERS, 3),
    "training": (workloads.trained(10), PEERS, 1),
}


def install_peers(folder: Path) -> None:
    """With our own frameworks. pip compiles their bytecode."""
    venv.create(folder, with_pip=True)
    same = [
        f"{name}=={version(name)}" for name in ("tensorflow", "keras", "torch", "numpy", "scipy")
    ]
    install = [folder / "bin" / "pip", "install", "-q"]
    subprocess.run([*install, "nbgrader", "otter-grader", "matplotlib", *same], check=True)
    subprocess.run([*install, "--no-deps", ROOT], check=True)  # for the `patterns` images


def measure(grader: Grader, work: workloads.Workload, jobs: int) -> tuple[float, str]:
    """Seconds from a cold start, and all that was printed or reported."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        trial = grader(work, folder, jobs)
        execute = partial(subprocess.run, cwd=folder, capture_output=True, text=True)
        started = time.perf_counter()
        with ThreadPoolExecutor(jobs) as pool:
            printed = "".join(
                done.stdout + done.stderr for done in pool.map(execute, trial.commands)
            )
        seconds = time.perf_counter() - started
        if trial.graded() != len(work.submissions):
            sys.exit(f"{printed[-3000:]}\nOnly {trial.graded()} submissions were graded.")
        return seconds, printed + "".join(path.read_text() for path in folder.glob("out/*/*.html"))


def compare(row: str, without: list[str], jobs: int) -> None:
    work, others, repeats = ROWS[row]
    names = ["cnngrader", *(name for name in others if name not in without)]
    # In turns, so that a slow spell of the machine falls on all alike.
    rounds = [
        [measure(getattr(graders, name), work, jobs)[0] for name in names] for _ in range(repeats)
    ]
    ours, *theirs = map(median, zip(*rounds, strict=True))
    beside = [
        f"{name} {each:.1f} s ({each / ours:.2f}x)"
        for name, each in zip(names[1:], theirs, strict=True)
    ]
    print(f"{row}: cnngrader {ours:.1f} s", *beside, sep=", ", flush=True)


def quick(jobs: int) -> None:
    grader = partial(graders.cnngrader, quick=True)
    seconds = median(measure(grader, workloads.cifar(), jobs)[0] for _ in range(3))
    print(f"quick: {seconds:.1f} s", flush=True)
    for word in ("--help", "list"):
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "cnngrader", word], check=True, capture_output=True)
        print(f"cnngrader {word}: {time.perf_counter() - started:.2f} s", flush=True)


def again(jobs: int) -> None:
    """A student checks a notebook that trains, adds a paragraph, and checks again."""
    with TemporaryDirectory() as name:
        (command,) = graders.cnngrader(workloads.trained(1), Path(name), jobs).commands
        for title in ("first check", "after new prose"):
            started = time.perf_counter()
            subprocess.run(command, cwd=name, capture_output=True)
            print(f"again, {title}: {time.perf_counter() - started:.1f} s", flush=True)
            notebook = nbformat.read(command[-1], 4)
            notebook.cells.append(nbformat.v4.new_markdown_cell("A second thought."))
            nbformat.write(notebook, command[-1])


def printed_seconds(grader: Grader, work: workloads.Workload) -> float:
    return float(re.findall(r" took (\d+\.\d+)", measure(grader, work, 1)[1])[0])


def feeding(jobs: int) -> None:
    """What bounds a small network's speed on a GPU."""
    for grader in (graders.cnngrader, graders.python):
        seconds = median(printed_seconds(grader, workloads.timed_flow()) for _ in range(3))
        print(f"feeding, {grader.__name__}: {seconds:.2f} s", flush=True)


def main() -> None:
    alone = {"quick": quick, "again": again, "feeding": feeding}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of: {', '.join([*ROWS, *alone])}")
    parser.add_argument(
        "--peers", type=Path, required=True, help="their environment; made if absent"
    )
    parser.add_argument("--without", nargs="*", default=[], choices=PEERS)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    if not arguments.peers.exists():
        install_peers(arguments.peers)
    os.environ["PATH"] = f"{arguments.peers.resolve() / 'bin'}{os.pathsep}{os.environ['PATH']}"
    compileall.compile_dir(ROOT / "cnngrader", quiet=1)
    for row in arguments.rows or [*ROWS, *alone]:
        if row in alone:
            alone[row](arguments.jobs)
        else:
            compare(row, arguments.without, arguments.jobs)


if __name__ == "__main__":
    main()
