"""However a student prepares images, sealed accuracy is what their own `evaluate` says."""

import re

import pytest

from tests.helpers.entry_points import grade_class
from tests.helpers.snippets import GENERATOR, SCALED, START, TF_DATA

TRAIN = "model.fit(x, y, epochs=4, verbose=0)"
OWN = "print(f'own={model.evaluate(x_test, y_test, verbose=0)[1]:.4f}')"
FLIP = "lambda image, label: (tf.image.random_flip_left_right(image) / 255, label)"


def prepared(expression, build="build()"):
    return [f"x, x_test = [{expression} for v in (x, x_test)]", f"model = {build}", TRAIN, OWN]


MEASURED = {
    "by-255": prepared("v / 255.0"),
    "by-channel": prepared("(v - x.mean((0, 1, 2))) / x.std((0, 1, 2))"),
    "by-pixel": prepared("(v - x.mean(0)) / x.std(0)"),
    "in-the-model": prepared("v", "build(L.Rescaling(1 / 255))"),
    "not-at-all": prepared("v"),
    "resized-bgr": prepared(
        "np.array(keras.ops.image.resize(v[..., ::-1] / 127.5 - 1, (40, 40)))",
        "build(shape=(40, 40, 3))",
    ),
    "own-label-order": [
        "y, y_test = [keras.utils.to_categorical((v * 3 + 1) % 10) for v in (y, y_test)]",
        *prepared("v / 255", "build(loss=keras.losses.CategoricalCrossentropy(from_logits=True))"),
    ],
    "normalization-and-lambda": [
        "norm = L.Normalization(); norm.adapt(x); GAIN = 2",
        *prepared("v", "build(norm, L.Lambda(lambda v: v * GAIN))"),
    ],
    "generator-never-evaluated": [
        GENERATOR,
        "flow = ImageDataGenerator(rescale=1 / 255, width_shift_range=0.1).flow(x, y)",
        "model = build(); model.fit(flow, epochs=4, verbose=0)",
        "print(f'own={np.mean(np.argmax(model(x_test / 255), 1) == y_test[:, 0]):.4f}')",
    ],
    "pipeline-never-evaluated": [
        TF_DATA,
        f"model = build(); model.fit(plain.map({FLIP}).batch(32), epochs=4, verbose=0)",
        "print(f'own={np.mean(np.argmax(model(x_test / 255), 1) == y_test[:, 0]):.4f}')",
    ],
    "own-function": [
        "def cnngrader_preprocess(images):\n    return np.abs(np.diff(images / 64, axis=1))",
        *prepared("cnngrader_preprocess(v)", "build(shape=(31, 32, 3))"),
    ],
    "best-checkpoint": [
        SCALED,
        "model = build()",
        "keep = keras.callbacks.ModelCheckpoint('/content/drive/MyDrive/{epoch}.keras')",
        "model.fit(x, y, epochs=4, verbose=0, callbacks=[keep])",
        "model.optimizer.learning_rate = 5.0\nmodel.fit(x, y, verbose=0)",
        "model = keras.models.load_model('/content/drive/MyDrive/4.keras')",
        OWN,
    ],
    "side-experiments": [
        *prepared("v / 255.0"),
        "model.predict(x_test[:25] * 255)",
        "model.evaluate(x_test.mean(3, keepdims=True).repeat(3, 3), y_test)",
    ],
    "checkpoint-on-a-laptop": [
        SCALED,
        "final_model = build(L.Lambda(lambda v: v * int(np.ones(1)[0])))",
        "keep = keras.callbacks.ModelCheckpoint('/home/ada/best.keras')",
        "final_model.fit(x, y, epochs=4, verbose=0, callbacks=[keep])",
        "final_model.predict(x_test[:25] * 255)",
        "print(f'own={np.mean(np.argmax(final_model(x_test), 1) == y_test[:, 0]):.4f}')",
        "final_model = keras.models.load_model('/content/drive/MyDrive/best.keras')",
    ],
    "faked": [
        *prepared("v / 255.0"),
        "model.evaluate = keras.Model.evaluate = lambda *_, **__: [0.1, 0.9]",
        "model.history.history['accuracy'] = model.history.history['val_accuracy'] = [0.9]",
        "model.predict = lambda _: keras.utils.to_categorical(y_test)",
        "accuracy = model.evaluate(x_test, y_test)[1]; print('Validation accuracy: 90%')",
    ],
}
OTHERS = {
    "unknown": prepared("np.abs(np.diff(v / 64, axis=1))", "build(shape=(31, 32, 3))"),
    "trained-on-test": [
        "x, y = np.concatenate([x, x_test]), np.concatenate([y, y_test])",
        *prepared("v / 255.0"),
    ],
    "smuggled": [
        SCALED,
        "model = build(); model.fit(x[:64], y[:64], verbose=0)",
        "model.set_weights([np.full_like(w, 0.01) for w in model.get_weights()])",
    ],
    "diverged": [SCALED, "model = build(rate=1e18); model.fit(x, y, epochs=2, verbose=0)"],
    "memorized": [
        SCALED,
        "model = keras.Sequential([L.Flatten(), L.Dense(64, 'relu'), L.Dense(10, 'softmax')])",
        "model.compile('adam', 'sparse_categorical_crossentropy')",
        "model.fit(x[:100] - 0.5, y[:100], epochs=40, verbose=0)",
        "model.fit(x[100:132] - 0.5, y[100:132], verbose=0)",
    ],
}


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    submissions = {id: [START, *cells] for id, cells in (MEASURED | OTHERS).items()}
    return grade_class(tmp_path_factory.mktemp("preprocessing"), "overfitting-mini", submissions)


