"""`--verbose` tells each step, and every child's error stream is kept for the instructor."""

import pytest

from tests.helpers.entry_points import notebook, run

CELLS = ["import os\nos.write(2, b'native words\\n::error::forged\\n')", "os._exit(3)"]
COMMANDS = {
    "pytest": ["pytest", "--cnn-assignment=shapes", "--cnn-out=out", "ada.ipynb"],
    "grade": ["cnngrader", "grade", "shapes", "ada.ipynb", "--out", "out"],
}


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_the_log_is_kept_apart_from_the_reports_and_shown_only_if_asked(tmp_path, command):
    notebook(tmp_path / "ada.ipynb", *CELLS)
    quiet = run(*command, cwd=tmp_path)
    assert "native words" in (tmp_path / "out" / ".cnngrader" / "logs" / "ada.log").read_text()
    reports = [path.read_text() for path in (tmp_path / "out" / "ada").glob("*.json")]
    assert reports and "native words" not in "".join([*reports, quiet.stdout, quiet.stderr])

    notebook(tmp_path / "ada.ipynb", "q1 = 1", *CELLS)
    told = run(*command, "--verbose", cwd=tmp_path).stderr
    assert "exit code 3" in told and "native words" in told
    assert not any(line.startswith("::") for line in told.splitlines())
