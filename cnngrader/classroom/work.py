"""A copy of everything that was handed in, so that any attempt can be shown and graded again."""

import base64
import hashlib
import io
import json
import re
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote

from pydantic import BaseModel

from cnngrader.classroom.model import Attempt
from cnngrader.classroom.runs import text_digest
from cnngrader.common.files import write_atomically
from cnngrader.records.evidence import Cell
from cnngrader.submissions.names import digest, is_module
from cnngrader.submissions.reader import Submission

PICTURE = "picture:"  # then its digest, as the address of a pasted picture in Markdown
_DATA_ADDRESS = re.compile(r"data:image/[\w+]+;base64,([\w+/=]+)")


class _Contents(BaseModel):
    format: Literal[1] = 1
    cells: list[Cell]
    illustrated: dict[int, str]  # by index, the prose that has pictures, with their addresses
    files: list[str]


class WorkStore:
    """One zip for each piece of work, named by a digest. Nothing in it is ever changed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, submission: Submission) -> str:
        pictures: dict[str, bytes] = {}
        illustrated = _illustrated(submission, pictures)
        kinds = [cell.kind for cell in submission.cells]
        name = text_digest(submission) + digest(repr([kinds, illustrated]), 8)
        if not self.has(name):
            contents = _Contents(
                cells=submission.cells, illustrated=illustrated, files=[*submission.files]
            )
            packed = io.BytesIO()
            with zipfile.ZipFile(packed, "w") as archive:
                archive.writestr("work.json", json.dumps(contents.model_dump()))
                for number, content in enumerate(submission.files.values()):
                    archive.writestr(f"files/{number}", content)
                for id, content in pictures.items():
                    archive.writestr(f"pictures/{id}", content)
            write_atomically(self._folder / f"{name}.zip", packed.getvalue())
        return name

    def has(self, name: str) -> bool:
        return zipfile.is_zipfile(self._folder / f"{name}.zip")

    def get(self, id: str, attempt: Attempt, *, code_only: bool = False) -> Submission | None:
        """None if it was never kept, or has been deleted."""
        if not self.has(attempt.kept):
            return None
        with self._open(attempt) as archive:
            contents = _read_contents(archive)
            files = {
                name: archive.read(f"files/{number}")
                for number, name in enumerate(contents.files)
                if is_module(name) or not code_only
            }
        return Submission(id, attempt.file_name, contents.cells, files)

    def illustrated(self, attempt: Attempt) -> list[Cell] | None:
        """The cells with the addresses of their pasted pictures, if there are any."""
        if not self.has(attempt.kept):
            return None
        with self._open(attempt) as archive:
            contents = _read_contents(archive)
        for at, source in contents.illustrated.items():
            contents.cells[at].source = source
        return contents.cells if contents.illustrated else None

    def picture(self, attempt: Attempt, id: str) -> bytes | None:
        with suppress(OSError, KeyError, zipfile.BadZipFile), self._open(attempt) as archive:
            return archive.read(f"pictures/{id}")
        return None

    def _open(self, attempt: Attempt) -> zipfile.ZipFile:
        return zipfile.ZipFile(self._folder / f"{attempt.kept}.zip")


def _read_contents(archive: zipfile.ZipFile) -> _Contents:
    return _Contents.model_validate(json.loads(archive.read("work.json")))


def _illustrated(submission: Submission, pictures: dict[str, bytes]) -> dict[int, str]:
    """Colab pastes a picture into the prose itself, and Jupyter attaches it to the cell."""

    def address(encoded: str) -> str:
        content = b""
        with suppress(ValueError):
            content = base64.b64decode(encoded)
        pictures[id := hashlib.sha256(content).hexdigest()[:16]] = content
        return PICTURE + id

    if not re.search(rb'data:image|"attachments"', submission.original):
        return {}
    found = {}
    # The reader lets a notebook have any shape in the parts that it does not need.
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        stored = json.loads(submission.original, strict=False)["cells"]
        cells = [cell for cell in stored if cell["cell_type"] != "raw"]
        for at, (cell, read) in enumerate(zip(cells, submission.cells, strict=True)):
            if read.kind == "markdown":
                plain = "".join(cell["source"])
                source = _DATA_ADDRESS.sub(lambda match: address(match[1]), plain)
                source = _with_attachments(source, cell.get("attachments") or {}, address)
                if source != plain:
                    found[at] = source
    return found


def _with_attachments(
    source: str, attachments: dict[str, Any], address: Callable[[str], str]
) -> str:
    def attached(match: re.Match[str]) -> str:
        formats = attachments.get(match[1]) or attachments.get(unquote(match[1]))
        return address("".join(next(iter(formats.values())))) if formats else match[0]

    return re.sub(r"""attachment:([^\n)"'>]{1,300}?)(?=\s*[)"'>])""", attached, source)
