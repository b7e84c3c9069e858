"""Architecture is the data flow of a forward pass, however the model's classes are written."""

import pytest

from tests.helpers.collected import Grader

IMPORTS = """
    import threading
    import keras
    import tensorflow as tf
    from keras import layers as L, ops
"""
BLOCK = """
    class Block({base}):
        def __init__(self, filters):
            super().__init__()
            self.a = L.Conv2D(filters, 3, padding="same", activation="relu")
            self.b = L.Conv2D(filters, 3, padding="same")
        def call(self, x):
            return {result}
    images = keras.Input((32, 32, 3))
    x = Block(8)(Block(8)(L.Conv2D(8, 3)(images)))
    model = keras.Model(images, L.Dense(10)(L.GlobalAveragePooling2D()(x)))
    print(f"[{{model.count_params()}}]")
"""
BLOCKS = {
    "layer": BLOCK.format(base="L.Layer", result="ops.relu(x + self.b(self.a(x)))"),
    "model": BLOCK.format(base="keras.Model", result="tf.nn.relu(tf.add(self.b(self.a(x)), x))"),
    "made-in-call": BLOCK.format(
        base="L.Layer", result="L.ReLU()(L.Add()([x, self.b(self.a(x))]))"
    ),
}
NET = """
    class Net(keras.Model):
        def __init__(self, width):
            super().__init__()
            self.parts = {{"a": L.Conv2D(width, 3), "b": L.Conv2D(width, 3)}}
            self.drop, self.spare, self.out = L.Dropout(0.5), L.Conv2D(2, 1), L.Dense(10)
            self.lock, self.rows = threading.Lock(), (row for row in range(3))
        {decorator}
        def call(self, x, training=False):
            x = self.parts["b"](ops.relu(self.parts["a"](x)))
            {middle}
            return self.out(x)
    model = Net(4)
    model(tf.zeros((1, 32, 32, 3)))
"""
START = ["convolution", "activation", "convolution"]
# The middle of a subclassed model, and the roles of what acts there.
MIDDLES = {
    "discarded": (
        "x = ops.mean(x, axis=(1, 2)); self.drop(x, training=training)",
        ["global-pooling"],
    ),
    "discarded-convolution": ("self.spare(x); x = tf.reduce_max(x, [1, 2])", ["global-pooling"]),
    "times-zero": ("x = ops.max(x, (1, 2)); x = x + 0 * self.drop(x)", ["global-pooling"]),
    "switched-off": ("x = self.drop(ops.mean(x, (1, 2)), training=False)", ["global-pooling"]),
    "functions": (
        "x = tf.nn.max_pool2d(x, 3, 2, 'VALID'); x = tf.reshape(x, (tf.shape(x)[0], -1)); "
        "x = tf.nn.dropout(x, 0.25) if training else x",
        ["pooling", "flatten", "dropout"],
    ),
    "pooled-by-reshaping": (
        "x = ops.max(ops.reshape(x, (-1, 14, 2, 14, 2, 4)), (2, 4)); x = self.drop(L.Flatten()(x))",
        ["pooling", "flatten", "dropout"],
    ),
    "through-numpy": (
        "x = x[:, 0, 0]; "
        "x = self.drop(tf.constant(x.numpy() ** 2) if tf.executing_eagerly() else x)",
        ["other", "other", "dropout"],
    ),
}
OWN_KERNELS = """
    class Convolution(L.Layer):
        def __init__(self, filters, stride):
            super().__init__()
            self.filters, self.stride = filters, stride
        def build(self, shape):
            self.w = self.add_weight((3, 3, shape[-1], self.filters), regularizer="l2")
            self.b = self.add_weight((self.filters,), "random_normal")
        def call(self, x):
            return tf.nn.relu(tf.nn.conv2d(x, self.w, self.stride, "SAME") + self.b)
    model = keras.Sequential([
        keras.Input((32, 32, 3)), L.Lambda(lambda x: x / 255), Convolution(4, 2), Convolution(6, 1),
        L.Lambda(lambda x: ops.average_pool(x, 2)), L.Flatten(), L.Dense(10),
    ])
    print(f"[{model.count_params()}]")
"""
FUNCTIONS_IN_A_GRAPH = """
    images = keras.Input((32, 32, 3))
    x = ops.max_pool(L.Conv2D(4, 3)(images), 2)
    model = keras.Model(images, L.Dense(10)(ops.mean(x, axis=(1, 2))))
"""
EVERY_KIND = """
    class Wide(L.Conv2D):
        def __init__(self, times):
            super().__init__(2 * times, 3, kernel_initializer=lambda s, dtype: ops.ones(s) / 9)
    class Stem(keras.Sequential):
        def __init__(self):
            scaling = L.Normalization(mean=1, variance=2)
            super().__init__([L.RandomFlip(), L.RandomRotation(0.1), scaling])
    class Whole(keras.Model):
        def __init__(self, head):
            images = keras.Input((32, 32, 3))
            x = L.BatchNormalization()(Wide(2)(Stem()(images)))
            x = L.Reshape((-1, 4))(L.MaxPooling2D(5)(x * 2))
            super().__init__(images, head(L.Flatten()(L.MultiHeadAttention(1, 2)(x, x))))
    model = Whole(L.Dense(10))
    model.compile("adam", "mse")
    model.fit(tf.ones((2, 32, 32, 3)), tf.ones((2, 10)), verbose=0)
    print(f"[{model.count_params()}]")
"""
GATED = BLOCK.format(base="L.Layer", result="ops.relu(x + self.gate * self.b(self.a(x)))").replace(
    "def call", "    self.gate = self.add_weight((), 'zeros')\n        def call"
)
OWN_STEP = (
    NET.format(decorator="", middle="x = ops.mean(x, (1, 2))")
    + """
    Net.train_step = lambda self, batch: {}
    model.compile("adam")
"""
)
STEP_WITH_DROPOUT = """
    class Stepping(keras.Model):
        def train_step(self, batch):
            with tf.GradientTape() as tape:
                loss = self.compute_loss(y=batch[1], y_pred=self(batch[0]{mode}))
            self.optimizer.apply(tape.gradient(loss, self.weights), self.weights)
            return {{"loss": loss}}

    images = keras.Input((32, 32, 3))
    x = L.Dropout(0.3)(L.GlobalMaxPooling2D()(L.Conv2D(4, 3)(images)))
    model = Stepping(images, L.Dense(10)(x))
    model.compile("sgd", "mse")
    data = tf.ones((2, 32, 32, 3)), tf.ones((2, 10))
    model.fit(*data, verbose=0)
    model.fit(*data, validation_data=data, verbose=0)
"""
MODES = {"step-trains": ", training=True", "step-forgets": ""}
CHANGED_LATER = NET.format(decorator="@tf.function", middle="x = ops.mean(x, (1, 2))").replace(
    "model(tf.zeros((1, 32, 32, 3)))", "model.out = L.Dense(7)"
)


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    cells = BLOCKS | {
        id: NET.format(decorator="", middle=code) for id, (code, _) in MIDDLES.items()
    }
    cells |= {"own-kernels": OWN_KERNELS, "graph": FUNCTIONS_IN_A_GRAPH}
    cells |= {"every-kind": EVERY_KIND, "changed-later": CHANGED_LATER, "gated": GATED}
    cells["own-step"] = OWN_STEP
    cells |= {id: STEP_WITH_DROPOUT.format(mode=mode) for id, mode in MODES.items()}
    submissions = {id: [IMPORTS, code] for id, code in cells.items()}
    with Grader(tmp_path_factory.mktemp("tracing"), "regularized-cnn", submissions) as grader:
        yield grader


