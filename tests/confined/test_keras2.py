"""Keras 2's idioms run with their old meaning, and draw advice with the student's own values."""

import pytest

from tests.helpers.entry_points import grade_all
from tests.helpers.snippets import SCALED, START

READY = """
    from tensorflow.keras.preprocessing.image import ImageDataGenerator as Generator
    import tensorflow as tf
    x, y = x[:64], y[:64]
    flow, model = Generator().flow(x, y), build()
"""
# id: (what the advice must hold, code that fails unless it is run as Keras 2 ran it)
IDIOMS = {
    "optimizers": (
        ["learning_rate=0.05", "InverseTimeDecay(0.5, 1, 1)", "import RMSprop"],
        """
        assert abs(float(keras.optimizers.SGD(lr=0.05).lr) - 0.05) < 1e-6
        weight, optimizer = keras.Variable(0.0), tf.keras.optimizers.legacy.SGD(lr=0.5, decay=1)
        for _ in range(2):
            optimizer.apply([tf.constant(1.0)], [weight])
        assert float(weight.value) == -0.5 - 0.25
        from keras.optimizers import rmsprop, adam_v2
        model.compile(adam_v2.Adam(epsilon=None, decay=1e-6), model.loss)
        model.fit(x, y, callbacks=[keras.callbacks.ReduceLROnPlateau("loss")])
        """,
    ),
    "metrics": (
        ["metrics=['accuracy']"],
        """
        model.compile("adam", model.loss, metrics="accuracy")
        assert "accuracy" in model.fit(x, y).history
        """,
    ),
    "imports": (
        ["from keras.utils import to_categorical", "from keras.layers import Conv2D"],
        """
        from keras.utils import np_utils
        assert np_utils.to_categorical([1], 3).tolist() == [[0, 1, 0]]
        from keras.layers.convolutional import Conv2D
        from keras.layers.core import *
        from keras.layers.normalization import BatchNormalization
        from keras.preprocessing.image import ImageDataGenerator
        from keras_preprocessing.image import load_img
        from tensorflow.keras.layers.experimental.preprocessing import RandomZoom
        from tensorflow.keras.layers.experimental import preprocessing
        import keras.backend as K
        assert (Conv2D, Dense, ImageDataGenerator) == (L.Conv2D, L.Dense, Generator)
        assert tf.keras.layers.experimental.preprocessing.Rescaling is L.Rescaling
        assert float(K.mean(tf.constant([1.0, 3.0]))) == 2
        """,
    ),
    "generators": (
        ["model.fit(generator, epochs=7)", "steps_per_epoch=2", "next(generator)", "argmax"],
        """
        held = x_test[:32], y_test[:32]
        history = model.fit_generator(flow, len(x) / 33, 7, workers=4, validation_data=held)
        assert len(history.history["val_loss"]) == 7
        assert len(model.evaluate_generator(generator=flow)) == 2
        assert model.predict_generator(flow).shape == (64, 10)
        assert model.predict_classes(x).shape == (64,)
        assert len(flow.next()[0]) == 32
        keras.metrics.Mean().reset_states()
        assert model.layers[0].output_shape == (None, 15, 15, 8)
        """,
    ),
    "files": (
        ['model.save("mine.keras")', 'ModelCheckpoint("best.weights.h5"'],
        """
        keep = keras.callbacks.ModelCheckpoint("best.hdf5", save_weights_only=True, period=1)
        model.fit(x, y, callbacks=[keep])
        model.load_weights("best.hdf5")
        model.save_weights("w.h5"); model.load_weights("w.h5")
        model.save("saved/mine"); model = keras.models.load_model("saved/mine")
        """,
    ),
}
BREAKS_THE_RULES = """
    model.fit(x, y)
    # %%
    deep = build(L.Conv2D(3, 1))
    deep.fit(x, y, epoch=2)
"""


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    cases = {id: [f"{code}\n        model.fit(x, y)"] for id, (_, code) in IDIOMS.items()}
    cases["modern"] = ["model.fit(flow); model.save('m.keras'); model.summary()"]
    cases["later-model"] = BREAKS_THE_RULES.split("# %%")
    submissions = {id: [START, SCALED, READY, *cells] for id, cells in cases.items()}
    folder = tmp_path_factory.mktemp("keras2")
    return grade_all(folder, "overfitting-mini", submissions, "--cnn-quick")


@pytest.mark.parametrize("id", IDIOMS)
def test_it_runs_and_the_advice_has_the_students_values(graded, id):
    result = graded[id]
    assert (result["errors"], list(result.findings), result["score"]) == ([], ["old-keras-api"], 45)
    advice = result.findings["old-keras-api"]["advice"]
    assert [line for line in IDIOMS[id][0] if line not in advice] == []


def test_keras_3_draws_no_advice(graded):
    assert graded["modern"]["findings"] == graded["modern"]["errors"] == []


def test_a_failure_is_not_blamed_for_a_choice_that_the_rules_made(graded):
    result = graded["later-model"]
    assert len(result["errors"]) == 1
    assert not any("earlier model" in notice for notice in result["notices"])
