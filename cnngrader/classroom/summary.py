"""What `cnngrader grade` says when it has finished."""

from collections import Counter
from collections.abc import Iterator

from cnngrader.classroom.folder import Folder
from cnngrader.classroom.graded import GradedClass
from cnngrader.common.phrases import counted, some_of
from cnngrader.common.text import one_line

TROUBLES_SHOWN = 5


def summary(
    graded: GradedClass, before: GradedClass | None, runs: int, folder: Folder
) -> Iterator[str]:
    rows = graded.rows
    statuses = Counter(row.status for row in rows)
    counts = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
    yield f"{graded.title}: {counts}. That took {counted(runs, 'run')}."
    if waiting := Counter(row.why_open for row in rows if row.status == "incomplete"):
        yield (
            f"Incomplete: {', '.join(f'{why} ({count})' for why, count in waiting.most_common())}."
        )
    if troubled := [row for row in rows if row.trouble]:
        yield f"The grader's own trouble left {len(troubled)} incomplete. Fix it and grade again:"
        yield from (f"  {row.id}: {one_line(row.message)}" for row in troubled[:TROUBLES_SHOWN])
    if changed := [row.id for row in rows if row.changed_since_marked]:
        yield f"Changed since you gave it points: {some_of(changed)}."
    had_work = {row.id for row in before.rows if row.entry.original_names} if before else set()
    dropped = [row.id for row in rows if row.id in had_work and not row.entry.original_names]
    if left_out := [*dropped, *graded.earlier]:
        yield f"Listed here before, but with no work among the paths given: {some_of(left_out)}."
    yield f"Open {folder.index}. The grades are in {folder.grades}."
