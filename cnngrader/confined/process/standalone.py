"""A child that starts as a new interpreter, for systems where a fork is unsafe or absent."""

import json
import os
import threading
from pathlib import Path

from cnngrader.confined.process import child
from cnngrader.sandbox import scratch
from cnngrader.sandbox.processes import kill_job


def main() -> None:
    root, grader = Path.cwd(), os.dup(0)
    setup = json.loads((root / "setup.json").read_bytes())
    request, report = child.take_over_standard_streams()

    def end_with_grader() -> None:
        os.read(grader, 1)
        scratch.remove(root)
        kill_job(os.getpid())

    try:
        child.warm_up(setup)
    except Exception:
        with report.last_step():
            raise
    threading.Thread(target=end_with_grader, daemon=True).start()
    report.send("started")
    child.live(setup, request, report)


if __name__ == "__main__":
    main()
