"""What a terminal or a CI log shows. Our own marks are ASCII, which every console can print."""

import textwrap
from collections.abc import Iterator

from cnngrader.common.phrases import counted
from cnngrader.common.text import log_safe, one_line
from cnngrader.records.result import CriterionResult, Result
from cnngrader.reports import errors, wording

MOST_ERRORS = 6
_BOLD = "1"
_COLOURS = {"passed": "32", "partial": "33", "failed": "31", "blocked": "2", "ungraded": "36"}
_Line = tuple[str, str]  # text, and its ANSI style


def render_text(result: Result, *, width: int, colour: bool) -> str:
    width = min(max(width, 40), 100)
    blocks = [_scores(result, width), _standing(result, width), *_advice(result, width)]
    return "\n\n".join(
        "\n".join(
            f"\x1b[{style}m{log_safe(text)}\x1b[0m" if colour and style else log_safe(text)
            for text, style in block
        )
        for block in blocks
    )


def criterion_text(criterion: CriterionResult) -> str:
    facts = [f"{label + ':':<11}{text}" for label, text in wording.particulars(criterion)]
    return log_safe("\n".join([*filter(None, [criterion.question]), criterion.message, *facts]))


def _wrap(text: str, width: int, lead: str = "", style: str = "") -> list[_Line]:
    lines = textwrap.wrap(
        one_line(text),
        width,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_on_hyphens=False,  # options such as --cnn-quick stay whole
    )
    return [(line, style) for line in lines]


def _scores(result: Result, width: int) -> list[_Line]:
    lines = _wrap(f"{result.title}: {result.file_name or result.id}", width, style=_BOLD)
    marks_width = max((len(wording.marks(each)) for each in result.criteria), default=0)
    for each in result.criteria:
        lead = f"  {wording.status_label(each):<10}  {wording.marks(each):>{marks_width}}  "
        lines += _wrap(each.title or each.id, width, lead, _COLOURS[each.status])
        if each.status in ("failed", "partial"):
            lines += _wrap(each.question, width, " " * len(lead))
            lines += _wrap(each.message, width, " " * len(lead))
    return lines


def _standing(result: Result, width: int) -> list[_Line]:
    standing = wording.standing(result)
    accuracies = " ".join(f"{label}: {share}." for label, share in wording.accuracies(result))
    lines = _wrap(f"{standing.label}: {standing.headline}.", width, style=_BOLD)
    for text in (standing.detail, result.message, accuracies):
        lines += _wrap(text, width)
    return lines


def _errors(result: Result, width: int) -> list[_Line]:
    """Those that cost points in full, and the others in a line each."""
    lines, failures = [], errors.failures(result)
    for failure in failures[:MOST_ERRORS]:
        if not failure.held_up:
            text = f"{failure.title}: {failure.error.summary.removesuffix('.')}. {failure.cost}."
            lines += _wrap(text, width, "  - ")
            continue
        lines += _wrap(failure.title, width, "  - ", _COLOURS["failed"])
        lines += _wrap(failure.line.code if failure.line else "", width, "      ")
        lines += _wrap(failure.error.summary, width, "    ")
        lines += _wrap(failure.cost_in_full, width, "    ")
    if more := failures[MOST_ERRORS:]:
        lines += _wrap(f"The report has {counted(len(more), 'more error')}.", width, "  ")
    return lines


def _advice(result: Result, width: int) -> Iterator[list[_Line]]:
    findings = []
    for finding in result.findings:
        where = f" ({finding.where})" if finding.where else ""
        findings += _wrap(finding.title + where, width, "  - ", _COLOURS["partial"])
        findings += _wrap(f"{finding.message} {finding.advice}", width, "    ")
    sections = {
        "What failed": _errors(result, width),
        "About this grading": [line for n in result.notices for line in _wrap(n, width, "  - ")],
        "Findings": findings,
        "What to do next": [
            line
            for number, step in enumerate(result.next_steps, 1)
            for line in _wrap(step, width, f"  {number}. ")
        ],
    }
    return ([(title, _BOLD), *lines] for title, lines in sections.items() if lines)
