"""Whether a solution meets its targets by a safe margin, or by the luck of one seed."""

from collections.abc import Iterator
from statistics import mean, stdev

from cnngrader.common.phrases import percent
from cnngrader.common.remarks import Remark
from cnngrader.grading.choice import choose
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Evidence
from cnngrader.records.result import Result
from cnngrader.records.rubric import Assignment, Criterion

# For each check of a measured figure: the option that bounds it, and the side that passes.
BOUNDS = {"accuracy": ("target", 1), "training_accuracy": ("ceiling", -1)}
SAFE_DEVIATIONS = 2


def spread(assignment: Assignment, runs: list[Evidence], results: list[Result]) -> Iterator[Remark]:
    works = [choose(Work(assignment, evidence))[0] for evidence in runs]
    for role in assignment.roles or [""]:
        for figure in BOUNDS:
            if values := _values(works, role, figure):
                topic = f"{role} {figure.replace('_', ' ')}".strip()
                yield Remark("ok", topic, _summary(values))
    accuracies = _values(works, "", "accuracy")
    if len(runs) == 1 and accuracies:
        yield Remark("note", "seeds", "One run can be lucky.", "See the spread with --seeds 5.")
    elif len(accuracies) > 1 and len({str(run.fits) for run in runs}) == 1:
        text = "Every seed trained alike, so this spread says nothing."
        yield Remark("warning", "seeds", text, "Take the solution's own seed out: runs are seeded.")
    for row in assignment.criteria:
        judged = [each for result in results for each in result.criteria if each.id == row.id]
        passes = sum(each.status == "passed" for each in judged)
        if row.check.__name__ in BOUNDS and not row.is_own:
            yield from margin(row, _values(works, row.model, row.check.__name__))
        if 0 < passes < len(judged):
            text = f"The solution passes with only {passes} of {len(judged)} seeds."
            yield Remark("warning", f"criteria.{row.id}", text)


def margin(row: Criterion, values: list[float]) -> Iterator[Remark]:
    if not values:
        return
    name, side = BOUNDS[row.check.__name__]
    bound, tolerance = row.options[name], row.options["tolerance"]
    deviation = stdev(values) if len(values) > 1 else 0
    # With the side's sign, so that higher is better for a ceiling too.
    signed, needed = [side * value for value in values], side * bound - tolerance - 1e-9
    unlucky = min(*signed, mean(signed) - SAFE_DEVIATIONS * deviation)
    if max(signed) < needed:
        how = f"misses {percent(bound)} in every run: its best is {percent(side * max(signed))}"
    elif unlucky < needed:
        how = (
            f"meets {percent(bound)} only by luck: an unlucky run scores {percent(side * unlucky)}"
        )
    elif mean(signed) < side * bound - 1e-9:
        how = f"meets {percent(bound)} only through the tolerance"
    else:
        return
    safe = min(1, max(0, side * (100 * unlucky // 1) / 100))
    fix = f"Improve the solution, or set `{name}` to about {safe:g}."
    yield Remark("warning", f"criteria.{row.id}.{name}", f"The solution {how}.", fix)


def _values(works: list[Work], role: str | None, figure: str) -> list[float]:
    values = (getattr((work.about(role) if role else work).examination, figure) for work in works)
    return [value for value in values if value is not None]


def _summary(values: list[float]) -> str:
    each = ", ".join(map(percent, values))
    if len(values) == 1:
        return f"{each}."
    return f"{each}: mean {percent(mean(values))}, standard deviation {percent(stdev(values))}."
