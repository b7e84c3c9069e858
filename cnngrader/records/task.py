"""What the grader asks of an examiner, and what it gets back."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, JsonValue

from cnngrader.records.evidence import (
    Call,
    Content,
    Count,
    Examination,
    Model,
    Observations,
    Record,
)
from cnngrader.records.files import Handover

TASK = "task.json"
REPLY = "reply.json"
Classes = Annotated[list[Count], Field(max_length=200_000)]


class Reading(Record):
    """How to put a served or sealed image to a model, and how to read its answer."""

    feed: Count | None  # whose preprocessing to use; None for `cnngrader_preprocess`
    outputs: Annotated[list[Count], Field(max_length=1000)]  # the model's output for each class


class Task(BaseModel):
    kernel: Path  # the kernel's scratch folder
    seen: Observations
    framework: str = "keras"
    served: Path | None = None
    contents: Path | None = None  # the scratch folder of the examiner that read the feeds
    model: Model | None = None
    own_code: bool = False  # the model's pickle may be loaded
    own_preprocessing: bool = False  # so may `cnngrader_preprocess`
    file: Path | None = None  # a submitted `.keras` file to examine in the model's place
    measure: bool = False
    sealed: Path | None = None
    reading: Reading | None = None
    function: str = ""
    cases: list[dict[str, JsonValue]] = []

    @property
    def files(self) -> Handover:
        return Handover(self.kernel)


class Reply(Record):
    calls: Annotated[list[Call], Field(max_length=1000)] = Field(default=[])
    contents: list[Content | None] = Field(default=[])
    examination: Examination | None = None
    reading: Reading | None = None
    predictions: Classes = Field(default=[])


def read_task(scratch: Path) -> Task:
    return Task.model_validate_json((scratch / TASK).read_bytes())


def send(reply: Reply, scratch: Path) -> None:
    (scratch / REPLY).write_text(reply.model_dump_json(), "utf-8")
