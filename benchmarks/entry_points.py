"""Times each assignment through each entry point. See docs/performance.md."""

import os
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import workloads

from cnngrader.authoring.rubric_files import shipped_names

INLINE = f"""
{workloads.IMPORTS}
{workloads.network(0)}
import sys, time, cnngrader
started = time.perf_counter()
cnngrader.check(sys.argv[1])
print(time.perf_counter() - started)
"""
COMMANDS = [
    "list",
    "doctor",
    "starter shapes",
    "new own",
    "validate own --quick",
    "package own --for github",
    "package own --for classroom50",
    "package own --for gradescope",
    "export class-shapes",
]


def timed(folder: Path, *words: str | Path) -> float:
    """Status 1 is a grade short of full marks."""
    logs = {name: str(folder / "log") for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", *words], cwd=folder, env=os.environ | logs, capture_output=True
    )
    if done.returncode not in (0, 1) or b"Traceback" in done.stderr:
        sys.exit(f"{words}: {done.stderr.decode()}")
    return time.perf_counter() - started


def entry_points(name: str, folder: Path) -> list[float]:
    """Its solution in quick mode, and `cnngrader.check` on a model in memory."""
    solution = workloads.SOLUTIONS / f"{name}.ipynb"
    action = ["github", "--bundle=none", f"--root={solution.parent}", "--out=action"]
    inputs = [f"--assignment={name}", "--mode=quick", f"--submission={solution.name}"]
    printed = subprocess.run([sys.executable, "-c", INLINE, name], capture_output=True, check=True)
    return [
        timed(folder, "pytest", f"--cnn-assignment={name}", "--cnn-quick", solution),
        timed(folder, "cnngrader", "grade", name, solution, "--quick", f"--out=class-{name}"),
        timed(folder, "cnngrader.platforms", *action, *inputs),
        float(printed.stdout.split()[-1]),
    ]


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        print("| Assignment | pytest | `grade` | GitHub's step | `check` |")
        runnable = [name for name in shipped_names() if "torch" not in name or find_spec("torch")]
        for name in sys.argv[1:] or runnable:
            row = " | ".join(f"{each:.1f}" for each in entry_points(name, Path(temporary)))
            print(f"| `{name}` | {row} |", flush=True)
        for command in [] if sys.argv[1:] else COMMANDS:
            print(
                f"{command}: {timed(Path(temporary), 'cnngrader', *command.split()):.2f} s",
                flush=True,
            )
