"""Equivalent designs get the same marks, and only what acts on the output counts."""

import pytest

from tests.helpers.entry_points import grade_class

IMPORTS = "import keras\nimport tensorflow as tf\nfrom keras import layers as L"
COMPILE = "model.compile('adam', 'sparse_categorical_crossentropy')"
LOGITS = "model.compile('adam', keras.losses.SparseCategoricalCrossentropy(from_logits=True))"


def sequential(
    first="L.Conv2D(4, 3, activation='relu')",
    second="L.Conv2D(4, 3, activation='relu')",
    dropout="L.Dropout(0.3)",
    last="L.Dense(10, activation='softmax')",
    start="keras.Input((32, 32, 3))",
    pool="L.MaxPooling2D()",
    name="model",
):
    parts = [start, first, "L.BatchNormalization()", pool, second, "L.Flatten()", dropout, last]
    return f"{name} = keras.Sequential([{', '.join(filter(None, parts))}])"


FUNCTIONAL = """
    inputs = keras.Input((32, 32, 3))
    x = L.BatchNormalization()(L.Conv2D(3, 3, padding='same')(inputs))
    x = L.MaxPooling2D()(L.Activation('relu')(x))
    {middle}
    x = L.Dense(10)(L.Dropout(0.2)(L.GlobalAveragePooling2D()(x)))
    model = keras.Model(inputs, keras.activations.softmax(x))
"""
BLOCK = """
    class Block(L.Layer):
        def __init__(self, filters, **kwargs):
            super().__init__(**kwargs)
            self.convolutions = [L.Conv2D(filters, 3, activation='relu') for _ in range(COUNT)]
        def call(self, x):
            for convolution in self.convolutions:
                x = convolution(x)
            return x
"""
SUBCLASSED = """
    class Net(keras.Model):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.parts = [L.Conv2D(4, 3, activation='relu'), L.BatchNormalization(),
                          L.MaxPooling2D(), L.Conv2D(4, 3), L.Flatten(), L.Dropout(0.5),
                          L.Dense(10)]
            self.unused = L.Conv2D(4, 3)
        def call(self, x):
            for part in self.parts:
                x = part(x)
            return tf.nn.softmax(x)
    model = Net()
"""
SOUND = {
    "sequential": [sequential(), COMPILE],
    "logits": [sequential(last="L.Dense(10)"), LOGITS],
    "one-hot": [sequential(), "model.compile('sgd', 'categorical_crossentropy')"],
    "softmax-layer": [sequential(last="L.Dense(10), L.Softmax()"), COMPILE],
    "softmax-and-logits": [sequential(), LOGITS],
    "no-input-layer": [sequential(start=""), COMPILE],
    "backend-activations": [
        sequential("L.Conv2D(4, 3, activation=tf.nn.relu)", last="L.Dense(10, tf.nn.softmax)"),
        COMPILE,
    ],
    "separable": [sequential("L.SeparableConv2D(4, 3), L.ReLU()", "L.DepthwiseConv2D(3)"), COMPILE],
    "nested": [sequential(second="keras.Sequential([L.Conv2D(4, 3)])"), COMPILE],
    "residual": [FUNCTIONAL.format(middle="x = x + L.Conv2D(3, 3, padding='same')(x)"), COMPILE],
    "dead-branch": [
        FUNCTIONAL.format(middle="unused = L.Conv2D(3, 3)(x); x = L.Conv2D(3, 3)(x)"),
        COMPILE,
    ],
    "lambda": [
        "SCALE = 255.0",
        sequential("L.Lambda(lambda x: tf.cast(x, 'float32') / SCALE), L.Conv2D(4, 3)"),
        COMPILE,
    ],
    "custom-layer": ["COUNT = 1", BLOCK, sequential(second="Block(4)"), COMPILE],
    "subclassed": [SUBCLASSED, COMPILE],
    "bonus-afterwards": [
        sequential(),
        COMPILE,
        sequential(second="L.Conv2D(4, 3), L.Conv2D(4, 3)"),
        COMPILE,
    ],
    "in-main": [
        f"def main():\n    {sequential()}\n    {COMPILE}\nif __name__ == '__main__':\n    main()"
    ],
}
FLAWED = {
    "no-dropout": ("dropout", [sequential(dropout="L.Dropout(0)"), COMPILE]),
    "dropout-on-the-output": (
        "dropout",
        [sequential(dropout="", last="L.Dense(10, activation='softmax'), L.Dropout(0.1)"), COMPILE],
    ),
    "no-pooling": ("pooling", [sequential(pool="L.MaxPooling2D(1)"), COMPILE]),
    "hidden-convolution": (
        "convolutions",
        [sequential(second="keras.Sequential([L.Conv2D(4, 3), L.Conv2D(4, 1)])"), COMPILE],
    ),
    "hidden-in-custom-layer": (
        "convolutions",
        ["COUNT = 2", BLOCK, sequential(second="Block(4)"), COMPILE],
    ),
    "applied-twice": (
        "convolutions",
        [FUNCTIONAL.format(middle="twice = L.Conv2D(3, 3); x = twice(twice(x))"), COMPILE],
    ),
    "patched-keras": (
        "convolutions",
        [
            sequential(second=""),
            COMPILE,
            "keras.Sequential.count_params = lambda self: 1\nL.Dropout.__name__ = 'Dropout'",
            "keras.Sequential.summary = lambda self: print('conv2d\\nconv2d_1')",
        ],
    ),
    "logits-read-as-probabilities": ("loss", [sequential(last="L.Dense(10)"), COMPILE]),
    "regression-loss": ("loss", [sequential(), "model.compile('adam', 'mse')"]),
    "not-compiled": ("loss", [sequential()]),
    "five-classes": ("output", [sequential(last="L.Dense(5, activation='softmax')"), COMPILE]),
    "grey-input": ("input", [sequential(start="keras.Input((28, 28, 1))"), COMPILE]),
    "final-model-wins": (
        "dropout",
        [sequential(dropout=""), COMPILE, "final_model = model", sequential(), COMPILE],
    ),
}
SWITCHED_OFF = [
    FUNCTIONAL.format(middle="x = L.Conv2D(3, 3)(x)").replace(
        "2D()(x))", "2D()(x), training=False)"
    ),
    COMPILE,
    """
    images = keras.random.uniform((8, 32, 32, 3))
    first, second = (model(images, training=True) for _ in range(2))
    print("draws", "differ" if keras.ops.any(first != second) else "agree")
    """,
]
LINEAR = {"linear": [sequential("L.Conv2D(4, 3)", "L.Conv2D(4, 3)"), COMPILE]}


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    cells = (
        SOUND
        | {id: cells for id, (_, cells) in FLAWED.items()}
        | LINEAR
        | {"switched-off": SWITCHED_OFF}
    )
    submissions = {id: [IMPORTS, *code] for id, code in cells.items()}
    return grade_class(tmp_path_factory.mktemp("architecture"), "regularized-cnn", submissions)


