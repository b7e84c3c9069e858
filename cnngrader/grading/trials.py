"""Gives a trial its credit, from how its cases compared with the solution's."""

import inspect
from collections.abc import Callable, Iterator
from statistics import fmean
from typing import Any

from cnngrader.common.phrases import counted, some_of
from cnngrader.grading.blame import TORCH_PACKAGES, USUAL_PACKAGES, Missing, Ungraded, not_installed
from cnngrader.grading.frameworks import WORDINGS
from cnngrader.grading.registry import Cases, Verdict
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Case, TrialRun
from cnngrader.records.rubric import Criterion
from cnngrader.records.trials import DOUBT, GradedTrial, Trial
from cnngrader.sandbox.causes import changed_in_place

FORMULA_SECONDS = 30
PUBLIC = (
    "Functions were tried on the public cases. The instructor's own copy of the assignment has "
    "others, which are the ones to grade on."
)


def call_with(function: Callable[..., Any], given: dict[str, Any]) -> Any:
    return function(*given.values())


def formula_trial(function: str, cases: Cases) -> GradedTrial:
    """A trial that calls a function on given cases, and leaves its answers for a check to judge."""
    trial = Trial(
        source=_CALL_WITH,
        function=call_with.__name__,
        objects={"function": function},
        cases=[{"given": case} for case in cases],
        most_seconds=FORMULA_SECONDS,
        is_plain=True,
    )
    return GradedTrial(trial)


_CALL_WITH = f"from __future__ import annotations\n{inspect.getsource(call_with)}"


def trial_run(work: Work, graded: GradedTrial) -> TrialRun:
    evidence, names = work.raw_evidence, graded.trial.names
    if graded.key not in evidence.wanted.trials:  # the rubric has changed since
        raise Ungraded(
            "grader", f"`{names[-1]}` was not tried like this when it ran. Run it again."
        )
    if graded.key in evidence.trials:
        return evidence.trials[graded.key]
    for name in names:
        if (answer := work.answer(name)).plain and answer.value is None:
            raise Missing(f"undefined {name}", f"`{name}` is not written yet.", f"Define `{name}`.")
    raise Ungraded("review", f"`{names[-1]}` could not be taken out of the notebook to try.")


def credit_for(right: int, cases: int, free: int) -> float:
    """What a constant could get right earns nothing."""
    return max(0, (right - free) / (cases - free))


def rule_out_accidents(work: Work, name: str, failed: list[Case], cases: int) -> None:
    """Raise if a case may have failed through no fault of the student's, or all for an error's."""
    allowed = {*USUAL_PACKAGES, *work.assignment.packages}
    allowed |= TORCH_PACKAGES if "torch" in work.assignment.frameworks else set()
    for case in failed:
        if case.doubt:
            raise Ungraded("review", f"`{name}` could not be judged: {case.doubt}.")
        if case.missing in allowed and (case.raised or "").startswith("ModuleNotFoundError"):
            raise not_installed(str(case.missing))
        for error in work.raw_evidence.errors:
            if case.missing in error.spoiled:
                why = work.blame_for(error)
                if isinstance(why, Ungraded) or sum(bool(c.raised) for c in failed) == cases:
                    raise why


def on_public_cases(work: Work) -> list[str]:
    recordings = (row.trial.recording for row in work.assignment.criteria if row.trial)
    is_public = any(each and each.header.is_public for each in recordings)
    return [PUBLIC] * (is_public and not work.is_inline)


