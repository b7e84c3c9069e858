"""A notebook's JSON as cells. Only their kinds and sources matter, so nothing else is validated."""

import json
import re
from typing import Any

from cnngrader.submissions import limits
from cnngrader.submissions.script import Block
from cnngrader.submissions.unreadable import HAND_IN, Unreadable

_OTHER_LANGUAGES = {"r": "R", "ir": "R", "julia": "Julia", "matlab": "MATLAB", "octave": "Octave"}
_PYTHON_IMPORT = re.compile(r"^(import \w[\w.]*( as \w+)?\s*?$|from [\w.]+ import )", re.MULTILINE)
_SAVE_AGAIN = "Open it in Jupyter or Colab, save or download it again, and hand in that copy."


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
    # Metadata goes stale, so the code has the last word.
    language = _other_language(notebook)
    if language and not any(_PYTHON_IMPORT.search(text) for kind, text in blocks if kind == "code"):
        raise Unreadable(f"{label} is written in {language}. Hand in a Python notebook.")
    return blocks


def _parse(data: bytes, label: str) -> Any:
    if sum(map(data.count, (b",", b"[", b"{"))) > limits.MAX_JSON_VALUES:
        raise Unreadable(
            f"{label} holds more than {limits.MAX_JSON_VALUES:,} values. "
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
