"""Reads a recorded error for where it arose and what it says, under a framework's wrappings."""

import re

from cnngrader.records.evidence import Error, Evidence
from cnngrader.records.result import Line

_FRAME = re.compile(r"(?:code cell (\d{1,6})|(\S[^:\n]*\.py)), line (\d{1,6}):(?: (.*))?")
# An exception that a loader's worker, a pipeline or a traced function quotes in one of its own.
_QUOTED = re.compile(r"^\s*(?:\w+\.)*(\w+(?:Error|Exception)): (\S.*)", re.M)
_PREAMBLE = re.compile(
    r"Exception encountered when calling|in user code:|Graph execution error:|Caught \w+ in "
)
_NOISE = re.compile(
    r"\{\{function_node [^}]*\}\} *|(?s:Could not automatically infer .*?Error encountered:)"
)
LONGEST_GIST = 240


def lines_of(error: Error) -> list[Line]:
    """The student's own lines, from the statement that failed down to the faulty one."""
    lines = []
    for text in error.traceback.split("\n"):
        if not (frame := _FRAME.fullmatch(text.rstrip())):
            break
        cell, file, number, code = frame.groups("")
        lines.append(
            Line(cell=int(cell) if cell else None, file=file, number=int(number), code=code)
        )
    first = error.statement.partition("\n")[0]
    return lines or [Line(cell=error.cell, number=error.line, code=first)]


def faulty_line(error: Error) -> Line:
    return lines_of(error)[-1]


def gist(error: Error) -> str:
    """One line, as "KeyError: 'acc'"."""
    kind, message = error.kind, _NOISE.sub("", error.message)
    if _PREAMBLE.match(message) or "Traceback (most recent call last)" in message:
        kind, message = (_QUOTED.findall(message) or [(kind, message)])[-1]
    said = (line.strip() for line in message.split("\n") if not _PREAMBLE.match(line))
    text = f"{kind}: {next(filter(None, said), '')}".removesuffix(": ").replace("`", "'")
    return text if len(text) <= LONGEST_GIST else f"{text[:LONGEST_GIST]}..."


def error_id(evidence: Evidence, error: Error) -> str:
    """One faulty line is one error, however many statements run into it."""
    root = evidence.root(error)
    fault = _fault(root)
    for index, first in enumerate(evidence.errors):
        if first.kind == root.kind and _fault(first) == fault:
            return f"{first.cell}-{index}"  # cells are numbered across a submission's notebooks
    raise ValueError("the error is not of this run")


def is_quoted_in(error: Error, text: str) -> bool:
    """Whether a failure elsewhere, as in the examiner, is the same one."""
    said = _without_sizes(gist(error).partition(": ")[2].removesuffix("..."))
    return len(said) > 10 and said in _without_sizes(text.replace("`", "'"))


def _fault(error: Error) -> tuple[Line, str]:
    return faulty_line(error), _without_sizes(gist(error))


def _without_sizes(text: str) -> str:
    return re.sub(r"\d+", "", text)
