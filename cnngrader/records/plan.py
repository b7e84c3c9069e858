"""What the grader tells the probe."""

from pathlib import Path

from pydantic import BaseModel

from cnngrader.records.evidence import Halt
from cnngrader.records.limits import Limits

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
    """The student can read this, so it holds no rubric and no test case."""

    quick: bool
    needs_gpu: bool
    seed: int
    limits: Limits
    framework: str | None  # None where no model is asked for
    served: Path | None
    weights: dict[str, Weights]  # by the file name that Keras downloads
    variables: list[str]
    models: list[str]
    functions: list[str]
    fatal: list[Fatal] = []
    old_layout: bool = False  # unpack a downloaded archive where the framework's last version did
    data_files: list[str] = []  # handed in, and neither code nor pictures
    pictures: list[str] = []
