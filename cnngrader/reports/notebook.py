"""Turns a notebook's cells into HTML, at a cost that stays linear in their size."""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from itertools import groupby
from typing import Any

from markdown_it import MarkdownIt
from markupsafe import Markup, escape
from pygments.lexers.python import PythonLexer
from pygments.token import Comment, Keyword, Number, Operator, String

from cnngrader.common.text import abridged
from cnngrader.records.evidence import Cell

# Both parsers have patterns that slow down on long input, so past these it is shown plain.
MAX_PARSED_NOTEBOOK = 200_000
MAX_PARSED_CELL = 20_000
MAX_HIGHLIGHTED_LINE = 500

_STYLES = {Comment: "c", Keyword: "k", Operator.Word: "k", String: "s", Number: "n"}
_EMBEDDED_FILE = re.compile(r"(?<=;base64,)[A-Za-z0-9+/=]{100,}")
_BLANK_LINES = re.compile(r"^[^\S\n]+$", re.MULTILINE)


def cells_html(cells: list[Cell], prose: Callable[[str], Markup]) -> Iterator[tuple[Cell, Markup]]:
    budget = MAX_PARSED_NOTEBOOK
    for cell in cells:
        source = _EMBEDDED_FILE.sub("\N{HORIZONTAL ELLIPSIS}", cell.source)
        budget -= min(len(source), MAX_PARSED_CELL)
        html = code_html if cell.kind == "code" else prose
        yield cell, html(source) if budget >= 0 else _plain(source)


def code_html(source: str) -> Markup:
    if len(source) > MAX_PARSED_CELL or max(map(len, source.split("\n"))) > MAX_HIGHLIGHTED_LINE:
        return _plain(source)
    return Markup('<pre class="code">{}</pre>').format(_highlighted(source))


def markdown_html(source: str, parser: MarkdownIt, env: dict[str, Any]) -> Markup:
    lines = source.split("\n")
    # The parser pads a table's short rows, which can make it far larger than its source.
    table_cells = max(line.count("|") for line in lines) * len(lines)
    if len(source) > MAX_PARSED_CELL or table_cells > len(source) + 100:
        return _plain(source)
    tokens = parser.parse(source, env)
    for token in tokens:
        if token.type in ("heading_open", "heading_close"):  # stay below the page's own
            token.tag = f"h{min(max(int(token.tag[1]) + 1, 3), 6)}"
    return Markup(parser.renderer.render(tokens, parser.options, env))


def markdown_parser() -> MarkdownIt:
    """With no HTML, and nothing that links to or loads another address."""
    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    return parser.disable(["link", "image", "autolink", "reference"])


def _plain(source: str) -> Markup:
    return Markup('<pre class="code">{}</pre>').format(abridged(source, 2_000, 100_000))


# A class's notebooks share most of their starter's cells.
@lru_cache(maxsize=512)
def _highlighted(source: str) -> Markup:
    tokens = PythonLexer(ensurenl=False).get_tokens(_BLANK_LINES.sub("", source))
    pieces = []
    for style, run in groupby(tokens, lambda token: _style(token[0])):
        text = escape("".join(text for _, text in run))
        pieces.append(f'<span class="{style}">{text}</span>' if style else text)
    return Markup("".join(pieces))


@cache
def _style(kind: Any) -> str:
    return next((style for parent, style in _STYLES.items() if kind in parent), "")
