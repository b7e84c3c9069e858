"""The files that the probe leaves in a kernel's scratch folder."""

from pathlib import Path

ERROR_STREAM = "stderr.txt"  # in every child's scratch folder


class Handover:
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
