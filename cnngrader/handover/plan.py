"""What the grader tells the probe."""

from pathlib import Path

from pydantic import BaseModel

from cnngrader.handover.limits import Limits

PLAN = "plan.json"
PREPROCESS = "cnngrader_preprocess"


class Weights(BaseModel):
    name: str
    path: Path | None  # None when they are allowed but could not be fetched


class Plan(BaseModel):
    """The student can read this, so it holds no rubric and no test case."""

    quick: bool
    needs_gpu: bool
    seed: int
    limits: Limits
    watch_keras: bool
    served: Path | None
    weights: dict[str, Weights]  # by the file name that Keras downloads
    variables: list[str]
    models: list[str]
    functions: list[str]
