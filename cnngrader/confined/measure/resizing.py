"""The ways in which Keras, TensorFlow, Pillow and OpenCV bring an image to one size."""

from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image

Resize = Callable[[np.ndarray, tuple[int, int]], np.ndarray]  # takes width, then height


def _opencv(method: int) -> Resize:
    return lambda image, size: cv2.resize(image.astype("float32"), size, interpolation=method)


def _pillow(method: Image.Resampling) -> Resize:
    return lambda image, size: np.asarray(Image.fromarray(image).resize(size, method), "float32")


METHODS: dict[str, Resize] = {
    "bilinear": _opencv(cv2.INTER_LINEAR),
    "nearest": _pillow(Image.Resampling.NEAREST),
    "nearest, from the corner": _opencv(cv2.INTER_NEAREST),
    "area": _opencv(cv2.INTER_AREA),
    "bicubic": _opencv(cv2.INTER_CUBIC),
    "smoothed bilinear": _pillow(Image.Resampling.BILINEAR),
    "smoothed bicubic": _pillow(Image.Resampling.BICUBIC),
    "Lanczos": _pillow(Image.Resampling.LANCZOS),
}


def resize(image: np.ndarray, height: int, width: int, method: str, *, crop: bool) -> np.ndarray:
    if crop:  # as `crop_to_aspect_ratio=True` does
        tall = min(image.shape[0], int(image.shape[1] * height / width))
        wide = min(image.shape[1], int(image.shape[0] * width / height))
        top, left = (image.shape[0] - tall) // 2, (image.shape[1] - wide) // 2
        image = image[top : top + tall, left : left + wide]
    if image.shape[:2] == (height, width):
        return image.astype("float32")
    return METHODS[method](image, (width, height))
