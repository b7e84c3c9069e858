"""Whether a folder or zip holds one student's work or a class's."""

import re
from collections import Counter
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from cnngrader.common.errors import UserError
from cnngrader.submissions.files import (
    File,
    Folder,
    Node,
    Unreadable,
    listed,
    open_zip,
    quoted,
    walk,
)
from cnngrader.submissions.lms import StudentFiles, split_by_lms_names
from cnngrader.submissions.names import is_code, is_notebook, is_zip, safe_id, stem
from cnngrader.submissions.reader import imported_by_file, is_candidate

_CLASS_NAME = re.compile(r"submissions|^(class|students|section)(?![a-z])", re.IGNORECASE)
_PROJECT_PART = re.compile(
    r"src|code|lib|notebooks?|scripts?|tests?|utils?|helpers?|models?|data(sets?)?|images?|img"
    r"|figures?|docs?|logs?|outputs?|results?|checkpoints?|assets",
    re.IGNORECASE,
)
_NOT_SUBMISSIONS = re.compile(
    r"(readme|licen[cs]e|requirements)(\.md|\.txt)?|(conftest|setup)\.py|.*\.(csv|xlsx|toml|ya?ml)",
    re.IGNORECASE,
)
_MAX_WRAPPERS = 6


def is_container(node: Node) -> bool:
    return isinstance(node, Folder) or (node.regular and is_zip(node.name))


def is_named_as_class(node: Node) -> bool:
    return bool(_CLASS_NAME.search(title(node)))


def ambiguous(node: Node, names: list[str]) -> UserError:
    return UserError(
        f"Cannot tell whether {quoted(node.name)} is one student's work or a class's: it holds "
        f"{listed(names)}. For a class, give each submission as a path of its own (unzipped, as "
        "in `FOLDER/*.ipynb` or `FOLDER/*/`). For one student, leave only one of these in it, or "
        "give the folder that holds all the students' folders."
    )


