"""The data sets. This module is preloaded beside students' code, so it imports nothing itself."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cnngrader.datasets.images import Arrays


def load(name: str) -> "Arrays":
    """Return `(x_train, y_train), (x_test, y_test)`, shaped and typed as Keras' CIFAR-10."""
    if name == "patterns":
        from cnngrader.datasets import patterns

        return patterns.served()
    if name != "cifar10":
        raise ValueError(f"Only 'patterns' and 'cifar10' load as arrays, not {name!r}.")

    from cnngrader.datasets import images, store

    return images.Served(store.fetch(name).served_folder).arrays()
