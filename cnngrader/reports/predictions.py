"""Lays out a model's numbers or masks beside the actual ones."""

from cnngrader.records.evidence import Example
from cnngrader.records.exhibits import ModelExhibits
from cnngrader.records.tasks import CLASS_COLOURS, metric_text

MOST_LISTED = 6  # numbers under one picture


def class_rows(model: ModelExhibits) -> list[tuple[str, str | None, float]]:
    """Each class's name, its colour in the masks and its IoU, the weakest first."""
    ious = model.quality.class_ious if model.quality else {}
    return [
        (model.classes[at], CLASS_COLOURS[(at - 1) % len(CLASS_COLOURS)] if at else None, iou)
        for at, iou in sorted(ious.items(), key=lambda pair: pair[1])
    ]


def number_rows(example: Example) -> list[tuple[str, str]]:
    """Actual and predicted numbers, unless they are drawn as points."""
    pairs = [] if example.points else zip(example.actual, example.predicted, strict=True)
    return [(f"{actual:.4g}", f"{predicted:.4g}") for actual, predicted in pairs][:MOST_LISTED]


def points(example: Example) -> list[list[str]]:
    """As percentages of the picture. A wild prediction sits on its edge."""
    return [[f"{min(max(share, 0), 1):.1%}" for share in point] for point in example.points]


def caption(example: Example) -> str:
    if example.overlays:
        return f"mean IoU {metric_text('mean-iou', example.score)}"
    return f"mean error {metric_text('mae', example.score)}"
