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


@dataclass(frozen=True)
class Workload:
    assignment: str
    submissions: list[list[str]]  # the code cells of each
    peer_test: str


def network(number: int) -> str:
    draw = random.Random(number)
    return NETWORK.format(
        first=draw.randint(24, 40), second=draw.randint(56, 72), rate=round(0.2 + number / 1e4, 4)
    )


def built(count: int) -> Workload:
    cells = [[IMPORTS, network(number), "model.summary()"] for number in range(count)]
    return Workload("regularized-cnn", cells, ARCHITECTURE_TEST)


def trained(count: int, epochs: int = 10) -> Workload:
    cells = [
        [IMPORTS, PATTERNS, network(n), GENERATOR + FIT.format(epochs=epochs)] for n in range(count)
    ]
    test = f"{ARCHITECTURE_TEST}assert model.evaluate(x_test, y_test, verbose=0)[1] > 0"
    return Workload("overfitting-mini", cells, test)


def shapes() -> Workload:
    notebook = nbformat.read(SOLUTIONS / "shapes.ipynb", 4)
    cells = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    return Workload("shapes", [cells], "assert tuple(q1) == (26, 26, 32)")


def cifar() -> Workload:
    """Thirty epochs of CIFAR-10 through ImageDataGenerator, as learners usually write it."""
    load = PATTERNS.replace(
        'cnngrader.datasets.load("patterns")', "keras.datasets.cifar10.load_data()"
    )
    return Workload(
        "overfitting", [[IMPORTS, load, network(0), GENERATOR + FIT.format(epochs=30)]], ""
    )


def timed_fit(source: str, epochs: int, start: float) -> Workload:
    """A notebook that waits for the time `start`, then prints the CPU-seconds of its `fit`."""
    sources = {
        "arrays": "x.astype('float32'), y, batch_size=64",
        "tf.data": "tf.data.Dataset.from_tensor_slices((x.astype('float32'), y))"
        ".shuffle(1500).batch(64).prefetch(2), shuffle=False",
    }
    fit = (
        f"import time, tensorflow as tf\ntime.sleep(max(0, {start} - time.time()))\n"
        "started = time.process_time()\n"
        f"model.fit({sources[source]}, epochs={epochs}, verbose=0)\n"
        "print(f'fit took {time.process_time() - started:.3f}')"
    )
    return Workload("overfitting-mini", [[IMPORTS, PATTERNS, network(0), fit]], "")


def timed_flow() -> Workload:
    """A notebook that prints how long ImageDataGenerator takes for 50,000 images."""
    timing = (
        "import time\nstarted, images = time.perf_counter(), 0\n"
        "while images < 50_000:\n    images += len(next(flow)[0])\n"
        "print(f'flow took {time.perf_counter() - started:.3f}')\n"
    )
    cells = [IMPORTS, PATTERNS, network(0), GENERATOR + timing + FIT.format(epochs=1)]
    return Workload("overfitting-mini", [cells], "")
