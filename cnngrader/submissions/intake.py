"""Finds a class's submissions, gives each a lasting id, and unpacks those that need it."""

import errno
import shutil
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from cnngrader.common.errors import UserError
from cnngrader.common.files import write_atomically
from cnngrader.submissions.files import (
    HAND_IN,
    File,
    Folder,
    Node,
    SizeBudget,
    Unreadable,
    listed,
    on_disk,
    quoted,
    walk,
)
from cnngrader.submissions.layout import (
    Layout,
    ambiguous,
    is_container,
    is_named_as_class,
    is_repository,
    one_student,
)
from cnngrader.submissions.lms import Lms, StudentFiles, split_by_lms_names
from cnngrader.submissions.names import digest, is_code, legible, safe_id


@dataclass(frozen=True)
class Entry:
    id: str
    name: str  # for people
    path: Path  # what `read_submission` takes
    late: bool = False
    lms: Lms | None = None
    lms_id: str | None = None
    original_names: tuple[str, ...] = ()  # as in the download, the main one first
    problem: str | None = None  # why there is nothing to read


def find_submissions(
    paths: Sequence[Path], workspace: Path, *, several: bool = False
) -> list[Entry]:
    """One entry for each submission, by id. Keep `workspace` between runs: it remembers the ids.

    With `several`, each student has more than one notebook.
    """
    workspace = workspace.resolve()
    try:
        with ExitStack() as stack:
            students = _find(paths, stack, workspace, several)
            if not students:
                raise UserError(f"There are no submissions in {listed(map(str, paths))}.")
            _check_once_each(students)
            if several:
                _refuse_loose_notebooks(students)
            workspace.mkdir(parents=True, exist_ok=True)
            ids = assign_ids(students, workspace / "ids.json")
            entries = [
                _entry(student, id, workspace / "unpacked" / id)
                for student, id in zip(students, ids, strict=True)
            ]
    except OSError as error:
        raise UserError(f"Cannot unpack into {workspace}: {error.strerror}.") from error
    return sorted(entries, key=lambda entry: entry.id.casefold())


def _find(
    paths: Sequence[Path], stack: ExitStack, workspace: Path, several: bool
) -> list[StudentFiles]:
    by_folder: dict[Path, list[Node]] = defaultdict(list)
    for path in {path.resolve(): path for path in paths}.values():
        path = path.resolve() if path.name in ("", "..") else path
        try:
            by_folder[path.parent.resolve()].append(on_disk(path))
        except Unreadable:
            raise UserError(f"{path} does not exist or cannot be opened.") from None
    found: list[StudentFiles] = []
    has_single, classes = False, []
    for folder, nodes in by_folder.items():
        from_lms, others = split_by_lms_names(nodes, folder.name)
        found += from_lms
        for node in others:
            is_clone = len(paths) > 1 and is_repository(node)
            students = None if is_clone else _students(node, stack, workspace, several)
            found += [one_student([node], folder.name)] if students is None else students
            has_single |= students is None and is_container(node)
            if students and not is_named_as_class(node) and not any(s.lms for s in students):
                classes.append((node, [student.original_names[0] for student in students]))
    # Beside students' folders, what looks like a class may be a student with a spare notebook.
    if has_single and classes:
        raise ambiguous(*classes[0])
    return found


def _students(
    node: Node, stack: ExitStack, workspace: Path, several: bool
) -> list[StudentFiles] | None:
    try:
        return Layout(node, stack, workspace, several).students() if is_container(node) else None
    except Unreadable as error:
        if is_named_as_class(node):
            raise UserError(str(error)) from None
        return None


def _refuse_loose_notebooks(students: list[StudentFiles]) -> None:
    """Each would pass for a student who had handed in only that one."""
    for student in students:
        if not student.lms and is_code(name := student.original_names[0]):
            raise UserError(
                f"Cannot tell whose {quoted(name)} is. This assignment has several notebooks, so "
                "put each student's in a folder or zip of their own."
            )


