"""Finds an assignment and reads it. A mistake is refused here, naming the file and the field."""

import inspect
import runpy
import tomllib
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError, create_model

from cnngrader.assignment.schema import Assignment, Criterion, Table
from cnngrader.checks.catalogue import built_in_checks
from cnngrader.checks.registry import Check
from cnngrader.errors import UserError

FILE_NAME = "assignment.toml"
_PACKAGE = Path(__file__).resolve().parents[1]
# Inside the package in a wheel, beside it in a checkout.
SHIPPED = next(path for at in (_PACKAGE, _PACKAGE.parent) if (path := at / "assignments").is_dir())


def shipped_names() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED.glob(f"*/{FILE_NAME}"))


def shipped_table(name: str) -> dict[str, Any]:
    """A shipped assignment's fields, without the cost of validating them."""
    return _read(SHIPPED / name, extended_by=[])[1]


def load_assignment(name_or_folder: str | Path) -> Assignment:
    folders, table = _read(_locate(str(name_or_folder), Path.cwd()), extended_by=[])
    file = folders[0] / FILE_NAME
    rows = table.get("criteria", {})
    if not isinstance(rows, dict) or not all(isinstance(row, dict) for row in rows.values()):
        raise UserError(f"{file}: criteria: write each one as a table, like [criteria.accuracy].")
    checks = built_in_checks() | _own_checks(folders)
    criteria: list[Criterion] = []
    for id, row in rows.items():
        if not row.pop("remove", False):
            criteria.append(_criterion(file, id, row, checks, [earlier.id for earlier in criteria]))
    try:
        return Assignment.model_validate(
            {"name": folders[0].name, **table, "folders": folders, "criteria": criteria}
        )
    except ValidationError as error:
        raise _refusal(file, [], error) from None


def _locate(name: str, base: Path) -> Path:
    # A shipped name wins, so that a folder in a student's repository cannot stand in for it.
    if name in shipped_names():
        return SHIPPED / name
    path = base / name
    folder = path.parent if path.name == FILE_NAME else path
    if (folder / FILE_NAME).is_file():
        return folder.resolve()
    if folder.is_dir():
        raise UserError(f"The folder {name} has no {FILE_NAME}.")
    raise UserError(f"There is no assignment called {name!r}. {_hint(name, shipped_names())}")


def _read(folder: Path, extended_by: list[Path]) -> tuple[list[Path], dict[str, Any]]:
    file = folder / FILE_NAME
    if folder in extended_by:
        raise UserError(f"{file}: extends: the assignment ends up extending itself.")
    try:
        table = tomllib.loads(file.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UserError(f"{file}: {error}") from None
    if "extends" not in table:
        return [folder], table
    try:
        parent = _locate(str(table.pop("extends")), folder)
    except UserError as error:
        raise UserError(f"{file}: extends: {error}") from None
    folders, inherited = _read(parent, [*extended_by, folder])
    inherited.pop("name", None)
    return [folder, *folders], _merge(inherited, table)


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if nested else value
    return merged


def _own_checks(folders: list[Path]) -> dict[str, Check]:
    checks: dict[str, Check] = {}
    for file in (folder / "checks.py" for folder in reversed(folders)):
        if file.is_file():
            try:
                namespace = runpy.run_path(str(file), run_name="checks")
            except Exception as error:
                raise UserError(f"{file}: {type(error).__name__}: {error}") from None
            for name, value in namespace.items():
                if inspect.isfunction(value) and value.__module__ == "checks":
                    checks[name.replace("_", "-")] = value
    return checks


def _criterion(
    file: Path, id: str, row: dict[str, Any], checks: dict[str, Check], earlier: list[str]
) -> Criterion:
    name = str(row.get("check", "")).replace("_", "-")
    if name not in checks:
        problem = f"there is no check called {name!r}" if name else "missing"
        raise UserError(f"{file}: criteria.{id}.check: {problem}. {_hint(name, checks)}")
    common = Criterion.model_fields.keys() - {"id", "options"}
    try:
        options = _options(checks[name], {key: row[key] for key in row.keys() - common})
        criterion = Criterion.model_validate(
            {key: row[key] for key in row.keys() & common}
            | {"id": id, "check": checks[name], "options": options}
        )
    except ValidationError as error:
        raise _refusal(file, ["criteria", id], error) from None
    if unknown := set(criterion.requires) - set(earlier):
        raise UserError(
            f"{file}: criteria.{id}.requires: no earlier criterion is {min(unknown)!r}."
        )
    if options.get("floor", 0) >= options.get("target", 1) and "floor" in options:
        raise UserError(f"{file}: criteria.{id}.floor: must be below the target.")
    return criterion


def _options(check: Check, given: dict[str, Any]) -> dict[str, Any]:
    """Hold a row to its check's signature."""
    _, *parameters = inspect.signature(check, eval_str=True).parameters.values()
    fields: dict[str, Any] = {
        parameter.name: (
            Any if parameter.annotation is parameter.empty else parameter.annotation,
            ... if parameter.default is parameter.empty else parameter.default,
        )
        for parameter in parameters
    }
    return dict(create_model("Options", __base__=Table, **fields).model_validate(given))


def _refusal(file: Path, prefix: list[str], error: ValidationError) -> UserError:
    problems = [
        ".".join(map(str, [*prefix, *problem["loc"]]))
        + ": "
        + ("unknown field" if problem["type"] == "extra_forbidden" else problem["msg"])
        for problem in error.errors()
    ]
    return UserError(f"{file}: {'; '.join(problems)}.")


def _hint(name: str, known: Iterable[str]) -> str:
    close = get_close_matches(name, list(known), n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(sorted(known))}."
