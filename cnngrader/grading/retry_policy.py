"""Which runs may have failed for want of the machine, and which may be kept."""

import re
from collections.abc import Iterator

from cnngrader.common.phrases import gpu_failure_in
from cnngrader.grading.causes import from_error
from cnngrader.grading.verdict import Ungraded
from cnngrader.records.evidence import Evidence, Halt
from cnngrader.records.rubric import Assignment

_CARD_FULL = re.compile(r"ResourceExhausted|RESOURCE_EXHAUSTED|out of memory")
_OUT_OF_MEMORY = re.compile(f"MemoryError|{_CARD_FULL.pattern}")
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
        or machine_fault(evidence)
        or any(fit.ending == "too-slow" for fit in evidence.fits)
        or any(isinstance(cause, Ungraded) and cause.reason == "grader" for cause in causes)
    )


def machine_fault(evidence: Evidence) -> str | None:
    """What went wrong with the GPU or the disk, in the words of whatever met it.

    A submission's own limits end it in other ways. None of them is on a card's memory, which
    others may have filled.
    """
    on_gpu = evidence.device != "CPU"
    for failure in _failures(evidence):
        if reason := gpu_failure_in(failure):
            return f"the GPU or CUDA failed: {reason}"
        if on_gpu and _CARD_FULL.search(failure):
            return f"the GPU ran out of memory: {failure.splitlines()[0][:300]}"
        if _DISK_FULL.search(failure):
            return "the disk was full"
    # TensorFlow complains of CUDA at every start without a card, so then only last words count.
    for halt in _halts(evidence):
        reason = gpu_failure_in(halt.log if on_gpu else _fatal_lines(halt.log))
        if halt.kind == "crash" and reason:
            return f"the GPU or CUDA failed: {reason}"
    if on_gpu and any(halt.kind == "crash" for halt in evidence.examiner_halts):
        return "an examiner crashed on the GPU"
    return None


def _fatal_lines(log: str) -> str:
    """Without TensorFlow's notes, warnings and the errors that it survives."""
    return re.sub(r"(?m)^([IWE]\d{4} |[\d-]+ [\d:.]+: [IWE] ).*", "", log)


def _wanted_more_than_time(evidence: Evidence) -> bool:
    return bool(
        evidence.trouble
        or machine_fault(evidence)
        or any(fit.ending in ("time-limit", "too-slow") for fit in evidence.fits)
        or _halted(evidence, "memory", "killed")
        or any(map(_OUT_OF_MEMORY.search, _failures(evidence)))
    )


def _halted(evidence: Evidence, *kinds: str) -> bool:
    return any(halt.kind in kinds for halt in _halts(evidence))


def _halts(evidence: Evidence) -> Iterator[Halt]:
    return filter(None, (evidence.halt, *evidence.earlier_halts, *evidence.examiner_halts))


def _failures(evidence: Evidence) -> Iterator[str]:
    """The exceptions that the student's code met, in the kernel or in an examiner."""
    yield from (f"{error.kind}: {error.message}" for error in evidence.errors)
    yield from (*evidence.faults, *evidence.unsaved)
    yield from (call.raised or "" for calls in evidence.calls.values() for call in calls)
    examinations = [evidence.submitted, *(model.examination for model in evidence.models)]
    yield from (each.problem or "" for each in examinations if each)
