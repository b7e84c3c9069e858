"""Grades a class into an output folder, from finding the submissions to the class's own pages."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from cnngrader.collecting.setting import Setting
from cnngrader.common.errors import UserError
from cnngrader.common.files import file_digest, write_atomically
from cnngrader.common.phrases import counted
from cnngrader.common.text import log_safe, one_line
from cnngrader.course.batch import Batch
from cnngrader.course.folder import Folder
from cnngrader.course.graded import GradedClass
from cnngrader.course.manual import read_manual, start_manual
from cnngrader.course.marking import Marker
from cnngrader.course.overview import render_overview
from cnngrader.course.roster import read_roster
from cnngrader.course.runners import Runner
from cnngrader.course.runs import RunStore
from cnngrader.course.students import class_list
from cnngrader.rubric import Assignment
from cnngrader.submission.intake import find_submissions

TROUBLES_SHOWN = 5


def grade_class(
    setting: Setting,
    runner: Callable[[], Runner],
    paths: list[Path],
    folder: Folder,
    *,
    roster: Path | None,
    command: str,
) -> GradedClass:
    """`runner` is not called unless something has to be run. The folder must be locked."""
    assignment = setting.assignment
    people = read_roster(roster).people if roster else []
    students = class_list(find_submissions(paths, folder.private), people)
    names = {student.entry.id: student.name for student in students}
    before = GradedClass.load(folder.record)
    marked = before.earlier | {row.id: row.marked for row in before.rows} if before else {}
    start_manual(folder.manual, assignment, names)
    record = GradedClass(
        assignment=assignment.name,
        title=assignment.title,
        criteria={row.id: (row.title, row.points) for row in assignment.criteria},
        charges_lateness=assignment.late.percent + assignment.late.percent_per_day > 0,
        command=command,
        manual_digest=file_digest(folder.manual),
        earlier={id: marked[id] for id in sorted(marked.keys() - names.keys())},
    )
    marks = read_manual(folder.manual, assignment, [*names, *record.earlier])
    if before and marks and not _is_for(before, assignment):
        raise UserError(
            f"{folder.manual} holds your scores for {before.assignment}, not {assignment.name}. "
            f'Choose another --out or, if they are the same one, set name = "{before.assignment}".'
        )
    # Until the end, the reports may be newer than the rows, so nothing may be exported.
    (before or record).model_copy(update={"finished": False, "command": command}).save(
        folder.record
    )
    batch = Batch(
        setting, RunStore(folder.evidence), Marker(assignment, folder.path, marks, marked)
    )
    for student in students:
        batch.add(student)
    record.pairs_digest = batch.similarity.digest(len(students))
    if before and before.pairs_digest == record.pairs_digest:
        record.pairs = before.pairs
    else:
        record.pairs = batch.similarity.pairs(len(students))

    def write() -> None:
        record.rows, record.finished = [batch.rows[id] for id in names], True
        write_atomically(folder.grades, record.grades_csv())
        write_atomically(folder.index, render_overview(record))
        record.save(folder.record)

    batch.run(runner, before_retries=write)
    write()
    print(log_safe("\n".join(_summary(record, batch.runs, folder))))
    return record


def _is_for(record: GradedClass, assignment: Assignment) -> bool:
    """An extension that keeps its parent's title was made to change the points or a threshold."""
    parents = [folder.name for folder in assignment.folders[1:]]
    is_extension = record.assignment in parents and record.title == assignment.title
    return record.assignment == assignment.name or is_extension


def _summary(record: GradedClass, runs: int, folder: Folder) -> Iterator[str]:
    statuses = Counter(row.status for row in record.rows)
    counts = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
    yield f"{record.title}: {counts}. That took {counted(runs, 'run')}."
    troubled = [row for row in record.rows if row.trouble]
    if troubled:
        yield f"The grader's own trouble left {len(troubled)} incomplete. Fix it and grade again:"
        yield from (f"  {row.id}: {one_line(row.message)}" for row in troubled[:TROUBLES_SHOWN])
    if record.earlier:
        yield (
            f"{len(record.earlier)} listed here before, such as {min(record.earlier)}, were "
            "not given this time, and are left out of the grades."
        )
    yield f"Open {folder.index}. The grades are in {folder.grades}."
