"""What a data set's targets can be, and the metrics that apply to each kind."""

import hashlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from cnngrader.common.phrases import percent

TaskName = Literal["classes", "numbers", "masks"]
Confusion = list[list[int]]  # images or pixels, by actual and predicted class
OwnMetric = Callable[[Any, Any], float]  # from an assignment's checks.py: actual, then predicted
# Of a mask's classes from the second on. They can be told apart with any kind of colour vision.
CLASS_COLOURS = ["#e69f00", "#56b4e9", "#cc79a7", "#009e73", "#f0e442", "#0072b2", "#d55e00"]


@dataclass(frozen=True)
class Metric:
    title: str
    # A metric of classes or masks is a share, and is worked out from the confusion matrix. One of
    # numbers is an error, in the targets' own units.
    of_confusion: Callable[[Confusion], float] | None = None

    @property
    def is_share(self) -> bool:
        return self.of_confusion is not None

    def suits(self, task: TaskName) -> bool:
        return self.is_share == (task != "numbers")


def class_ious(confusion: Confusion) -> dict[int, float]:
    """Intersection over union, for each class that occurs or is predicted."""
    unions = (
        sum(row) + sum(other[at] for other in confusion) - row[at]
        for at, row in enumerate(confusion)
    )
    return {at: confusion[at][at] / union for at, union in enumerate(unions) if union}


def _accuracy(confusion: Confusion) -> float:
    return sum(row[at] for at, row in enumerate(confusion)) / sum(map(sum, confusion))


def _mean_iou(confusion: Confusion) -> float:
    ious = class_ious(confusion).values()
    return sum(ious) / len(ious)


def _macro_f1(confusion: Confusion) -> float:
    ious = class_ious(confusion).values()
    return sum(2 * iou / (1 + iou) for iou in ious) / len(ious)


METRICS = {
    "accuracy": Metric("accuracy", _accuracy),
    "macro-f1": Metric("macro F1", _macro_f1),
    "mean-iou": Metric("mean IoU", _mean_iou),
    "mae": Metric("mean absolute error"),
    "rmse": Metric("root mean squared error"),
}
USUAL_METRIC: dict[TaskName, str] = {"classes": "accuracy", "numbers": "mae", "masks": "mean-iou"}


def shares_of(confusion: Confusion) -> dict[str, float]:
    return {name: one.of_confusion(confusion) for name, one in METRICS.items() if one.of_confusion}


def own_key(function: OwnMetric) -> str:
    """What its value is stored under. Once its file is edited, older values no longer answer."""
    code = Path(inspect.getfile(function)).read_bytes()
    return f"{function.__name__[:100]}@{hashlib.sha256(code).hexdigest()[:12]}"


def metric_title(name: str) -> str:
    return METRICS[name].title if name in METRICS else name


def metric_text(name: str, value: float) -> str:
    if name in METRICS and METRICS[name].is_share:
        return percent(value)
    return f"{value:,.0f}" if 1_000 <= abs(value) < 1e12 else f"{value:.4g}"
