"""Finds the served image behind a model's input, whatever its size and scale."""

from collections.abc import Iterable
from functools import cached_property

import cv2
import numpy as np

from cnngrader.confined.measure.recipe import Recipe, resize
from cnngrader.datasets.images import SIDE, Served, as_rgb

CHUNK = 2**21  # pixels
VARIANTS_FOUND = 0.25  # of those tried: lining up fails for many true variants
ALIGNED = 0.9  # the correlation of a variant with its original, once the two are lined up


def shrink(images: np.ndarray) -> np.ndarray:
    if images.shape[1:3] == (SIDE, SIDE):
        return images
    small = [cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_AREA) for image in images]
    return np.stack(small).reshape(len(images), SIDE, SIDE, -1)


def outlines(images: np.ndarray) -> np.ndarray:
    """8x8 grey versions of unit length: equal for an image and any rescaling of it."""
    column = np.ascontiguousarray(shrink(images)).reshape(-1, SIDE, images.shape[3])
    small = cv2.resize(column, (8, len(column) // 4), interpolation=cv2.INTER_AREA)
    grey = small.reshape(len(images), 64, -1) @ np.ones(images.shape[3], "float32")
    grey -= grey.mean(axis=1, keepdims=True)
    return np.asarray(grey / (np.linalg.norm(grey, axis=1, keepdims=True) + 1e-12))


class Index:
    def __init__(self, chunks: Iterable[np.ndarray]) -> None:
        self._outlines = np.concatenate([outlines(chunk) for chunk in chunks])

    def nearest(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each image, the served row that is most like it, and their correlation."""
        rows, scores = [], []
        for part in np.array_split(outlines(images), len(images) // 128 + 1):
            likeness = part @ self._outlines.T
            rows.append(likeness.argmax(axis=1))
            scores.append(likeness[np.arange(len(part)), rows[-1]])
        return np.concatenate(rows), np.concatenate(scores)


class Library:
    """The served images, indexed."""

    def __init__(self, served: Served) -> None:
        self.served = served
        thumbnails = served.images.thumbnails
        self.chunks = np.array_split(
            thumbnails, min(thumbnails[..., 0].size // CHUNK + 1, len(thumbnails))
        )
        self._middles: dict[tuple[float, bool], Index] = {}

    @cached_property
    def whole(self) -> Index:
        return Index(self.chunks)

    def cropped(self, height: int, width: int) -> Index:
        images, tall = self.served.images, round(SIDE * height / width)
        return Index(
            resize(images.image(row), tall, SIDE, "area", crop=True)[None]
            for row in range(len(images))
        )

    def middles(self, share: float, keeps_proportions: bool) -> Index:
        """Of that share of each side. With `keeps_proportions`, of a square in the shorter one."""
        images = self.served.images

        def middle(row: int) -> np.ndarray:
            height, width = images.size_of(row) if keeps_proportions else (1, 1)
            tall, wide = (
                share * min(height, width) / own * stored
                for own, stored in zip((height, width), images.size, strict=True)
            )
            # From each pixel of the result to its place in the thumbnail.
            warp = [
                [wide / SIDE, 0, (images.size[1] - wide + wide / SIDE - 1) / 2],
                [0, tall / SIDE, (images.size[0] - tall + tall / SIDE - 1) / 2],
            ]
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            cut = cv2.warpAffine(images.thumbnails[row], np.array(warp), (SIDE, SIDE), flags=flags)
            return cut.reshape(SIDE, SIDE, -1)

        if (share, keeps_proportions) not in self._middles:
            chunks = np.array_split(np.arange(len(images)), len(self.chunks))
            index = Index(np.stack(list(map(middle, rows.tolist()))) for rows in chunks)
            self._middles[share, keeps_proportions] = index
        return self._middles[share, keeps_proportions]

    def through(self, recipe: Recipe) -> Index:
        """For a recipe that scales pixel by pixel, they must be of the size that it expects."""
        return Index(recipe.scale(as_rgb(chunk).astype("float32")) for chunk in self.chunks)

    def are_variants(self, images: np.ndarray, recipe: Recipe) -> bool:
        """Whether images are turned, shifted or noisy copies of served ones, rather than new."""
        lost_colour = images.shape[3] != 3 and not self.served.images.is_grey
        if recipe.per_image or recipe.pad or recipe.margin or lost_colour or recipe.mix is None:
            return True  # they cannot be brought back to pixels, so they get the benefit of doubt
        tried = shrink((images[:24] - recipe.offset) / recipe.gain) @ np.linalg.pinv(recipe.mix)
        found = 0
        for image, palette in zip(tried.astype("float32"), _palettes(tried), strict=True):
            by_colour = np.argsort(np.abs(self._palettes - palette).sum(axis=1))[:12]
            by_outline, _ = self.whole.nearest(np.stack([image, image[:, ::-1]]))
            originals = self.served.images.thumbnails[[*by_outline, *by_colour]].astype("float32")
            originals = as_rgb(shrink(originals))
            noisy = _looks_alike(image, originals[0]) or _looks_alike(image[:, ::-1], originals[1])
            found += noisy or any(_lines_up(image, original) for original in originals)
        return found >= VARIANTS_FOUND * len(tried)

    @cached_property
    def _palettes(self) -> np.ndarray:
        return np.concatenate([_palettes(as_rgb(shrink(chunk))) for chunk in self.chunks])


def _palettes(images: np.ndarray) -> np.ndarray:
    """Colour quantiles, which turning and shifting change little."""
    pixels = images[:, 1::2, 1::2].reshape(len(images), -1, 3).transpose(0, 2, 1)
    return np.sort(pixels.astype("float32"), axis=2)[:, :, 16::32].reshape(len(images), -1)


def _looks_alike(image: np.ndarray, original: np.ndarray) -> bool:
    """In place and in colour, once noise is averaged away."""
    a, b = (
        cv2.resize(one.copy(), (8, 8), interpolation=cv2.INTER_AREA) for one in (image, original)
    )
    a, b = (a - a.mean(axis=(0, 1))).ravel(), (b - b.mean(axis=(0, 1))).ravel()
    return bool(a @ b > ALIGNED * np.linalg.norm(a) * np.linalg.norm(b))


def _lines_up(image: np.ndarray, original: np.ndarray) -> bool:
    criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 25, 1e-3)
    middle = np.s_[5:-5, 5:-5]
    for turned in (
        original,
        original[:, ::-1],
        original[::-1],
        *(np.rot90(original, k) for k in (1, 2, 3)),
    ):
        try:
            _, warp = cv2.findTransformECC(
                image.mean(axis=2),
                turned.mean(axis=2),
                np.eye(2, 3, dtype="float32"),
                cv2.MOTION_AFFINE,
                criteria,
            )
        except cv2.error:  # how OpenCV says that they do not line up
            continue
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        moved = cv2.warpAffine(
            np.ascontiguousarray(turned),
            warp,
            (SIDE, SIDE),
            flags=flags,
            borderMode=cv2.BORDER_REPLICATE,
        )
        # Fine detail tells a copy from another picture of a similar thing.
        a, b = (_detail(picture)[middle].ravel() for picture in (image, moved))
        if a @ b > ALIGNED * np.linalg.norm(a) * np.linalg.norm(b):
            return True
    return False


def _detail(image: np.ndarray) -> np.ndarray:
    return np.asarray(cv2.GaussianBlur(image, (0, 0), 0.7) - cv2.GaussianBlur(image, (0, 0), 1.5))
