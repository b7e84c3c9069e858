"""A student's preprocessing, worked out from pairs of served images and what the model was fed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from PIL import Image

from cnngrader.datasets.images import SIDE, ImageSet, as_rgb
from cnngrader.records.evidence import Preprocessing

# The error, relative to the images' own spread, below which two images are the same. JPEG decoders
# differ by about a quarter of this.
SAME = 0.08
UNMIXED = 0.85  # of a channel comes from one colour, unless the colours were mixed
RICHER_BY = 3  # a recipe with more terms must miss this many times less, or it only fits noise
WIDEST_MARGIN = 0.4  # of the size: 299 pixels cut to 224 are a third more
Rows = Sequence[int] | np.ndarray
Resize = Callable[[np.ndarray, tuple[int, int]], np.ndarray]  # takes width, then height


def _opencv(method: int) -> Resize:
    return lambda image, size: cv2.resize(image.astype("float32"), size, interpolation=method)


def _pillow(method: Image.Resampling) -> Resize:
    return lambda image, size: np.asarray(Image.fromarray(image).resize(size, method), "float32")


# The ways in which the usual loaders bring an image to one size.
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


def resize_and_trim(image: np.ndarray, recipe: "Recipe") -> np.ndarray:
    """As torchvision's `Resize` and then `CenterCrop` do, with their rounding."""
    height, width = recipe.size
    assert recipe.margin is not None
    tall, wide = height + recipe.margin, width + recipe.margin
    if recipe.crop:  # the proportions are kept, and the shorter side has the margin
        short, (rows, columns) = max(tall, wide), image.shape[:2]
        tall, wide = (int(short * side / min(rows, columns)) for side in (rows, columns))
    top, left = round((tall - height) / 2), round((wide - width) / 2)
    return resize(image, tall, wide, recipe.method, crop=False)[top:, left:][:height, :width]


