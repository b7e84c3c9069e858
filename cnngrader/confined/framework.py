"""All that the probe and the examiner ask of a deep-learning framework.

An implementation is the module `framework` in a folder here, such as `keras/`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

import numpy as np

from cnngrader.records.evidence import Network
from cnngrader.records.messages import Task

if TYPE_CHECKING:
    from cnngrader.confined.notebook.models import Watched
    from cnngrader.confined.notebook.training import Probe


class Kernel(NamedTuple):
    """A weight with more than one axis. Biases are too small to say where a model came from."""

    values: np.ndarray
    trainable: bool
    layer: str


class Convolution(NamedTuple):
    kernel: np.ndarray | None  # (height, width, channels, filters), of an ordinary one
    output: np.ndarray  # with channels last


class LoadedModel(Protocol):
    """A saved model, in an examiner."""

    def trace(self, *, training: bool = True) -> Network:
        """The data flow of a forward pass. Without `training`, no mode is asked for."""

    def predict(
        self, inputs: np.ndarray, *, training: bool = False, batch_size: int | None = None
    ) -> np.ndarray:
        """Its first output. With `training`, dropout and augmentation are on."""

    def input_of(self, layer: int, images: np.ndarray, *, training: bool) -> np.ndarray | None:
        """What reaches a layer of the last trace, if the model can be stopped there."""

    def convolutions(self, images: np.ndarray) -> dict[int, Convolution]:
        """Those of the last trace that are the framework's own layers, by position, at work."""

    def set_weights(self, weights: list[np.ndarray]) -> None: ...


class Framework(Protocol):
    def watch(self, probe: "Probe") -> None:
        """Report the notebook's training to the probe from now on, and serve it its data."""

    def is_model(self, value: Any) -> bool:
        """False too for one that has nothing to learn, and only augments or rescales."""

    def kernels(self, model: Any) -> list[Kernel]: ...

    def weights(self, model: Any) -> list[np.ndarray]:
        """All of them, as `LoadedModel.set_weights` takes them."""

    def outline(self, model: Any) -> object:
        """Something that changes when the model gains a layer or is built."""

    def save(self, watched: "Watched", *, with_weights: bool) -> None: ...

    def load(self, task: Task) -> LoadedModel: ...


def framework(name: str) -> Framework:
    return cast(Framework, import_module(f"cnngrader.confined.{name}.framework"))
