"""Classroom 50 runs this in a student's checkout. It installs cnngrader, which does the rest."""

import os
import subprocess
import sys
import time
from pathlib import Path

DEADLINE = time.time() + 14 * 60  # the job has 15 minutes, and began a little before this
BUNDLE = Path(__file__).resolve().with_name("bundle")
WORK = Path(os.environ["RUNNER_TEMP"], "cnngrader")
PYTHON = WORK / "venv" / "bin" / "python"
SIGNS_OF_A_GPU = ("/dev/nvidiactl", "/proc/driver/nvidia", "/dev/dxg")  # the last is WSL 2's


def run(python: object, module: str, *arguments: object) -> int:
    """Isolated, and away from the checkout, so that nothing in it is imported or read by pip."""
    command = [python, "-I", "-m", module, *arguments]
    return subprocess.call(list(map(str, command)), cwd=BUNDLE)


def main() -> int:
    os.environ.setdefault("CNNGRADER_HOME", str(WORK / "home"))
    cuda = ["tensorflow[and-cuda]"] if any(map(os.path.exists, SIGNS_OF_A_GPU)) else []
    if run(sys.executable, "venv", "--without-pip", WORK / "venv") or run(
        sys.executable, "pip", "--python", PYTHON, "install", "-qr", "requirements.txt", *cuda
    ):
        print("::error::cnngrader could not be installed. This is not a grade: run the job again.")
        return 1
    run(PYTHON, "cnngrader.platforms", "fetch", f"--bundle={BUNDLE}")  # grading reports a failure
    places = f"--bundle={BUNDLE}", f"--root={Path.cwd()}"
    return run(PYTHON, "cnngrader.platforms", "classroom50", *places, f"--deadline={DEADLINE}")


if __name__ == "__main__":
    sys.exit(main())
