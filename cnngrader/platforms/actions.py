"""What any step on a GitHub runner can leave: log lines, annotations, outputs and Markdown."""

import os
from pathlib import Path

from cnngrader.common.text import log_safe, one_line
from cnngrader.records.result import Result
from cnngrader.reports import wording
from cnngrader.reports.markdown import render_markdown
from cnngrader.reports.terminal import criterion_text, render_text

MAX_ANNOTATIONS = 9  # of each kind; a step may have ten
MAX_MARKDOWN = 120_000  # characters: a release takes 125,000, and a job summary 1 MiB


def headline(result: Result) -> str:
    standing = wording.standing(result)
    return f"{standing.label}: {standing.headline}"


def log(result: Result) -> None:
    print(render_text(result, width=100, colour=False))
    standing = wording.standing(result)
    detail = f"{standing.headline}. {standing.detail} {result.message}"
    _annotate("notice" if standing.final else "warning", standing.label, one_line(detail))
    missed = [row for row in result.criteria if row.status in ("failed", "partial")]
    for row in missed[:MAX_ANNOTATIONS]:
        _annotate("error", f"{row.title} ({wording.marks(row)})", criterion_text(row))
    for finding in result.findings[:MAX_ANNOTATIONS]:
        _annotate("warning", finding.title, f"{finding.message}\n{finding.advice}")


def markdown(result: Result) -> str:
    text = render_markdown(result)
    if len(text) > MAX_MARKDOWN:  # at a line's end, so that no code span is cut open
        return text[:MAX_MARKDOWN].rpartition("\n")[0] + "\n\nThe rest is in the HTML report.\n"
    return text


def set_outputs(outputs: dict[str, str]) -> None:
    append("GITHUB_OUTPUT", "".join(f"{name}={one_line(text)}\n" for name, text in outputs.items()))


def append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8", errors="replace") as file:
        file.write(text)


def _annotate(kind: str, title: str, message: str) -> None:
    title = _escaped(one_line(title)).replace(":", "%3A").replace(",", "%2C")
    print(f"::{kind} title={title}::{_escaped(message.strip()[:4000])}")


def _escaped(text: str) -> str:
    return log_safe(text).replace("%", "%25").replace("\n", "%0A")
