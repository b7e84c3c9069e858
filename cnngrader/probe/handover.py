"""What the grader tells the probe, and the files that the probe leaves for the examiner."""

from pathlib import Path

from pydantic import BaseModel

from cnngrader.sandbox.limits import Limits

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


class Handover:
    def __init__(self, scratch: Path) -> None:
        self.folder = scratch / "handover"
        self.observations = self.folder / "observations.json"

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
