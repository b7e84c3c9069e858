"""Writes what is uploaded to the LMS, and says who is not in it."""

from pathlib import Path

from cnngrader.common.errors import UserError
from cnngrader.common.files import file_digest, write_atomically
from cnngrader.common.phrases import counted
from cnngrader.course.feedback import zip_feedback
from cnngrader.course.folder import Folder
from cnngrader.course.gradebook import fill_gradebook
from cnngrader.course.graded import GradedClass


def export(folder: Folder, gradebook: Path | None, column: str | None) -> list[str]:
    record, lines = _current(folder), []
    if gradebook:
        if gradebook.resolve() == folder.gradebook.resolve():
            raise UserError(f"{gradebook} is the one that is written. Give your LMS's download.")
        filled = fill_gradebook(record, gradebook, column)
        write_atomically(folder.gradebook, filled.csv)
        lines += [
            f"{folder.gradebook}: {counted(filled.count, 'grade')} in the column {filled.column}.",
            *_listed("Given no grade", filled.left),
            *_listed("Not in the gradebook", filled.strangers),
            *_listed("Had another grade", filled.replaced),
        ]
    archive, left_out = zip_feedback(record, folder.path)
    write_atomically(folder.feedback, archive)
    unfinished = sum(row.status == "incomplete" for row in record.rows)
    return [
        *lines,
        f"{folder.feedback}: the reports."
        + (f" {unfinished} of them say that they are not final." if unfinished else ""),
        *_listed(
            "Left out, with no notebook, module or zip for Canvas to attach it to",
            [f"{row.name} ({row.id})" for row in left_out],
        ),
    ]


def _current(folder: Folder) -> GradedClass:
    record = GradedClass.load(folder.record)
    assert record
    if not record.finished:
        raise UserError(f"The last grading did not finish. First run: {record.command}")
    if not folder.manual.exists() or file_digest(folder.manual) != record.manual_digest:
        raise UserError(f"{folder.manual} has changed since. First run: {record.command}")
    return record


def _listed(title: str, lines: list[str]) -> list[str]:
    return [f"{title} ({len(lines)}):", *(f"  {line}" for line in lines)] if lines else []
