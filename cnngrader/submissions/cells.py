"""One notebook or module as cells, or the reason why it has none."""

import json
import re
from collections.abc import Iterator
from importlib.util import decode_source
from itertools import count, islice
from typing import Any

from cnngrader.records.evidence import Cell
from cnngrader.submissions.files import (
    HAND_IN,
    MAX_CELLS,
    MAX_JSON_VALUES,
    MAX_LINES,
    MAX_NOTEBOOK_BYTES,
    MAX_SOURCE,
    MB,
    File,
    Unreadable,
    quoted,
)
from cnngrader.submissions.names import is_module, is_notebook
from cnngrader.submissions.script import Block, script_blocks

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

_OTHER_LANGUAGES = {"r": "R", "ir": "R", "julia": "Julia", "matlab": "MATLAB", "octave": "Octave"}
_PYTHON_IMPORT = re.compile(r"^(import \w[\w.]*( as \w+)?\s*?$|from [\w.]+ import )", re.MULTILINE)
_SAVE_AGAIN = "Open it in Jupyter or Colab, save or download it again, and hand in that copy."


def read_cells(file: File) -> list[Cell]:
    label = quoted(file.name)
    blocks, module = _blocks(file, label)
    blocks = [(kind, _without_pictures(kind, source)) for kind, source in blocks]
    if len(blocks) > MAX_CELLS:
        raise Unreadable(f"{label} has more than {MAX_CELLS:,} cells. Remove spare ones.")
    _check_length("".join(source for _, source in blocks), label)
    if not any(kind == "code" and source.strip() for kind, source in blocks):
        raise Unreadable(f"{label} has no code in it. Save your work and hand it in again.")
    numbers = count(1)
    return [
        Cell(
            kind=kind,
            source=_clean(source),
            number=next(numbers) if kind == "code" else None,
            first_line=first_line,
        )
        for (kind, source), first_line in zip(blocks, _first_lines(blocks, module), strict=True)
    ]


def _first_lines(blocks: list[Block], module: str) -> Iterator[int | None]:
    """Where each block of code starts in the module, unless it was rewritten on the way."""
    end, line = 0, 1
    for kind, source in blocks:
        start = module.find(source, end) if kind == "code" and source else -1
        if start < 0:
            yield None
            continue
        yield line + module.count("\n", end, start)
        line += module.count("\n", end, start + len(source))
        end = start + len(source)


def _blocks(file: File, label: str) -> tuple[list[Block], str]:
    """The blocks, and the file's text if it is a module."""
    if file.size > MAX_NOTEBOOK_BYTES:
        raise Unreadable(
            f"{label} is larger than {MAX_NOTEBOOK_BYTES // MB} MB. "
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
        return notebook_blocks(data, label), ""
    if not is_module(file.name):
        raise Unreadable(f"{label} is neither a Python notebook nor a module. {HAND_IN}")
    source = _module_text(data, label)
    _check_length(source, label)
    return list(islice(script_blocks(source), MAX_CELLS + 1)), source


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
    if len(text) > MAX_SOURCE or text.count("\n") > MAX_LINES:
        raise Unreadable(
            f"{label} holds more than {MAX_SOURCE // MB} MB of code and text, or "
            f"{MAX_LINES:,} lines. Move pasted data into files beside it."
        )


def _clean(source: str) -> str:
    """LF line ends, and only characters that can be stored and sent to a kernel."""
    source = re.sub(r"\r\n?", "\n", source.removeprefix("\ufeff"))
    return re.sub(r"[\x00\ud800-\udfff]", "\ufffd", source)


def notebook_blocks(data: bytes, label: str) -> list[Block]:
    notebook = _parse(data, label)
    match notebook:
        case {"cells": list(cells)}:
            old = False
        case {"worksheets": [{"cells": list(cells)}, *_]}:  # nbformat 2 and 3
            old = True
        case _:
            raise Unreadable(f"{label} is JSON but not a notebook: it has no cells. {HAND_IN}")
    blocks: list[Block] = []
    for position, cell in enumerate(cells, 1):
        match cell:
            case {"cell_type": "raw"}:
                continue
            case {"cell_type": str(kind)} if (source := _source(cell, old)) is not None:
                if kind == "heading":
                    source = f"# {source}"
                blocks.append(("code" if kind == "code" else "markdown", source))
            case _:
                raise Unreadable(f"Cell {position} of {label} is damaged. {_SAVE_AGAIN}")
    # Metadata can be out of date, so a Python import overrules it.
    language = _other_language(notebook)
    if language and not any(_PYTHON_IMPORT.search(text) for kind, text in blocks if kind == "code"):
        raise Unreadable(f"{label} is written in {language}. Hand in a Python notebook.")
    return blocks


def _parse(data: bytes, label: str) -> Any:
    if sum(map(data.count, (b",", b"[", b"{"))) > MAX_JSON_VALUES:
        raise Unreadable(
            f"{label} holds more than {MAX_JSON_VALUES:,} values. "
            "Clear its outputs, save it and hand it in again."
        )
    try:
        return json.loads(data, strict=False)
    except RecursionError:
        cause = "is nested far more deeply than a notebook"
    except UnicodeDecodeError as error:
        cause = "is cut off" if error.end == len(data) else "is not UTF-8 text"
    except json.JSONDecodeError as error:
        if "\n<<<<<<< " in error.doc:
            cause = "holds an unresolved Git merge conflict (`<<<<<<<`)"
        elif not error.doc.lstrip().startswith("{"):
            raise Unreadable(f"{label} is not a notebook: it is not JSON. {HAND_IN}") from None
        else:
            cause = f"is cut off or damaged: its JSON breaks at line {error.lineno}"
    except ValueError:
        cause = "is damaged: it holds a number with thousands of digits"
    raise Unreadable(f"{label} {cause}. {_SAVE_AGAIN}")


def _source(cell: dict[str, Any], old: bool) -> str | None:
    match cell.get("source", cell.get("input")) or "":
        case str(text):
            return text
        case list(lines) if all(isinstance(line, str) for line in lines):
            # The oldest notebooks store lines without their ends.
            return ("\n" if old and not lines[0].endswith("\n") else "").join(lines)
    return None


def _other_language(notebook: Any) -> str | None:
    match notebook.get("metadata"):
        case (
            {"kernelspec": {"language": str(name)}}
            | {"language_info": {"name": str(name)}}
            | {"kernelspec": {"name": str(name)}}
        ):
            return _OTHER_LANGUAGES.get(name.lower())
    return None