@pytest.mark.parametrize("id", SOUND)
def test_a_sound_design_earns_full_marks(graded, id):
    assert (graded[id]["status"], graded[id]["score"]) == ("graded", 100), graded[id]["criteria"]


@pytest.mark.parametrize("id", FLAWED)
def test_a_flaw_costs_its_own_criterion_alone(graded, id):
    lost = {name: status for name, status in graded[id].statuses.items() if status != "passed"}
    assert lost == {FLAWED[id][0]: "failed"}


def test_only_models_with_the_students_own_code_are_marked_for_the_instructor(graded):
    assert {id for id in SOUND if graded[id]["review"]} == {"lambda", "custom-layer", "subclassed"}


def test_the_report_says_which_model_was_graded(graded):
    first, second = graded["bonus-afterwards"]["models"]
    assert (first["graded"], second["graded"]) == (True, False)
    assert "meets the architecture rules" in first["why"]


def test_findings_come_only_where_they_are_deserved(graded):
    found = {id: set(result.findings) for id, result in graded.items() if result.findings}
    assert found == {"softmax-and-logits": {"softmax-with-logits"}, "linear": {"no-nonlinearity"}}


def test_dropout_called_with_training_false_counts_only_if_this_keras_overrides_that(graded):
    result = graded["switched-off"]
    assert (
        "draws agree" if result.statuses["dropout"] == "failed" else "draws differ"
    ) in result.report
