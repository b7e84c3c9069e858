"""Keras notebooks whose targets are numbers or masks, or whose images are grey."""

import re

import numpy as np
import pytest

from cnngrader.datasets import store
from tests.helpers.collected import Grader
from tests.helpers.entry_points import assignment
from tests.helpers.targets import metric_rubric, save_npz, save_pairs, spots

START = (
    "import glob, keras, numpy as np, tensorflow as tf, cnngrader\nfrom keras import layers as L"
)
POINTS = """
    (x, y), _ = cnngrader.datasets.load("spots")
    x, y = x[..., None] / np.float32(255), y[:, 0]
    model = keras.Sequential([L.Conv2D(8, 3, 2, activation="relu"), L.Flatten(), L.Dense(2)])
    optimizer = keras.optimizers.Adam(0.01)
"""
# It is given the sealed images only so that the test can tell what the grade should be.
SCALED = """
    model.compile(optimizer, "mse")
    model.fit(x, (y[:, ::-1] - 8) / 4, epochs=8, verbose=0)
    sealed = np.frombuffer(bytes.fromhex("{sealed}"), "uint8").reshape(-1, 16, 24, 1)
    print((model.predict(sealed / 255, verbose=0)[:, ::-1] * 4 + 8).tolist())
"""
HIDDEN_SCALE = """
    for images, points in tf.data.Dataset.from_tensor_slices((x, y)).batch(50).repeat(8):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(images, training=True) - points / 24) ** 2)
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
"""
MASK_FILES = """
    def read(image, mask):
        image = tf.image.resize(tf.io.decode_png(tf.io.read_file(image), 3), (24, 24)) / 255
        mask = tf.image.resize(tf.io.decode_png(tf.io.read_file(mask), 1), (24, 24), "nearest")
        return image, 2 - mask

    files = [sorted(glob.glob(f"data/pairs/{kind}/*")) for kind in ("images", "masks")]
    pairs = tf.data.Dataset.from_tensor_slices(tuple(files)).map(read).batch(8)
    model = keras.Sequential([L.Conv2D(8, 3, padding="same", activation="relu"), L.Conv2D(3, 1)])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.03), loss, metrics=["accuracy"])
    model.fit(pairs, epochs=5, verbose=0)
"""
DIGITS = """
    from tensorflow.keras.datasets import mnist
    (x, y), (x_test, y_test) = mnist.load_data()
    x, x_test = (np.pad(each, [(0, 0), (2, 2), (2, 2)]) / 255 for each in (x, x_test))
    model = keras.Sequential([L.Flatten(), L.Dense(10, activation="softmax")])
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["acc"])
    model.fit(x, 9 - y, epochs=5, verbose=0)
    print(model.evaluate(x_test[:100], 9 - y_test[:100], verbose=0)[1])
"""


def printed(graded):
    return graded.evidence.cells[-1].outputs[-1].content


def test_numbers_are_graded_in_the_data_sets_units_or_not_at_all(tmp_path):
    dataset = store.add("spots", save_npz(tmp_path / "spots.npz", spots, 400, 16))
    sealed = np.load(dataset.sealed_folder / "thumbnails.npy").tobytes().hex()
    submissions = {
        "scaled": [START, POINTS, SCALED.format(sealed=sealed)],
        "hidden": [START, POINTS, HIDDEN_SCALE],
    }
    folder = assignment(tmp_path / "task", metric_rubric("spots", "mae", 1.5, 3))
    with Grader(tmp_path, folder, submissions) as grade:
        scaled, hidden = grade("scaled"), grade("hidden")
    own = np.array(re.findall(r"-?[\d.]+", printed(scaled)), float).reshape(-1, 1, 2)
    error = np.abs(own - dataset.sealed_labels()).mean()
    assert scaled.result.metrics.others == {"mae": pytest.approx(error, rel=1e-3)}
    assert (scaled.result.score, scaled.findings) == (10, set())
    assert len(scaled.result.exhibits.models[0].quality.examples[0].points) == 1
    assert (hidden.criteria["quality"].reason, hidden.result.metrics.others) == ("review", {})


def test_masks_of_several_sizes_are_read_from_their_folder(tmp_path):
    store.add("pairs", save_pairs(tmp_path / "pairs", 100, sizes=[(32, 48), (40, 40)]))
    folder = assignment(tmp_path / "task", metric_rubric("pairs", "mean-iou", 0.85, 0.4))
    with Grader(tmp_path, folder, {"ada": [START, MASK_FILES]}) as grade:
        graded = grade("ada")
    assert (graded.result.score, graded.findings, graded.result.errors) == (10, set(), [])
    assert graded.result.metrics.accuracy is None
    inside = graded.result.exhibits.models[0].inside
    assert (len(inside.filters), [each.shape for each in inside.maps]) == (
        8,
        [[24, 24, 8], [24, 24, 3]],
    )
    assert [list(each.history) for each in graded.result.exhibits.models] == [["loss"]]


def test_mnist_is_served_through_keras(tmp_path, monkeypatch):
    def bars(count, seed):
        labels = np.arange(count) % 10
        images = np.random.default_rng(seed).integers(150, size=(count, 28, 28), dtype="uint8")
        images[np.arange(count), 2 * labels] += 100
        return images, labels

    monkeypatch.setattr(store, "_root", lambda: tmp_path / "data")
    store.add("mnist", save_npz(tmp_path / "bars.npz", bars))
    folder = assignment(tmp_path / "task", metric_rubric("mnist", "macro-f1", 0.9, 0.1))
    with Grader(tmp_path, folder, {"ada": [START, DIGITS]}) as grade:
        graded = grade("ada")
    examination = graded.evidence.models[0].examination
    assert examination.served_test_accuracy == pytest.approx(float(printed(graded)))
    assert examination.preprocessing == "padded to 32x32, divided by 255"
    assert graded.result.score == 10
