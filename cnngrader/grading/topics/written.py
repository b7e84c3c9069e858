"""Written answers. The text is taken out for a person to mark, and never scored by keyword."""

import re
from collections.abc import Iterator
from typing import Annotated, NamedTuple

from pydantic import Field

from cnngrader.grading.blame import Ungraded
from cnngrader.grading.registry import Verdict, check
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Cell
from cnngrader.records.rubric import Assignment
from cnngrader.submissions.cells import notebook_blocks
from cnngrader.submissions.script import Block

MAX_ANSWER = 20_000
MAX_TITLE = 200
LABEL = 7  # the level of a line in bold, or one that ends in a colon: below every real heading


class _Line(NamedTuple):
    text: str
    level: int | None = None  # for a heading
    title: tuple[str, ...] = ()


@check
def written(work: Work, *, heading: Annotated[str, Field(pattern=r"[^\W\d_]")]) -> Verdict:
    """Show the instructor what the student wrote under a Markdown heading."""
    if text := answer_in(work.evidence.cells, heading, work.assignment):
        raise Ungraded("manual", "A person will mark your written answer.", written_answer=text)
    # It may be somewhere else in the notebook, so this is no zero.
    raise Ungraded(
        "manual",
        f"We found no answer of yours under “{heading}”. A person will look for it.",
        f"Write your answer in a Markdown cell, under the heading `## {heading}`.",
        written_answer="",
    )


def answer_in(cells: list[Cell], heading: str, assignment: Assignment) -> str:
    starter = assignment.starter
    return answer_under(
        heading,
        [(cell.kind, cell.source) for cell in cells],
        notebook_blocks(starter.read_bytes(), str(starter)) if starter else [],
    )


def answer_under(heading: str, cells: list[Block], starter: list[Block]) -> str:
    """What is under the heading, or each of its copies, less what the starter has there."""
    wanted, given = _words(heading), list(_lines(starter))
    landmarks = {line.title for line in given if line.level and line.level < LABEL}
    prompt = _section(wanted, given, set())
    inner = {line.title for line in _lines([("markdown", prompt)])}
    text = _section(wanted, list(_lines(cells)), landmarks - inner)
    for paragraph in filter(str.strip, re.split(r"\n\s*\n", prompt)):
        text = _without(paragraph, text)
    return re.sub(r"\n\s*\n", "\n\n", text).strip()[:MAX_ANSWER]


def _section(wanted: tuple[str, ...], lines: list[_Line], landmarks: set[tuple[str, ...]]) -> str:
    exact = any(line.title == wanted and (line.level or LABEL) < LABEL for line in lines)
    kept: list[str] = []
    level, answered = None, False
    for line in lines:
        if line.level and (line.title == wanted or (not exact and _names(line.title, wanted))):
            level, answered = min(level or LABEL, line.level), False
            after = line.text.partition(":")[2].lstrip("*_# ")  # Conclusion: it helped.
            kept.append("" if _words(after[:MAX_TITLE]) == line.title else after)
        elif level is not None:
            # A heading of the student's own, straight after ours, opens their answer.
            closes = line.title in landmarks or (answered and (line.level or LABEL) <= level)
            if line.level and line.level < LABEL and closes:
                level = None
            else:
                kept.append(line.text)
                answered = answered or bool(line.text.strip())
    return "\n".join(kept)


def _without(paragraph: str, text: str) -> str:
    """Remove a paragraph however it is wrapped or, if it was edited, the lines that are left."""
    pattern = r"(?<!\w)" + r"\s+".join(map(re.escape, paragraph.split())) + r"(?!\w) *"
    rest, found = re.subn(pattern, "", text)
    if found:
        return rest
    given = set(map(str.strip, paragraph.splitlines()))
    return "\n".join(line for line in text.splitlines() if line.strip() not in given)


def _lines(cells: list[Block]) -> Iterator[_Line]:
    for kind, source in cells:
        lines = source.splitlines()
        if kind == "code":
            # Some answer in a code cell that holds nothing but comments.
            if not all(line.lstrip().startswith("#") for line in lines if line.strip()):
                continue
            lines = [line.lstrip("# \t") for line in lines]
        fenced = False
        for line, following in zip(lines, [*lines[1:], ""], strict=False):
            fenced ^= line.lstrip().startswith(("```", "~~~"))
            if not _is_rule(line):
                level = None if fenced else _level(line.strip()[:MAX_TITLE], following)
                yield _Line(line, level, _words(line[:MAX_TITLE]) if level else ())
        yield _Line("")


def _level(line: str, following: str) -> int | None:
    if hashes := re.match(r"#{1,6}", line):
        return len(hashes[0])
    if tag := re.search(r"<h([1-6])\b", line, re.IGNORECASE):
        return int(tag[1])
    if line and _is_rule(following) and len(line.split()) <= 6 and not line.endswith("."):
        return 1 if "=" in following else 2
    return LABEL if re.match(r"(\*\*|__|<b>).*(\*\*|__|</b>)$|[^:.]{1,60}:", line) else None


def _is_rule(line: str) -> bool:
    return bool(re.fullmatch(r"-{3,}|={3,}", line.strip()))


def _words(title: str) -> tuple[str, ...]:
    """A title without its markup, case, plurals, opening number and whatever follows a colon."""
    plain = re.sub(r"<[^<>]*>", " ", title).casefold()
    plain = re.sub(r"^[\W_]*(?:(?:part|step|task)\W*)?\d[\d.]*[):.]?(?=\W+\w)", "", plain)
    return tuple(word.removesuffix("s") for word in re.findall(r"[^\W_]+", plain.partition(":")[0]))


def _names(title: tuple[str, ...], wanted: tuple[str, ...]) -> bool:
    """Whether a title, such as “Results and conclusions”, holds the wanted one."""
    return any(title[at : at + len(wanted)] == wanted for at in range(len(title)))
