"""All that a result holds besides points and steps: notices and notes for review."""

import re
from collections.abc import Iterator

from cnngrader.common.phrases import counted, points
from cnngrader.common.places import SHIPPED, STARTER
from cnngrader.datasets.catalogue import SOURCES
from cnngrader.grading.blame import describe_error, describe_halt, ran_out_of_time
from cnngrader.grading.registry import for_review
from cnngrader.grading.steps import at_stake
from cnngrader.grading.tracebacks import faulty_line
from cnngrader.grading.unfinished import lost_later_training
from cnngrader.grading.work import Work
from cnngrader.records.result import (
    CriterionResult,
)

COSTLY = 1 / 3  # of the points: an instructor should see why that much was lost


def notices(work: Work) -> Iterator[str]:
    if work.is_inline:
        yield (
            "This is a self-check of what is in memory now, not your grade. The grader runs your "
            "saved notebook afresh from the top, so restart and run all cells before you hand it "
            "in."
        )
        return
    evidence, data, measured = work.evidence, work.evidence.data, work.examination
    if other := _other_assignment(work):
        yield (
            f"This notebook checks itself against `{other}`, but was graded as "
            f"`{work.assignment.name}`. Is that the right assignment?"
        )
    if evidence.halt:
        yield f"{describe_halt(evidence.halt)} What was finished by then is graded."
    for error in evidence.errors:
        if error.halt:
            yield f"{describe_error(error)} The notebook was run again without that statement."
    if data and data.stand_in:
        yield "The data set is not on this machine, so generated images stood in for it."
    if any(fit.ending == "quick" for fit in evidence.fits):
        yield (
            "Training was cut to a few steps, so the figures that your notebook printed mean "
            "nothing."
        )
    if any(fit.ending == "time-limit" for fit in evidence.fits):
        yield "The time limit ended training early, and your model was graded as it stood."
    for fit in evidence.fits_of(work.chosen) if work.chosen else []:
        if fit.ending == "error":
            yield (
                f"An error ended {work.wording.locate(fit)}, and your model was graded as it stood."
            )
    lost = [error for error in evidence.errors if lost_later_training(work, error)]
    if lost and work.chosen:
        yield (
            f"The training in code cell {lost[0].cell} failed, so an earlier model was graded: "
            f"{work.chosen.label}. Fix {faulty_line(evidence.root(lost[0])).place} first."
        )
    if evidence.mode == "submitted-model":
        yield (
            "Accuracy is that of your saved model. Its training was not witnessed, so any limit "
            "on training accuracy is left out."
        )
    if not evidence.confined:
        yield "The submission ran as an ordinary program, without a sandbox."
    if data and measured.is_measured:
        subject = "Accuracy" if data.task == "classes" else "Your model"
        yield (
            f"{subject} was measured on {data.sealed_size:,} sealed images that your code never "
            f"saw, prepared as yours were before they reached the model ({measured.preprocessing})."
        )
    if data and not data.stand_in and data.name in SOURCES and SOURCES[data.name].filler:
        yield (
            "Half of the test set is sealed, so your `x_test` held the other half and its "
            f"{SOURCES[data.name].filler}."
        )
    yield from evidence.notes


def review(work: Work, criteria: list[CriterionResult]) -> list[str]:
    graded = [model.examination for model in work.graded_models]
    notes = [finding.title + "." for finding in for_review(work.findings)]
    if any(examination.own_code for examination in graded):
        notes.append(
            "The model or its preprocessing needs the student's own code, which ran in the "
            "examiner. Read that code before relying on the architecture and accuracy."
        )
    notes += _costly_accident(work, criteria)
    if other := _other_assignment(work):
        notes.append(f"The notebook may have been written for `{other}`.")
    notes += [
        f"The grader failed to watch {fault}"
        for fault in (*work.raw_evidence.faults, *work.raw_evidence.unsaved)
    ]
    return notes + [
        f"The grader failed to look for `{id}`: {error}" for id, error in work.undiagnosed.items()
    ]


def _costly_accident(work: Work, criteria: list[CriterionResult]) -> list[str]:
    """One slip, crash or limit can take most of a grade. An instructor may want to forgive it."""
    evidence, total = work.raw_evidence, sum(row.max_score for row in criteria)
    judged = [row for row in criteria if row.status != "ungraded"]
    missing = [row for row in judged if row.is_missing]
    errors = [evidence.root(e) for e in evidence.errors if e.would_train or e.halt]
    if evidence.halt:
        cause = describe_halt(evidence.halt)
    elif ran_out_of_time(evidence):
        cause = "It ran out of time."
    elif errors and not missing:
        cause = describe_error(errors[0])
    else:  # count only criteria that had nothing to judge, or whose function crashed
        struck = [*missing, *(row for row in judged if row.crashed)]
        worst = max(struck, key=lambda row: at_stake(row, judged), default=None)
        cause = worst.message if worst else ""
        judged = judged if errors else struck
    lost = sum(row.max_score - row.score for row in judged)
    if not cause or not lost or lost < COSTLY * total:
        return []
    return [f"It lost {counted(lost, 'point')} of {points(total)}. {cause}"]


def _other_assignment(work: Work) -> str | None:
    """The assignment that the starter's last cell names, if that is not this one."""
    code = "\n".join(cell.source for cell in work.raw_evidence.cells if cell.kind == "code")
    named = re.findall(r"^cnngrader\.check\([\"'](?:\./)?([\w.-]{1,60})[\"']\)", code, re.M)
    ours = {work.assignment.name}
    for folder in work.assignment.folders:  # its own and its parents', up to its starter's
        ours.add(folder.name)
        if folder.parent == SHIPPED and (folder / STARTER).is_file():
            break
    return named[-1] if named and ours.isdisjoint(named) else None
