"""Gives ImageDataGenerator the same pixels from OpenCV that it would get, slowly, from SciPy."""

import math
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

# OpenCV works out positions in float32, which is only exact enough on images up to this size.
LARGEST_SIDE = 256
# Before version 5, it rounds them to a 32nd of a pixel. Colab installs several versions at once.
_IS_EXACT = cv2.getVersionMajor() >= 5
_USUAL = {"row_axis": 0, "col_axis": 1, "channel_axis": 2, "fill_mode": "nearest", "order": 1}
_BACKWARDS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


def warp(
    keras_warp: Callable[..., np.ndarray], image: np.ndarray, *draws: float, **options: Any
) -> np.ndarray:
    """Keras' `apply_affine_transform`. Any setting but a generator's default goes to that."""
    usual = _USUAL.items() <= options.items() and image.ndim == 3 and image.dtype == np.float32
    if not (usual and _IS_EXACT) or max(image.shape) > LARGEST_SIDE or image.shape[2] not in (1, 3):
        return keras_warp(image, *draws, **options)
    if draws == (0, 0, 0, 0, 1, 1):
        return image
    height, width, _ = image.shape
    matrix = _sources(height, width, *draws)
    warped = cv2.warpAffine(image, matrix, (width, height), None, _BACKWARDS, cv2.BORDER_REPLICATE)
    return warped.reshape(image.shape)


def _sources(height: int, width: int, *draws: float) -> np.ndarray:
    """Where each pixel comes from: a turn, shift, shear and zoom, in Keras' order."""
    turn, shift_x, shift_y, shear, zoom_x, zoom_y = map(float, draws)
    turn, slant = math.radians(turn), math.radians(turn + shear)
    cos, sin = math.cos(turn), math.sin(turn)
    a, b = cos * zoom_x, -math.sin(slant) * zoom_y
    c, d = sin * zoom_x, math.cos(slant) * zoom_y
    x, y = height / 2 - 0.5, width / 2 - 0.5  # Keras swaps the sides here, so we must too
    return np.array(
        [
            [a, b, x - a * x - b * y + cos * shift_x - sin * shift_y],
            [c, d, y - c * x - d * y + sin * shift_x + cos * shift_y],
        ]
    )
