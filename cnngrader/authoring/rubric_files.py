"""Finds and merges an assignment's TOML files, remembering which file set each field."""

import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import reduce
from pathlib import Path
from typing import Any

from cnngrader.common.errors import UserError
from cnngrader.common.places import RUBRIC_FILE, SHIPPED

Field = Sequence[str | int]  # such as ["criteria", "accuracy", "target"]


@dataclass(frozen=True)
class RubricFiles:
    by_folder: dict[Path, dict[str, Any]]  # its own, then those of the assignments it extends

    @property
    def merged(self) -> dict[str, Any]:
        (folder, own), *_ = self.by_folder.items()
        table = reduce(_merge, reversed(self.by_folder.values()), dict[str, Any]())
        return table | {"name": own.get("name", folder.name)}

    def error(self, *problems: tuple[Field, str]) -> UserError:
        """Reports each problem under the nearest file that sets its field, or most of its path."""
        by_file: dict[Path, list[str]] = {}
        for field, problem in problems:
            folder = max(self.by_folder, key=lambda at: _depth(self.by_folder[at], field))
            text = f"{'.'.join(map(str, field))}: {problem}"
            by_file.setdefault(folder / RUBRIC_FILE, []).append(
                text if text.endswith((".", "?")) else f"{text}."
            )
        return UserError(" ".join(f"{file}: {' '.join(texts)}" for file, texts in by_file.items()))


def shipped_names() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED.glob(f"*/{RUBRIC_FILE}"))


def read_rubric_files(name_or_folder: str | Path) -> RubricFiles:
    folder, tables = _locate(str(name_or_folder), Path.cwd()), {}
    while True:
        file = folder / RUBRIC_FILE
        table = tables[folder] = _parse(file)
        if "extends" not in table:
            return RubricFiles(tables)
        try:
            folder = _locate(str(table.pop("extends")), folder)
        except UserError as error:
            raise UserError(f"{file}: extends: {error}") from None
        if folder in tables:
            raise UserError(f"{file}: extends: the assignment ends up extending itself.")


def hint(name: str, known: Iterable[str]) -> str:
    close = get_close_matches(name, names := sorted(known), n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(names)}."


def _locate(name: str, base: Path) -> Path:
    # A shipped name wins, so that a folder in a student's repository cannot stand in for it.
    if name in shipped_names():
        return SHIPPED / name
    path = base / name
    folder = path.parent if path.name == RUBRIC_FILE else path
    if (folder / RUBRIC_FILE).is_file():
        return folder.resolve()
    if folder.is_dir():
        near = [file.name for file in folder.glob(f"{RUBRIC_FILE}.*")]  # as Notepad names it
        raise UserError(
            f"The folder {name} has no {RUBRIC_FILE}." + (f" Rename {near[0]}." if near else "")
        )
    raise UserError(
        f"There is no assignment called {name!r}, and no such folder. {hint(name, shipped_names())}"
    )


def _parse(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise UserError(f"{file} is not UTF-8 text. Save it again, as UTF-8.") from None
    except (OSError, ValueError) as error:
        raise UserError(
            f"{file}: {error}. In TOML, text goes in straight quotes, paths use `/`, numbers are "
            "written like 0.85, and each field comes once."
        ) from None


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if nested else value
    return merged


def _depth(table: object, field: Field) -> int:
    if field and isinstance(table, dict) and field[0] in table:
        return 1 + _depth(table[field[0]], field[1:])
    return 0
