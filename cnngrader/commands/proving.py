"""Grades an assignment's solution and starter, and says what the grades prove."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from cnngrader.authoring.spread import spread
from cnngrader.common.errors import UserError
from cnngrader.common.phrases import last_line, points
from cnngrader.common.places import STARTER
from cnngrader.common.remarks import Remark
from cnngrader.grading.score import score
from cnngrader.pipeline import collect
from cnngrader.records.evidence import Evidence
from cnngrader.records.result import Result
from cnngrader.sandbox.config import RunConfig
from cnngrader.sandbox.fork_servers import ForkServers
from cnngrader.submissions.reader import read_submission
from cnngrader.submissions.unreadable import Unreadable


class _Run(NamedTuple):
    evidence: Evidence
    result: Result


def prove(
    config: RunConfig, fork_servers: ForkServers, solution: Path, starter: str, seeds: int
) -> Iterator[Remark]:
    assignment = config.assignment
    runs = [_run(solution, config, fork_servers)]
    solved = runs[0].result
    yield from _about_solution(solved)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, STARTER)).write_text(starter, "utf-8")
        yield from _about_starter(_run(path, config, fork_servers).result, solved)
    for step in range(1, seeds):
        reseeded = assignment.model_copy(update={"seed": (assignment.seed + step) % 2**31})
        runs.append(_run(solution, replace(config, assignment=reseeded), fork_servers))
    if config.trains_fully:
        yield from spread(assignment, [run.evidence for run in runs], [run.result for run in runs])


def _run(path: Path, config: RunConfig, fork_servers: ForkServers) -> _Run:
    try:
        submission = read_submission(path, neighbours=True)
    except Unreadable as error:
        raise UserError(str(error)) from None
    evidence = collect(submission, config, fork_servers)
    if evidence.trouble:
        raise UserError(f"The grader could not run {path.name}: {evidence.trouble}")
    return _Run(evidence, score(config.assignment, evidence, submission.id))


def _automatic(result: Result) -> float:
    """The points that this run could judge."""
    return sum(row.max_score for row in result.criteria if not row.is_open_as_asked)


def _about_solution(result: Result) -> Iterator[Remark]:
    missed = [row for row in result.criteria if row.status != "passed" and not row.is_open_as_asked]
    earned = f"earns {points(result.score)} of the {points(_automatic(result))} automatic points"
    yield Remark("problem" if missed else "ok", "solution", f"It {earned}.")
    for row in missed:
        expected = f" Expected {row.expected}." if row.expected else ""
        yield Remark("problem", f"criteria.{row.id}", f"{row.message}{expected}", row.next_step)
    for error in result.errors:
        yield Remark(
            "warning", "solution", f"Code cell {error.cell} fails: {last_line(error.traceback)}"
        )
    for finding in result.findings:
        yield Remark(
            "warning", "solution", f"It gets the finding `{finding.id}`. {finding.message}"
        )
    if unproven := [row.id for row in result.criteria if row.reason == "quick"]:
        text = f"Not proven by a quick run: {', '.join(unproven)}."
        yield Remark("warning", "solution", text, "Validate without --quick before the course.")


def _about_starter(result: Result, solved: Result) -> Iterator[Remark]:
    unjudged = [row for row in result.criteria if row.is_open_unasked]
    # What quick mode leaves open is counted as not earned, and is warned of for the solution.
    total = sum(row.max_score for row in solved.criteria if row.reason != "manual")
    text = f"Untouched, it earns {points(result.score)} of {points(total)} points."
    if unproven := total - _automatic(solved):
        text += f" A quick run leaves {points(unproven)} of them open, so it may earn more."
    if total and result.score >= total / 2:
        earning = ", ".join(row.id for row in result.criteria if row.score)
        fix = f"It must earn under half. Mark more as solution, or take points from: {earning}."
        yield Remark("problem", "starter", text, fix)
    else:
        yield Remark("ok", "starter", text)
    for row in unjudged:
        yield Remark("warning", f"criteria.{row.id}", f"Not judged for the starter: {row.message}")
