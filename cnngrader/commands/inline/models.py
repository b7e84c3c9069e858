"""Describes the Keras models in a notebook's variables, without changing them."""

import math
import os
import pickle
import re
from pathlib import Path
from typing import Any

import keras

from cnngrader.confined.exporting import clip
from cnngrader.confined.keras.models import describe_compilation, is_model
from cnngrader.confined.keras.network import trace
from cnngrader.confined.keras.pickling import ModelPickler
from cnngrader.confined.keras.saving import built_on
from cnngrader.datasets.images import SIDE
from cnngrader.records.evidence import (
    MAX_EPOCHS,
    MAX_MODELS,
    Evidence,
    Examination,
    Fit,
    Model,
    Network,
)

_CURVES = ("loss", "accuracy", "val_loss", "val_accuracy")


def add_models(evidence: Evidence, namespace: dict[str, Any]) -> None:
    held: dict[int, list[str]] = {}
    for name, value in list(namespace.items()):
        if not name.startswith("_") and is_model(value):
            held.setdefault(id(value), []).append(name)
    inputs = namespace.get("_ih", [])  # IPython's record of the cells that were run
    # In the order in which the grader would have seen them built, or trained.
    ordered = sorted(held.values(), key=lambda names: _last(inputs, names, r"\s*=[^=]|\.fit\("))
    for names in ordered[-MAX_MODELS:]:
        model = namespace[names[0]]
        record = Model(
            cell=_last(inputs, names, r"\s*=[^=]")[0],
            names=[clip(name) for name in names[:20]],
            compilation=describe_compilation(model) if model.compiled else None,
            examination=_examine(model),
        )
        if record.compilation and getattr(history := getattr(model, "history", None), "epoch", []):
            assert history
            record.fits = [len(evidence.fits)]
            evidence.fits.append(
                Fit(
                    cell=_last(inputs, names, r"\.fit\(")[0],
                    compilation=record.compilation,
                    training=None,
                    epochs_asked=len(history.epoch),
                    history=_curves(history.history),
                )
            )
        for role in set(names).intersection(evidence.wanted.models):
            evidence.roles[role] = len(evidence.models)
        evidence.models.append(record)


def _last(inputs: list[str], names: list[str], followed_by: str) -> tuple[int, int]:
    """The last run cell that has one of the names in this use, and the place within it."""
    use = re.compile(rf"(?<![\w.])({'|'.join(map(re.escape, names))})({followed_by})")
    places = (
        (cell, found.start()) for cell, text in enumerate(inputs) for found in use.finditer(text)
    )
    return max(places, default=(0, 0))


def _curves(history: dict[str, list[float]]) -> dict[str, list[float | None]]:
    return {
        name: [value if math.isfinite(value) else None for value in history[name][:MAX_EPOCHS]]
        for name in _CURVES
        if name in history
    }


def _examine(model: Any) -> Examination:
    try:
        return Examination(network=_network(model))
    except Exception as error:
        return Examination(
            problem=f"Your model could not be examined from here (`{type(error).__name__}`). "
            "Start it with `keras.Input`, or call it on a batch of images, and check again."
        )


def _network(model: Any) -> Network:
    shape = tuple(built_on(model) or (SIDE, SIDE, 3))
    if not model.built:  # building theirs would fix its input shape for good
        model = pickle.loads(ModelPickler.dumps(model, Path(os.devnull)))
        model(keras.ops.zeros((1, *shape)))
    return trace(model, shape, {})[0]
