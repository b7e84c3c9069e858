"""Which runs may have failed for want of the machine, and which may be kept."""

import re
from collections.abc import Iterator

from cnngrader.evidence import Evidence
from cnngrader.facts.causes import from_error
from cnngrader.facts.verdict import Ungraded
from cnngrader.rubric import Assignment

_OUT_OF_MEMORY = re.compile(r"MemoryError|ResourceExhausted|RESOURCE_EXHAUSTED|out of memory")
_DISK_FULL = re.compile(r"No space left on device|Disk quota exceeded")


def is_strained(evidence: Evidence) -> bool:
    """Whether it might have gone better with the machine to itself."""
    return _wanted_more_than_time(evidence) or ran_out_of_time(evidence)


def ran_out_of_time(evidence: Evidence) -> bool:
    return (
        _halted(evidence, "time")
        or any(error.kind == "TimeLimit" for error in evidence.errors)
        or any(fit.ending == "time-limit" for fit in evidence.fits)
    )


def was_killed(evidence: Evidence) -> bool:
    """By the system, and so most likely for want of memory."""
    return _halted(evidence, "killed")


def is_stuck(evidence: Evidence) -> bool:
    """It only ran out of time, and before any training, so it has had no use for many cores."""
    return is_strained(evidence) and not evidence.fits and not _wanted_more_than_time(evidence)


def is_lasting(evidence: Evidence, assignment: Assignment) -> bool:
    """False if the grading machine lacked something that it may have by now."""
    causes = (from_error(evidence, assignment, error) for error in evidence.errors)
    return not (
        evidence.trouble
        or any(fit.ending == "too-slow" for fit in evidence.fits)
        or any(isinstance(cause, Ungraded) and cause.reason == "grader" for cause in causes)
    )


def blame_full_disk(evidence: Evidence) -> None:
    """A submission's own disk limit ends it in another way, so a full disk is our trouble."""
    if any(map(_DISK_FULL.search, _failures(evidence))):
        evidence.trouble = "the disk was full while it ran"


def _wanted_more_than_time(evidence: Evidence) -> bool:
    return bool(
        evidence.trouble
        or any(fit.ending in ("time-limit", "too-slow") for fit in evidence.fits)
        or _halted(evidence, "memory", "killed")
        or any(map(_OUT_OF_MEMORY.search, _failures(evidence)))
    )


def _halted(evidence: Evidence, *kinds: str) -> bool:
    return any(halt and halt.kind in kinds for halt in (evidence.halt, *evidence.examiner_halts))


def _failures(evidence: Evidence) -> Iterator[str]:
    """The exceptions that the student's code met, in the kernel or in an examiner."""
    yield from (f"{error.kind}: {error.message}" for error in evidence.errors)
    yield from (call.raised or "" for calls in evidence.calls.values() for call in calls)
    examinations = [evidence.submitted, *(model.examination for model in evidence.models)]
    yield from (each.problem or "" for each in examinations if each)
