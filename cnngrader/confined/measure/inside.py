"""Pictures of a model at work on served images: its filters, its feature maps, where it looks."""

import math
from collections.abc import Iterable
from itertools import product

import cv2
import numpy as np
from PIL import Image

from cnngrader.confined.framework import LoadedModel
from cnngrader.confined.measure.reading import choices
from cnngrader.datasets.images import as_png
from cnngrader.records.evidence import FeatureMaps, Inside, Network

MOST_FILTERS, MOST_LAYERS, MOST_MAPS = 32, 8, 8
TILE = 48  # pixels
STEPS = 6  # along each side, of a patch that is twice as wide as a step
# Covering patches takes many predictions. These bounds keep them to about half a second.
MOST_MULTIPLICATIONS, MOST_VALUES = 8e9, 4e6


def look_inside(
    model: LoadedModel, network: Network, image: np.ndarray, prepared: np.ndarray
) -> Inside | None:
    """`prepared` is the served `image` as the model takes it, in a batch of one."""
    found = model.convolutions(prepared)
    planar = [at for at, each in found.items() if each.output.ndim == 4]
    if not planar:
        return None
    picture = Image.fromarray(image)
    picture.thumbnail((2 * TILE, 2 * TILE))
    inside = Inside(image=as_png(picture), convolutions=len(planar))
    kernel = found[planar[0]].kernel
    if kernel is not None and kernel.shape[2] in (1, 3) and min(kernel.shape[:2]) > 1:
        filters = np.moveaxis(np.nan_to_num(kernel), 3, 0)[:MOST_FILTERS]
        inside.filters = [as_png(_levels(each, np.abs(each).max())) for each in filters]
    for at in np.unique(np.linspace(0, len(planar) - 1, MOST_LAYERS).round().astype(int)):
        output = np.nan_to_num(found[planar[at]].output[0])
        liveliest = np.sort(np.argsort(-output.std(axis=(0, 1)), kind="stable")[:MOST_MAPS])
        inside.maps.append(
            FeatureMaps(
                layer=network.layers[planar[at]].name,
                shape=list(output.shape),
                pngs=[as_png(_levels(_small(output[..., channel]))) for channel in liveliest],
            )
        )
    return inside


def affordable(network: Network, prepared: np.ndarray) -> int:
    """For how many such images `attention` is quick."""
    multiplications = sum(
        layer.parameters * math.prod(side or 1 for side in layer.output_shape[:-1])
        for layer in network.having("convolution", "dense")
    )
    images = min(MOST_MULTIPLICATIONS / max(multiplications, 1), MOST_VALUES / prepared[0].size)
    return int(images) // (STEPS**2 + 1)


def attention(model: LoadedModel, network: Network, inputs: np.ndarray) -> Iterable[str]:
    """For each input, a veil that is clear where covering it weakens the model's answer most."""
    height, width = inputs.shape[1:3]
    covers = np.zeros((STEPS**2, height, width), bool)
    for cover, (row, column) in zip(covers, product(range(STEPS), repeat=2), strict=True):
        cover[_span(row, height), _span(column, width)] = True
    for image in inputs:
        patches = covers.reshape(covers.shape + (1,) * (image.ndim - 2))
        tried = np.concatenate([image[None], np.where(patches, image.mean(axis=(0, 1)), image)])
        scores = choices(model.predict(tried), network.output_activation)
        if network.output_activation in ("softmax", "sigmoid"):
            scores = np.log(scores.clip(1e-30))
        chosen = scores[0].argmax()
        leads = scores[:, chosen] - np.delete(scores, chosen, axis=1).max(axis=1)
        heat = (np.tensordot(leads[0] - leads[1:], covers, 1) / covers.sum(axis=0)).clip(0)
        heat = cv2.resize(heat, (STEPS + 1,) * 2, interpolation=cv2.INTER_AREA)
        veil = 215 * (1 - heat / (heat.max() + 1e-30))
        yield as_png(np.dstack([np.zeros_like(veil), veil]).astype("uint8"))


def _span(step: int, side: int) -> slice:
    return slice(step * side // (STEPS + 1), (step + 2) * side // (STEPS + 1))


def _small(values: np.ndarray) -> np.ndarray:
    scale = min(1, TILE / max(values.shape))
    size = [max(1, round(side * scale)) for side in values.shape[::-1]]
    return cv2.resize(values.astype("float32"), size, interpolation=cv2.INTER_AREA)


def _levels(values: np.ndarray, reach: float | None = None) -> np.ndarray:
    """From black to white. With `reach`, zero is grey."""
    low, high = (values.min(), values.max()) if reach is None else (-reach, reach)
    levels = np.nan_to_num(255 * (values - low) / (high - low + 1e-30)).round().astype("uint8")
    return np.asarray(levels[..., 0] if levels.shape[2:] == (1,) else levels)
