"""Reads a confusion matrix the way a person would: by class, and by commonest mix-up."""

import heapq
from dataclasses import dataclass

from cnngrader.records.exhibits import ModelExhibits

SHADES = 8


@dataclass(frozen=True)
class Row:
    name: str
    counts: list[int]  # by predicted class
    total: int
    accuracy: float

    def shade(self, count: int) -> int:
        """From 0 to SHADES. The square root keeps a few mistakes visible."""
        return max(round(SHADES * (count / self.total) ** 0.5), 1) if count else 0


def class_name(model: ModelExhibits, index: int) -> str:
    return model.classes[index] if index < len(model.classes) else f"class {index}"


def rows(model: ModelExhibits) -> list[Row]:
    return [
        Row(class_name(model, index), counts, sum(counts), counts[index] / (sum(counts) or 1))
        for index, counts in enumerate(model.confusion or [])
    ]


def mix_ups(matrix: list[Row], most: int) -> list[tuple[int, Row, Row]]:
    """The commonest mistakes: how many, the actual class and the predicted one."""
    mistakes = (
        (count, actual, predicted)
        for actual in matrix
        for count, predicted in zip(actual.counts, matrix, strict=True)
        if count and predicted is not actual
    )
    return heapq.nlargest(most, mistakes, key=lambda mistake: mistake[0])


def heat_map(matrix: list[Row]) -> dict[int, str]:
    """One SVG path for each shade, where there are too many classes for a table."""
    squares: dict[int, list[str]] = {}
    for y, row in enumerate(matrix):
        for x, count in enumerate(row.counts):
            if count:
                squares.setdefault(row.shade(count), []).append(f"M{x} {y}h1v1h-1z")
    return {shade: "".join(path) for shade, path in squares.items()}
