"""`KERAS_BACKEND=jax` grades as TensorFlow does."""

import pytest

from tests.helpers.entry_points import grade_all
from tests.helpers.snippets import SCALED, START

NET = """
    from keras import ops

    class Net(keras.Model):
        def __init__(self, width):
            super().__init__()
            self.a, self.b = L.Conv2D(width, 3), L.Conv2D(width, 5, padding="same")
            self.norm = L.BatchNormalization(momentum=0.8)
            self.drop, self.out = L.Dropout(0.2), L.Dense(10)

        def call(self, x):
            x = ops.max_pool(ops.relu(self.a(x)), 2, 2)
            x = ops.max(ops.relu(self.norm(x + self.b(x))), axis=(1, 2))
            {dropout}
            return ops.softmax(self.out(x))

    model = Net(16)
    model.compile(keras.optimizers.Adam(0.002), "sparse_categorical_crossentropy", metrics=["acc"])
"""
SCORE = """
    own = model.evaluate(x_test, y_test, verbose=0)[1]
    print(f"[{keras.backend.backend()} {own:.3f}]")
"""
FIT = "model.fit(x, y, epochs=10, verbose=0)"  # the first few are spent on a plateau
ON_BATCH = "for at in range(0, 320, 32): model.train_on_batch(x[at : at + 32], y[at : at + 32])"
SUBMISSIONS = {
    "sequential": [START, SCALED, "model = build()", FIT, SCORE],
    "subclassed": [START, SCALED, NET.format(dropout="x = self.drop(x)"), FIT, SCORE],
    "discarded": [START, SCALED, NET.format(dropout="self.drop(x)"), ON_BATCH, SCORE],
}


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jax")
    return grade_all(folder, "overfitting-mini", SUBMISSIONS, env={"KERAS_BACKEND": "jax"})


@pytest.mark.parametrize("id", SUBMISSIONS)
def test_sealed_accuracy_is_near_the_notebooks_own(graded, id):
    result = graded[id]
    assert (result["status"], result["errors"]) == ("graded", []), result["message"]
    own = float(result.report.rpartition("[jax ")[2][:5])
    assert result["metrics"]["accuracy"] == pytest.approx(own, abs=0.06)
    assert own > 0.3 or id == "discarded"


def test_the_forward_pass_is_traced(graded):
    assert graded["subclassed"].statuses["regularized"] == "passed"
    assert graded["discarded"].criteria["regularized"]["found"] == "only batch normalization"
    for step in ("net/pooling", "net/merge", "net/activation"):
        assert step in graded["subclassed"].report
