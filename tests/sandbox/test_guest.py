"""Without Landlock, a root grader keeps its files from children by running them as another user."""

import tempfile
from pathlib import Path

import pytest

from cnngrader.sandbox.runner import Sandbox
from tests.helpers.guests import needs_root, python_home_for_anyone
from tests.helpers.sandboxes import run, texts

pytestmark = needs_root


@pytest.fixture
def open_folder():
    """Not pytest's, which only its owner may enter."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


def test_a_guest_reads_only_what_its_own_job_was_given(open_folder, monkeypatch):
    monkeypatch.setenv("PYTHONHOME", python_home_for_anyone(open_folder / "python"))
    hidden = open_folder / "hidden"
    files = [hidden / "set" / name for name in ("served/x", "sealed/x", "labels", "../rubric")]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("")
    modes = {path: path.stat().st_mode for path in [hidden, *hidden.rglob("*")]}
    cells = [
        f"import os; print([os.access(path, os.R_OK) for path in {list(map(str, files))}])",
        f"print(os.getuid(), os.getgroups(), os.access({str(hidden)!r}, os.W_OK))",
        "open('mine', 'w').write('x'); print(os.listdir().count('mine'))",
        "import socket; socket.socket()",
        "import cnngrader.grading.topics.questions.formulas",
    ]
    with Sandbox(preload=[], confine=False, hidden=[hidden], guest=True) as sandbox:
        examiner = texts(run(sandbox, cells[0], readable=[hidden / "set" / "sealed"]))
        kernel = texts(run(sandbox, *cells, readable=[hidden / "set" / "served"]))

    assert examiner == ["[False, True, False, False]"]
    assert kernel[:3] == ["[True, False, False, False]", "65534 [] False", "1"]
    assert "PermissionError" in kernel[3]
    assert "ModuleNotFoundError" in kernel[4]
    assert modes == {path: path.stat().st_mode for path in modes}
