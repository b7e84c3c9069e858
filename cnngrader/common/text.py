"""Keeps a student's text as text in pages, terminals, CI logs and Markdown."""

import re

_ANSI_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_LINE_END = re.compile(r"\r\n?")
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029"  # controls
    r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"  # changes of writing direction
    r"\u200b\u2060\ufeff\ud800-\udfff]"  # invisible spaces, and what UTF-8 cannot hold
)
_COMMAND_START = re.compile(r"^([^\S\n]*:)(?=:)", re.MULTILINE)
_CODE_SPAN = re.compile(r"(?<!`)`([^`\n]+)`(?!`)")
# Markup anywhere, what turns an address into a link, and what would open a list or a heading.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>&|~$#]|:(?=//)|(?<=www)\.|^[-+=]", re.IGNORECASE)
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")


def printable(text: str) -> str:
    """Drop what could move a cursor or reorder a line. Newlines and tabs stay."""
    return _UNPRINTABLE.sub("", _ANSI_SEQUENCE.sub("", _LINE_END.sub("\n", text)))


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def abridged(text: str, lines: int = 60, characters: int = 8_000) -> str:
    """The start and the end of a long text, with a line that says how much is left out."""
    text = text.strip("\n")
    if len(text) <= characters and text.count("\n") <= lines:
        return text
    head = "\n".join(text[: characters // 2].split("\n")[: lines // 2])
    tail = "\n".join(text[-characters // 2 :].split("\n")[-lines // 2 :])
    return f"{head}\n[{len(text) - len(head) - len(tail):,} characters left out]\n{tail}"


def log_safe(text: str) -> str:
    """Printable text with no workflow command for a GitHub runner. Wrap lines before, not after."""
    return _COMMAND_START.sub(r"\1 ", printable(text)).replace("##[", "## [")


def split_code(message: str) -> list[tuple[str, bool]]:
    """The parts of a message, each with whether `backticks` marked it as code."""
    return [(part, bool(index % 2)) for index, part in enumerate(_CODE_SPAN.split(message))]


def markdown_safe(message: str) -> str:
    """One line of Markdown, fit for a table cell, whose only markup is the message's code."""
    parts = split_code(log_safe(one_line(message)))
    # A bar ends a table cell even inside code.
    return "".join(
        f"`{part}`" if is_code and "|" not in part else _escape_markdown(part)
        for part, is_code in parts
    )


def markdown_block(text: str) -> str:
    """A fenced block that the text cannot close."""
    text = log_safe(text).strip("\n")
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def _escape_markdown(text: str) -> str:
    # GitHub finds mentions and e-mail addresses after unescaping; a word joiner stops both.
    text = _MARKDOWN_SYNTAX.sub(r"\\\g<0>", text).replace("@", "@&#8288;")
    return _LIST_NUMBER.sub(r"\1\\\2", text)
