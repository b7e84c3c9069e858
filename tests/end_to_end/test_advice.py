"""Notebooks with one flaw each, really trained: the first step names that flaw."""

import pytest

from tests.helpers.collected import Grader

START = """
    import keras, numpy as np, cnngrader
    from keras import layers as L
    (x, y), _ = cnngrader.datasets.load("patterns")
    x, y = x[:320] / 255, y[:320]
    def build(optimizer, **options):
        model = keras.Sequential([
            keras.Input((32, 32, 3)), L.Conv2D(8, 3, 2, activation="relu"),
            L.Conv2D(8, 3, 2, activation="relu", **options), L.Flatten(), L.Dense(10, "softmax"),
        ])
        model.compile(optimizer, "sparse_categorical_crossentropy")
        return model
"""
SHRINK = "keras.callbacks.LearningRateScheduler(lambda epoch: 1e-3 * 0.05**epoch)"
# id: (its finding, words of its first step, its code)
CASES = {
    "rate-too-high": (
        "learning-rate-too-high",
        "`Adam` from 0.1 to 0.001",
        "build(keras.optimizers.Adam(0.1)).fit(x, y, epochs=3)",
    ),
    "stalled-optimizer": (
        "learning-rate-too-low",
        "`Adadelta` from 0.001 to 1",
        "build(keras.optimizers.Adadelta()).fit(x, y, epochs=3)",
    ),
    "callback-schedule": (
        "learning-rate-spent",
        "Take out the callback",
        f"build('adam').fit(x, y, epochs=8, callbacks=[{SHRINK}])",
    ),
    "schedule-in-a-loop": (
        "learning-rate-spent",
        "CosineDecay",
        """
        model = build("adam")
        for epoch in range(8):
            for rows in np.split(np.random.permutation(320), 5):
                model.train_on_batch(x[rows], y[rows])
            model.optimizer.learning_rate = 1e-3 * 0.05 ** (epoch + 1)
        """,
    ),
    "zero-start": (
        "dead-units",
        "initialization",
        "build('adam', kernel_initializer='zeros').fit(x, y, epochs=2)",
    ),
}


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    cells = {id: [START, code] for id, (*_, code) in CASES.items()}
    with Grader(tmp_path_factory.mktemp("advice"), "overfitting-mini", cells) as grader:
        yield grader


@pytest.mark.parametrize("id", CASES)
def test_the_first_step_names_the_flaw(graded, id):
    finding, words, _ = CASES[id]
    assert graded(id).findings == {finding}
    assert words in graded(id).result.next_steps[0]


@pytest.mark.parametrize("id", ["callback-schedule", "schedule-in-a-loop"])
def test_each_epochs_rate_is_on_record(graded, id):
    (fit,) = graded(id).evidence.fits
    assert fit.rates == pytest.approx([1e-3 * 0.05**epoch for epoch in range(8)], abs=0, rel=1e-4)
