"""Which file of a folder or zip is the one to grade."""

import re
from collections.abc import Callable
from pathlib import Path

from cnngrader.common.places import CHECKS_FILE, RUBRIC_FILE, STARTER
from cnngrader.submissions.cells import read_cells
from cnngrader.submissions.imports import imported_by_file
from cnngrader.submissions.names import is_code, is_module, is_notebook, stem
from cnngrader.submissions.tree import File, on_disk
from cnngrader.submissions.unreadable import HAND_IN, Unreadable, listed

_SUPPORT = re.compile(
    r"(^|/)(tests?/.*|(conftest|setup|noxfile|__init__|tests?|test_[^/]*|[^/]*_test)\.py)\Z",
    re.IGNORECASE,
)
_USUAL_NAMES = ("submission", "main")
_SEVERAL = "There are several files that could be the one to grade"
_MAX_COMPARED = 50  # Beyond this many candidates, only their names are looked at.


def is_candidate(path: str) -> bool:
    return is_notebook(path) or (is_module(path) and not _SUPPORT.search(path))


def choose_main(files: dict[str, File], prefer: str | None, starter: Path | None = None) -> str:
    # An assignment's own folder holds a starter and checks, which are not the student's work.
    handouts = [
        path.removesuffix(RUBRIC_FILE) for path in files if path.endswith(f"/{RUBRIC_FILE}")
    ]
    ours = {f"{folder}{name}" for folder in handouts for name in (STARTER, CHECKS_FILE)}
    candidates = [path for path in files if is_candidate(path) and path not in ours]
    if starter and 1 < len(candidates) <= _MAX_COMPARED:
        candidates = _without_untouched(candidates, files, starter)
    _refuse_rival_module(candidates, files)
    candidates = _narrowed(candidates, is_notebook)
    candidates = _narrowed(candidates, lambda path: not _SUPPORT.search(path))
    if not candidates:
        if len(files) == 1 and not is_code(only := next(iter(files))):
            return only  # Reading it says best what it is.
        found = f"only {listed(files)}" if files else "nothing: it is empty"
        raise Unreadable(f"There is no notebook or module to grade. It holds {found}. {HAND_IN}")
    if 1 < len(candidates) <= _MAX_COMPARED:
        candidates = _distinct_programs(candidates, files)
    if prefer:
        candidates = _narrowed(candidates, lambda path: _letters(prefer) in _letters(stem(path)))
        candidates = _narrowed(candidates, lambda path: _letters(prefer) in _letters(path))
    for usual in _USUAL_NAMES:
        # `main (1).ipynb` may well be the newer one, so it stays in the running.
        candidates = [path for path in candidates if _is_named(path, usual)] or candidates
    if len(candidates) > 1:
        raise Unreadable(
            f"{_SEVERAL}: {listed(candidates)}. Hand in only one of them, or name it `submission`."
        )
    return candidates[0]


def _distinct_programs(candidates: list[str], files: dict[str, File]) -> list[str]:
    """Without the files that another one imports, and with exact copies counted once."""
    imported = {
        name for path in candidates for name in imported_by_file(files[path]) - {stem(path)}
    }
    programs: dict[object, str] = {}
    for path in sorted(_narrowed(candidates, lambda path: stem(path) not in imported), key=len):
        try:
            content: object = tuple(cell.source for cell in read_cells(files[path]))
        except Unreadable:  # It may be the real work, cut off: never grade another in its place.
            content = path
        programs.setdefault(content, path)
    return list(programs.values())


def _without_untouched(candidates: list[str], files: dict[str, File], starter: Path) -> list[str]:
    """An untouched starter still counts where the work is in a module that it imports."""
    original, modules = on_disk(starter), {stem(path) for path in candidates if is_module(path)}
    assert isinstance(original, File)
    if (given := _own_code(original)) is None or modules & imported_by_file(original):
        return candidates
    changed = _narrowed(candidates, lambda path: _own_code(files[path]) != given)
    # Its prose may hold written answers, and a module may be a mere helper.
    dropped = (files[path] for path in candidates if path not in changed)
    if not any(map(is_notebook, changed)) and any(
        _prose(each) != _prose(original) for each in dropped
    ):
        raise Unreadable(f"{_SEVERAL}: {listed(candidates)}. Hand in only one of them.")
    return changed


def _prose(file: File) -> list[str]:
    return [cell.source.strip() for cell in read_cells(file) if cell.kind == "markdown"]


def _refuse_rival_module(candidates: list[str], files: dict[str, File]) -> None:
    """A module is a notebook's helper or export, unless it is named as the one to grade."""
    notebooks = list(filter(is_notebook, candidates))[:_MAX_COMPARED]
    rivals = [path for path in candidates if is_module(path) and stem(path).lower() == "submission"]
    if (
        rivals
        and notebooks
        and not any(
            _is_named(path, "submission") or stem(rivals[0]) in imported_by_file(files[path])
            for path in notebooks
        )
    ):
        raise Unreadable(f"{_SEVERAL}: {listed([*notebooks, *rivals])}. Hand in only one of them.")


def _own_code(file: File) -> list[str] | None:
    """Without the code that installs and calls cnngrader, which differs between handouts."""
    try:
        cells = [cell.source for cell in read_cells(file) if cell.kind == "code"]
    except Unreadable:
        return None
    code = "\n".join(cell for cell in cells if 'find_spec("cnngrader")' not in cell)
    return [line for line in code.split("\n") if line.strip() and "cnngrader.check(" not in line]


def _narrowed(paths: list[str], keep: Callable[[str], bool]) -> list[str]:
    return list(filter(keep, paths)) or paths


def _is_named(path: str, word: str) -> bool:
    return word in re.findall("[a-z]+", stem(path).lower())


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())
