"""The data sets. This module is preloaded beside students' code, so it imports nothing itself."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cnngrader.datasets.images import Arrays


def load(name: str) -> "Arrays":
    """Return `(x_train, y_train), (x_test, y_test)` of an array data set, as Keras would.

    A set that has not been added here is read from `data/NAME.npz`, where a handout has it.
    """
    from pathlib import Path

    import numpy as np

    from cnngrader.common.places import DATA
    from cnngrader.datasets import images, store
    from cnngrader.datasets.generated import GENERATED

    if name in GENERATED:
        return GENERATED[name].served()
    handed_out = Path(DATA, f"{name}.npz")
    if store.stored(name) or not handed_out.is_file():
        return images.Served(store.fetch(name).served_folder).arrays()
    with np.load(handed_out) as saved:
        x, y = saved["x_train"], saved["y_train"]
        return (x, y), (saved.get("x_test", x[:0]), saved.get("y_test", y[:0]))