class Layout:
    """The top level of a folder or zip. Raises Unreadable if that cannot be listed."""

    def __init__(self, node: Node, stack: ExitStack, workspace: Path, several: bool) -> None:
        self._several = several  # notebooks make one submission
        self.node, self._stack, self._workspace = node, stack, workspace
        self.folder = node if isinstance(node, Folder) else open_zip(node, stack)
        children = [child for child in self.folder.children() if not self._is_ours(child)]
        self.from_lms, others = split_by_lms_names(children, title(node))
        self._nodes = [
            n for n in others if isinstance(n, Folder) or not _NOT_SUBMISSIONS.fullmatch(n.name)
        ]

    def students(self, depth: int = 0) -> list[StudentFiles] | None:
        """Everyone's submission, or None if all of it is one student's."""
        if self.from_lms:
            return self.from_lms + self._one_each(depth)
        if len(self._nodes) == 1 and is_container(self._nodes[0]) and depth < _MAX_WRAPPERS:
            return self._unwrapped(self._nodes[0], depth)
        if not self._has_several():
            is_class = is_named_as_class(self.node) and not self._project_parts
            return self._one_each(depth) if is_class else None
        is_project = self.folder.is_repository() and not any(map(is_repository, self._nodes))
        if self._project_parts or (is_project and not is_named_as_class(self.node)):
            raise ambiguous(self.node, [node.name for node in self._works or self._nodes])
        return self._one_each(depth)

    def _unwrapped(self, only: Node, depth: int) -> list[StudentFiles] | None:
        """The students inside `only`, the one folder or zip that this holds."""
        try:
            inside = Layout(only, self._stack, self._workspace, self._several)
            students = None if is_repository(only) else inside.students(depth + 1)
        except Unreadable:
            students = None
        if students is None and (is_named_as_class(self.node) or is_repository(only)):
            return [one_student([only], title(self.node))]
        return students

    def _has_several(self) -> bool:
        """Whether more than one thing here could be a submission."""
        if any(isinstance(node, File) and is_code(node.name) for node in self._works):
            return len(self._works) > 1 and not self._several
        # With no code at the top, even a folder with nothing to grade may be a student's.
        people = [node for node in self._nodes if is_container(node) and not _is_part(node)]
        return len(people) > 1 and (bool(self._works) or not self._project_parts)

    def _one_each(self, depth: int) -> list[StudentFiles]:
        found: list[StudentFiles] = []
        holding: dict[str, set[str]] = {}
        for group in _with_companions(self._nodes):
            is_section, works = self._peek(group[0])
            students = None
            if is_section and depth < _MAX_WRAPPERS:
                students = Layout(group[0], self._stack, self._workspace, self._several).students(
                    _MAX_WRAPPERS
                )
            found += students or [one_student(group, title(self.node))]
            if works and not students:
                holding[group[0].name] = works
        # Students' folders share the starter's file name. Sections' folders share no name.
        uses = Counter(name for works in holding.values() for name in works)
        sizes = [len(works) for works in holding.values()]
        are_unlike = len(sizes) > 1 and min(sizes) > 1 and max(uses.values()) < len(sizes)
        if are_unlike and not self._several:
            raise UserError(
                f"Each of {listed(holding)} in {quoted(self.node.name)} holds several submissions. "
                "If they are sections of a class, give each as a path of its own. If they are "
                "students, leave one notebook in each."
            )
        return found

    def _peek(self, node: Node) -> tuple[bool, set[str]]:
        """Whether `node` is plainly a class in itself, and the separate pieces of work in it."""
        if not is_container(node) or is_repository(node):
            return False, set()
        try:
            with ExitStack() as stack:
                inside = Layout(node, stack, self._workspace, self._several)
                works = {work.name for work in inside._works}
                if is_named_as_class(node):
                    return bool(inside.from_lms) or len(works) > 1, works
                return len(inside.from_lms) > 1, works
        except Unreadable:
            return False, set()

    @cached_property
    def _project_parts(self) -> list[Node]:
        """What supports a notebook: modules that are imported, and folders such as `data`."""
        importable = [n for n in self._nodes if isinstance(n, Folder) or n.name.endswith(".py")]
        imported = {
            name
            for node in (self._nodes if importable else [])
            if isinstance(node, File) and node.regular and is_code(node.name)
            for name in imported_by_file(node) - {title(node)}
        }
        return [node for node in importable if title(node) in imported or _is_part(node)]

    @cached_property
    def _works(self) -> list[Node]:
        """What could be a submission by itself."""
        parts = {node.name for node in self._project_parts}
        leaders = [group[0] for group in _with_companions(self._nodes)]
        return [node for node in leaders if node.name not in parts and _holds_code(node)]

    def _is_ours(self, node: Node) -> bool:
        """Whether it is the grader's output, or a virtual environment or the like."""
        try:
            if isinstance(node, File):
                return False
            if node.path and self._workspace.is_relative_to(node.path.resolve()):
                return not any(is_code(child.name) for child in node.children())
            return node.is_generated()
        except Unreadable:
            return False


def _with_companions(nodes: list[Node]) -> list[list[Node]]:
    """`ada.py`, `ada.pdf` and `ada.keras` go with `ada.ipynb`. Anything else stands alone."""
    groups: list[list[Node]] = []
    leaders: dict[str, list[Node]] = {}
    for node in sorted(
        nodes, key=lambda node: (not is_notebook(node.name), not is_code(node.name))
    ):
        is_loose = isinstance(node, File) and node.regular and not is_zip(node.name)
        if is_loose and title(node) in leaders and not is_notebook(node.name):
            leaders[title(node)].append(node)
        else:
            groups.append([node])
            if is_loose:
                leaders.setdefault(title(node), groups[-1])
    return groups


def _holds_code(node: Node) -> bool:
    if isinstance(node, File) and not is_container(node):
        return node.regular and is_candidate(node.name)
    try:
        with ExitStack() as stack:
            files = walk(node if isinstance(node, Folder) else open_zip(node, stack))
            return any(
                is_candidate(path) or (is_zip(path) and not _is_part(file)) for path, file in files
            )
    except Unreadable:  # It may be someone's work, so it must get a row in the results.
        return True


def _is_part(node: Node) -> bool:
    return is_container(node) and bool(_PROJECT_PART.fullmatch(title(node)))


def is_repository(node: Node) -> bool:
    try:
        return isinstance(node, Folder) and node.is_repository()
    except Unreadable:
        return False


def title(node: Node) -> str:
    return node.name if isinstance(node, Folder) else stem(node.name)


def one_student(nodes: list[Node], found_in: str) -> StudentFiles:
    name = title(nodes[0])
    parts = {node.name: node for node in nodes}
    return StudentFiles(safe_id(name), name, found_in, tuple(parts), parts)
