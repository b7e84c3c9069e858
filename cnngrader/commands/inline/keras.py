"""Describes the Keras models in a notebook's variables, without changing them."""

import math
from functools import partial
from typing import Any

import keras

from cnngrader.commands.inline.models import add_each, last_use
from cnngrader.confined.keras.models import describe_compilation, is_model
from cnngrader.confined.keras.network import trace
from cnngrader.confined.keras.pickling import ModelPickler
from cnngrader.confined.keras.saving import built_on
from cnngrader.datasets.images import SIDE
from cnngrader.records.evidence import (
    MAX_EPOCHS,
    Evidence,
    Fit,
    Network,
)

HINT = "Start it with `keras.Input`, or call it on a batch of images, and check again."
_CURVES = ("loss", "accuracy", "val_loss", "val_accuracy")


def add_models(
    evidence: Evidence, namespace: dict[str, Any], shape: tuple[int, ...] | None = None
) -> None:
    for model, record in add_each(
        evidence, namespace, is_model, partial(_network, usual=shape), HINT
    ):
        record.compilation = describe_compilation(model) if model.compiled else None
        if record.compilation and getattr(history := getattr(model, "history", None), "epoch", []):
            assert history
            record.fits = [len(evidence.fits)]
            evidence.fits.append(
                Fit(
                    cell=last_use(namespace, record.names, r"\.fit\(")[0],
                    compilation=record.compilation,
                    training=None,
                    epochs_asked=len(history.epoch),
                    history=_curves(history.history),
                )
            )


def _curves(history: dict[str, list[float]]) -> dict[str, list[float | None]]:
    return {
        name: [value if math.isfinite(value) else None for value in history[name][:MAX_EPOCHS]]
        for name in _CURVES
        if name in history
    }


def _network(model: Any, usual: tuple[int, ...] | None) -> Network:
    shape = tuple(built_on(model) or usual or (SIDE, SIDE, 3))
    if not model.built:  # building theirs would fix its input shape for good
        model = ModelPickler.copy(model)
        model(keras.ops.zeros((1, *shape)))
    return trace(model, shape, {})[0]