def network_of(collected):
    assert not collected.evidence.errors, collected.evidence.errors[0].traceback
    assert collected.network, collected.evidence.models[-1].examination.problem
    return collected.network


def roles(collected):
    return [layer.role for layer in network_of(collected).layers if layer.active]


def keras_agrees_on_parameters(collected):
    printed = [output.content for cell in collected.evidence.cells for output in cell.outputs]
    return f"[{network_of(collected).parameters}]" in "".join(printed)


@pytest.mark.parametrize("id", BLOCKS)
def test_a_block_that_keras_cannot_save_shows_its_convolutions_and_its_shortcut(graded, id):
    layers = network_of(graded(id)).layers
    block = ["convolution", "convolution", "other", "activation"]
    assert roles(graded(id)) == ["convolution", *block, *block, "global-pooling", "dense"]
    merges = [sorted(layer.inputs) for layer in layers if layer.variant == "merge"]
    assert merges == [[0, 2], [4, 6]]
    assert keras_agrees_on_parameters(graded(id))


@pytest.mark.parametrize("id", MIDDLES)
def test_what_acts_on_the_output_is_seen_and_nothing_else(graded, id):
    assert roles(graded(id)) == [*START, *MIDDLES[id][1], "dense"]
    has_dropout = graded(id).criteria["dropout"].status == "passed"
    assert has_dropout == ("dropout" in MIDDLES[id][1])


def test_a_branch_behind_a_learned_factor_that_starts_at_zero_counts(graded):
    assert roles(graded("gated")).count("convolution") == 5


def test_a_loss_inside_a_train_step_goes_to_a_person(graded):
    assert graded("own-step").criteria["loss"].reason == "review"


@pytest.mark.parametrize("id", MODES)
def test_dropout_counts_only_if_a_train_step_switches_it_on(graded, id):
    assert ("dropout" in roles(graded(id))) == bool(MODES[id])
    assert ("training-mode-off" in graded(id).findings) != bool(MODES[id])


def test_the_rate_of_functional_dropout_is_measured(graded):
    assert graded("functions").network.having("dropout")[0].settings == {"rate": 0.25}


def test_a_layer_with_its_own_kernel_is_known_by_what_it_computes(graded):
    collected, block = graded("own-kernels"), ["convolution", "activation"]
    assert roles(collected) == ["scaling", *block, *block, "pooling", "flatten", "dense"]
    convolutions = collected.network.having("convolution")
    assert [layer.settings["strides"] for layer in convolutions] == [[2, 2], [1, 1]]
    assert all(layer.weight_penalty for layer in convolutions)
    assert keras_agrees_on_parameters(collected)


def test_functions_in_a_functional_model_pool_as_layers_do(graded):
    assert roles(graded("graph")) == ["convolution", "pooling", "global-pooling", "dense"]
    assert not graded("graph").evidence.models[0].examination.own_code


def test_subclasses_of_every_kind_load_as_they_were_trained(graded):
    collected = graded("every-kind")
    assert roles(collected)[:4] == ["augmentation", "augmentation", "scaling", "convolution"]
    assert keras_agrees_on_parameters(collected)
    assert collected.evidence.models[-1].examination.problem is None


def test_a_model_is_examined_as_it_stands_and_not_as_its_constructor_left_it(graded):
    assert network_of(graded("changed-later")).output_shape == [7]
