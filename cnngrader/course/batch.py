"""Grades a class."""

import csv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cnngrader.collecting.setting import Setting
from cnngrader.collecting.templates import Templates
from cnngrader.course.folder import Folder
from cnngrader.course.machine import Machine
from cnngrader.grading import collect, publish
from cnngrader.scoring.score import score, unreadable
from cnngrader.submission.intake import Entry, find_submissions
from cnngrader.submission.reader import Unreadable, read_submission


def grade_class(
    setting: Setting, templates: Templates, paths: list[Path], out: Path, jobs: int | None
) -> int:
    assignment, folder, machine = setting.assignment, Folder(out), Machine.here()
    jobs = jobs or machine.jobs(assignment, trains=setting.trains_fully and assignment.has_model)
    share = machine.shares(jobs, gpu=assignment.gpu)[0]

    def grade(entry: Entry) -> tuple[list[object], bool]:
        try:
            if entry.problem:
                raise Unreadable(entry.problem)
            submission = read_submission(entry.path, id=entry.id, prefer=assignment.name)
            result = score(assignment, collect(submission, setting, templates, share), entry.id)
        except Unreadable as error:
            result = unreadable(assignment, entry.id, str(error))
        publish(result, out)
        total = result.score if result.status == "graded" else ""
        trouble = any(criterion.reason == "grader" for criterion in result.criteria)
        return [entry.id, result.status, total, result.max_score], trouble

    with folder.locked(), ThreadPoolExecutor(jobs) as pool:
        rows = list(pool.map(grade, find_submissions(paths, folder.private)))
        with folder.grades.open("w", newline="") as file:
            csv.writer(file).writerows(
                [["id", "status", "score", "max_score"], *(r for r, _ in rows)]
            )
    return int(any(trouble for _, trouble in rows))
