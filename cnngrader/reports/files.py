"""Writes one submission's three files."""

import json
from pathlib import Path

from cnngrader.common.files import write_atomically
from cnngrader.records.result import Result
from cnngrader.reports.html import render_html
from cnngrader.reports.markdown import render_markdown


def write_reports(result: Result, folder: Path) -> None:
    """result.json comes last, so whoever finds it finds the other two as well."""
    contents = {
        "report.html": render_html(result),
        "feedback.md": render_markdown(result),
        # Pydantic's own JSON refuses the surrogates that stand for a file name's stray bytes.
        "result.json": json.dumps(result.model_dump(), indent=2, ensure_ascii=False) + "\n",
    }
    for name, content in contents.items():
        write_atomically(folder / name, content)
