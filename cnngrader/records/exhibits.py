"""What only the HTML report shows. Too bulky for result.json."""

from typing import Any

from pydantic import BaseModel, model_validator

from cnngrader.records.evidence import (
    Augmentation,
    Cell,
    Curve,
    FrameworkName,
    Inside,
    Mistake,
    Network,
    Quality,
)
from cnngrader.records.migrations import exhibits_by_model


class ModelExhibits(BaseModel):
    label: str = ""  # such as "`model` (code cell 4)"
    framework: FrameworkName = "keras"
    network: Network | None = None
    history: dict[str, Curve] = {}  # any of loss, accuracy, val_loss, val_accuracy
    accuracy_target: float | None = None
    training_ceiling: float | None = None
    classes: list[str] = []
    confusion: list[list[int]] | None = None
    margin: float | None = None  # how far chance moves its sealed accuracy
    training_accuracy: float | None = None
    mistakes: list[Mistake] = []
    quality: Quality | None = None
    inside: Inside | None = None
    augmentations: list[Augmentation] = []


class Exhibits(BaseModel):
    models: list[ModelExhibits] = []  # the graded one, or all that are compared
    absent: list[str] = []  # the variables of a comparison that hold no model
    cells: list[Cell] = []
    pictures: dict[str, str] = {}  # those pasted into the cells, by digest, as `data:` addresses
    answers: dict[str, str] = {}  # the written answers that have any, by criterion

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, stored: Any) -> Any:
        is_old = isinstance(stored, dict) and "curves" in stored
        return exhibits_by_model(stored) if is_old else stored
