"""The bounds on what a cell prints and draws. The child keeps them, and the grader again."""

import re

MAX_TEXT = 20_000
MAX_IMAGE = 2_000_000  # characters of base64
LEFT_OUT = "\n[... output left out ...]\n"
SIGNATURES = {"image/png": b"\x89PNG\r\n\x1a\n", "image/jpeg": b"\xff\xd8\xff"}
ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
UNPRINTABLE = re.compile(r"[\x00-\x07\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")


def shorten(text: str, limit: int = MAX_TEXT) -> str:
    half = (limit - len(LEFT_OUT)) // 2
    return text if len(text) <= limit else text[:half] + LEFT_OUT + text[-half:]


def as_shown(text: str) -> str:
    """What a terminal would be left showing. A last carriage return waits for what follows."""
    text = UNPRINTABLE.sub("", ESCAPES.sub("", text))
    if "\r" not in text and "\b" not in text:
        return text
    lines = []
    for line in text.split("\n"):
        kept: list[str] = []
        for character in line.rstrip("\r").rpartition("\r")[2]:
            if character != "\b":
                kept.append(character)
            elif kept:
                kept.pop()
        lines.append("".join(kept))
    return "\n".join(lines) + "\r" * text.endswith("\r")
