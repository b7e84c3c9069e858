"""Tries cnngrader on an NVIDIA card, with Keras and PyTorch. See docs/performance.md."""

import argparse
import compileall
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import graders
import nbformat
import workloads

from cnngrader.sandbox.environment import FIXED

ROOT = Path(__file__).parents[1]
JOBS = 3
STEP_SECONDS = 570  # no step may take ten minutes
TARGET = 4
# The public import needs TensorFlow; the class does not.
GENERATOR = workloads.GENERATOR.replace("tensorflow.keras", "keras.src.legacy")


class Failed(Exception):
    pass


@dataclass(frozen=True)
class Size:
    assignment: str
    dataset: str
    epochs: int  # of each ImageDataGenerator notebook
    students: int
    needs_card: bool


FULL = Size("overfitting", "cifar10", epochs=5, students=6, needs_card=True)
TINY = Size("overfitting-mini", "patterns", epochs=1, students=JOBS, needs_card=False)


class Step:
    def __init__(self, size: Size, folder: Path) -> None:
        self._size, self._folder = size, folder
        self._deadline = time.monotonic() + STEP_SECONDS

    def confinement(self, suffix: str = "") -> str:
        """A compiled training step with a known result, inside the sandbox."""
        said = self._python("-m", "cnngrader", "doctor", self._size.assignment + suffix)
        topics = ["PyTorch"] if suffix else ["backend", *["GPU"] * self._size.needs_card]
        topics.insert(0, "confinement")
        found = [re.search(rf"(?m)^ok +{topic}: (.*)", said) for topic in topics]
        if not all(found):
            raise Failed(said)
        return " ".join(match[1] for match in found)

    def solution(self, seed: int, suffix: str = "") -> str:
        notebook = nbformat.read(ROOT / "solutions" / f"{self._size.assignment}{suffix}.ipynb", 4)
        if self._size is TINY:
            for cell in notebook.cells:
                cell.source = re.sub(r"(?m)^EPOCHS = \d+", "EPOCHS = 3", cell.source)
        nbformat.write(notebook, path := self._folder / "solution.ipynb")
        assignment, out = self._assignment(seed, suffix), self._folder / "out"
        options = f"--cnn-assignment={assignment}", f"--cnn-out={out}"
        said = self._python("-m", "pytest", *options, path)
        (result,) = self._results(out, 1, said)
        summary = (
            f"{result['score']:g} points, {result['metrics']['accuracy']:.1%} sealed, "
            f"{result['metrics']['training_accuracy']:.1%} training, "
            f"{result['seconds']:.0f} s on {result['device']}"
        )
        if self._size is FULL and result["score"] < result["max_score"]:
            raise Failed(summary)
        return summary

    def sharing(self) -> str:
        alone, together = (self._grade(JOBS, jobs) for jobs in (1, JOBS))
        return f"{JOBS} notebooks take {alone:.0f} s in turn, and {together:.0f} s at once"

    def against_python(self) -> str:
        ours = self._grade(self._size.students, JOBS)
        plain = graders.python(self._work(self._size.students), self._folder, JOBS)
        started = time.monotonic()
        with ThreadPoolExecutor(JOBS) as pool:
            said = "".join(pool.map(lambda command: self._python(*command[1:]), plain.commands))
        theirs = time.monotonic() - started
        if plain.graded() != self._size.students:
            raise Failed(said)
        return (
            f"{self._size.students} notebooks take {ours:.0f} s, and {theirs:.0f} s in plain "
            f"Python: {theirs / ours:.1f}x, for a target of {TARGET}x on a card"
        )

    def _work(self, students: int) -> workloads.Workload:
        start = "import keras\nfrom keras import layers"
        load = workloads.PATTERNS.replace("patterns", self._size.dataset)
        fit = GENERATOR + workloads.FIT.format(epochs=self._size.epochs)
        cells = [[start, load, workloads.network(number), fit] for number in range(students)]
        return workloads.Workload(self._size.assignment, cells, "")

    def _grade(self, students: int, jobs: int) -> float:
        paths = graders.write_notebooks(self._work(students), self._folder)
        out, started = self._folder / f"out-{jobs}", time.monotonic()
        options = "--out", out, "--jobs", jobs
        said = self._python("-m", "cnngrader", "grade", self._assignment(0), *options, *paths)
        seconds = time.monotonic() - started
        self._results(out, students, said)
        if f"That took {students} runs" not in said:
            raise Failed(f"{said}\nSome failed side by side, and had to run again alone.")
        return seconds

    def _assignment(self, seed: int, suffix: str = "") -> Path:
        (folder := self._folder / "on-a-card").mkdir(exist_ok=True)
        rubric = f'extends = "{self._size.assignment}{suffix}"\ngpu = true\nseed = {seed}\n'
        (folder / "assignment.toml").write_text(rubric)
        return folder

    def _results(self, out: Path, count: int, said: str) -> list[dict]:
        """A time counts only if every notebook was really graded, confined and on the card."""
        results = [json.loads(path.read_bytes()) for path in out.glob("*/result.json")]
        for result in results:
            if result["status"] != "graded" or result["errors"] or not result["confined"]:
                raise Failed(f"{said}\n{result['message']} {result['errors']}")
            if self._size.needs_card and result["device"] == "CPU":
                raise Failed("It trained on the CPU.")
        if len(results) != count:
            raise Failed(said)
        return results

    def _python(self, *words: object) -> str:
        try:
            return subprocess.run(
                [sys.executable, *map(str, words)],
                cwd=self._folder,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                timeout=self._deadline - time.monotonic(),
            ).stdout
        except subprocess.TimeoutExpired as late:
            said = (late.stdout or b"").decode(errors="replace")
            raise Failed(f"{said}\nIt took more than {STEP_SECONDS} s.") from None


