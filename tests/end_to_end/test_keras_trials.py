"""Trials of Keras layers: any way of writing the same computation earns the same."""

import pytest

from tests.helpers.collected import Grader
from tests.helpers.trials import checked_inline, validated

ROWS = {
    "block": "cases = 2",
    "norm": 'cases = 2\nforbid = ["keras.layers.BatchNormalization", "tensorflow.nn.moments"]',
    "built": "cases = 2",
}
CHECKS = """
@cnngrader.trial
def block(Block, rng):
    return cnngrader.forward(Block(3), rng.normal(size=(2, 5, 5, 3)), rng)

@cnngrader.trial
def norm(Norm, rng):
    import tensorflow as tf

    layer, x = Norm(), tf.constant(rng.normal(size=(6, 4)), "float32")
    with tf.GradientTape() as tape:
        tape.watch(x)
        out = cnngrader.forward(layer, x, rng, training=True)
        loss = tf.reduce_sum(out * rng.normal(size=(6, 4)))
    return {"out": out, "dx": tape.gradient(loss, x)}

@cnngrader.trial
def built(model, rng):
    return cnngrader.forward(model, rng.normal(size=(1, 4, 4, 3)), rng)
"""
RIGHT = """
import keras
from keras import layers as L, ops

class Block(keras.Layer):
    def __init__(self, filters):
        super().__init__()
        self.a, self.b = L.Conv2D(filters, 3, padding="same"), L.Conv2D(filters, 1)
        self.norm = L.BatchNormalization()
    def call(self, x):
        return ops.relu(x + self.b(self.norm(self.a(x))))

class Norm(keras.Layer):
    def build(self, shape):
        self.gain = self.add_weight(shape=shape[-1:], initializer="ones")
        self.shift = self.add_weight(shape=shape[-1:], initializer="zeros")
    def call(self, x):
        return (x - ops.mean(x, 0)) / ops.sqrt(ops.var(x, 0) + 1e-3) * self.gain + self.shift

model = keras.Sequential([keras.Input((4, 4, 3)), Block(3), L.Flatten(), L.Dense(2)])
"""
OTHERWISE = """
def Block(filters):
    last = L.Conv2D(filters, 1, kernel_initializer="he_normal")
    x = keras.Input((None, None, filters))
    y = last(L.BatchNormalization()(L.Conv2D(filters, 3, padding="same")(x)))
    return keras.Model(x, L.ReLU()(L.Add()([y, x])))
"""
FAULTY = """
Block.call = lambda self, x: x + ops.relu(self.b(self.norm(self.a(x))))
class Norm(L.BatchNormalization): pass
model = keras.Sequential([keras.Input((4, 4, 3)), L.Flatten(), L.Dense(2)])
"""


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    return validated(tmp_path_factory.mktemp("keras"), ROWS, CHECKS, RIGHT)


def test_only_what_a_layer_computes_and_calls_decides(own):
    students = {"otherwise": [RIGHT, OTHERWISE], "faulty": [RIGHT, FAULTY]}
    with Grader(own.parent, own, students) as graded:
        assert graded("otherwise").result.score == 30
        faulty = graded("faulty")
    assert (faulty.result.status, faulty.result.score) == ("graded", 0)
    assert "Block.call(x=<2 x 5 x 5 x 3 array>)" in faulty.criteria["block"].message
    assert "It calls `keras.layers.BatchNormalization`" in faulty.criteria["norm"].message


def test_the_inline_check_leaves_the_notebooks_model_as_it_was(own):
    state = "[Block.call, model.get_weights()[0].sum()]"
    cells = RIGHT, f"before = {state}", f"print(before == {state})"
    assert checked_inline(own.parent, *cells) == (dict.fromkeys(ROWS, "passed"), "True")
