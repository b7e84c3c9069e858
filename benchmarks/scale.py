"""Times cnngrader alone on large inputs. See docs/performance.md."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import graders
import nbformat
import numpy as np
import psutil
import workloads
from PIL import Image


def timed(title: str, *words: str | Path, cwd: Path, env: dict[str, str] | None = None) -> None:
    """Also prints the most memory that any one process under the grader held."""
    started, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", *words]
    with subprocess.Popen(command, cwd=cwd, env=env, stdout=subprocess.DEVNULL) as grader:
        while grader.poll() is None:
            with suppress(psutil.Error):
                children = psutil.Process(grader.pid).children(recursive=True)
                peak = max([peak, *(child.memory_info().rss for child in children)])
            time.sleep(0.1)
    if grader.returncode:
        sys.exit(f"{title}: exit status {grader.returncode}")
    print(f"{title}: {time.perf_counter() - started:.1f} s, {peak / 1e9:.2f} GB", flush=True)


def notebooks(folder: Path) -> None:
    solution = nbformat.read(workloads.SOLUTIONS / "shapes.ipynb", 4)
    cells = solution.cells
    for times in (1, 10, 100):
        solution.cells = [
            nbformat.NotebookNode(cell | {"id": f"c{n}"}) for n, cell in enumerate(cells * times)
        ]
        nbformat.write(solution, folder / "long.ipynb")
        timed(
            f"{len(solution.cells)} cells",
            "pytest",
            "--cnn-assignment=shapes",
            "long.ipynb",
            cwd=folder,
        )
    stored = nbformat.v4.new_output("display_data", {"image/png": "AAAA" * 12_500_000})
    solution.cells = [*cells, nbformat.v4.new_code_cell("pass", outputs=[stored])]
    nbformat.write(solution, folder / "heavy.ipynb")
    timed("a 50 MB notebook", "pytest", "--cnn-assignment=shapes", "heavy.ipynb", cwd=folder)


def students(folder: Path) -> None:
    cells = workloads.shapes().submissions[0]
    work = workloads.Workload("shapes", [[*cells, f"student = {n}"] for n in range(1000)], "")
    (folder / "class").mkdir()
    graders.write_notebooks(work, folder / "class")
    timed("1,000 students", "cnngrader", "grade", "shapes", "class", "--out", "all", cwd=folder)
    (folder / "changed").mkdir()
    (folder / "changed" / "assignment.toml").write_text(
        'extends = "shapes"\ncriteria.valid.points = 1'
    )
    timed(
        "new points for all", "cnngrader", "grade", "changed", "class", "--out", "all", cwd=folder
    )


def images(folder: Path) -> None:
    draw = np.random.default_rng(0)
    for number in range(20_000):
        path = folder / "photos" / f"class-{number % 5}" / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(draw.integers(256, size=(8, 8, 3), dtype="uint8")).resize((128, 96)).save(
            path
        )
    home = os.environ | {"CNNGRADER_HOME": str(folder / "home")}
    timed("20,000 images", "cnngrader", "data", "add", "photos", "photos", cwd=folder, env=home)


def cifar(folder: Path) -> None:
    (path,) = graders.write_notebooks(workloads.cifar(), folder)
    timed(
        "CIFAR-10, quick", "pytest", "--cnn-assignment=overfitting", "--cnn-quick", path, cwd=folder
    )


if __name__ == "__main__":
    for trial in (notebooks, cifar, images, students):
        with TemporaryDirectory() as name:
            trial(Path(name))
