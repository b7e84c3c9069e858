"""Turns a notebook's cells into HTML, at a cost that stays linear in their size."""

import re
from collections.abc import Callable, Iterator, Mapping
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
NEAR_A_MARK = 1_000  # the lines that are shown of such a cell, on each side

type Marks = Mapping[int, bool]  # line numbers, each with whether that line is at fault

_STYLES = {Comment: "c", Keyword: "k", Operator.Word: "k", String: "s", Number: "n"}
_EMBEDDED_FILE = re.compile(r"(?<=;base64,)[A-Za-z0-9+/=]{100,}")
_BLANK_LINES = re.compile(r"^[^\S\n]+$", re.MULTILINE)


def cells_html(
    cells: list[Cell], prose: Callable[[str], Markup], marks: Mapping[int, Marks] | None = None
) -> Iterator[tuple[Cell, Markup]]:
    budget = MAX_PARSED_NOTEBOOK
    for cell in cells:
        source = _EMBEDDED_FILE.sub("\N{HORIZONTAL ELLIPSIS}", cell.source)
        budget -= min(len(source), MAX_PARSED_CELL)
        html = code_html if cell.kind == "code" else prose
        if cell.number and marks and (marked := marks.get(cell.number)):
            yield cell, numbered_html(source, marked, cell=cell.number, is_plain=budget < 0)
        else:
            yield cell, html(source) if budget >= 0 else _plain(source)


def code_html(source: str) -> Markup:
    if _is_too_long(source):
        return _plain(source)
    lines = _highlighted(_BLANK_LINES.sub("", source).strip("\n"))
    return Markup('<pre class="code">{}</pre>').format(Markup("\n").join(lines))


def numbered_html(
    source: str, marks: Marks, *, first: int = 1, cell: int | None = None, is_plain: bool = False
) -> Markup:
    """Given its `cell`, the marked lines can be linked to."""
    plain = is_plain or _is_too_long(source)
    lines = source.split("\n") if plain else _highlighted(_BLANK_LINES.sub("", source))
    rows = []
    for number, line in enumerate(lines, first):
        attributes = Markup('data-number="{}"').format(number)
        if number in marks:
            attributes += Markup(' class="{}"').format("faulty" if marks[number] else "caller")
            attributes += Markup(' id="{}"').format(line_id(cell, number)) if cell else ""
        elif plain and not any(abs(number - mark) <= NEAR_A_MARK for mark in marks):
            continue
        text = line[:MAX_HIGHLIGHTED_LINE] if plain else line
        rows.append(Markup("<span {}>{}\n</span>").format(attributes, text))
    return Markup('<pre class="code numbered">{}</pre>').format(Markup().join(rows))


def line_id(cell: int, number: int) -> str:
    return f"cell-{cell}-line-{number}"


def _is_too_long(source: str) -> bool:
    return len(source) > MAX_PARSED_CELL or max(map(len, source.split("\n"))) > MAX_HIGHLIGHTED_LINE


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
def _highlighted(source: str) -> tuple[Markup, ...]:
    """Line by line."""
    tokens = PythonLexer(ensurenl=False, stripnl=False).get_tokens(source)
    lines = [""]
    for style, run in groupby(tokens, lambda token: _style(token[0])):
        texts = str(escape("".join(text for _, text in run))).split("\n")
        first, *rest = (f'<span class="{style}">{t}</span>' if style and t else t for t in texts)
        lines[-1] += first
        lines += rest
    return tuple(map(Markup, lines))


@cache
def _style(kind: Any) -> str:
    return next((style for parent, style in _STYLES.items() if kind in parent), "")
