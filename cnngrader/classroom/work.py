"""A copy of everything that was handed in, so that any attempt can be shown and graded again."""

import io
import json
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from cnngrader.classroom.model import Attempt
from cnngrader.common.files import write_atomically
from cnngrader.records.evidence import Cell
from cnngrader.runs import text_digest
from cnngrader.submissions.names import digest, is_module
from cnngrader.submissions.pictures import Pasted, pasted_in
from cnngrader.submissions.reader import Submission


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
        illustrated, pictures = pasted_in(submission)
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

    def pasted(self, attempt: Attempt) -> Pasted:
        with self._open(attempt) as archive:
            names = [name for name in archive.namelist() if name.startswith("pictures/")]
            pictures = {name.removeprefix("pictures/"): archive.read(name) for name in names}
            return Pasted(_read_contents(archive).illustrated if names else {}, pictures)

    def picture(self, attempt: Attempt, id: str) -> bytes | None:
        with suppress(OSError, KeyError, zipfile.BadZipFile), self._open(attempt) as archive:
            return archive.read(f"pictures/{id}")
        return None

    def _open(self, attempt: Attempt) -> zipfile.ZipFile:
        return zipfile.ZipFile(self._folder / f"{attempt.kept}.zip")


def _read_contents(archive: zipfile.ZipFile) -> _Contents:
    return _Contents.model_validate(json.loads(archive.read("work.json")))