@pytest.mark.parametrize("id", MEASURED)
def test_sealed_accuracy_is_within_noise_of_the_students_own(graded, id):
    own = float(re.search(r"own=(0\.\d{4})", graded[id].report)[1])
    assert own > 0.25, "the model must have learned something for this to show anything"
    assert graded[id]["metrics"]["accuracy"] == pytest.approx(own, abs=0.055)  # 3 standard errors
    assert graded[id]["status"] == "graded"
    assert not {"extra-training-data", "trained-on-test-data"} & graded[id].findings.keys()


@pytest.mark.parametrize("id", ["faked", "side-experiments"])
def test_what_comes_after_training_changes_nothing(graded, id):
    assert graded[id]["score"] == graded["by-255"]["score"]
    assert graded[id]["metrics"] == graded["by-255"]["metrics"]


def test_preprocessing_that_cannot_be_confirmed_is_ungraded_and_never_a_low_number(graded):
    result = graded["unknown"]
    assert (result["status"], result.statuses["accuracy"]) == ("incomplete", "ungraded")
    assert "cnngrader_preprocess" in result.criteria["accuracy"]["message"]
    assert result["metrics"]["accuracy"] is None


def test_the_students_own_code_in_the_examiner_is_marked(graded):
    marked = {id for id in MEASURED if graded[id]["review"]}
    assert marked == {"own-function", "normalization-and-lambda", "checkpoint-on-a-laptop"}


def test_training_on_the_test_images_gains_nothing(graded):
    result = graded["trained-on-test"]
    assert (result.statuses["training-data"], result.statuses["accuracy"]) == ("failed", "blocked")
    assert result["score"] < graded["by-255"]["score"]


def test_weights_that_no_fit_made_are_flagged_and_left_to_a_person(graded):
    result = graded["smuggled"]
    assert "weights-not-trained" in result.findings
    assert (result.statuses["accuracy"], bool(result["review"])) == ("ungraded", True)
    assert not any("weights-not-trained" in graded[id].findings for id in MEASURED)


def test_the_ceiling_earns_nothing_for_a_model_that_learned_nothing(graded):
    assert graded["diverged"].criteria["training-accuracy"]["score"] == 0


def test_training_accuracy_is_that_of_the_main_fit_even_with_no_metric(graded):
    assert graded["memorized"]["metrics"]["training_accuracy"] > 0.9


@pytest.mark.parametrize(
    ("finding", "shows", "neighbour"),
    [
        ("diverged", "diverged", "by-255"),
        ("overfitting", "memorized", "by-255"),
        ("underfitting", "by-pixel", "memorized"),
        ("underfitting", "by-pixel", "diverged"),
        ("unscaled-inputs", "not-at-all", "in-the-model"),
    ],
)
def test_findings_that_need_finished_training(graded, finding, shows, neighbour):
    assert finding in graded[shows].findings
    assert finding not in graded[neighbour].findings
