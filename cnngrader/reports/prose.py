"""A student's Markdown, with maths and pasted pictures. It stays inert."""

import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from html import unescape
from typing import Any
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape
from mdit_py_plugins.amsmath import amsmath_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin

from cnngrader.records.result import PICTURE
from cnngrader.reports.notebook import markdown_html, markdown_parser

MAX_FORMULA = 2_000
MAX_EMBEDDED = 12 * 2**20  # characters of pictures in one report
_TAGS = {
    *("math", "mrow", "mi", "mn", "mo", "mtext", "mspace", "mfrac", "msqrt", "mroot", "mstyle"),
    *("msub", "msup", "msubsup", "munder", "mover", "munderover", "mtable", "mtr", "mtd"),
}
# None that could link, load, hide text or move it over the rest of the page.
_ATTRIBUTES = {
    *("display", "displaystyle", "mathvariant", "stretchy", "fence", "form", "accent"),
    *("columnalign", "movablelimits", "largeop"),
}
_SMALL_LENGTH = re.compile(r"[0-2](\.\d+)?(em)?")
_MACRO = re.compile(r"\\(def|let|(re)?new(command|environment)|Declare)")  # these can multiply
_IMAGE_TAG = re.compile(rf"""<img\s[^<>]{{0,500}}?({PICTURE}\w+)[^<>]{{0,500}}>""")
_PICTURE = re.compile(rf"{PICTURE}([0-9a-f]{{16}})")


def prose_html(source: str, picture: Callable[[str], str | None] | None = None) -> Markup:
    """`picture` gives the address of a pasted picture from its digest."""
    return markdown_html(_IMAGE_TAG.sub(r"![](\1)", source), _parser(), {"picture": picture})


def report_prose(pictures: dict[str, str]) -> Callable[[str], Markup]:
    """For one page, which holds each picture's bytes as often as it shows it."""
    room = MAX_EMBEDDED

    def embedded(digest: str) -> str | None:
        nonlocal room
        room -= len(pictures.get(digest, ""))
        return pictures.get(digest) if room >= 0 else None

    return lambda source: prose_html(source, embedded) if PICTURE in source else _shared(source)


# A class's notebooks share most of their starter's cells.
_shared = lru_cache(maxsize=512)(prose_html)


@cache
def _parser() -> MarkdownIt:
    parser = markdown_parser().enable(["image", "reference"])
    # "$5 and $6" is no formula, and a label would become an id in the page.
    parser.use(dollarmath_plugin, allow_digits=False, allow_labels=False, double_inline=True)
    parser.use(amsmath_plugin)
    parser.add_render_rule("image", _image)
    for kind in ("math_inline", "math_inline_double", "math_block", "amsmath"):
        parser.add_render_rule(kind, _formula)
    return parser


def _image(_: Any, tokens: Sequence[Token], at: int, options: Any, env: dict[str, Any]) -> str:
    address, text = str(tokens[at].attrGet("src")), tokens[at].content
    if found := _PICTURE.fullmatch(address):
        if source := env["picture"] and env["picture"](found[1]):
            return str(Markup('<img src="{}" alt="{}">').format(source, text or "A picture"))
        return '<span class="tag">a picture that cannot be shown here</span>'
    missing = '<span class="tag">a picture that is not in the notebook: {}</span>'
    return str(Markup(missing).format((address or text)[:200]))


def _formula(_: Any, tokens: Sequence[Token], at: int, options: Any, env: Any) -> str:
    source, display = tokens[at].content, "inline" if tokens[at].type == "math_inline" else "block"
    try:
        if len(source) <= MAX_FORMULA and not _MACRO.search(source):
            return _mathml(convert_to_element(source.strip(), display=display))
    except Exception:  # the converter raises many kinds, and one can still read the source
        pass
    return f"<code>{escape(source)}</code>"


def _mathml(element: Element) -> str:
    """The converter's own output leaves the student's text unescaped."""
    tag = element.tag if element.tag in _TAGS else "mrow"
    attributes = "".join(
        f' {name}="{escape(value)}"'
        for name, value in element.attrib.items()
        if name in _ATTRIBUTES
        or (name in ("width", "linethickness") and _SMALL_LENGTH.fullmatch(value))
    )
    inside = str(escape(unescape(element.text or ""))) + "".join(map(_mathml, element))
    return f"<{tag}{attributes}>{inside}</{tag}>"
