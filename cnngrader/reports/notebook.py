"""Turns a notebook's cells into HTML, at a cost that stays linear in their size."""

import re
from functools import cache, lru_cache
from itertools import groupby
from typing import Any

from markdown_it import MarkdownIt
from markupsafe import Markup, escape
from pygments.lexers.python import PythonLexer
from pygments.token import Comment, Keyword, Number, Operator, String

# Both parsers have patterns that slow down on long input, so past these it is shown plain.
MAX_PARSED_CELL = 20_000
MAX_HIGHLIGHTED_LINE = 500

_STYLES = {Comment: "c", Keyword: "k", Operator.Word: "k", String: "s", Number: "n"}
_EMBEDDED_FILE = re.compile(r"(?<=;base64,)[A-Za-z0-9+/=]{100,}")
_BLANK_LINES = re.compile(r"^[^\S\n]+$", re.MULTILINE)


# A class's notebooks share most of their starter's cells.
@lru_cache(maxsize=512)
def _highlighted(source: str) -> Markup:
    tokens = PythonLexer(ensurenl=False).get_tokens(_BLANK_LINES.sub("", source))
    pieces = []
    for style, run in groupby(tokens, lambda token: _style(token[0])):
        text = escape("".join(text for _, text in run))
        pieces.append(f'<span class="{style}">{text}</span>' if style else text)
    return Markup("".join(pieces))


@lru_cache(maxsize=512)
def _rendered(source: str) -> Markup:
    parser = _markdown()
    tokens = parser.parse(source)
    for token in tokens:
        if token.type in ("heading_open", "heading_close"):  # stay below the report's own
            token.tag = f"h{min(int(token.tag[1]) + 3, 6)}"
    return Markup(parser.renderer.render(tokens, parser.options, {}))


def code_html(source: str) -> Markup:
    source = source.strip("\n")
    if len(source) > MAX_PARSED_CELL or max(map(len, source.split("\n"))) > MAX_HIGHLIGHTED_LINE:
        return escape(abridged(source, lines=2_000, characters=100_000))
    return _highlighted(source)


def markdown_html(source: str) -> Markup:
    source = _EMBEDDED_FILE.sub("\N{HORIZONTAL ELLIPSIS}", source)
    if len(source) > MAX_PARSED_CELL:
        return Markup("<pre>{}</pre>").format(abridged(source, lines=2_000, characters=100_000))
    return _rendered(source)


def abridged(text: str, lines: int = 60, characters: int = 8_000) -> str:
    """The start and the end of a long text, with a line that says how much is left out."""
    text = text.strip("\n")
    if len(text) <= characters and text.count("\n") <= lines:
        return text
    head = "\n".join(text[: characters // 2].split("\n")[: lines // 2])
    tail = "\n".join(text[-characters // 2 :].split("\n")[-lines // 2 :])
    return f"{head}\n[{len(text) - len(head) - len(tail):,} characters left out]\n{tail}"


@cache
def _style(kind: Any) -> str:
    return next((style for parent, style in _STYLES.items() if kind in parent), "")


@cache
def _markdown() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    return parser.disable(["link", "image", "autolink", "reference"])
