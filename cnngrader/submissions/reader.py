"""Reads one submission: chooses the file to grade, and gathers the files that it needs."""

import re
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from cnngrader.common.places import CHECKS_FILE, RUBRIC_FILE, STARTER
from cnngrader.records.evidence import Cell
from cnngrader.submissions.cells import read_cells
from cnngrader.submissions.files import (
    HAND_IN,
    MAX_ZIP_DEPTH,
    File,
    Folder,
    Node,
    SizeBudget,
    Unreadable,
    listed,
    on_disk,
    open_zip,
    quoted,
    walk,
)
from cnngrader.submissions.names import (
    SAVED_AS,
    is_code,
    is_module,
    is_notebook,
    is_zip,
    legible,
    stem,
    submission_id,
)
from cnngrader.submissions.script import logical_lines

_SUPPORT = re.compile(
    r"(^|/)(tests?/.*|(conftest|setup|noxfile|__init__|tests?|test_[^/]*|[^/]*_test)\.py)\Z",
    re.IGNORECASE,
)
_USUAL_NAMES = ("submission", "main")
_SEVERAL = "There are several files that could be the one to grade"
_MAX_COMPARED = 50  # Beyond this many candidates, only their names are looked at.

_IMPORT = re.compile(r"\s*(?:from\s+(\S+)\s+)?import\b(.*)")
_RUN = re.compile(r"""\s*(?:%run|!\s*python3?)\s+(?:-\w\s+)*["']?([^\s"']+)""")


@dataclass(frozen=True)
class Submission:
    id: str
    file_name: str
    cells: list[Cell]
    files: dict[str, bytes]  # helper modules and data, by POSIX path from the notebook's folder
    original: bytes = field(default=b"", compare=False, repr=False)  # with its pasted pictures


def read_submission(
    path: Path,
    *,
    id: str | None = None,
    neighbours: bool = False,
    prefer: str | None = None,
    starter: Path | None = None,
) -> Submission:
    """Read `path`, or raise `Unreadable`.

    `neighbours` gives a plain file the modules beside it that it imports, and its saved model.
    `prefer`, the assignment's name, helps to choose among several notebooks, of which an
    untouched copy of `starter` comes last.
    """
    node = on_disk(path)
    if isinstance(node, File) and not node.regular:
        raise Unreadable(f"{quoted(node.name)} is not an ordinary file. {HAND_IN}")
    with ExitStack() as stack:
        if isinstance(node, Folder) or is_zip(node.name):
            files = contents_of(node, stack)
            main_path = choose_main(files, prefer, starter)
            main = files[main_path]
            cells = read_cells(main)
            helpers = files_beside(main_path, files, cells)
        else:
            main, cells, helpers = node, read_cells(node), {}
            if neighbours and isinstance(folder := on_disk(path.parent), Folder):
                helpers = neighbours_of(main, cells, folder)
        contents = {name: file.read() for name, file in helpers.items()}
        return Submission(
            id or submission_id(path), legible(main.name), cells, contents, main.read()
        )


def contents_of(node: File | Folder, stack: ExitStack) -> dict[str, File]:
    """All its files. Until a notebook is found, inner zips are opened too, unless they are data."""
    budget = SizeBudget()
    files = budget.files_in(node if isinstance(node, Folder) else open_zip(node, stack))
    unopened = list(filter(is_zip, files))
    for _ in range(MAX_ZIP_DEPTH):
        if any(map(is_notebook, files)):
            return files
        paths, unopened = unopened, []
        for path in paths:
            inside = budget.files_in(open_zip(files[path], stack), f"{path}/")
            is_data = any(map(is_candidate, files)) and not any(map(is_candidate, inside))
            if not is_data:
                del files[path]
                files |= inside
                unopened += filter(is_zip, inside)
    if unopened and not any(map(is_candidate, files)):
        raise Unreadable(f"Zips are nested more than {MAX_ZIP_DEPTH} deep. {HAND_IN}")
    return files


