"""Draw `patterns`: ten classes of coloured shapes and edges that survive flips and small rotations.

Every machine must draw the same pixels, so this uses NumPy's frozen `RandomState` and only
arithmetic that IEEE 754 defines exactly: no sines, powers or normal variates.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from cnngrader.datasets.images import SIDE, Arrays, Labelled

REVISION = 3  # Raise it with any change to the pixels, so that stored copies are drawn again.
TRAINING_SIZE, TEST_SIZE, SEALED_SIZE = 1_500, 1_000, 5_000

RADIUS = 7.0, 11.0  # pixels
OFF_CENTRE = 4.0  # pixels
TILT = 0.14  # the tangent of half the largest rotation: about 16 degrees
BACKGROUND = 60, 130  # pixel levels, in each channel
CONTRAST = 0, 118  # pixel levels, in each channel
BLOTCHES = 95  # pixel levels
NOISE = 15  # pixel levels

Field = NDArray[np.float32]


def _round(x: Field, y: Field) -> Field:
    return np.sqrt(x * x + y * y)


def _box(x: Field, y: Field) -> Field:
    return np.maximum(abs(x), abs(y))


def _stripes(along: Field, across: Field) -> Field:
    return np.maximum(abs(abs(across) - 0.6) - 0.25, abs(along) - 1)


# How far a point lies outside each shape, in radii.
SHAPES: dict[str, Callable[[Field, Field], Field]] = {
    "disc": lambda x, y: _round(x, y) - 1,
    "ring": lambda x, y: abs(_round(x, y) - 0.8) - 0.22,
    "square": lambda x, y: _box(x, y) - 0.9,
    "frame": lambda x, y: abs(_box(x, y) - 0.75) - 0.2,
    "triangle": lambda x, y: np.maximum(0.87 * abs(x) - 0.5 * y, y) - 0.6,
    "cross": lambda x, y: np.maximum(np.minimum(abs(x), abs(y)) - 0.27, _box(x, y) - 1.05),
    "horizontal bars": _stripes,
    "vertical bars": lambda x, y: _stripes(y, x),
    "horizontal edge": lambda x, y: y,
    "vertical edge": lambda x, y: x,
}
CLASSES = list(SHAPES)


def served() -> Arrays:
    return draw(TRAINING_SIZE, [1]), draw(TEST_SIZE, [2])


def draw(count: int, seed: Sequence[int]) -> Labelled:
    """Draw `count` images, in shuffled classes of equal size."""
    random = np.random.RandomState(seed)
    labels = random.permutation(count) % len(SHAPES)
    cover = masks(labels, random)[..., None]
    colour = (count, 1, 1, 3)
    contrast = uniform(random, *CONTRAST, colour)
    images = uniform(random, *BACKGROUND, colour) + cover * contrast
    images += blotches(count, random)
    images += random.randint(-NOISE, NOISE + 1, images.shape, dtype=np.int16)
    return images.clip(0, 255).astype(np.uint8), labels.astype(np.uint8)[:, None]


def masks(labels: NDArray[np.integer], random: np.random.RandomState) -> Field:
    """How much of each pixel is covered by a randomly placed shape of each label."""
    each = (len(labels), 1, 1)
    radius = uniform(random, *RADIUS, each)
    axis = np.arange(SIDE, dtype=np.float32) - (SIDE - 1) / 2
    right = (axis - uniform(random, -OFF_CENTRE, OFF_CENTRE, each)) / radius
    down = (axis[:, None] - uniform(random, -OFF_CENTRE, OFF_CENTRE, each)) / radius
    tilt = uniform(random, -TILT, TILT, each)
    cosine, sine = (1 - tilt * tilt) / (1 + tilt * tilt), 2 * tilt / (1 + tilt * tilt)
    x, y = cosine * right + sine * down, cosine * down - sine * right
    x *= np.sign(uniform(random, -1, 1, each))  # A mirrored image is as likely as its original.
    outside = np.empty_like(x)
    for label, shape in enumerate(SHAPES.values()):
        chosen = labels == label
        outside[chosen] = shape(x[chosen], y[chosen])
    return (0.5 - outside * radius).clip(0, 1).astype(np.float32)


def blotches(count: int, random: np.random.RandomState) -> NDArray[np.int16]:
    """Smooth colour to memorize. Unlike pixel noise, it survives a rotation or a zoom."""
    knots = SIDE // 4 + 1
    field = random.randint(-BLOTCHES, BLOTCHES + 1, (count, knots, knots, 3), dtype=np.int16)
    for _ in range(2):  # Interpolate down the columns, then along the rows.
        steps = [(4 - step) * field[:, :-1] + step * field[:, 1:] for step in range(4)]
        field = np.stack(steps, axis=2).reshape(count, SIDE, -1, 3).swapaxes(1, 2)
    return field // 16


def uniform(
    random: np.random.RandomState, low: float, high: float, shape: tuple[int, ...]
) -> Field:
    return (low + (high - low) * random.random_sample(shape)).astype(np.float32)
