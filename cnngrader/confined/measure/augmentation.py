"""Measures an augmenter by what it does, so that layers, generators and maps are judged alike.

A test card has one dot in each colour channel. Where the dots land gives the turn, shift, zoom and
flips of each draw, whatever was done to brightness or scale.
"""

from collections.abc import Callable, Iterable
from itertools import zip_longest

import numpy as np
from PIL import Image

from cnngrader.confined.measure.samples import classes_in
from cnngrader.datasets.images import as_png
from cnngrader.records.evidence import MAX_STEPS, Augmentation, Picture

DRAWS = 48
PREVIEWS = 3
VARIANTS = 5
FEW_SHADES = 4  # no picture is left in so few, as when pixels from 0 to 1 are made whole numbers
LARGEST = 0.97  # the quantile taken as the largest change, so that one misread draw is left out
FLIPPED = 0.1  # of the draws: fewer flips than this are misread turns
ALWAYS = 0.95
LARGEST_DOT = 0.09  # in image sides: a dot that is wider has a reflected copy, or is noise
LEAST_AREA = 0.05  # of the dots' triangle: below it they have run together
_ANGLES = np.radians([90, 210, 330])
_DOTS = 0.14 * np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1)  # x and y, in image sides
Augment = Callable[[np.ndarray], np.ndarray]


def measure_augmentation(
    augment: Augment,
    images: np.ndarray,
    targets: np.ndarray | None = None,
    steps: Iterable[str] = (),
) -> Augmentation | None:
    """None if `augment` changes nothing from one draw to the next.

    The images' `targets` and the augmenter's `steps` are only for the report.
    """
    if images.ndim != 4 or images.shape[-1] != 3:
        return None
    shown = images[:PREVIEWS].astype("float32")
    variants = _variants(
        augment, shown, VARIANTS + DRAWS // PREVIEWS
    )  # a few can be alike by chance
    lost = _shades(variants.reshape(-1, *variants.shape[2:])) <= FEW_SHADES < _shades(shown)
    if not lost and _alike(variants):
        return None
    card = _card(images.shape[1:3], float(shown.min()), float(shown.max()))
    draws = np.asarray(augment(np.repeat(card[None], DRAWS, axis=0)), "float32")
    moves = np.array(
        [move for draw in draws if (move := _move(draw))] or [(0, 0, 0, False, False)], float
    )
    # Flipping both ways looks like half a turn. It is a turn if no draw is flipped one way alone.
    if (moves[:, 3] == moves[:, 4]).mean() > ALWAYS:
        moves[:, 0] = np.where(moves[:, 3], 180 - moves[:, 0], moves[:, 0])
        moves[:, 3:] = 0
    change = variants.std(axis=1).mean() / (variants.std(axis=(2, 3, 4)).mean() + 1e-12)
    levels = np.median(draws, axis=(1, 2, 3)) - min(0, draws.min())
    rotation, shift, zoom = np.quantile(moves[:, :3], LARGEST, axis=0)
    horizontal, vertical = moves[:, 3:].mean(axis=0) > FLIPPED
    labels = [] if targets is None else classes_in(targets[: len(shown)]).tolist()
    return Augmentation(
        rotation=round(rotation),
        shift=round(shift, 2),
        zoom=round(zoom, 2),
        horizontal_flip=horizontal,
        vertical_flip=vertical,
        # With the picture all but gone, the lighting could not have changed more.
        lighting=1
        if lost
        else round(float(np.ptp(levels) / (levels.max() + levels.min() + 1e-9)), 2),
        change=round(float(np.nan_to_num(change)), 3),
        steps=list(steps)[:MAX_STEPS],
        previews=[
            Picture(png=_strip(image, row[:VARIANTS], shown, variants), label=label)
            for image, row, label in zip_longest(shown, variants, labels)
        ],
    )


