"""Grades a class into an output folder, from finding the submissions to the class's own pages."""

from collections.abc import Callable
from pathlib import Path

from cnngrader.classroom.batch import Batch
from cnngrader.classroom.folder import Folder
from cnngrader.classroom.graded import GradedClass
from cnngrader.classroom.history import NO_WORK
from cnngrader.classroom.manual import has_entries, read_manual, start_manual
from cnngrader.classroom.marking import Marker
from cnngrader.classroom.overview import render_overview
from cnngrader.classroom.roster import read_roster
from cnngrader.classroom.runners import Runner
from cnngrader.classroom.runs import RunStore
from cnngrader.classroom.students import class_list
from cnngrader.classroom.summary import summary
from cnngrader.common.errors import UserError
from cnngrader.common.files import file_digest, write_atomically
from cnngrader.common.places import CHECKS_FILE, RUBRIC_FILE, SHIPPED
from cnngrader.common.text import log_safe
from cnngrader.records.rubric import Assignment
from cnngrader.sandbox.config import RunConfig
from cnngrader.submissions.intake import find_submissions


def grade_class(
    config: RunConfig,
    runner: Callable[[], Runner],
    paths: list[Path],
    folder: Folder,
    *,
    roster: Path | None,
    command: str,
) -> GradedClass:
    """`runner` is not called unless something has to be run. The folder must be locked."""
    assignment, before = config.assignment, GradedClass.load(folder.record)
    has_manual = folder.manual.exists()
    if before and has_manual and not _is_for(before, assignment) and has_entries(folder.manual):
        raise UserError(
            f"{folder.manual} holds your scores for {before.assignment}, not {assignment.name}. "
            f'Choose another --out or, if they are the same one, set name = "{before.assignment}".'
        )
    people = read_roster(roster).people if roster else []
    students = class_list(find_submissions(paths, folder.private), people)
    names = {student.entry.id: student.name for student in students}
    histories = before.earlier | {row.id: row.history for row in before.rows} if before else {}
    graded = _blank_class(assignment, command)
    graded.earlier = {id: histories[id] for id in sorted(histories.keys() - names.keys())}
    scores = {}
    if has_manual:
        graded.manual_digest = file_digest(folder.manual)
        scores = read_manual(folder.manual, assignment, [*names, *graded.earlier])
    # Until the end, the reports may be newer than the rows, so nothing may be exported.
    (before or graded).model_copy(update={"finished": False, "command": command}).save(
        folder.record
    )
    marker = Marker(assignment, folder.path, scores, histories)
    batch = Batch(config, RunStore(folder.evidence), marker)
    for student in students:
        batch.add(student)
    if not folder.manual.exists():
        without_work = [id for id, row in batch.rows.items() if row.history.work == NO_WORK]
        start_manual(folder.manual, assignment, names, without_work)
        graded.manual_digest = file_digest(folder.manual)
    graded.pairs_digest = batch.similarity.digest(len(students))
    if before and before.pairs_digest == graded.pairs_digest:
        graded.pairs = before.pairs
    else:
        graded.pairs = batch.similarity.pairs(len(students))

    def write() -> None:
        graded.rows, graded.finished = [batch.rows[id] for id in names], True
        write_atomically(folder.grades, graded.grades_csv())
        write_atomically(folder.index, render_overview(graded))
        graded.save(folder.record)

    batch.run(runner, before_retries=write)
    write()
    print(log_safe("\n".join(summary(graded, before, batch.runs, folder))))
    return graded


def _blank_class(assignment: Assignment, command: str) -> GradedClass:
    own = [folder for folder in assignment.folders if folder.parent != SHIPPED]
    files = [folder / name for folder in own for name in (RUBRIC_FILE, CHECKS_FILE)]
    return GradedClass(
        assignment=assignment.name,
        title=assignment.title,
        criteria={row.id: (row.title, row.points) for row in assignment.criteria},
        charges_lateness=assignment.late.percent + assignment.late.percent_per_day > 0,
        command=command,
        rubric_digests={str(file): file_digest(file) for file in files if file.is_file()},
    )


def _is_for(record: GradedClass, assignment: Assignment) -> bool:
    """An extension that keeps its parent's title was made to change the points or a threshold."""
    parents = [folder.name for folder in assignment.folders[1:]]
    is_extension = record.assignment in parents and record.title == assignment.title
    return record.assignment == assignment.name or is_extension
