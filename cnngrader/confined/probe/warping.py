"""Gives ImageDataGenerator the same pixels from OpenCV that it would get, slowly, from SciPy."""

from typing import Any

import cv2
import numpy as np
import scipy.ndimage

# OpenCV works out positions in float32, which is only exact enough on images up to this size.
LARGEST_SIDE = 256


def affine_transform(
    channel: np.ndarray, matrix: np.ndarray, offset: np.ndarray, **options: Any
) -> np.ndarray:
    """`scipy.ndimage.affine_transform`. Any setting but Keras' default goes to SciPy itself."""
    usual = options["order"] == 1 and options["mode"] == "nearest" and channel.dtype == np.float32
    if not usual or max(channel.shape) > LARGEST_SIDE:
        return np.asarray(scipy.ndimage.affine_transform(channel, matrix, offset, **options))
    (a, b), (c, d) = matrix.tolist()
    # SciPy counts rows first, and OpenCV columns.
    backwards = np.array([[d, c, offset[1]], [b, a, offset[0]]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        channel, backwards, channel.shape[::-1], None, flags, cv2.BORDER_REPLICATE
    )
