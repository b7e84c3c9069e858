"""What a platform is to grade, and how. A bundle stores it."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from cnngrader.records.evidence import Mode

FILE_NAME = "order.json"
HOME = "home"  # a bundle's part of the instructor's data folder


class Order(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    format: Literal[1] = 1
    assignment: str  # a shipped name, or a folder
    mode: Mode = "full"
    time_limit: float | None = None

    @classmethod
    def read(cls, bundle: Path) -> Self:
        order = cls.model_validate_json((bundle / FILE_NAME).read_bytes())
        return order.model_copy(update={"assignment": str(bundle / order.assignment)})

    def write(self, bundle: Path) -> None:
        (bundle / FILE_NAME).write_text(self.model_dump_json(indent=2) + "\n")
