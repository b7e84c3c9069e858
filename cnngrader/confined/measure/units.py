"""Finds where a network stops passing its images on, because its units are dead or saturated."""

import numpy as np

from cnngrader.confined.framework import LoadedModel
from cnngrader.records.evidence import DeadUnits, Network

MOST_LAYERS = 6
FEWEST_IMAGES, MOST_IMAGES, MOST_VALUES = 16, 64, 2**20
ROUNDING = 1e-5  # of a layer's largest value: a unit that varies less is constant


def dead_units(model: LoadedModel, network: Network, inputs: np.ndarray) -> DeadUnits | None:
    """The first of the layers with weights that receive the largest share of constant units."""
    places = [
        at
        for at, layer in enumerate(network.layers)
        if layer.role in ("convolution", "dense") and not layer.pretrained
    ][1:]
    images = inputs[: np.clip(MOST_VALUES // inputs[0].size, FEWEST_IMAGES, MOST_IMAGES)]
    if not places or not np.ptp(images, axis=0).any():
        return None
    found = []
    for at in np.unique(np.linspace(0, len(places) - 1, MOST_LAYERS).round().astype(int)):
        received = model.input_of(places[at], images, training=False)
        if received is None or len(received) != len(images) or not np.isfinite(received).all():
            continue
        spans = np.ptp(received, axis=0).reshape(-1, received.shape[-1]).max(axis=0)
        share = float(np.mean(spans <= ROUNDING * np.abs(received).max()))
        found.append(DeadUnits(layer=network.layers[places[at]].name, share=share))
    return max(found, key=lambda each: each.share, default=None)
