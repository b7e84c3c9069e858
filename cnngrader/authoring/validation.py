"""What `cnngrader validate` says of an assignment's files, and of its solution's grades."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import mean, stdev
from typing import NamedTuple

from cnngrader.authoring import placeholders
from cnngrader.authoring.loader import load_assignment
from cnngrader.authoring.regions import is_marked
from cnngrader.authoring.rubric_files import hint, read_rubric_files
from cnngrader.authoring.starter import find_solution, make_starter, starter_for
from cnngrader.common.errors import UserError
from cnngrader.common.files import write_atomically
from cnngrader.common.phrases import counted, last_line, percent, points
from cnngrader.common.places import solution_path, starter_name
from cnngrader.common.remarks import Remark
from cnngrader.datasets import store, weights
from cnngrader.grading.blame import Missing, Ungraded
from cnngrader.grading.choice import choose, work_for
from cnngrader.grading.topics.accuracy import measured
from cnngrader.grading.topics.metrics import allowance, value_of
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Evidence
from cnngrader.records.result import Result
from cnngrader.records.rubric import Assignment, Criterion
from cnngrader.records.tasks import metric_text

# For each check of a measured number: the option that bounds it, and +1 where higher is better.
BOUNDS = {"accuracy": ("target", 1), "training_accuracy": ("ceiling", -1)}
SAFE_DEVIATIONS = 2  # standard deviations by which the mean of several seeds should clear a bound


def check_rubric(assignment: Assignment) -> Remark:
    """Stricter than loading, which accepts a missing data set because students may lack it."""
    files, name = read_rubric_files(assignment.folders[0]), assignment.dataset
    if name is not None and name not in store.names():
        advice = f"{hint(name, store.names())} Add your own with `cnngrader data add NAME PATH`."
        raise files.error((["dataset"], f"there is no data set called {name!r}. {advice}"))
    for base in assignment.weights:
        try:
            weights.base(base)
        except UserError as error:
            raise files.error((["weights"], str(error))) from None
    for row in assignment.rows_using("accuracy") + assignment.rows_using("training_accuracy"):
        if name is None:
            raise files.error((["dataset"], f"missing, and `criteria.{row.id}` needs one"))
    for folder in assignment.folders:
        for notebook in filter(is_marked, sorted(folder.rglob("*.ipynb"))):
            raise UserError(
                f"{notebook} holds a solution, in a folder that may reach students. Move it to "
                f"{solution_path(folder)}."
            )
    count = len(assignment.criteria)
    text = (
        f"{counted(assignment.max_score, 'point')} in {count} criteri{'on' if count == 1 else 'a'}."
    )
    return Remark("ok", "rubric", text)


def _own_solution(assignment: Assignment) -> Path:
    return solution_path(assignment.folders[0], assignment.part)


def solution_of(assignment: Assignment, given: Path | None) -> Path:
    if given and assignment.part:
        given /= assignment.file_name
    solution = given or find_solution(assignment)
    if solution is None:
        shipped = " here: the shipped ones are in a clone's `solutions` folder"
        where = shipped if assignment.is_shipped else f" at {_own_solution(assignment)}"
        raise UserError(f"There is no solution{where}. Name one with --solution.")
    if not solution.is_file():
        raise UserError(f"There is no file called {solution}.")
    return solution.resolve()


def to_record_from(assignment: Assignment, solution: Path) -> Path | None:
    """An assignment's own solution comes first: another may be given only to see it fail."""
    rows = [row for row in assignment.criteria if row.is_recorded]
    if not rows or (assignment.is_shipped and all(row.trial for row in rows)):
        return None
    own = _own_solution(assignment)
    return own if own.is_file() else solution


def current_starter(assignment: Assignment, given: Path | None) -> tuple[str, Remark]:
    """The starter as students would get it. An instructor's own is made again from its solution."""
    stored = assignment.folders[0] / starter_name(assignment.part)
    solution = _own_solution(assignment)
    inherits = len(assignment.folders) > 1 and not stored.is_file()
    # An unmarked solution can prove a rubric, but cannot make a starter.
    if given and is_marked(given) and not (assignment.is_shipped or inherits or solution.is_file()):
        solution = given
    if not solution.is_file():
        origin = f"{stored}, as stored" if stored.is_file() else "inherited"
        return starter_for(assignment), Remark("ok", "starter", f"It is {origin}.")
    starter = make_starter(solution, assignment)
    if stored.is_file() and stored.read_text("utf-8", "replace") == starter:
        return starter, Remark("ok", "starter", f"{stored} matches its solution.")
    if assignment.is_shipped:
        return starter, Remark("problem", "starter", f"{stored} was not made from {solution}.")
    write_atomically(stored, starter)
    return starter, Remark("ok", "starter", f"Wrote {stored} from {solution}.")


