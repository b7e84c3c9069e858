from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from cnngrader.commands.options import add_assignment
from cnngrader.common.errors import UserError
from cnngrader.common.remarks import Remark, report

if TYPE_CHECKING:
    from cnngrader.records.rubric import Assignment


def add_arguments(parser: ArgumentParser) -> None:
    add_assignment(parser)
    parser.add_argument(
        "--solution",
        metavar="FILE",
        type=Path,
        help="or a folder, for several notebooks; default: solutions/NAME.ipynb, beside DIR",
    )
    depth = parser.add_mutually_exclusive_group()
    depth.add_argument(
        "--seeds", metavar="N", type=int, default=1, help="train N times, and show the spread"
    )
    depth.add_argument("--quick", action="store_true", help="cut training short; prove the rest")


def run(arguments: Namespace) -> int:
    if arguments.seeds < 1:
        raise UserError("--seeds must be 1 or more.")
    return report(_validate(arguments))


def _validate(arguments: Namespace) -> Iterator[Remark]:
    from cnngrader.authoring.loader import load_assignment
    from cnngrader.authoring.validation import check_rubric

    assignment = load_assignment(arguments.assignment)
    yield check_rubric(assignment)
    for part in assignment.parts:
        for remark in _validate_notebook(part, arguments):
            yield remark._replace(topic=f"{part.part}: {remark.topic}") if part.part else remark


def _validate_notebook(assignment: "Assignment", arguments: Namespace) -> Iterator[Remark]:
    from dataclasses import replace
    from tempfile import TemporaryDirectory

    from cnngrader.authoring import validation
    from cnngrader.authoring.loader import load_assignment
    from cnngrader.authoring.recorder import record
    from cnngrader.common.places import STARTER
    from cnngrader.grading.score import score
    from cnngrader.pipeline import collect, for_framework, sandbox_for
    from cnngrader.records.evidence import Evidence
    from cnngrader.records.result import Result
    from cnngrader.sandbox.access import why_cannot_confine
    from cnngrader.sandbox.config import prepare
    from cnngrader.sandbox.fork_servers import ForkServers
    from cnngrader.submissions.files import Unreadable
    from cnngrader.submissions.reader import Submission, read_submission

    solution = validation.solution_of(assignment, arguments.solution)
    starter, remark = validation.current_starter(assignment, arguments.solution and solution)
    yield remark
    yield from validation.stale_percentages(assignment, starter)
    confine = why_cannot_confine() is None  # the notebooks are the instructor's own
    with ForkServers(assignment, confine=confine, hidden=[solution]) as fork_servers:
        config = prepare(
            assignment,
            "quick" if arguments.quick else "full",
            confine=confine,
            announce_stand_in=print if arguments.quick else None,
        )

        def read(path: Path) -> Submission:
            try:
                return read_submission(path, neighbours=True)
            except Unreadable as error:
                raise UserError(str(error)) from None

        if source := validation.to_record_from(assignment, solution):
            recording, framework = for_framework(submission := read(source), config)
            sandbox = sandbox_for(submission, framework, fork_servers)
            remarks = list(record(source, submission, recording, sandbox))
            yield from remarks
            if any(remark.level == "problem" for remark in remarks):
                return
            assignment = load_assignment(arguments.assignment).only(assignment.part)

        def grade(path: Path, seed_offset: int = 0) -> tuple[Evidence, Result]:
            submission = read(path)
            seeded = assignment.model_copy(update={"seed": (assignment.seed + seed_offset) % 2**31})
            evidence = collect(submission, replace(config, assignment=seeded), fork_servers)
            if evidence.trouble:
                raise UserError(f"The grader could not run {path.name}: {evidence.trouble}")
            return evidence, score(seeded, evidence, submission.id)

        runs = [grade(solution)]
        solved = runs[0][1]
        yield from validation.check_solution(solved)
        with TemporaryDirectory() as folder:
            (path := Path(folder, STARTER)).write_text(starter, "utf-8")
            yield from validation.check_starter(grade(path)[1], solved)
        runs += [grade(solution, offset) for offset in range(1, arguments.seeds)]
    if config.trains_fully:
        yield from validation.check_seeds(assignment, runs)
