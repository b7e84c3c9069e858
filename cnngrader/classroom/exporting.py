"""Writes what is uploaded to the LMS, and says who is not in it."""

from collections.abc import Iterator
from pathlib import Path

from cnngrader.classroom.exports.filling import GRADEBOOK
from cnngrader.classroom.exports.registry import Request, known_formats
from cnngrader.classroom.folder import Folder
from cnngrader.classroom.graded import GradedClass
from cnngrader.classroom.roster import read_roster
from cnngrader.common.errors import UserError
from cnngrader.common.files import file_digest, write_atomically


def export_class(folder: Folder, gradebook: Path | None, column: str | None) -> Iterator[str]:
    """Yields what to tell the instructor. Nothing is written unless every format succeeds."""
    graded = _current(folder)
    if gradebook and gradebook.resolve() == (folder.path / GRADEBOOK).resolve():
        raise UserError(f"{gradebook} is the one that is written. Give your LMS's download.")
    request = Request(graded, folder.path, read_roster(gradebook) if gradebook else None, column)
    files = [file for export in known_formats() if (file := export(request))]
    if gradebook and all(file.file_name != GRADEBOOK for file in files):
        raise UserError(
            f"{gradebook} is no gradebook that we can fill in. Give your LMS's download, or take "
            f"the scores from {folder.grades}."
        )
    for file in sorted(files, key=lambda file: file.file_name != GRADEBOOK):
        write_atomically(folder.path / file.file_name, file.content)
        yield f"{folder.path / file.file_name}: {file.summary}"
        for title, lines in file.lists.items():
            if lines:
                yield f"{title} ({len(lines)}):"
                yield from (f"  {line}" for line in lines)


def _current(folder: Folder) -> GradedClass:
    record = GradedClass.load(folder.record)
    assert record
    if not record.finished:
        raise UserError(f"The last grading did not finish. First run: {record.command}")
    # A rubric that is not there any more has moved, or the output folder has.
    rubric = {Path(name): was for name, was in record.rubric_digests.items() if Path(name).exists()}
    for file, was in {folder.manual: record.manual_digest, **rubric}.items():
        if not file.exists() or file_digest(file) != was:
            raise UserError(f"{file} has changed since. First run: {record.command}")
    return record
