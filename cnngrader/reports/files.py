"""Writes one submission's three files."""

import json
import secrets
from pathlib import Path

from cnngrader.reports.html import render_html
from cnngrader.reports.markdown import render_markdown
from cnngrader.result import Result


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


def write_atomically(path: Path, content: str | bytes) -> None:
    """A reader sees the old file or the new one, never a part. Text is written as UTF-8."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Not tempfile, whose files only their owner may read.
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        draft.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
