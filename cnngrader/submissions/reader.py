"""Read one submission: a notebook, a module, or a folder or zip that holds one."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from cnngrader.records.evidence import Cell
from cnngrader.submissions import limits
from cnngrader.submissions.archive import open_zip
from cnngrader.submissions.cells import read_cells
from cnngrader.submissions.imports import imported_by, neighbours_of
from cnngrader.submissions.main_file import choose_main, is_candidate
from cnngrader.submissions.names import is_notebook, is_zip, legible, stem, submission_id
from cnngrader.submissions.tree import Allowance, File, Folder, on_disk
from cnngrader.submissions.unreadable import HAND_IN, Unreadable, quoted


@dataclass(frozen=True)
class Submission:
    id: str
    file_name: str
    cells: list[Cell]
    files: dict[str, bytes]  # helper modules and data, by POSIX path from the notebook's folder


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
            files = _contents(node, stack)
            main_path = choose_main(files, prefer, starter)
            main = files[main_path]
            cells = read_cells(main)
            helpers = _beside(main_path, files, cells)
        else:
            main, cells, helpers = node, read_cells(node), {}
            if neighbours and isinstance(folder := on_disk(path.parent), Folder):
                helpers = neighbours_of(main, cells, folder)
        contents = {name: file.read() for name, file in helpers.items()}
    return Submission(id or submission_id(path), legible(main.name), cells, contents)


def _contents(node: File | Folder, stack: ExitStack) -> dict[str, File]:
    """All its files. Until a notebook turns up, zips are opened like folders, but for data."""
    allowance = Allowance()
    files = allowance.files_in(node if isinstance(node, Folder) else open_zip(node, stack))
    unopened = list(filter(is_zip, files))
    for _ in range(limits.MAX_ZIP_DEPTH):
        if any(map(is_notebook, files)):
            return files
        paths, unopened = unopened, []
        for path in paths:
            inside = allowance.files_in(open_zip(files[path], stack), f"{path}/")
            is_data = any(map(is_candidate, files)) and not any(map(is_candidate, inside))
            if not is_data:
                del files[path]
                files |= inside
                unopened += filter(is_zip, inside)
    if unopened and not any(map(is_candidate, files)):
        raise Unreadable(f"Zips are nested more than {limits.MAX_ZIP_DEPTH} deep. {HAND_IN}")
    return files


def _beside(main_path: str, files: dict[str, File], cells: list[Cell]) -> dict[str, File]:
    main_name = main_path.rpartition("/")[2]
    folder, name = main_path.removesuffix(main_name), stem(main_name)
    # Exports change with the prose and outputs, and would make unchanged code look changed.
    left_out = {main_name, f"{name}.html", f"{name}.pdf"}
    if name not in imported_by(cells):
        left_out.add(f"{name}.py")
    inside = {path.removeprefix(folder): files[path] for path in files if path.startswith(folder)}
    return {path: file for path, file in inside.items() if path not in left_out}
