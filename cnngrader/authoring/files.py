"""What can be checked of an assignment's files without running a notebook."""

from collections.abc import Iterator
from pathlib import Path

from cnngrader.authoring import figures
from cnngrader.authoring.loader import load_assignment
from cnngrader.authoring.regions import is_marked
from cnngrader.authoring.starter import find_solution, make_starter, solution_path, starter_for
from cnngrader.authoring.tables import hint, read_tables
from cnngrader.common.errors import UserError
from cnngrader.common.files import write_atomically
from cnngrader.common.phrases import counted
from cnngrader.common.places import STARTER
from cnngrader.common.remarks import Remark
from cnngrader.datasets import store, weights
from cnngrader.records.rubric import Assignment


def check_rubric(assignment: Assignment) -> Remark:
    """Loading lets a missing data set pass, since students' machines may lack it."""
    tables, name = read_tables(assignment.folders[0]), assignment.dataset
    if name is not None and name not in store.names():
        raise tables.refusal(
            (
                ["dataset"],
                f"there is no data set called {name!r}. {hint(name, store.names())} Add your own "
                "with `cnngrader data add NAME PATH`.",
            )
        )
    for base in assignment.weights:
        try:
            weights.base(base)
        except UserError as error:
            raise tables.refusal((["weights"], str(error))) from None
    for row in assignment.rows_using("accuracy") + assignment.rows_using("training_accuracy"):
        if name is None:
            raise tables.refusal((["dataset"], f"missing, and `criteria.{row.id}` needs one"))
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


def solution_of(assignment: Assignment, given: Path | None) -> Path:
    solution = given or find_solution(assignment)
    if solution is None:
        where = "" if assignment.is_shipped else f" at {solution_path(assignment.folders[0])}"
        raise UserError(f"There is no solution{where}. Name one with --solution.")
    if not solution.is_file():
        raise UserError(f"There is no file called {solution}.")
    return solution.resolve()


def current_starter(assignment: Assignment, given: Path | None) -> tuple[str, Remark]:
    """The starter as students would get it. An instructor's own is made again from its solution."""
    folder = assignment.folders[0]
    stored, solution = folder / STARTER, solution_path(folder)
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


def stale_figures(assignment: Assignment, starter: str) -> Iterator[Remark]:
    """A solution that was copied from the parent's may still state the parent's targets."""
    for parent in map(load_assignment, assignment.folders[1:2]):
        for figure, (field, *_) in figures.stated(starter, parent).items():
            if figure not in figures.shares(assignment):
                text = f"It states {figure}, which is `{field}` in {parent.name} but not here."
                yield Remark("warning", "starter", text, f"Write `{{{{ {field} }}}}` in its place.")
