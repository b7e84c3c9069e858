"""What the grader gives a child, and the files that the child leaves for it."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from cnngrader.records.decoding import MaskDecoding, NumberDecoding
from cnngrader.records.evidence import (
    Base64,
    Content,
    Count,
    Examination,
    Halt,
    Model,
    Observations,
    Record,
)
from cnngrader.records.limits import Limits

ERROR_STREAM = "stderr.txt"  # in every child's scratch folder


class KernelFiles:
    """What the probe leaves in a kernel's scratch folder."""

    def __init__(self, scratch: Path) -> None:
        self.folder = scratch / "handover"
        self.observations = self.folder / "observations.json"
        self.position = self.folder / "position.json"

    def function(self, name: str) -> Path:
        return self.folder / f"function-{name}.pickle"

    def sample(self, feed: int) -> Path:
        return self.folder / f"feed-{feed}.npz"

    def source(self, feed: int) -> Path:
        """The sample before any augmenter acted on it."""
        return self.folder / f"feed-{feed}-source.npz"

    def config(self, model: int) -> Path:
        return self.folder / f"model-{model}.json"

    def weights(self, model: int) -> Path:
        return self.folder / f"model-{model}.weights.h5"

    def starting_weights(self, model: int) -> Path:
        return self.folder / f"model-{model}-start.npz"

    def own_code(self, model: int) -> Path:
        return self.folder / f"model-{model}.pickle"

    def own_outputs(self, model: int) -> Path:
        """What a model with the student's code in it computed in the kernel."""
        return self.folder / f"model-{model}-outputs.npz"


PLAN = "plan.json"
PREPROCESS = "cnngrader_preprocess"


class Weights(BaseModel):
    name: str
    path: Path | None  # None when they are allowed but could not be fetched


class Position(BaseModel):
    """How far a kernel has got. The probe keeps it on disk, where it outlasts a crash."""

    statement: int  # counted from 1, over the whole notebook
    ends_cell: bool
    fit: int | None = None  # the one that is running, counted from 1


class Fatal(BaseModel):
    """What ended an earlier try, and is made to fail as an ordinary error in this one."""

    at: Position
    halt: Halt


class Plan(BaseModel):
    """What the grader tells the probe. The student can read it, so it holds no rubric or case."""

    quick: bool
    needs_gpu: bool
    seed: int
    limits: Limits
    framework: str | None  # None where no model is asked for
    served: Path | None
    weights: dict[str, Weights]  # by the file name that Keras downloads
    variables: list[str]
    models: list[str]
    trials: list[list[str]]  # the names of the objects that each takes
    fatal: list[Fatal] = []
    # Measure each stream as its training ends, not after the last cell. That shifts the
    # notebook's random numbers, so it is only for one that has run out of memory.
    frugal: bool = False
    old_layout: bool = False  # unpack a downloaded archive where the framework's last version did
    data_files: list[str] = []  # handed in, and neither code nor pictures
    pictures: list[str] = []


TASK = "task.json"
REPLY = "reply.json"
MISTAKES = 10  # among the served test images, that are shown
PREDICTIONS = "predictions.npy"  # a class, numbers or a mask for each image


class Reading(Record):
    """How to put a served or sealed image to a model, and how to read its answer."""

    feed: Count | None  # whose preprocessing to use; None for `cnngrader_preprocess`
    outputs: Annotated[list[Count], Field(max_length=1000)]  # the model's output for each class
    decoding: NumberDecoding | MaskDecoding | None = None  # in place of `outputs`, for those tasks


class Task(BaseModel):
    """What the grader asks of an examiner."""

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

    @property
    def files(self) -> KernelFiles:
        return KernelFiles(self.kernel)


class Reply(Record):
    contents: list[Content | None] = Field(default=[])
    examination: Examination | None = None
    reading: Reading | None = None
    # The served images behind `PREDICTIONS`.
    rows: Annotated[list[Count], Field(max_length=1_000_000)] = Field(default=[])
    veils: Annotated[dict[Count, Base64], Field(max_length=MISTAKES)] = Field(default={})  # by row
    veils_are_activity: bool = False


def shown_mistakes(count: int) -> slice:
    """Evenly spaced, since a folder's images come one class after another."""
    step = max(1, count // MISTAKES)
    return slice(0, step * MISTAKES, step)


def read_task(scratch: Path) -> Task:
    return Task.model_validate_json((scratch / TASK).read_bytes())


def send(reply: Reply, scratch: Path) -> None:
    (scratch / REPLY).write_text(reply.model_dump_json(), "utf-8")