def _variants(augment: Augment, images: np.ndarray, each: int) -> np.ndarray:
    draws = np.asarray(augment(np.repeat(images, each, axis=0)), "float32")
    return draws.reshape(len(images), each, *draws.shape[1:])


def _shades(images: np.ndarray) -> float:
    """How many different values a typical image has in one colour."""
    return float(np.median([len(np.unique(image[..., 0])) for image in images]))


def _alike(variants: np.ndarray) -> bool:
    return np.allclose(variants, variants[:, :1], atol=1e-5)


def _grid(size: tuple[int, ...]) -> np.ndarray:
    y, x = ((np.arange(side) + 0.5) / side - 0.5 for side in size)
    return np.stack(np.meshgrid(x, y), axis=-1)


def _card(size: tuple[int, ...], dark: float, bright: float) -> np.ndarray:
    distances = np.linalg.norm(_grid(size)[:, :, None] - _DOTS, axis=-1)
    shade = 0.35 + 0.4 * np.exp(-((distances / 0.06) ** 2))
    return np.asarray(dark + (bright - dark) * shade, "float32")


def _move(draw: np.ndarray) -> tuple[float, float, float, bool, bool] | None:
    """One draw's turn, shift, zoom and flips, or None if its dots cannot be told apart."""
    if draw.ndim != 3 or draw.shape[-1] != 3:
        return None
    excess = draw - np.median(draw, axis=(0, 1))
    weights = np.clip(excess - 0.4 * excess.max(axis=(0, 1)), 0, None)
    if not (weights.sum(axis=(0, 1)) > 0).all():
        return None
    weights /= weights.sum(axis=(0, 1))
    grid = _grid(draw.shape[:2])
    dots = np.einsum("yxc,yxd->cd", weights, grid)
    scatter = np.einsum("yxc,yxcd->c", weights, (grid[:, :, None] - dots) ** 2)
    if scatter.max() > LARGEST_DOT**2:
        return None
    centre = dots.mean(axis=0)
    matrix = np.linalg.lstsq(_DOTS, dots - centre, rcond=None)[0].T
    determinant = np.linalg.det(matrix)
    if abs(determinant) < LEAST_AREA:
        return None
    # Of the flips that could explain it, take the one that leaves the smallest turn.
    flips = [(1, 1), (-1, -1)] if determinant > 0 else [(-1, 1), (1, -1)]
    flip = max(flips, key=lambda signs: np.trace(matrix * signs))
    upright = matrix * flip
    turn = np.degrees(np.arctan2(upright[1, 0] - upright[0, 1], np.trace(upright)))
    scale = np.sqrt(abs(determinant))
    shift = min(np.abs(centre).max(), np.abs(np.linalg.solve(matrix, centre)).max())
    return abs(turn), shift, 1 - min(scale, 1 / scale), flip[0] < 0, flip[1] < 0


def _strip(image: np.ndarray, row: np.ndarray, images: np.ndarray, rows: np.ndarray) -> str:
    before = (images.min(), images.max())
    # The map may rescale too. Otherwise show both on one scale, so that darkening can be seen.
    rescaled = not 1 / 20 < (np.ptp(rows) + 1e-9) / (np.ptp(images) + 1e-9) < 20
    after = (rows.min(), rows.max()) if rescaled else before
    tiles = [_tile(image, *before), *(_tile(variant, *after) for variant in row)]
    strip = Image.new("RGBA", (68 * len(tiles) - 4, 64))
    for position, tile in enumerate(tiles):
        strip.paste(tile, (68 * position, 0))
    return as_png(strip)


def _tile(image: np.ndarray, dark: float, bright: float) -> Image.Image:
    pixels = np.clip((image - dark) / (bright - dark + 1e-9), 0, 1) * 255
    pixels = np.broadcast_to(pixels, (*pixels.shape[:2], 3)).astype("uint8")
    return Image.fromarray(pixels).resize((64, 64), Image.Resampling.BOX)