STEPS: dict[str, Callable[[Step], str]] = {
    "confinement": Step.confinement,
    **{f"seed-{seed}": partial(Step.solution, seed=seed) for seed in range(3)},
    "sharing": Step.sharing,
    "class": Step.against_python,
    "torch-confinement": partial(Step.confinement, suffix="-torch"),
    **{f"torch-seed-{n}": partial(Step.solution, seed=n, suffix="-torch") for n in range(3)},
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", help=f"any of: {', '.join(STEPS)} (default: all)")
    parser.add_argument("--cifar10", metavar="ARCHIVE", help="a copy to add, in place of fetching")
    parser.add_argument("--tiny", action="store_true", help="try this script out, on a CPU too")
    arguments = parser.parse_args()
    if unknown := set(arguments.steps) - set(STEPS):
        parser.error(f"there is no step called {min(unknown)}")
    size = TINY if arguments.tiny else FULL
    compileall.compile_dir(ROOT / "cnngrader", quiet=1)
    # Or the first of the plain processes would take all of the card's memory.
    for name in ("TF_FORCE_GPU_ALLOW_GROWTH", "XLA_PYTHON_CLIENT_PREALLOCATE"):
        os.environ[name] = FIXED[name]
    if size is FULL:
        data = ["add", "cifar10", arguments.cifar10] if arguments.cifar10 else ["fetch", "cifar10"]
        subprocess.run([sys.executable, "-m", "cnngrader", "data", *data], check=True)
    status = 0
    for name in arguments.steps or STEPS:
        print(f"{name}: started at {time.strftime('%X')}", flush=True)
        with TemporaryDirectory() as folder:
            try:
                print(f"{name}: {STEPS[name](Step(size, Path(folder)))}", flush=True)
            except Failed as failure:
                print(f"{name}: FAILED\n{str(failure)[-3000:]}", flush=True)
                status = 1
                if name == "confinement":  # nothing after it could mean anything
                    break
    return status


if __name__ == "__main__":
    sys.exit(main())
