"""Whose files are whose in a Canvas or Moodle download, going by their names."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Literal, NamedTuple

from cnngrader.submissions.files import HAND_IN, File, Node
from cnngrader.submissions.names import (
    SAVED_MODELS,
    digest,
    is_code,
    is_module,
    is_notebook,
    is_zip,
    safe_id,
)

Lms = Literal["canvas", "moodle"]

# From Canvas' lib/content_zipper.rb. A name may end in a short number, as the group `team_1`.
_CANVAS = re.compile(
    r"(?:(?P<name>[^A-Z\s.]*?(?:_\d\d?(?=_\d{3,}_\d{3,}_))?)_)??(?P<late>LATE_|late_)?"
    r"(?P<user>(?<=_)\d+|anon_[A-Za-z0-9]+)_"
    r"(?:(?P<attachment>\d+)_(?P<file>.+)|(?P<typed>text|link)\.html)",
    re.DOTALL,
)
# From Attachment.make_unique_filename, which renames a file that the student has uploaded before.
_REUPLOAD = re.compile(r"-([1-9]\d?|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})(?=(\.\w+)+\Z)")
# From Moodle's mod/assign/classes/downloader.php. Before 4.1, a folder's name ends in `_`.
_MOODLE = re.compile(
    r"(?P<name>.+?)(?:_(?P<user>\d+))?_assignsubmission_(?P<plugin>[a-z0-9]+)(?:_(?P<file>.*))?",
    re.DOTALL,
)


@dataclass(frozen=True)
class StudentFiles:
    """One student's part of a download, before it is unpacked."""

    id: str  # the one it gets if no other submission wants it
    name: str
    found_in: str  # the name of the folder or zip that holds it
    original_names: tuple[str, ...]
    parts: dict[str, Node]  # by the name that the student gave each
    late: bool = False
    lms: Lms | None = None
    lms_id: str | None = None
    problem: str | None = None


class _Item(NamedTuple):
    fields: re.Match[str]
    node: Node


def split_by_lms_names(nodes: list[Node], found_in: str) -> tuple[list[StudentFiles], list[Node]]:
    """The submissions whose names are an LMS's, and the nodes that are left."""
    moodle = _matching(_MOODLE, nodes)
    files: list[Node] = [node for node in nodes if isinstance(node, File)]
    canvas = [] if moodle else _matching(_CANVAS, files)
    if not _really_canvas(canvas, len(nodes)):
        canvas = []
    students = [_moodle_student(items, found_in) for items in _by_student(moodle)]
    students += [_canvas_student(items, found_in) for items in _by_student(canvas)]
    taken = {item.node.name for item in moodle + canvas}
    return students, [node for node in nodes if node.name not in taken]


def canvas_return_name(original: str) -> str | None:
    """The name under which Canvas takes a file back as a comment on that upload."""
    fields = _CANVAS.fullmatch(original)
    if not (fields and fields["file"]):
        return None
    # Canvas takes the first two numbers for the user and the upload, even in the group `team_1`.
    name = re.sub(r"(?<![^_])(?=\d+(_|\Z))", "n", fields["name"] or "")
    return name + original.removeprefix(fields["name"] or "")


def moodle_return_folder(original: str) -> str | None:
    """The folder from which Moodle takes feedback files for that download's owner."""
    fields = _MOODLE.fullmatch(original)
    return fields and f"{original[: fields.start('plugin')]}file_"


def _matching(pattern: re.Pattern[str], nodes: list[Node]) -> list[_Item]:
    return [_Item(found, node) for node in nodes if (found := pattern.fullmatch(node.name))]


def _by_student(items: list[_Item]) -> list[list[_Item]]:
    students = defaultdict(list)
    for item in sorted(items, key=lambda item: (not is_notebook(item.node.name), item.node.name)):
        students[item.fields["name"], item.fields["user"]].append(item)
    return list(students.values())


def _really_canvas(items: list[_Item], among: int) -> bool:
    """`model_32_64_best.keras` and `hw_2027_01_ada.ipynb` fit the pattern by chance."""
    is_certain = any(
        (len(fields["user"]) >= 3 and len(fields["attachment"] or "") >= 5)
        or fields["late"] == "LATE_"
        for fields, node in items
        if is_code(node.name) or is_zip(node.name)
    )
    uploads = {fields.group("user", "attachment", "typed") for fields, _ in items}
    others = among - len(items)
    has_work = not others or any(is_code(node.name) or is_zip(node.name) for _, node in items)
    return len(uploads) == len(items) and (is_certain or (has_work and len(items) > others))


def _canvas_student(items: list[_Item], found_in: str) -> StudentFiles:
    name, user, typed = items[0].fields.group("name", "user", "typed")
    uploads = [item for item in items if item.fields["file"]]
    return StudentFiles(
        # Anonymous ids can differ by case alone.
        id=safe_id(f"canvas-{user}" if user.isdigit() else f"canvas-{user}-{digest(user)}"),
        name=name or user,
        found_in=found_in,
        original_names=tuple(item.node.name for item in items),
        parts=_restored(uploads),
        late=any(item.fields["late"] for item in items),
        lms="canvas",
        lms_id=user,
        problem=None if uploads else _no_file("a link" if typed == "link" else "text"),
    )


def _restored(uploads: list[_Item]) -> dict[str, Node]:
    """The files under the names that the student's code knows them by."""
    uses = Counter(_REUPLOAD.sub("", fields["file"]) for fields, _ in uploads)
    parts: dict[str, Node] = {}
    for fields, node in uploads:
        name = fields["file"]
        original = _REUPLOAD.sub("", name)
        if name in parts or name in (".", ".."):
            parts[node.name] = node
        elif uses[original] > 1 or is_notebook(name) or is_zip(name):
            parts[name] = node
        elif is_module(name) or name.endswith(SAVED_MODELS):
            parts[original] = node
        else:  # `cat-1.jpg` may always have been called so.
            parts[name] = parts[original] = node
    return parts


def _moodle_student(items: list[_Item], found_in: str) -> StudentFiles:
    name, user = items[0].fields.group("name", "user")
    items = sorted(items, key=lambda item: item.fields["plugin"] != "file")
    parts = {
        fields["file"] if (fields["file"] or "").strip(".") else node.name: node
        for fields, node in items
        if fields["plugin"] == "file"
    }
    return StudentFiles(
        id=safe_id(f"moodle-{user or name}"),  # The default group has no number.
        name=name,
        found_in=found_in,
        original_names=tuple(item.node.name for item in items),
        parts=parts,
        lms="moodle",
        lms_id=user,
        problem=None if parts else _no_file("text"),
    )


def _no_file(instead: str) -> str:
    return f"Only {instead} was handed in, with no file. {HAND_IN}"