def stale_percentages(assignment: Assignment, starter: str) -> Iterator[Remark]:
    """A solution that was copied from the parent's may still state the parent's targets."""
    for parent in map(load_assignment, assignment.folders[1:2]):
        for figure, (field, *_) in placeholders.stated(starter, parent).items():
            if figure not in placeholders.percentages(assignment):
                text = f"It states {figure}, which is `{field}` in {parent.name} but not here."
                yield Remark("warning", "starter", text, f"Write `{{{{ {field} }}}}` in its place.")


def check_seeds(assignment: Assignment, runs: list[tuple[Evidence, Result]]) -> Iterator[Remark]:
    """Whether the solution meets its targets by a safe margin, or by the luck of one seed."""
    works = [choose(Work(assignment, evidence))[0] for evidence, _ in runs]
    for role in assignment.roles or [""]:
        for figure in BOUNDS:
            if values := _values(works, role, figure):
                topic = f"{role} {figure.replace('_', ' ')}".strip()
                yield Remark("ok", topic, _summary(values))
    metrics = {row.id: _metric_values(works, row) for row in assignment.criteria if row.is_metric}
    for row in assignment.criteria:
        if values := metrics.get(row.id, []):
            yield Remark("ok", row.options["name"], _summary(values, _bound(row).text))
    accuracies = next(filter(None, [_values(works, "", "accuracy"), *metrics.values()]), [])
    if len(runs) == 1 and accuracies:
        yield Remark("note", "seeds", "One run can be lucky.", "See the spread with --seeds 5.")
    elif len(accuracies) > 1 and len({str(evidence.fits) for evidence, _ in runs}) == 1:
        text = "Every seed trained alike, so this spread says nothing."
        yield Remark("warning", "seeds", text, "Take the solution's own seed out: runs are seeded.")
    for row in assignment.criteria:
        judged = [each for _, result in runs for each in result.criteria if each.id == row.id]
        passes = sum(each.status == "passed" for each in judged)
        if row.check.__name__ in BOUNDS and not row.is_own:
            yield from margin(row, _values(works, row.model, row.check.__name__))
        yield from margin(row, metrics.get(row.id, []))
        if 0 < passes < len(judged):
            text = f"The solution passes with only {passes} of {len(judged)} seeds."
            yield Remark("warning", f"criteria.{row.id}", text)


class _Bound(NamedTuple):
    option: str
    side: int  # +1 where higher is better
    tolerance: float
    text: Callable[[float], str] = percent


def _bound(row: Criterion) -> _Bound:
    options = row.options
    if not row.is_metric:
        return _Bound(*BOUNDS[row.check.__name__], options["tolerance"])
    name, target = options["name"], options["target"]
    tolerance = allowance(name, target, options["tolerance"])
    return _Bound(
        "target", 1 if target > options["floor"] else -1, tolerance, partial(metric_text, name)
    )


def margin(row: Criterion, values: list[float]) -> Iterator[Remark]:
    if not values:
        return
    name, side, tolerance, text = _bound(row)
    bound = row.options[name]
    deviation = stdev(values) if len(values) > 1 else 0
    # Negated for a ceiling, so that higher is always better.
    signed, needed = [side * value for value in values], side * bound - tolerance - 1e-9
    unlucky = min(*signed, mean(signed) - SAFE_DEVIATIONS * deviation)
    if max(signed) < needed:
        how = f"misses {text(bound)} in every run: its best is {text(side * max(signed))}"
    elif unlucky < needed:
        how = f"meets {text(bound)} only by luck: an unlucky run scores {text(side * unlucky)}"
    elif mean(signed) < side * bound - 1e-9:
        how = f"meets {text(bound)} only through the tolerance"
    else:
        return
    is_share = text(bound).endswith("%")
    safe = min(1, max(0, side * (100 * unlucky // 1) / 100)) if is_share else side * unlucky
    fix = f"Improve the solution, or set `{name}` to about {safe:.3g}."
    yield Remark("warning", f"criteria.{row.id}.{name}", f"The solution {how}.", fix)


def _values(works: list[Work], role: str | None, figure: str) -> list[float]:
    values = (getattr((work.about(role) if role else work).examination, figure) for work in works)
    return [value for value in values if value is not None]


def _metric_values(works: list[Work], row: Criterion) -> list[float]:
    values = []
    for work in works:
        with suppress(Missing, Ungraded):
            examination = measured(work_for(row, work))
            values.append(value_of(row.options["name"], examination, work.assignment))
    return [value for value in values if not isinstance(value, str)]


def _summary(values: list[float], text: Callable[[float], str] = percent) -> str:
    each = ", ".join(map(text, values))
    if len(values) == 1:
        return f"{each}."
    return f"{each}: mean {text(mean(values))}, standard deviation {text(stdev(values))}."


def _automatic(result: Result) -> float:
    """The points that this run could judge."""
    return sum(row.max_score for row in result.criteria if not row.is_open_as_asked)


def check_solution(result: Result) -> Iterator[Remark]:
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


def check_starter(result: Result, solved: Result) -> Iterator[Remark]:
    unjudged = [row for row in result.criteria if row.is_open_unasked]
    # Points that quick mode leaves ungraded count as not earned. `check_solution` warns of them.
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
