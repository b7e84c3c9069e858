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
    Allowance,
    File,
    Folder,
    Node,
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
    plain_claim,
)
from cnngrader.submissions.lms import Claim, Lms, lms_claims
from cnngrader.submissions.names import digest, legible, safe_id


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


def find_submissions(paths: Sequence[Path], workspace: Path) -> list[Entry]:
    """One entry for each submission, by id. Keep `workspace` between runs: it remembers the ids."""
    workspace = workspace.resolve()
    try:
        with ExitStack() as stack:
            claims = _claims(paths, stack, workspace)
            if not claims:
                raise UserError(f"There are no submissions in {listed(map(str, paths))}.")
            _check_once_each(claims)
            workspace.mkdir(parents=True, exist_ok=True)
            ids = assign_ids(claims, workspace / "ids.json")
            entries = [
                _entry(claim, id, workspace / "unpacked" / id)
                for claim, id in zip(claims, ids, strict=True)
            ]
    except OSError as error:
        raise UserError(f"Cannot unpack into {workspace}: {error.strerror}.") from error
    return sorted(entries, key=lambda entry: entry.id.casefold())


def _claims(paths: Sequence[Path], stack: ExitStack, workspace: Path) -> list[Claim]:
    by_folder: dict[Path, list[Node]] = defaultdict(list)
    for path in {path.resolve(): path for path in paths}.values():
        path = path.resolve() if path.name in ("", "..") else path
        try:
            by_folder[path.parent.resolve()].append(on_disk(path))
        except Unreadable:
            raise UserError(f"{path} does not exist or cannot be opened.") from None
    claims: list[Claim] = []
    singles, splits = False, []
    for folder, nodes in by_folder.items():
        from_lms, others = lms_claims(nodes, folder.name)
        claims += from_lms
        for node in others:
            is_clone = len(paths) > 1 and is_repository(node)
            students = None if is_clone else _students(node, stack, workspace)
            claims += [plain_claim([node], folder.name)] if students is None else students
            singles |= students is None and is_container(node)
            if students and not is_named_as_class(node) and not any(s.lms for s in students):
                splits.append((node, [student.original_names[0] for student in students]))
    if singles and splits:  # Among students' folders, this may be one more, with a spare notebook.
        raise ambiguous(*splits[0])
    return claims


def _students(node: Node, stack: ExitStack, workspace: Path) -> list[Claim] | None:
    try:
        return Layout(node, stack, workspace).students() if is_container(node) else None
    except Unreadable as error:
        if is_named_as_class(node):
            raise UserError(str(error)) from None
        return None


def _check_once_each(claims: list[Claim]) -> None:
    seen: dict[str, Claim] = {}
    for claim in claims:
        if claim.lms and (first := seen.setdefault(claim.id, claim)) is not claim:
            both = " and ".join(
                quoted(f"{c.found_in}/{c.original_names[0]}") for c in (first, claim)
            )
            raise UserError(f"{both} are by the same student. Give only the newest download.")


def _entry(claim: Claim, id: str, target: Path) -> Entry:
    path, problem = target, claim.problem
    if target.exists():
        shutil.rmtree(target)
    if not problem:
        try:
            path = _placed(claim.parts, target)
        except Unreadable as error:
            problem = str(error)
            shutil.rmtree(target, ignore_errors=True)
    name = legible(claim.name)
    return Entry(id, name, path, claim.late, claim.lms, claim.lms_id, claim.original_names, problem)


def _placed(parts: dict[str, Node], target: Path) -> Path:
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
    for path, file in Allowance().files_in(contents).items():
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


class _Register(BaseModel):
    """Who was given which id, so that a namesake who arrives later cannot take or change it."""

    format: Literal[1] = 1
    ids: dict[str, str] = {}


def assign_ids(claims: list[Claim], register_path: Path) -> list[str]:
    register = _load(register_path)
    keys = _keys(claims)
    given: dict[str, str] = {}
    # Each round offers every claim one id. Where two want the same one, neither gets it.
    offers = [
        [
            claim.id if claim.lms else register.ids.get(key),
            claim.id,
            safe_id(f"{claim.found_in}-{claim.id}"),
            safe_id(f"{claim.id[:24]}-{digest(claim.original_names[0])}"),
            safe_id(f"{claim.id[:24]}-{key[:12]}"),
        ]
        for key, claim in zip(keys, claims, strict=True)
    ]
    for round_ in zip(*offers, strict=True):
        wishes = {key: id for key, id in zip(keys, round_, strict=True) if id and key not in given}
        uses = Counter(id.casefold() for id in [*given.values(), *wishes.values()])
        given |= {key: safe_id(id) for key, id in wishes.items() if uses[id.casefold()] == 1}
    register.ids |= given
    write_atomically(register_path, register.model_dump_json())
    return [given.get(key, key) for key in keys]


def _keys(claims: list[Claim]) -> list[str]:
    """A folder and a name tell claims apart, and survive a move. Failing that, the path does."""
    names = [f"{claim.found_in}/{claim.original_names[0]}" for claim in claims]
    uses = Counter(names)
    for index, claim in enumerate(claims):
        if uses[names[index]] > 1:
            paths = [node.path.resolve() for node in claim.parts.values() if node.path]
            names[index] += f"/{paths[0] if paths else index}"
    return [digest(name, 32) for name in names]


def _load(path: Path) -> _Register:
    try:
        return _Register.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return _Register()
    except ValidationError:
        raise UserError(f"{path} is damaged or from a newer cnngrader. Delete it.") from None
