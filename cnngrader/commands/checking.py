"""A student's check of their own work, which pytest and `cnngrader check` share."""

import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from cnngrader.common.errors import UserError
from cnngrader.records.evidence import Mode
from cnngrader.records.result import Result
from cnngrader.records.rubric import Assignment
from cnngrader.sandbox.access import why_cannot_confine
from cnngrader.sandbox.fork_servers import ForkServers


def grade_each(
    assignment: Assignment, paths: list[Path], mode: Mode, time_limit: float | None, out: Path
) -> Iterator[tuple[Result, Path]]:
    """Each submission's result, and the folder of its reports."""
    confine = why_cannot_confine() is None
    with ForkServers(assignment, confine=confine, hidden=[out, *paths]) as fork_servers:
        # After the fork server has started, so that these load while TensorFlow does.
        from cnngrader.pipeline import grade, publish
        from cnngrader.reports.progress import EpochProgress
        from cnngrader.sandbox.config import prepare

        with closing(EpochProgress(sys.stdout)) as progress:
            config = prepare(
                assignment,
                mode,
                confine=confine,
                time_limit=time_limit,
                announce_stand_in=progress.notice,
            )
            for path in paths:
                result = grade(path, config, fork_servers, out, progress)
                try:
                    folder = publish(result, out)
                except OSError as error:
                    raise UserError(f"Cannot write feedback to {out}: {error.strerror}.") from None
                yield result, folder


def summary(result: Result, folder: Path, *, width: int, colour: bool) -> str:
    from cnngrader.common.text import log_safe
    from cnngrader.grading.score import for_student
    from cnngrader.reports.terminal import render_text

    table = render_text(for_student(result), width=width, colour=colour)
    return table + log_safe(f"\n\nFull report: {folder / 'report.html'}")