def judge_trial(work: Work, row: Criterion) -> Verdict:
    if not row.trial or not (recording := row.trial.recording):
        raise Ungraded("grader", row.unrecorded)
    run, name = trial_run(work, row.trial), str(row.answer)
    failed = [case for case in run.cases if not _is_right(case)]
    if failed and recording.header.framework not in (None, work.raw_evidence.framework):
        theirs = WORDINGS[recording.header.framework or "keras"].name
        message = f"This trial was recorded in {theirs}, and your work is in {work.wording.name}."
        raise Ungraded("review", message)
    bound, slowest = row.trial.trial.seconds, max(run.cases, key=lambda case: case.seconds or 0)
    if bound and (slowest.seconds or 0) >= DOUBT * bound:
        return _too_slow(name, slowest, bound)
    rule_out_accidents(work, name, failed, len(run.cases))
    rights = _rights(run)
    credit = fmean(map(credit_for, rights, [len(run.cases)] * len(rights), run.free))
    credit = credit if row.options["partial"] else float(not failed)
    if bound and credit and (seconds := slowest.seconds or 0) > bound:
        raise Ungraded(
            "review",
            f"`{name}` took {seconds:.2g} seconds where {bound:g} are allowed. That is too close "
            "to tell from a slow machine, so a person will decide.",
            "Make it faster, to be sure of the points.",
        )
    cases = counted(len(run.cases), "public case" if recording.header.is_public else "case")
    tally = f"right on {len(run.cases) - len(failed)} of {cases}"
    if not failed:
        change = next((change for case in run.cases for change in case.changed), None)
        remark = f" But {changed_in_place(change)}" if change else ""
        return Verdict(1, f"`{name}` is {tally}.{remark}", found=tally)
    if all(case.is_unwritten for case in run.cases):
        blank = (failed[0].calls or [name])[-1].partition("(")[0]
        step = f"Write `{blank}`, and make it `return` its result."
        return Verdict(
            0, f"`{blank}` returns nothing yet.", found=tally, next_step=step, about="unstarted"
        )
    message, expected, found, step = _explained(run, failed, name)
    return Verdict(
        credit,
        " ".join([f"`{name}` is {tally}.", *_right_parts(run, rights), message]),
        expected,
        found or tally,
        step,
        crashed=any(case.raised or case.forbidden for case in failed),
    )


def _is_right(case: Case) -> bool:
    return all(case.right) and not case.forbidden and not case.doubt


def _rights(run: TrialRun) -> list[int]:
    """For each part, the cases that have it right."""
    counted = [case for case in run.cases if not case.forbidden]
    return [sum(case.right[part] for case in counted) for part in range(len(run.free))]


def _right_parts(run: TrialRun, rights: list[int]) -> Iterator[str]:
    parts = [
        part for part, right in zip(run.parts, rights, strict=False) if right == len(run.cases)
    ]
    if parts:
        yield f"{some_of(parts)} {'is' if len(parts) == 1 else 'are'} always right."


def _too_slow(name: str, case: Case, bound: float) -> Verdict:
    return Verdict(
        0,
        f"`{name}` is too slow. It was stopped in {_calls(case)}.",
        f"at most {bound:g} seconds of processor time",
        f"more than {DOUBT * bound:g} seconds",
        f"Replace the loops in `{name}` that go round most often by operations on whole arrays.",
        crashed=True,
    )


def _explained(run: TrialRun, failed: list[Case], name: str) -> tuple[str, str, str, str]:
    """A message, what was expected and found, and a next step."""
    if used := some_of(dict.fromkeys(f"`{each}`" for case in failed for each in case.forbidden)):
        message = f"It calls {used}, itself or through a library, which this task does not allow."
        return message, "", "", f"Write `{name}` without {used}."
    crashes = [case for case in failed if case.raised]
    if crashes and (not run.difference or 2 * len(crashes) >= len(failed)):
        case = min(crashes, key=lambda case: (not case.calls, case.size))
        message = f"In {_calls(case)}, it failed with `{case.raised}` {case.place}".strip()
        return (
            f"{message}.",
            "",
            "",
            f"Call `{name}` yourself as the failing case does, and fix the error.",
        )
    if not (difference := run.difference):
        raise Ungraded("review", f"`{name}` could not be compared with the solution.")
    message = (
        f"The smallest wrong case is {_calls(run.cases[difference.case])}. There, "
        f"{difference.message}. {difference.cause}"
    )
    step = f"Try `{name}` on a case that is small enough to work out by hand."
    return message.strip(), difference.expected, difference.found, step


def _calls(case: Case) -> str:
    calls = [call.replace("`", "'") for call in case.calls[:3]]
    return ", then ".join(f"`{call}`" for call in calls) or "one of its cases"
