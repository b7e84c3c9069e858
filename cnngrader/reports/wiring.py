"""Lays out a network's data flow beside its rows, as `git log --graph` does a history.

Each output has a lane of its own until the last row that takes it. So branches run side by side, a
shortcut goes straight past what it skips, and a U-Net steps out and back in.
"""

from dataclasses import dataclass, field
from itertools import count


@dataclass
class Node:
    """One row. In its wires' SVG paths, a lane is 1 wide and the row is 2 high."""

    lane: int
    shortcuts: set[int]  # those of its sources from which another of them was computed
    wires: list[tuple[str, bool]] = field(default_factory=list)  # and whether each is a shortcut


def nodes(sources: list[list[int]]) -> list[Node]:
    """`sources` has, for each row, the earlier ones that it takes."""
    shortcuts = _shortcuts(sources)
    takers: list[list[int]] = [[] for _ in sources]
    for row, taken in enumerate(sources):
        for source in taken:
            takers[source].append(row)

    def is_shortcut(source: int, from_row: int) -> bool:
        return all(source in shortcuts[row] for row in takers[source] if row >= from_row)

    lanes: dict[int, int] = {}  # by row, of the outputs that are still to be taken
    drawn = []
    for row, taken in enumerate(sources):
        passing = {source: lane for source, lane in lanes.items() if takers[source][-1] > row}
        freed = [lanes[source] for source in taken if source not in passing]
        own = min(freed) if freed else next(n for n in count() if n not in passing.values())
        node = Node(own, shortcuts[row])
        for source, lane in lanes.items():
            if source in passing:
                node.wires.append((f"M{lane} 0v2", is_shortcut(source, row + 1)))
            if source in taken:
                node.wires.append((f"M{lane} 0Q{lane} 1 {own} 1", source in shortcuts[row]))
        if takers[row]:
            node.wires.append((f"M{own} 1v1", is_shortcut(row, row)))
            passing[row] = own
        lanes = passing
        drawn.append(node)
    return drawn


def _shortcuts(sources: list[list[int]]) -> list[set[int]]:
    ancestors: list[set[int]] = []
    shortcuts = []
    for taken in sources:
        indirect = set[int]().union(*(ancestors[source] for source in taken))
        shortcuts.append(indirect.intersection(taken))
        ancestors.append(indirect.union(taken))
    return shortcuts
