"""Turn what a kernel says it printed and drew into short, plain outputs."""

import base64
import re

from cnngrader.evidence import Output

MAX_TEXT = 20_000
MAX_IMAGE = 2_000_000  # characters of base64
MAX_CELL_OUTPUTS = 60
MAX_NOTEBOOK = {"text": 1_000_000, "image": 20_000_000}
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


class Transcript:
    """The outputs of each cell, bounded however much is added."""

    def __init__(self, cells: int) -> None:
        self._cells: list[list[Output]] = [[] for _ in range(cells)]
        self._room = dict(MAX_NOTEBOOK)
        self._cut: set[int] = set()

    def add(self, cell: int, kind: str, content: str) -> None:
        """ValueError if there is no such kind, or an image is not one."""
        outputs = self._cells[cell - 1]
        output = Output.model_validate({"kind": kind, "content": ""})
        if kind in SIGNATURES:
            content = "".join(content.split())
            if not base64.b64decode(content, validate=True).startswith(SIGNATURES[kind]):
                raise ValueError("not an image")
            output.content = content
        else:
            if kind != "error" and outputs and outputs[-1].kind == kind and cell not in self._cut:
                earlier = outputs.pop()
                self._room["text"] += len(earlier.content)
                content = earlier.content + content
            output.content = shorten(as_shown(content))
        size, budget = len(output.content), _budget(output)
        if size > min(MAX_IMAGE, self._room[budget]) or len(outputs) >= MAX_CELL_OUTPUTS:
            self._cut.add(cell)
        elif size:
            outputs.append(output)
            self._room[budget] -= size

    def clear(self, cell: int) -> None:
        for output in self._cells[cell - 1]:
            self._room[_budget(output)] += len(output.content)
        self._cells[cell - 1].clear()
        self._cut.discard(cell)

    def outputs(self) -> list[list[Output]]:
        note = Output(kind="text", content=LEFT_OUT.lstrip())
        return [
            [Output(kind=output.kind, content=output.content.rstrip("\r")) for output in outputs]
            + [note] * (cell in self._cut)
            for cell, outputs in enumerate(self._cells, 1)
        ]


def _budget(output: Output) -> str:
    return "image" if output.kind in SIGNATURES else "text"
