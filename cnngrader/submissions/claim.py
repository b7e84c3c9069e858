"""One student's share of a download, before it is unpacked."""

from dataclasses import dataclass
from typing import Literal

from cnngrader.submissions.names import safe_id, stem
from cnngrader.submissions.tree import Folder, Node

Lms = Literal["canvas", "moodle"]


@dataclass(frozen=True)
class Claim:
    id: str  # the one it gets if no other submission wants it
    name: str
    found_in: str  # the name of the folder or zip that holds it
    original_names: tuple[str, ...]
    parts: dict[str, Node]  # by the name that the student gave each
    late: bool = False
    lms: Lms | None = None
    lms_id: str | None = None
    problem: str | None = None


def title(node: Node) -> str:
    return node.name if isinstance(node, Folder) else stem(node.name)


def plain_claim(nodes: list[Node], found_in: str) -> Claim:
    name = title(nodes[0])
    parts = {node.name: node for node in nodes}
    return Claim(safe_id(name), name, found_in, tuple(parts), parts)
