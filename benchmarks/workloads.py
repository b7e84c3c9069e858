"""The submissions that every grader is given. No two are alike, so no cache can serve one."""

import random
from dataclasses import dataclass
from pathlib import Path

import nbformat

SOLUTIONS = Path(__file__).parents[1] / "solutions"
NETWORK = """
model = keras.Sequential([
    keras.Input((32, 32, 3)),
    layers.Conv2D({first}, 3, activation="relu"),
    layers.BatchNormalization(),
    layers.MaxPooling2D(),
    layers.Dropout({rate}),
    layers.Conv2D({second}, 3, activation="relu"),
    layers.BatchNormalization(),
    layers.MaxPooling2D(),
    layers.Flatten(),
    layers.Dense(64, activation="relu"),
    layers.Dropout({rate}),
    layers.Dense(10, activation="softmax"),
])
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
"""
IMPORTS = "from tensorflow import keras\nfrom tensorflow.keras import layers"
PATTERNS = """
import cnngrader
(x, y), (x_test, y_test) = cnngrader.datasets.load("patterns")
x, x_test = x / 255.0, x_test / 255.0
"""
GENERATOR = """
from tensorflow.keras.preprocessing.image import ImageDataGenerator
generator = ImageDataGenerator(
    rotation_range=15, width_shift_range=0.1, height_shift_range=0.1, horizontal_flip=True
)
flow = generator.flow(x, y, batch_size=64)
"""
FIT = "model.fit(flow, epochs={epochs}, validation_data=(x_test, y_test))"
# What a peer asserts in place of our rubric.
ARCHITECTURE_TEST = """
kinds = [type(layer).__name__ for layer in model.layers]
assert kinds.count("Conv2D") == 2
assert {"BatchNormalization", "MaxPooling2D", "Dropout"} <= set(kinds)
assert model.output_shape == (None, 10)
"""
TORCH_NETWORK = """
model = nn.Sequential(
    nn.Conv2d(3, {first}, 3), nn.ReLU(), nn.BatchNorm2d({first}), nn.MaxPool2d(2),
    nn.Dropout({rate}),
    nn.Conv2d({first}, {second}, 3), nn.ReLU(), nn.BatchNorm2d({second}), nn.MaxPool2d(2),
    nn.Flatten(), nn.Linear({second} * 6 * 6, 64), nn.ReLU(), nn.Dropout({rate}), nn.Linear(64, 10),
)
criterion, optimizer = nn.CrossEntropyLoss(), torch.optim.Adam(model.parameters())
"""
TORCH_TEST = """
kinds = [type(layer).__name__ for layer in model]
assert kinds.count("Conv2d") == 2
assert {"BatchNorm2d", "MaxPool2d", "Dropout"} <= set(kinds)
import torch
assert model(torch.zeros(2, 3, 32, 32)).shape == (2, 10)
"""
# Twelve cases for each of three functions, as our trials have.
TRIALS_TEST = """
import numpy as np
rng, windows = np.random.default_rng(0), np.lib.stride_tricks.sliding_window_view
for _ in range(12):
    x, w, b = rng.normal(size=(2, 7, 6, 3)), rng.normal(size=(3, 3, 3, 2)), rng.normal(size=2)
    out = np.einsum("nhwcij,ijcf->nhwf", windows(x, (3, 3), axis=(1, 2)), w) + b
    assert np.allclose(conv_forward(x, w, b, 1, 0), out)
    assert np.allclose(max_pool(x, 2, 1), windows(x, (2, 2), axis=(1, 2)).max(axis=(4, 5)))
    assert np.isclose((conv_backward(out, x, w, 1, 0)[1] * w).sum(), (out * (out - b)).sum())
"""


@dataclass(frozen=True)
class Workload:
    assignment: str
    submissions: list[list[str]]  # the code cells of each
    peer_test: str
    rubric: str = ""  # lines of an assignment that extends the shipped one


def network(number: int, template: str = NETWORK) -> str:
    draw = random.Random(number)
    return template.format(
        first=draw.randint(24, 40), second=draw.randint(56, 72), rate=round(0.2 + number / 1e4, 4)
    )


def built(count: int) -> Workload:
    cells = [[IMPORTS, network(number), "model.summary()"] for number in range(count)]
    return Workload("regularized-cnn", cells, ARCHITECTURE_TEST)


def built_in_torch(count: int) -> Workload:
    start = ["import torch\nfrom torch import nn"]
    run = "print(model, model(torch.zeros(2, 3, 32, 32)).shape)"
    cells = [[*start, network(number, TORCH_NETWORK), run] for number in range(count)]
    return Workload("regularized-cnn", cells, TORCH_TEST, 'frameworks = ["torch"]')


def functions(count: int) -> Workload:
    """Convolution, pooling and a gradient in NumPy."""
    cells = [cell for cell in _solution("convolution") if "wrong_version" not in cell]
    rubric = "criteria.pooling-backward.remove = true\ncriteria.fast.remove = true"
    each = [[*cells, f"student = {number}"] for number in range(count)]
    return Workload("convolution", each, TRIALS_TEST, rubric)


def trained(count: int, epochs: int = 10) -> Workload:
    cells = [
        [IMPORTS, PATTERNS, network(n), GENERATOR + FIT.format(epochs=epochs)] for n in range(count)
    ]
    test = (
        f"{ARCHITECTURE_TEST}assert len(model.history.epoch) == {epochs}\n"
        "assert model.evaluate(x_test, y_test, verbose=0)[1] > 0"
    )
    return Workload("overfitting-mini", cells, test)


def _solution(name: str) -> list[str]:
    notebook = nbformat.read(SOLUTIONS / f"{name}.ipynb", 4)
    return [cell.source for cell in notebook.cells if cell.cell_type == "code"]


def shapes() -> Workload:
    return Workload("shapes", [_solution("shapes")], "assert tuple(q1) == (26, 26, 32)")


def cifar() -> Workload:
    """Thirty epochs of CIFAR-10 through ImageDataGenerator, as learners usually write it."""
    load = PATTERNS.replace(
        'cnngrader.datasets.load("patterns")', "keras.datasets.cifar10.load_data()"
    )
    return Workload(
        "overfitting", [[IMPORTS, load, network(0), GENERATOR + FIT.format(epochs=30)]], ""
    )


def timed_flow() -> Workload:
    """A notebook that prints how long ImageDataGenerator takes for 50,000 images."""
    timing = (
        "import time\nstarted, images = time.perf_counter(), 0\n"
        "while images < 50_000:\n    images += len(next(flow)[0])\n"
        "print(f'flow took {time.perf_counter() - started:.3f}')\n"
    )
    cells = [IMPORTS, PATTERNS, network(0), GENERATOR + timing + FIT.format(epochs=1)]
    return Workload("overfitting-mini", [cells], "")