def files_beside(main_path: str, files: dict[str, File], cells: list[Cell]) -> dict[str, File]:
    main_name = main_path.rpartition("/")[2]
    folder, name = main_path.removesuffix(main_name), stem(main_name)
    # Exports change with the prose and outputs, and would make unchanged code look changed.
    left_out = {main_name, f"{name}.html", f"{name}.pdf"}
    if name not in imported_by(cells):
        left_out.add(f"{name}.py")
    inside = {path.removeprefix(folder): files[path] for path in files if path.startswith(folder)}
    return {path: file for path, file in inside.items() if path not in left_out}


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
    candidates = _preferring(candidates, is_notebook)
    candidates = _preferring(candidates, lambda path: not _SUPPORT.search(path))
    if not candidates:
        if len(files) == 1 and not is_code(only := next(iter(files))):
            return only  # reading it gives the most helpful error
        found = f"only {listed(files)}" if files else "nothing: it is empty"
        raise Unreadable(f"There is no notebook or module to grade. It holds {found}. {HAND_IN}")
    if 1 < len(candidates) <= _MAX_COMPARED:
        candidates = _distinct_programs(candidates, files)
    if prefer:
        candidates = _preferring(candidates, lambda path: _letters(prefer) in _letters(stem(path)))
        candidates = _preferring(candidates, lambda path: _letters(prefer) in _letters(path))
    for usual in _USUAL_NAMES:
        # By word, not by whole name: `main (1).ipynb` may well be newer than `main.ipynb`.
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
    for path in sorted(_preferring(candidates, lambda path: stem(path) not in imported), key=len):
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
    changed = _preferring(candidates, lambda path: _own_code(files[path]) != given)
    # A starter whose prose changed may hold written answers, and the module may be only a helper.
    dropped = (files[path] for path in candidates if path not in changed)
    if not any(map(is_notebook, changed)) and any(
        _prose(each) != _prose(original) for each in dropped
    ):
        raise Unreadable(f"{_SEVERAL}: {listed(candidates)}. Hand in only one of them.")
    return changed


def _prose(file: File) -> list[str]:
    return [cell.source.strip() for cell in read_cells(file) if cell.kind == "markdown"]


def _refuse_rival_module(candidates: list[str], files: dict[str, File]) -> None:
    """Notebooks win over modules, so refuse where that would pass over a `submission.py`."""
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


def _preferring(paths: list[str], keep: Callable[[str], bool]) -> list[str]:
    """Those that `keep` accepts, or all if it accepts none."""
    return list(filter(keep, paths)) or paths


def _is_named(path: str, word: str) -> bool:
    return word in re.findall("[a-z]+", stem(path).lower())


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def imported_by(cells: Iterable[Cell]) -> set[str]:
    """Every part of every dotted name that is imported, and the stem of each script that is run."""
    names = set()
    for text, outline in (
        line for cell in cells if cell.kind == "code" for line in logical_lines(cell.source)
    ):
        if run := _RUN.match(text):
            names.add(stem(run[1]))
        for statement in re.split("[;:]", outline):
            if found := _IMPORT.match(statement):
                without_aliases = re.sub(r"\bas\s+\w+", "", found[2])
                names.update(re.findall(r"\w+", f"{found[1] or ''} {without_aliases}"))
    return names


def imported_by_file(file: File) -> set[str]:
    try:
        return imported_by(read_cells(file))
    except Unreadable:  # An empty or broken helper matters only if it is run.
        return set()


def neighbours_of(main: File, cells: list[Cell], folder: Folder) -> dict[str, File]:
    """What `main` needs from a folder that may hold other people's work too."""
    siblings = {node.name: node for node in folder.children() if node.name != main.name}
    found = _saved_model(main, siblings)
    wanted, seen = imported_by(cells), set()
    while wanted:
        seen.add(name := wanted.pop())
        for path, file in _importable(name, siblings).items():
            found[path] = file
            if is_module(path):
                wanted |= imported_by_file(file) - seen
    budget = SizeBudget()
    return {path: budget.add(file) for path, file in sorted(found.items()) if file.regular}


def _importable(name: str, siblings: dict[str, Node]) -> dict[str, File]:
    if isinstance(module := siblings.get(f"{name}.py"), File) and module.regular:
        return {module.name: module}
    if not isinstance(package := siblings.get(name), Folder):
        return {}
    files = dict(walk(package, f"{name}/"))
    # Without `__init__.py` it may be a folder of data that only shares a library's name.
    with_data = f"{name}/__init__.py" in files
    return {
        path: file
        for path, file in files.items()
        if is_module(path) or (with_data and not is_notebook(path))
    }


def _saved_model(main: File, siblings: dict[str, Node]) -> dict[str, File]:
    found = (_saved_as(suffixes, main, siblings) for suffixes in SAVED_AS.values())
    return {name: file for models in found for name, file in models.items()}


def _saved_as(suffixes: tuple[str, ...], main: File, siblings: dict[str, Node]) -> dict[str, File]:
    models = {
        name: node
        for name, node in siblings.items()
        if isinstance(node, File) and name.lower().endswith(suffixes)
    }
    own = {name: file for name, file in models.items() if stem(name) == stem(main.name)}
    return own or (models if len(models) == 1 else {})
