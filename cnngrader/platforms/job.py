"""Grades one submission for any platform. Whatever goes wrong, there is a result."""

import sys
import time
import traceback
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from cnngrader.authoring.loader import load_assignment
from cnngrader.common.errors import UserError
from cnngrader.common.text import log_safe
from cnngrader.grading import blame
from cnngrader.grading.illustrations import illustrate
from cnngrader.grading.score import for_student, reopened, score, unreadable, with_criteria
from cnngrader.pipeline import collect, read
from cnngrader.records.evidence import Evidence, Mode
from cnngrader.records.result import Result
from cnngrader.records.rubric import Assignment
from cnngrader.reports.progress import EpochProgress
from cnngrader.sandbox.access import why_cannot_confine
from cnngrader.sandbox.config import RunConfig, prepare
from cnngrader.sandbox.fork_servers import ForkServers
from cnngrader.submissions.files import Unreadable
from cnngrader.submissions.pictures import pasted_in

JOB_FILE = "order.json"
HOME = "home"  # in a bundle, what is copied to CNNGRADER_HOME

ID = "feedback"
RESERVED_SECONDS = 180  # for training to stop, the model to be examined, and reporting
MIN_SECONDS = 30


class PlatformJob(BaseModel):
    """What a platform is to grade, and how. A bundle stores it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    format: Literal[1] = 1
    assignment: str  # a shipped name, or a folder
    mode: Mode = "full"
    time_limit: float | None = None

    @classmethod
    def read(cls, bundle: Path) -> Self:
        job = cls.model_validate_json((bundle / JOB_FILE).read_bytes())
        return job.model_copy(update={"assignment": str(bundle / job.assignment)})

    def write(self, bundle: Path) -> None:
        (bundle / JOB_FILE).write_text(self.model_dump_json(indent=2) + "\n")


def grade(
    job: PlatformJob,
    path: Path,
    *,
    hidden: list[Path],
    deadline: float | None = None,
    may_use_guest: bool = False,
) -> Result:
    """The result with its hidden criteria. No process of the submission outlives this call.

    `deadline` is the `time.time()` at which the platform ends the job.
    """
    assignment = load_assignment(job.assignment)
    try:
        return _grade(assignment, job, path, hidden, deadline, may_use_guest)
    except Unreadable as error:
        return unreadable(assignment, ID, str(error))
    except UserError as error:
        return blank_result(assignment, job.mode, trouble=str(error).rstrip("."))
    except Exception as error:
        print(log_safe(traceback.format_exc()), file=sys.stderr)
        return blank_result(assignment, job.mode, trouble=type(error).__name__)


def _grade(
    assignment: Assignment,
    job: PlatformJob,
    path: Path,
    hidden: list[Path],
    deadline: float | None,
    may_use_guest: bool,
) -> Result:
    submission = read(path, assignment, id=ID, neighbours=True)
    if (reason := why_cannot_confine()) and not may_use_guest:
        raise UserError(f"this runner cannot confine a submission: {reason}")
    confine = reason is None
    with (
        ForkServers(assignment, confine=confine, hidden=hidden, guest=not confine) as fork_servers,
        closing(EpochProgress(sys.stdout)) as progress,
    ):
        asked = prepare(
            assignment,
            job.mode,
            confine=confine,
            time_limit=job.time_limit,
            announce_stand_in=progress.notice if job.mode == "quick" else None,
        )
        config = _fitted_to_deadline(asked, deadline)
        evidence = collect(submission, config, fork_servers, on_progress=progress)
    result = illustrate(score(assignment, evidence, ID), assignment, pasted_in(submission))
    if any(map(blame.was_killed, evidence.runs)):
        return _reopened(result, "The platform ended the run, most likely for want of memory.")
    if config.limits != asked.limits and any(map(blame.ran_out_of_time, evidence.runs)):
        return _reopened(
            result,
            f"The platform had time for only {config.limits.seconds:g} of the "
            f"{asked.limits.seconds:g} seconds that you are allowed, and your notebook needed "
            "more.",
        )
    return result


def blank_result(assignment: Assignment, mode: Mode, trouble: str | None = None) -> Result:
    """The rubric applied to no evidence. With `trouble`, every criterion is ungraded."""
    evidence = Evidence(mode=mode, confined=True, wanted=assignment.wanted, trouble=trouble)
    return score(assignment, evidence, ID)


def public_view(result: Result) -> Result:
    """For a platform on which students see everything. Dropping a hidden row leaves no grade."""
    shown = for_student(result)
    if result.status == "graded" and len(shown.criteria) < len(result.criteria):
        message = "Your instructor grades the hidden criteria separately."
        return shown.model_copy(update={"status": "incomplete", "message": message})
    return shown


def grader_failed(result: Result) -> bool:
    return any(criterion.reason == "grader" for criterion in result.criteria)


def all_passed(result: Result) -> bool:
    """As under pytest: each criterion passed, or is ungraded on purpose."""
    return result.status != "unreadable" and all(
        criterion.status == "passed" or criterion.is_open_as_asked for criterion in result.criteria
    )


def _fitted_to_deadline(config: RunConfig, deadline: float | None) -> RunConfig:
    if deadline is None:
        return config
    left = max(MIN_SECONDS, round(deadline - time.time()) - RESERVED_SECONDS)
    seconds = min(left / len(config.assignment.parts), config.limits.seconds)
    return replace(config, limits=config.limits.model_copy(update={"seconds": seconds}))


def _reopened(result: Result, why: str) -> Result:
    """Points that a platform's own limit may have cost are left for a person to judge."""
    return with_criteria(result, reopened(result.criteria, "review", why))
