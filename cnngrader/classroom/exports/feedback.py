"""The students' reports in one zip, under the names that their LMS takes back."""

import io
import json
import zipfile
from html import escape
from pathlib import Path

from cnngrader.classroom.exports.registry import Exported, Request, export
from cnngrader.classroom.graded import Row
from cnngrader.submissions.lms import canvas_return_name, moodle_return_folder
from cnngrader.submissions.names import is_module, is_notebook, is_zip


@export
def feedback(request: Request) -> Exported:
    rows, content, left_out = request.graded.rows, io.BytesIO(), []
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for row in rows:
            if not row.entry.original_names:  # nothing was handed in
                continue
            if file := _file(row, request.out / row.id):
                archive.writestr(*file)
            else:
                left_out.append(
                    f"{row.label}: send {request.out / row.id / 'report.html'} yourself"
                )
    unfinished = sum(row.status == "incomplete" for row in rows)
    return Exported(
        "upload-feedback.zip",
        content.getvalue(),
        "the reports." + (f" Marked as not final: {unfinished}." if unfinished else ""),
        {"Left out, with no notebook, module or zip for Canvas to attach it to": left_out},
    )


def _file(row: Row, folder: Path) -> tuple[str, bytes] | None:
    report, names = (folder / "report.html").read_bytes(), row.entry.original_names
    if row.entry.lms != "canvas":
        place = moodle_return_folder(names[0]) if row.entry.lms else row.id
        return f"{place}/report.html", report
    # Canvas shows a returned file under the name of the upload, so it must be of the same kind.
    text = (folder / "feedback.md").read_text("utf-8")
    for name in filter(None, map(canvas_return_name, names)):
        if is_notebook(name):
            return name, _as_notebook(text, report.decode())
        if is_zip(name):
            return name, _as_zip(report)
        if is_module(name):
            return name, "".join(f"# {line}\n" for line in text.splitlines()).encode()
    return None


def _as_notebook(text: str, report: str) -> bytes:
    frame = f'<iframe sandbox width="100%" height="900" srcdoc="{escape(report)}"></iframe>'
    shown = {"output_type": "display_data", "metadata": {}, "data": {"text/html": frame}}
    cells = [
        {"cell_type": "markdown", "metadata": {}, "source": text},
        {
            "cell_type": "code",
            "metadata": {},
            "source": "# The full report. If it does not show, trust this notebook.",
            "execution_count": None,
            "outputs": [shown],
        },
    ]
    return json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": cells}).encode()


def _as_zip(report: bytes) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("report.html", report)
    return content.getvalue()