def _check_once_each(students: list[StudentFiles]) -> None:
    seen: dict[str, StudentFiles] = {}
    for student in students:
        if student.lms and (first := seen.setdefault(student.id, student)) is not student:
            both = " and ".join(
                quoted(f"{one.found_in}/{one.original_names[0]}") for one in (first, student)
            )
            raise UserError(f"{both} are by the same student. Give only the newest download.")


def _entry(student: StudentFiles, id: str, target: Path) -> Entry:
    path, problem = target, student.problem
    if target.exists():
        shutil.rmtree(target)
    if not problem:
        try:
            path = _readable_path(student.parts, target)
        except Unreadable as error:
            problem = str(error)
            shutil.rmtree(target, ignore_errors=True)
    name = legible(student.name)
    return Entry(
        id, name, path, student.late, student.lms, student.lms_id, student.original_names, problem
    )


def _readable_path(parts: dict[str, Node], target: Path) -> Path:
    """Where the work can be read: where it is if possible, or else unpacked into `target`."""
    name, first = next(iter(parts.items()))
    alone = len(parts) == 1
    if alone and isinstance(first, File) and not first.regular:
        raise Unreadable(f"{quoted(name)} is a link or special file. {HAND_IN}")
    contents = first if alone and isinstance(first, Folder) else _gathered(parts)
    if next(walk(contents), None) is None:
        raise Unreadable(f"There are no files in it. {HAND_IN}")
    if alone and first.path and (isinstance(first, Folder) or name == first.name):
        return first.path
    for path, file in SizeBudget().files_in(contents).items():
        try:
            file.copy_to(target / path)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS):
                raise
            raise Unreadable(
                f"{quoted(path)} cannot be unpacked. Give it a plainer name."
            ) from None
    return target / name if alone and isinstance(first, File) else target


def _gathered(parts: dict[str, Node]) -> Folder:
    return Folder("", lambda: [replace(node, name=name) for name, node in parts.items()])


class _KnownIds(BaseModel):
    """Who was given which id, so that a namesake who arrives later cannot take or change it."""

    format: Literal[1] = 1
    ids: dict[str, str] = {}


def assign_ids(students: list[StudentFiles], path: Path) -> list[str]:
    """Ids that are never shared, and stay the same from one grading to the next."""
    known = _load(path)
    keys = _keys(students)
    given: dict[str, str] = {}
    # Each student tries these ids in turn. Where two want the same one, neither gets it.
    choices = [
        [
            student.id if student.lms else known.ids.get(key),
            student.id,
            safe_id(f"{student.found_in}-{student.id}"),
            safe_id(f"{student.id[:24]}-{digest(student.original_names[0])}"),
            safe_id(f"{student.id[:24]}-{key[:12]}"),
        ]
        for key, student in zip(keys, students, strict=True)
    ]
    for round_ in zip(*choices, strict=True):
        wanted = {key: id for key, id in zip(keys, round_, strict=True) if id and key not in given}
        uses = Counter(id.casefold() for id in [*given.values(), *wanted.values()])
        given |= {key: safe_id(id) for key, id in wanted.items() if uses[id.casefold()] == 1}
    known.ids |= given
    write_atomically(path, known.model_dump_json())
    return [given.get(key, key) for key in keys]


def _keys(students: list[StudentFiles]) -> list[str]:
    """A key for each: its folder's and its own name, which survive a move, or else its path."""
    names = [f"{student.found_in}/{student.original_names[0]}" for student in students]
    uses = Counter(names)
    for index, student in enumerate(students):
        if uses[names[index]] > 1:
            paths = [node.path.resolve() for node in student.parts.values() if node.path]
            names[index] += f"/{paths[0] if paths else index}"
    return [digest(name, 32) for name in names]


def _load(path: Path) -> _KnownIds:
    try:
        return _KnownIds.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return _KnownIds()
    except ValidationError:
        raise UserError(f"{path} is damaged or from a newer cnngrader. Delete it.") from None
