"""Reads an assignment. A mistake is refused here, naming the file and the field."""

import inspect
import runpy
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError, create_model
from pydantic_core import ErrorDetails

from cnngrader.authoring.recordings import with_trials
from cnngrader.authoring.rubric_files import Field, RubricFiles, hint, read_rubric_files
from cnngrader.common.errors import UserError
from cnngrader.common.places import CHECKS_FILE
from cnngrader.grading.registry import Check, built_in_checks
from cnngrader.grading.tasks import misfits
from cnngrader.records.rubric import (
    OWN_CHECKS,
    Assignment,
    Criterion,
    Table,
    TrialOptions,
    notebook_arguments,
)
from cnngrader.records.trials import CASE, RNG

_COMMON = Criterion.model_fields.keys() - {"id", "options", "trial", "unrecorded", "metric"}
_DERIVED = {"folders", "part"}


def load_assignment(name_or_folder: str | Path, *, public: bool = False) -> Assignment:
    """With `public`, trials have only the cases that students are given."""
    files = read_rubric_files(name_or_folder)
    table, folders = files.merged, list(files.by_folder)
    rows = table.get("criteria", {})
    if not isinstance(rows, dict) or not all(isinstance(row, dict) for row in rows.values()):
        raise files.error((["criteria"], "write each one as a table, like [criteria.accuracy]"))
    for name in table.keys() & _DERIVED:
        raise files.error(([name], "unknown field"))
    checks = built_in_checks() | _own_checks(folders)
    criteria: list[Criterion] = []
    for id, row in rows.items():
        if "check" not in row and (others := [name for name in rows if "check" in rows[name]]):
            problem = f"missing. To change an inherited criterion, use its id. {hint(id, others)}"
            raise files.error((["criteria", id, "check"], problem))
        if not isinstance(remove := row.pop("remove", False), bool):
            raise files.error((["criteria", id, "remove"], "must be true or false, unquoted"))
        if not remove:
            criteria.append(_criterion(files, id, row, checks, [each.id for each in criteria]))
    _check_notebooks(files, criteria)
    criteria = with_trials(criteria, folders, public=public)
    table |= {"folders": folders, "criteria": criteria}
    assignment = _validated(files, [], Assignment, table)
    for misfit in misfits(assignment):
        raise files.error(misfit)
    return assignment


def _check_notebooks(files: RubricFiles, criteria: list[Criterion]) -> None:
    notebooks = {row.id: row.notebook for row in criteria}
    for row in criteria if any(notebooks.values()) else ():
        if not row.notebook:
            problem = "missing. Where one criterion names its notebook, all must"
            raise files.error((["criteria", row.id, "notebook"], problem))
        for other in (id for id in row.requires if notebooks[id] != row.notebook):
            raise files.error(
                (["criteria", row.id, "requires"], f"{other!r} is in another notebook")
            )


def _own_checks(folders: list[Path]) -> dict[str, Check]:
    checks: dict[str, Check] = {}
    for file in (folder / CHECKS_FILE for folder in reversed(folders)):
        if file.is_file():
            try:
                namespace = runpy.run_path(str(file), run_name=OWN_CHECKS)
            except Exception as error:
                frames = reversed(traceback.extract_tb(error.__traceback__))
                line = next((f"line {f.lineno}: " for f in frames if f.filename == str(file)), "")
                raise UserError(f"{file}: {line}{type(error).__name__}: {error}") from None
            for name, value in namespace.items():
                if inspect.isfunction(value) and value.__module__ == OWN_CHECKS:
                    checks[name.replace("_", "-")] = value
    return checks


