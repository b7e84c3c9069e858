"""Pictures of a model at work on served images: its filters, its feature maps, where it looks."""

import math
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
VEIL = 21  # pixels
STEPS = 6, 4  # along each side, of a patch that is twice as wide as a step
# Covering patches takes many predictions. These bounds keep them to about half a second.
MOST_MULTIPLICATIONS, MOST_VALUES = 8e9, 4e6
MOST_IN_ONE_PASS = 2e10  # multiplications: ten images through ResNet-18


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


def attention(
    model: LoadedModel, network: Network, inputs: np.ndarray
) -> tuple[list[np.ndarray], bool]:
    """For each input, how much its parts count; and whether that is only the model's activity.

    Covering patches is the better measure, where it is quick enough for them all.
    """
    multiplications = 1 + sum(
        layer.parameters * math.prod(side or 1 for side in layer.output_shape[:-1])
        for layer in network.having("convolution", "dense")
    )
    passes = min(MOST_MULTIPLICATIONS / multiplications, MOST_VALUES / inputs[0].size)
    for steps in STEPS:
        if len(inputs) * (steps**2 + 1) <= passes:
            return [_by_covering(model, network, image, steps) for image in inputs], False
    return _activity(model, network, inputs[: int(MOST_IN_ONE_PASS / multiplications)]), True


def veil(heat: np.ndarray, window: np.ndarray) -> str:
    """A picture to lay over the served image, clear where the heat is.

    The heat spans the `window`: shares of the image's height and width, about its centre.
    """
    rows, columns = (
        (((np.arange(VEIL) + 0.5) / VEIL - 0.5) / share + 0.5) for share in window
    )  # where each pixel lies in the heat, from 0 to 1
    heat = cv2.resize(np.nan_to_num(heat).astype("float32"), (VEIL, VEIL))
    cut = heat[np.ix_(*((VEIL * each).astype(int).clip(0, VEIL - 1) for each in (rows, columns)))]
    cut = cut * np.outer(*(np.abs(each - 0.5) < 0.5 for each in (rows, columns)))
    opacity = 215 * (1 - cut / (cut.max() + 1e-30))
    return as_png(np.dstack([np.zeros_like(opacity), opacity]).astype("uint8"))


def _by_covering(model: LoadedModel, network: Network, image: np.ndarray, steps: int) -> np.ndarray:
    """How much covering each part of an image weakens the model's answer."""

    def span(step: int, side: int) -> slice:
        return slice(step * side // (steps + 1), (step + 2) * side // (steps + 1))

    covers = np.zeros((steps**2, *image.shape[:2]), bool)
    for cover, (row, column) in zip(covers, product(range(steps), repeat=2), strict=True):
        cover[span(row, image.shape[0]), span(column, image.shape[1])] = True
    patches = covers.reshape(covers.shape + (1,) * (image.ndim - 2))
    tried = np.concatenate([image[None], np.where(patches, image.mean(axis=(0, 1)), image)])
    scores = choices(model.predict(tried), network.output_activation)
    if network.output_activation in ("softmax", "sigmoid"):
        scores = np.log(scores.clip(1e-30))
    chosen = scores[0].argmax()
    leads = scores[:, chosen] - np.delete(scores, chosen, axis=1).max(axis=1)
    heat = (np.tensordot(leads[0] - leads[1:], covers, 1) / covers.sum(axis=0)).clip(0)
    return np.asarray(cv2.resize(heat, (steps + 1,) * 2, interpolation=cv2.INTER_AREA))


def _activity(model: LoadedModel, network: Network, inputs: np.ndarray) -> list[np.ndarray]:
    """How strong the last feature maps are at each place."""
    for at, layer in reversed(list(enumerate(network.layers)) if len(inputs) else []):
        shapes = [network.layers[source].output_shape for source in layer.inputs]
        is_map = len(shapes) == 1 and len(shapes[0]) == 3 and (shapes[0][0] or 0) > 2
        if is_map and (maps := model.input_of(at, inputs, training=False)) is not None:
            return [heat - heat.min() for heat in maps.clip(0).mean(axis=3)]
    return []


def _small(values: np.ndarray) -> np.ndarray:
    scale = min(1, TILE / max(values.shape))
    size = [max(1, round(side * scale)) for side in values.shape[::-1]]
    return cv2.resize(values.astype("float32"), size, interpolation=cv2.INTER_AREA)


def _levels(values: np.ndarray, reach: float | None = None) -> np.ndarray:
    """From black to white. With `reach`, zero is grey."""
    low, high = (values.min(), values.max()) if reach is None else (-reach, reach)
    levels = np.nan_to_num(255 * (values - low) / (high - low + 1e-30)).round().astype("uint8")
    return np.asarray(levels[..., 0] if levels.shape[2:] == (1,) else levels)
