"""Small data sets whose targets are numbers or masks, and that a network learns in seconds."""

import numpy as np
from PIL import Image

HEIGHT, WIDTH = 16, 24


def spots(count, seed=0):
    """Grey images, each with one bright spot, and its x and y in pixels."""
    random = np.random.default_rng(seed)
    centres = random.uniform(3, [WIDTH - 4, HEIGHT - 4], (count, 1, 2)).astype("float32")
    x, y = np.arange(WIDTH) - centres[..., :1], np.arange(HEIGHT)[:, None] - centres[..., 1:]
    images = 180 * np.exp(-(x**2 + y**2) / 6) + random.integers(60, size=(count, HEIGHT, WIDTH))
    return images.astype("uint8"), centres


def patches(count, seed=0, size=(HEIGHT, WIDTH)):
    """Colour images, each with a red patch and a blue one, and masks in which they are 1 and 2."""
    random = np.random.default_rng(seed)
    images = random.integers(70, size=(count, *size, 3), dtype="uint8")
    masks = np.zeros((count, *size), "uint8")
    for image, mask in zip(images, masks, strict=True):
        for label in 1, 2:
            top, left = (random.integers(side // 2) for side in size)
            mask[top : top + size[0] // 2, left : left + size[1] // 2] = label
        for label, colour in (1, (180, 30, 30)), (2, (30, 30, 180)):
            image[mask == label] += np.uint8(colour)
    return images, masks


def save_npz(path, draw, training=400, test=200):
    (x_train, y_train), (x_test, y_test) = draw(training, 1), draw(test, 2)
    np.savez(path, x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)
    return path


def save_pairs(folder, count, paint=lambda mask: mask, sizes=((32, 48),), seed=0):
    """`images` beside `masks`. `paint` turns class numbers into what the files hold."""
    for kind in ("images", "masks"):
        (folder / kind).mkdir(parents=True)
    for index in range(count):
        [image], [mask] = patches(1, [seed, index], sizes[index % len(sizes)])
        Image.fromarray(image).save(folder / "images" / f"{index}.png")
        Image.fromarray(paint(mask)).save(folder / "masks" / f"{index}.png")
    return folder


def metric_rubric(dataset, name, target, floor, framework="keras"):
    return f"""
        title = "Task"
        dataset = "{dataset}"
        frameworks = ["{framework}"]
        [criteria.quality]
        title = "Quality"
        points = 10
        check = "metric"
        name = "{name}"
        target = {target}
        floor = {floor}
    """
