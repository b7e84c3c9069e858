"""Draw `scenes`: a few overlapping shapes in each image, with a mask of the class of each pixel.

Colour says nothing of a shape's class, so a network has to see its outline. As in `patterns`, only
exact arithmetic is used, so that every machine draws the same pixels.
"""

from collections.abc import Callable, Sequence

import numpy as np

from cnngrader.datasets.images import SIDE, Arrays, Labelled
from cnngrader.datasets.patterns import Field, blotches, uniform

REVISION = 1  # Raise it with any change to the pixels, so that stored copies are drawn again.
TRAINING_SIZE, TEST_SIZE, SEALED_SIZE = 2_000, 400, 1_000

SHAPES_IN_A_SCENE = 3
RADIUS = 4.5, 7.5  # pixels
MARGIN = 5  # pixels between a shape's centre and the edge
BACKGROUND = 30, 80  # pixel levels, in each channel
FOREGROUND = 90, 245  # pixel levels, in each channel
NOISE = 12  # pixel levels

# How far a point lies outside each shape, in radii.
SHAPES: dict[str, Callable[[Field, Field], Field]] = {
    "disc": lambda x, y: np.sqrt(x * x + y * y) - 1,
    "triangle": lambda x, y: np.maximum(0.87 * abs(x) - 0.5 * y, y) - 0.65,
    "cross": lambda x, y: np.maximum(
        np.minimum(abs(x), abs(y)) - 0.3, np.maximum(abs(x), abs(y)) - 1.1
    ),
}
CLASSES = ["background", *SHAPES]


def served() -> Arrays:
    return draw(TRAINING_SIZE, [3]), draw(TEST_SIZE, [4])


def draw(count: int, seed: Sequence[int]) -> Labelled:
    random = np.random.RandomState(seed)
    each, colour = (count, 1, 1), (count, 1, 1, 3)
    images = uniform(random, *BACKGROUND, colour) + blotches(count, random) // 4
    masks = np.zeros((count, SIDE, SIDE), np.uint8)
    axis = np.arange(SIDE, dtype=np.float32)
    for _ in range(SHAPES_IN_A_SCENE):  # each covers the earlier ones
        radius, kinds = uniform(random, *RADIUS, each), random.randint(len(SHAPES), size=each)
        x = (axis - uniform(random, MARGIN, SIDE - 1 - MARGIN, each)) / radius
        y = (axis[:, None] - uniform(random, MARGIN, SIDE - 1 - MARGIN, each)) / radius
        inside = np.choose(kinds, [shape(x, y) for shape in SHAPES.values()]) <= 0
        images = np.where(inside[..., None], uniform(random, *FOREGROUND, colour), images)
        masks = np.where(inside, kinds + 1, masks).astype(np.uint8)
    images += random.randint(-NOISE, NOISE + 1, images.shape, dtype=np.int16)
    return images.clip(0, 255).astype(np.uint8), masks