@dataclass(frozen=True)
class Recipe:
    """Resize or pad, then `(pixels @ mix) * gain + offset`. The last two may differ by pixel."""

    shape: tuple[int, ...]  # of one input: an image, or a flattened one
    size: tuple[int, int]
    method: str = "bilinear"
    crop: bool = False
    margin: int | None = None  # it is resized to this many pixels more, and its middle is taken
    planar: bool = False  # it is flattened one colour after another, as PyTorch does
    pad: bool = False  # a black border, and no resizing, brings an array set's images to `size`
    per_image: bool = False  # each image is first standardized by itself
    mix: np.ndarray | None = None
    gain: np.ndarray | float = 1.0
    offset: np.ndarray | float = 0.0

    def apply(self, images: ImageSet, rows: Rows) -> np.ndarray:
        scaled = self.scale(self.resized(images, rows))
        return (np.moveaxis(scaled, 3, 1) if self.planar else scaled).reshape(-1, *self.shape)

    def resized(self, images: ImageSet, rows: Rows) -> np.ndarray:
        if self.pad or self.keeps_size(images):
            top, left = np.subtract(self.size, images.size) // 2
            pixels = as_rgb(images.thumbnails[rows]).astype("float32")
            return (
                np.pad(pixels, [(0, 0), (top, top), (left, left), (0, 0)]) if self.pad else pixels
            )
        if self.margin is not None:
            return np.stack([resize_and_trim(images.image(row), self) for row in rows])
        return np.stack(
            [resize(images.image(row), *self.size, self.method, crop=self.crop) for row in rows]
        )

    @property
    def reframes(self) -> bool:
        return self.crop or self.pad or bool(self.margin)

    def window(self, height: int, width: int) -> np.ndarray:
        """The shares of such an image's height and width that an input spans, about its centre."""
        size, sides = np.array(self.size), np.array([height, width])
        if self.pad:
            return np.asarray(size / sides)
        resized = size + (self.margin or 0)
        return np.asarray(size / (sides * (resized / sides).max() if self.crop else resized))

    def keeps_size(self, images: ImageSet) -> bool:
        return not images.files and self.size == images.size and not self.margin

    def scale(self, pixels: np.ndarray) -> np.ndarray:
        if self.per_image:
            pixels = pixels - pixels.mean(axis=(1, 2, 3), keepdims=True)
            pixels = pixels / (pixels.std(axis=(1, 2, 3), keepdims=True) + 1e-6)
        if self.mix is not None:
            pixels = (pixels.reshape(-1, 3) @ self.mix).reshape(*pixels.shape[:3], -1)
        return np.asarray(pixels * self.gain + self.offset, "float32")

    def then(self, gain: float, offset: float) -> Self:
        return replace(self, gain=self.gain * gain, offset=self.offset * gain + offset)

    def save(self, path: Path) -> None:
        np.savez(path, **{name: value for name, value in vars(self).items() if value is not None})

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as saved:
            arrays = {name: saved[name] for name in ("mix", "gain", "offset")}
            plain = {name: saved[name].item() for name in saved.keys() - {*arrays, "shape", "size"}}
            return cls(tuple(saved["shape"]), tuple(saved["size"].tolist()), **plain, **arrays)

    def channel_means(self) -> np.ndarray:
        """The pixel level that becomes zero, in each of the input's channels."""
        gains = np.mean(self._linear().sum(axis=-2).reshape(-1, self._channels), axis=0)
        offsets = np.broadcast_to(self.offset, (*self.size, self._channels)).mean(axis=(0, 1))
        return np.asarray(-offsets / np.where(gains == 0, np.inf, gains))

    def summary(self, images: ImageSet) -> Preprocessing:
        linear = self._linear()
        gain, offset = float(linear.sum(axis=-2).mean()), float(np.mean(self.offset))
        backwards = (
            self._channels == 3
            and not images.is_grey
            and abs(linear[..., 0, 2]).mean() > abs(linear[..., 0, 0]).mean()
        )
        shares = np.abs(linear).max(axis=-2) / (np.abs(linear).sum(axis=-2) + 1e-30)
        mixed = bool(shares.mean() < UNMIXED) and not images.is_grey
        size = f"{self.size[0]}x{self.size[1]}"
        steps = {
            "cropped": self.crop or self.margin,
            f"padded to {size}": self.pad,
            f"resized to {size} ({self.method})": not (self.pad or self.keeps_size(images)),
            "colours mixed" if self._channels == 3 else "turned grey": mixed,
            "reordered to BGR": backwards and not mixed,
            self._scaling(gain, offset): True,
        }
        return Preprocessing(
            description=", ".join(step for step, taken in steps.items() if taken),
            gain=gain,
            offset=offset,
            reversed_channels=backwards and not mixed,
            mixed_channels=mixed,
        )

    def _scaling(self, gain: float, offset: float) -> str:
        if self.per_image:
            return "standardized image by image"
        if np.ndim(self.gain) == 3:
            return "standardized pixel by pixel"
        if abs(offset) > 2 * abs(gain):
            return f"scaled to run from {offset:.3g} to {offset + 255 * gain:.3g}"
        if abs(gain - 1) < 0.02:
            return "left as 0 to 255"
        return "divided by 255" if abs(gain * 255 - 1) < 0.02 else f"multiplied by {gain:.3g}"

    @property
    def _channels(self) -> int:
        return 3 if self.mix is None else int(self.mix.shape[1])

    def _linear(self) -> np.ndarray:
        mix = np.eye(3) if self.mix is None else self.mix
        return np.asarray(mix * np.atleast_1d(self.gain)[..., None, :])


def as_images(
    inputs: np.ndarray, size: tuple[int, int] = (SIDE, SIDE), *, planar: bool = False
) -> np.ndarray | None:
    """Inputs as (count, height, width, channels), or None if they are not pictures.

    Flattened ones are taken to be of `size`.
    """
    if inputs.ndim == 2 and inputs.shape[1] / (size[0] * size[1]) in (1, 3):
        if planar:
            return np.moveaxis(inputs.reshape(len(inputs), -1, *size), 1, 3)
        return inputs.reshape(len(inputs), *size, -1)
    images = inputs[..., None] if inputs.ndim == 3 else inputs
    return (
        images
        if images.ndim == 4 and images.shape[3] in (1, 3) and min(images.shape[1:3]) >= 8
        else None
    )


def errors(expected: np.ndarray, fed: np.ndarray) -> np.ndarray:
    """How far each image is from what was fed, relative to the spread within the fed images."""
    fed = fed.reshape(len(fed), -1)
    distance = np.sqrt(np.mean((expected.reshape(fed.shape) - fed) ** 2, axis=1))
    return np.asarray(distance / (fed.std(axis=1).mean() + 1e-12))


