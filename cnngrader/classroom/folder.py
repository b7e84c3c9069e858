"""The output folder. Only `<id>/` is for a student; everything else is the instructor's."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from cnngrader.common.errors import UserError
from cnngrader.common.files import remove_drafts


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.grades = path / "grades.csv"
        self.index = path / "index.html"
        self.manual = path / "manual-scores.csv"
        self.marks = path / "marks.csv"
        self.course = path / "course-grades.csv"
        self.upload_grades = path / "upload-grades.csv"
        self.upload_feedback = path / "upload-feedback.zip"
        self.private = path / ".cnngrader"  # no id starts with a dot
        self.evidence = self.private / "evidence"
        self.work = self.private / "work"
        self.gradebook = self.private / "gradebook.sqlite"

    def lock(self, name: str) -> FileLock:
        """The system lets go of a lock when its holder dies, so none is ever left behind."""
        self.private.mkdir(parents=True, exist_ok=True, mode=0o700)
        return FileLock(self.private / name)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """For a grading or an export, of which there is one at a time. Marking needs no lock."""
        try:
            held = self.lock("lock").acquire(blocking=False)
        except Timeout:
            raise UserError(
                f"Another cnngrader is working in {self.path}. Wait for it to finish."
            ) from None
        with held:
            with self.lock("reports.lock"), self.lock("summaries.lock"):
                for folder in (self.path, self.evidence, self.work, *self.path.glob("*/")):
                    remove_drafts(folder)
            yield
