"""Python's outline, found without parsing: submissions hold IPython syntax and syntax errors."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_TOKEN = re.compile(
    r"""
      (?P<comment> \#[^\n]* )
    | (?P<magic> ^[ \t]*+ (?: !(?!=) | %%?[A-Za-z] ) (?: \\\n | [^\n] )*+ )
    | (?P<string> \"{3} (?: [^"\\]++ | \\. | "(?!"") )*+ \"{3} (?: "{1,2}$ )?
                | '{3} (?: [^'\\]++ | \\. | '(?!'') )*+ '{3}
                | " (?: [^"\\\n]++ | \\. )*+ "?
                | ' (?: [^'\\\n]++ | \\. )*+ '? )
    | (?P<escape> \\. )
    """,
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)
_FILLERS = {"comment": " ", "magic": "!", "string": '"', "escape": " "}


class Line(NamedTuple):
    """A logical line: one that goes on to the end of its brackets and strings."""

    text: str
    outline: str  # the same with comments blanked, strings all `"` and shell commands all `!`


def logical_lines(source: str) -> Iterator[Line]:
    outline = _join_brackets(_TOKEN.sub(_blank, source))
    start = 0
    for line in outline.split("\n"):
        yield Line(source[start : start + len(line)], line.rstrip())
        start += len(line) + 1


def _blank(token: re.Match[str]) -> str:
    text = token[0].lstrip(" \t")
    return (_FILLERS[str(token.lastgroup)] * len(text)).rjust(len(token[0]))


def _join_brackets(outline: str) -> str:
    """A bracket that is never closed joins nothing, so that a slip spoils only its own cell."""
    opened: list[int] = []
    breaks: list[int] = []
    joined = list(outline)
    for found in re.finditer(r"[][(){}\n]", outline):
        if found[0] == "\n":
            breaks.append(found.start())
        elif found[0] in "([{":
            opened.append(found.start())
        elif opened:
            start = opened.pop()
            while breaks and breaks[-1] > start:
                joined[breaks.pop()] = " "
    return "".join(joined)