def _criterion(
    files: RubricFiles, id: str, row: dict[str, Any], checks: dict[str, Check], earlier: list[str]
) -> Criterion:
    at, name = ["criteria", id], str(row.get("check", "")).replace("_", "-")
    if name not in checks:
        problem = f"there is no check called {name!r}" if name else "missing"
        raise files.error(([*at, "check"], f"{problem}. {hint(name, checks)}"))
    given = {key: value for key, value in row.items() if key not in _COMMON}
    options = dict(_validated(files, at, _options(checks[name]), given))
    common = {key: row[key] for key in row.keys() & _COMMON}
    criterion = _validated(
        files, at, Criterion, common | {"id": id, "check": checks[name], "options": options}
    )
    if criterion.is_recorded and criterion.model:
        raise files.error(([*at, "model"], "a trial names what it takes in its own arguments"))
    if unknown := set(criterion.requires) - set(earlier):
        raise files.error(([*at, "requires"], f"no earlier criterion is {min(unknown)!r}"))
    if criterion.is_metric:  # whose floor is above its target where lower is better
        own = checks.get(options["name"].replace("_", "-"))
        is_own = own is not None and own.__module__ == OWN_CHECKS
        return criterion.model_copy(update={"metric": own if is_own else None})
    for low, high in ("floor", "target"), ("ceiling", "zero_at"), ("gap", "gap_zero_at"):
        if {low, high} <= given.keys() and options[low] >= options[high]:
            problem = f"must be below `{high}`, which is {options[high]}"
            raise files.error(([*at, low], problem), ([*at, high], f"must be above `{low}`"))
    return criterion


def _options(check: Check) -> type[Table]:
    """A model of the check's signature, to validate a criterion's options with."""
    is_trial = "is_trial" in vars(check)
    try:
        parameters = list(inspect.signature(check, eval_str=True).parameters.values())
        given = notebook_arguments(check) if is_trial else [each.name for each in parameters[:1]]
        if not given or parameters[0].kind is parameters[0].KEYWORD_ONLY:
            raise ValueError
        given += [RNG, CASE] * is_trial
        fields: dict[str, Any] = {
            parameter.name: (
                Any if parameter.annotation is parameter.empty else parameter.annotation,
                ... if parameter.default is parameter.empty else parameter.default,
            )
            for parameter in parameters
            if parameter.name not in given
        }
        if is_trial and (taken := fields.keys() & {*TrialOptions.model_fields, *_COMMON}):
            raise UserError(
                f"{inspect.getfile(check)}: `{check.__name__}` cannot have an option called "
                f"`{min(taken)}`, which every trial has. Give it another name."
            )
        return create_model("Options", __base__=TrialOptions if is_trial else Table, **fields)
    except (ValueError, NameError, TypeError):
        first = "at least one of the notebook's objects" if is_trial else "`work`"
        raise UserError(
            f"{inspect.getfile(check)}: `{check.__name__}` must take {first}, then its options by "
            "name, annotated with plain types if at all."
        ) from None


def _validated[AnyTable: BaseModel](
    files: RubricFiles, at: Field, kind: type[AnyTable], given: dict[str, Any]
) -> AnyTable:
    try:
        valid = kind.model_validate(given)
    except ValidationError as error:
        known = kind.model_fields.keys() - _DERIVED | (_COMMON if at else {"extends"})
        problems = [([*at, *each["loc"]], _explain(each, known)) for each in error.errors()]
        raise files.error(*problems) from None
    for field in _booleans_as_numbers(given, valid):
        raise files.error(([*at, *field], "must be a number, not true or false"))
    return valid


def _explain(problem: ErrorDetails, known: set[str]) -> str:
    value, bound = problem["input"], problem.get("ctx", {}).get("le")
    if problem["type"] == "extra_forbidden":
        nested = len(problem["loc"]) > 1
        return "unknown field" + ("" if nested else f". {hint(str(problem['loc'][0]), known)}")
    if problem["type"] == "missing":
        return "missing"
    if bound == 1 or (problem["type"] == "float_parsing" and "%" in value):
        return f"must be a share from 0 to 1, such as 0.85 for 85%, not {value!r}"
    return problem["msg"].removeprefix("Value error, ").replace("Input should", "must")


def _booleans_as_numbers(given: dict[str, Any], valid: object) -> Iterator[list[str]]:
    """Pydantic would read `points = true` as one point."""
    for name, value in given.items():
        taken = getattr(valid, name, value)
        if isinstance(value, bool) and not isinstance(taken, bool):
            yield [name]
        elif isinstance(value, dict) and isinstance(taken, BaseModel):
            yield from ([name, *field] for field in _booleans_as_numbers(value, taken))
