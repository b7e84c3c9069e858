"""The three files of a submission, and how they are written."""

import json
import subprocess
import sys

import pytest

from cnngrader.common.files import write_atomically
from cnngrader.records.exhibits import Exhibits
from cnngrader.records.result import Result
from cnngrader.reports.files import write_reports
from tests.helpers.results import bare, graded


def test_result_json_is_the_result_without_its_exhibits(tmp_path):
    write_reports(graded(), tmp_path / "new" / "hw3")
    files = {path.name: path for path in (tmp_path / "new" / "hw3").iterdir()}
    assert set(files) == {"report.html", "feedback.md", "result.json"}
    read_back = Result.model_validate_json(files["result.json"].read_bytes())
    assert read_back == graded().model_copy(update={"exhibits": Exhibits()})


@pytest.mark.parametrize("obstacle", ["report.html", "feedback.md"])
def test_a_failed_write_leaves_no_result_and_no_draft(tmp_path, obstacle):
    (tmp_path / obstacle).mkdir()
    with pytest.raises(OSError):
        write_reports(graded(), tmp_path)
    assert {path.name for path in tmp_path.iterdir()} <= {"report.html", "feedback.md"}


def test_a_file_name_that_is_not_utf8_is_still_reported(tmp_path):
    write_reports(bare(id="Zoë\udce9"), tmp_path)
    assert json.loads((tmp_path / "result.json").read_bytes())["id"] == "Zoë?"
    assert "Zoë" in (tmp_path / "report.html").read_text("utf-8")


def test_a_file_is_replaced_whole_with_ordinary_permissions(tmp_path):
    path = tmp_path / "grades.csv"
    path.write_bytes(b"old")
    mode = path.stat().st_mode
    (tmp_path / "as-a-reader-holds-it").hardlink_to(path)
    write_atomically(path, b"new\r\n")
    assert path.read_bytes() == b"new\r\n"
    assert path.stat().st_mode == mode
    assert (tmp_path / "as-a-reader-holds-it").read_bytes() == b"old"


def test_templates_are_compiled_once_and_nothing_heavy_is_imported(tmp_path, monkeypatch):
    monkeypatch.setenv("CNNGRADER_HOME", str(tmp_path))
    program = """
import sys
from cnngrader.reports.files import render_html
from cnngrader.records.result import Result
render_html(Result(assignment="a", title="A", id="b", status="graded", score=1, max_score=1))
assert not {"numpy", "keras", "matplotlib"} & set(sys.modules)
"""

    def cache_after_a_run():
        subprocess.run([sys.executable, "-c", program], check=True)
        return {path: path.stat().st_ino for path in (tmp_path / "templates").iterdir()}

    first = cache_after_a_run()
    assert first
    assert cache_after_a_run() == first
