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
        self.private = path / ".cnngrader"  # no id starts with a dot
        self.evidence = self.private / "evidence"
        self.record = self.private / "class.json"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system lets go of the lock when its holder dies, so none is ever left behind."""
        self.private.mkdir(parents=True, exist_ok=True, mode=0o700)
        try:
            held = FileLock(self.private / "lock").acquire(blocking=False)
        except Timeout:
            raise UserError(
                f"Another cnngrader is working in {self.path}. Wait for it to finish."
            ) from None
        with held:
            for folder in (self.path, self.evidence, *self.path.glob("*/")):
                remove_drafts(folder)
            yield
