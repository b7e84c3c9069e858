"""One file as cells, or the reason why it has none."""

import re
from importlib.util import decode_source
from itertools import count, islice

from cnngrader.records.evidence import Cell
from cnngrader.submissions import limits
from cnngrader.submissions.limits import MB
from cnngrader.submissions.names import is_module, is_notebook
from cnngrader.submissions.notebook import notebook_blocks
from cnngrader.submissions.script import Block, script_blocks
from cnngrader.submissions.tree import File
from cnngrader.submissions.unreadable import HAND_IN, Unreadable, quoted

# What people hand in by mistake, by its first bytes: the extension is often wrong too.
_MISTAKES = {
    rb"%PDF-": "a PDF",
    rb"(?i)<(!doctype|html|head|meta|!--|\?xml)": "an HTML page",
    rb"version https://git-lfs": "a Git LFS pointer, which only stands in for the real file",
    rb"PK\x03\x04": "a zip, an Office document or a saved model",
    rb"\x89HDF": "a saved model",
    rb"Rar!|7z\xbc\xaf|\x1f\x8b|\xfd7zXZ": "an archive of another kind than zip",
    rb"\x89PNG|\xff\xd8\xff": "a picture",
    rb"\{\\rtf": "a rich text document",
    rb"\[InternetShortcut\]|https?://": "a link",
}


def read_cells(file: File) -> list[Cell]:
    label = quoted(file.name)
    blocks = [(kind, _without_pictures(kind, source)) for kind, source in _blocks(file, label)]
    if len(blocks) > limits.MAX_CELLS:
        raise Unreadable(f"{label} has more than {limits.MAX_CELLS:,} cells. Remove spare ones.")
    _check_length("".join(source for _, source in blocks), label)
    if not any(kind == "code" and source.strip() for kind, source in blocks):
        raise Unreadable(f"{label} has no code in it. Save your work and hand it in again.")
    numbers = count(1)
    return [
        Cell(kind=kind, source=_clean(source), number=next(numbers) if kind == "code" else None)
        for kind, source in blocks
    ]


def _blocks(file: File, label: str) -> list[Block]:
    if file.size > limits.MAX_NOTEBOOK_BYTES:
        raise Unreadable(
            f"{label} is larger than {limits.MAX_NOTEBOOK_BYTES // MB} MB. "
            "Clear the notebook's outputs, save it and hand it in again."
        )
    data = file.read()
    content = data.removeprefix(b"\xef\xbb\xbf").lstrip()
    if not content:
        raise Unreadable(f"{label} is empty. Save your work and hand it in again.")
    for signature, mistake in _MISTAKES.items():
        if re.match(signature, content):
            raise Unreadable(f"{label} is {mistake}. {HAND_IN}")
    # Google Drive drops a notebook's extension, and people rename one to `.py` to convert it.
    if is_notebook(file.name) or re.match(rb'\{\s*"(cells|metadata|nbformat)"', content):
        return notebook_blocks(data, label)
    if not is_module(file.name):
        raise Unreadable(f"{label} is neither a Python notebook nor a module. {HAND_IN}")
    source = _module_text(data, label)
    _check_length(source, label)
    return list(islice(script_blocks(source), limits.MAX_CELLS + 1))


def _module_text(data: bytes, label: str) -> str:
    try:
        return decode_source(data)
    except (SyntaxError, ValueError, LookupError):
        raise Unreadable(
            f"{label} is not UTF-8 text, or a `coding:` comment in its first two lines names the "
            "wrong encoding. Save it as UTF-8, without such a comment, and hand it in again."
        ) from None


def _without_pictures(kind: str, source: str) -> str:
    """Colab keeps a pasted picture in the prose itself, where it can run to many megabytes."""
    return (
        re.sub(r"data:image/[\w+]+;base64,[\w+/=]+", "", source) if kind == "markdown" else source
    )


def _check_length(text: str, label: str) -> None:
    if len(text) > limits.MAX_SOURCE or text.count("\n") > limits.MAX_LINES:
        raise Unreadable(
            f"{label} holds more than {limits.MAX_SOURCE // MB} MB of code and text, or "
            f"{limits.MAX_LINES:,} lines. Move pasted data into files beside it."
        )


def _clean(source: str) -> str:
    """LF line ends, and only characters that can be stored and sent to a kernel."""
    source = re.sub(r"\r\n?", "\n", source.removeprefix("\ufeff"))
    return re.sub(r"[\x00\ud800-\udfff]", "\ufffd", source)