def best_margin(base: Recipe, fed: np.ndarray, served: ImageSet, rows: np.ndarray) -> int:
    """The one that lines these few images up best, whatever was then done to their colours."""

    def detail(images: np.ndarray) -> np.ndarray:
        grey = images.mean(axis=3).reshape(len(images), -1)
        grey = grey - grey.mean(axis=1, keepdims=True)
        return np.asarray(grey / (np.linalg.norm(grey, axis=1, keepdims=True) + 1e-12))

    theirs = detail(fed)

    def likeness(margin: int) -> float:
        ours = replace(base, margin=margin, method="smoothed bilinear").resized(served, rows)
        return float(np.sum(detail(ours) * theirs))

    return max(range(int(WIDEST_MARGIN * min(base.size)) + 1), key=likeness)


def infer(base: Recipe, inputs: np.ndarray, served: ImageSet, rows: np.ndarray) -> Recipe | None:
    """What turns `served[rows]` into `inputs`, framed as `base` says. Some pairs may be wrong."""
    fed = as_images(inputs, served.size, planar=base.planar)
    assert fed is not None
    planar, base = base.planar, replace(base, planar=False)  # to compare it with pictures
    native = base.pad or base.keeps_size(served)

    def miss(recipe: Recipe) -> float:
        return float(np.quantile(errors(recipe.apply(served, rows[:24]), fed[:24]), 0.5))

    candidates = [
        _fit_colours(replace(base, method=method), served, rows[:24], fed[:24])
        for method in (["bilinear"] if native else METHODS)
    ]
    misses = list(map(miss, candidates))
    # The surest pairs may be images that needed no resizing, so others settle a tie.
    tied = [each for each, by in zip(candidates, misses, strict=True) if by <= min(misses) + 1e-3]
    wider = np.s_[::-8]
    best = min(
        tied,
        key=lambda each: (
            len(tied) > 1
            and np.minimum(errors(each.apply(served, rows[wider]), fed[wider]), 1).mean()
        ),
    )
    if miss(best) > 1e-3:
        others = [_fit_colours(replace(best, per_image=True), served, rows[:24], fed[:24])]
        if native and (fed.shape[3] == 3 or served.is_grey) and len(rows) >= 32:
            others += _fit_pixels(base, served, rows, fed)
        best = min(
            [best, *others], key=lambda recipe: miss(recipe) * (1 if recipe is best else RICHER_BY)
        )
    return replace(best, planar=planar) if miss(best) < SAME else None


def _fit_colours(recipe: Recipe, served: ImageSet, rows: np.ndarray, fed: np.ndarray) -> Recipe:
    plain = replace(recipe, mix=None, gain=1.0, offset=0.0)
    pixels = plain.scale(plain.resized(served, rows))
    step = max(1, pixels.shape[1] // 32)
    source = np.insert(pixels[:, ::step, ::step].astype("float64"), 3, 1, axis=3)
    target = fed[:, ::step, ::step]
    kept = np.arange(len(rows))
    for _ in range(3):
        terms = np.linalg.lstsq(
            source[kept].reshape(-1, 4), target[kept].reshape(-1, fed.shape[3]), rcond=None
        )[0]
        kept = np.argsort(errors(source @ terms, target))[: (len(rows) + 1) // 2]
    return replace(plain, mix=terms[:3].astype("float32"), offset=terms[3].astype("float32"))


def _fit_pixels(
    base: Recipe, served: ImageSet, rows: np.ndarray, fed: np.ndarray
) -> Iterator[Recipe]:
    for order in np.eye(3, dtype="float32"), np.eye(3, dtype="float32")[::-1]:
        mix = order[:, : fed.shape[3]]
        pixels = base.resized(served, rows) @ mix
        kept = np.arange(len(rows))
        for _ in range(3):
            x, y = pixels[kept] - pixels[kept].mean(axis=0), fed[kept]
            gain = (x * y).sum(axis=0) / ((x * x).sum(axis=0) + 1e-6)
            offset = y.mean(axis=0) - gain * pixels[kept].mean(axis=0)
            kept = np.argsort(errors(pixels * gain + offset, fed))[: len(rows) * 2 // 3]
        yield replace(base, mix=mix, gain=gain, offset=offset)
