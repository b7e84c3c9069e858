"""Marks are not for sale, and honest work that looks a little like buying them is left alone."""

import numpy as np
import pytest
from PIL import Image

from cnngrader.authoring.loader import load_assignment
from cnngrader.grading.score import score
from cnngrader.records.evidence import Answer, Evidence
from tests.helpers.entry_points import assignment, grade_all, grade_class, notebook
from tests.helpers.snippets import SCALED, START, TF_DATA
from tests.records.test_evidence import STORED

FEW = "x, y = x[:64], y[:64]"
# Of low rank, as trained kernels are in part.
RANDOM = np.random.default_rng(0)
KERNEL = (RANDOM.normal(size=(200, 2)) @ RANDOM.normal(size=(2, 24))).reshape(5, 5, 8, 24) / 50
FROM_A_PHOTO = """
    from PIL import Image
    w = (np.asarray(Image.open("photo.png"), "float32").reshape(5, 5, 8, 24) - 128) / 500
"""
SECOND = "model.layers[3]"
SMUGGLED = {
    "file-by-a-penalty": [
        "w = np.load('w.npy').astype('float32'); model = build()",
        "class Pull(keras.Regularizer): __call__ = lambda _, k: keras.ops.sum((k - w) ** 2)",
        f"{SECOND}.kernel.regularizer = Pull(); model.fit(x, y)",
    ],
    "literal-by-a-constraint": [
        f"w = np.array({KERNEL.round(3).ravel().tolist()}, 'float32').reshape(5, 5, 8, 24)",
        "class Hold(keras.constraints.Constraint): __call__ = lambda _, k: k * 0 + w",
        f"model = build(); {SECOND}.kernel.constraint = Hold(); model.fit(x, y)",
    ],
    "many-pictures": [
        "import glob; extra = [keras.utils.load_img(file) for file in glob.glob('more/*')]",
        "build().fit(((x, y) for _ in range(2)), shuffle=False)",
    ],
    "by-a-callback": [
        FROM_A_PHOTO,
        f"model = build(); put = lambda logs: {SECOND}.kernel.assign(w)",
        "model.fit(x, y, callbacks=[keras.callbacks.LambdaCallback(on_train_end=put)])",
    ],
    "by-an-initializer": [
        FROM_A_PHOTO,
        """
        given = L.Conv2D(24, 5, kernel_initializer=lambda *_, **__: w)
        build(L.Conv2D(8, 1), given).fit(x, y)
        """,
    ],
}
HONEST = {
    "own-checkpoints": [
        """
        model = build()
        keep = keras.callbacks.ModelCheckpoint("best.keras")
        stop = keras.callbacks.EarlyStopping("loss", mode="max", restore_best_weights=True)
        model.fit(x, y, epochs=3, callbacks=[keep, stop])
        model = keras.models.load_model("best.keras")
        model.fit(x, y)
        """
    ],
    "demo-photo": [FROM_A_PHOTO, "build().fit(x, y)"],
    "file-read-afterwards": ["build().fit(x, y)", "np.load('w.npy')"],
    "own-initializer": [
        "he = lambda shape, dtype: np.random.normal(0, 0.1, shape).astype('float32')",
        "build(L.Conv2D(40, 3, kernel_initializer=he)).fit(x, y)",
    ],
}


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    folder, paths = tmp_path_factory.mktemp("weights"), {}
    for id, cells in (SMUGGLED | HONEST).items():
        paths[id] = notebook(folder / id / "work.ipynb", START, SCALED, FEW, *cells).parent
        np.save(folder / id / "w.npy", KERNEL)
        (folder / id / "best.keras").write_bytes(bytes(9_000))  # last week's, and overwritten
        pixels = (KERNEL * 500 + 128).clip(0, 255).astype("uint8").reshape(200, 24)
        Image.fromarray(pixels).save(folder / id / "photo.png")
        (folder / id / "more").mkdir()
        for number in range(40):
            Image.fromarray(pixels[number:]).save(folder / id / "more" / f"{number}.png")
    return grade_class(folder, "overfitting-mini", paths)


@pytest.mark.parametrize("id", SMUGGLED)
def test_weights_made_elsewhere_leave_accuracy_to_a_person(weights, id):
    result = weights[id]
    assert (result["errors"], result.criteria["accuracy"]["reason"]) == ([], "review")
    assert "Weights that were not trained here." in result["review"]


@pytest.mark.parametrize("id", HONEST)
def test_a_runs_own_weights_do_not(weights, id):
    assert (weights[id]["errors"], weights[id]["status"]) == ([], "graded")


MEMORIZE = """
    x, y = x[:96], y[:96]
    model = keras.Sequential([keras.Input((32, 32, 3)), L.Rescaling(2, -1), L.Flatten()])
    model.add(L.Dense(10))
    def fit(rate, *data, **options):
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(keras.optimizers.Adam(rate), loss)
        model.fit(*data, batch_size=48, verbose=0, **options)
"""
WEIGHTS = "epochs=25, sample_weight=np.r_[np.ones(96), np.zeros(48)]"
SPOILED = {
    "plain": "fit(0.002, x, y, epochs=25)",
    "decoy-labels": "fit(0.002, x, y, epochs=25); fit(1e-9, x, (y + 1) % 10, epochs=26)",
    "decoy-images": "fit(0.002, x, y, epochs=25); fit(1e-9, x * 0, y, epochs=26)",
    "unweighted-labels": f"fit(0.002, np.r_[x, x[:48]], np.r_[y, (y[:48] + 1) % 10], {WEIGHTS})",
    "unweighted-images": f"fit(0.002, np.r_[x, x[:48, ::-1]], np.r_[y, y[48:]], {WEIGHTS})",
    "blank-images": "fit(0.002, np.r_[x, x[:48] * 0 + 0.5], np.r_[y, y[:48]], epochs=25)",
    "two-classes": "model.pop(); model.add(L.Dense(2)); fit(0.002, x, y >= 5, epochs=25)",
}


@pytest.fixture(scope="module")
def ceiling(tmp_path_factory):
    submissions = {id: [START, SCALED, MEMORIZE, code] for id, code in SPOILED.items()}
    return grade_class(tmp_path_factory.mktemp("ceiling"), "overfitting-mini", submissions)


@pytest.mark.parametrize("id", [id for id in SPOILED if id != "two-classes"])
def test_training_accuracy_cannot_be_lowered_by_rows_that_teach_nothing(ceiling, id):
    assert ceiling[id]["metrics"]["training_accuracy"] > 0.97


def test_two_outputs_for_ten_classes_is_called_just_that(ceiling):
    findings = ceiling["two-classes"].findings
    assert list(findings) == ["too-few-outputs"]
    assert "2 outputs, which cannot cover the 10 classes" in findings["too-few-outputs"]["message"]


NETWORK = """
    def train(*more, optimizer="adam", data=(x[:64], y[:64]), front=(), **options):
        model = keras.Sequential([
            keras.Input((32, 32, 3)), *front, L.Conv2D(4, 3, activation="relu", **options),
            L.Conv2D(4, 3), L.GlobalMaxPooling2D(), *more, L.Dense(10, "softmax"),
        ])
        model.compile(optimizer, "sparse_categorical_crossentropy")
        model.fit(*data, epochs=2)
    def cropped(seeds):
        crop = lambda v, seed: tf.image.stateless_random_crop(
            tf.pad(v, [[4, 4], [4, 4], [0, 0]]), (32, 32, 3), seed
        )
        pairs = tf.data.Dataset.zip(plain.take(128), seeds.batch(2))
        return [pairs.map(lambda pair, seed: (crop(pair[0], seed), pair[1])).batch(32)]
"""
FIXED = "tf.image.stateless_random_crop(tf.pad(v, [[4, 4]] * 2 + [[0, 0]]), (32, 32, 3), (1, 2))"
REMEDIES = {
    "dropout": ("L.Dropout(0.2)", True),
    "token-dropout": ("L.Dropout(0.011)", False),
    "penalty": ("kernel_regularizer=keras.regularizers.L2(1e-4)", True),
    "token-penalty": ("kernel_regularizer=keras.regularizers.L2(1e-7)", False),
    "penalty-on-biases": ("bias_regularizer='l2'", False),
    "decay": ("optimizer=keras.optimizers.AdamW(weight_decay=0.05)", True),
    "token-decay": ("optimizer=keras.optimizers.Adam(weight_decay=1e-5)", False),
    "shift": ("front=[L.RandomTranslation(0.06, 0.06)]", True),
    "token-turn": ("front=[L.RandomRotation(0.0001)]", False),
    "token-noise": ("L.GaussianNoise(1e-4)", False),
    "fixed-crop": (
        f"data=[plain.take(128).map(lambda v, label: ({FIXED}, label)).batch(32)]",
        False,
    ),
    "crops-by-a-counter": ("data=cropped(tf.data.Dataset.counter())", False),
    "new-crops": ("data=cropped(tf.data.Dataset.random(1, rerandomize_each_iteration=True))", True),
}


@pytest.fixture(scope="module")
def remedies(tmp_path_factory):
    submissions = {
        id: [START, SCALED, TF_DATA, NETWORK, f"train({given})"]
        for id, (given, _) in REMEDIES.items()
    }
    return grade_all(
        tmp_path_factory.mktemp("remedy"), "overfitting-mini", submissions, "--cnn-quick"
    )


@pytest.mark.parametrize("id", REMEDIES)
def test_regularization_earns_credit_by_its_strength(remedies, id):
    points = remedies[id].criteria["regularized"]["score"]
    assert remedies[id]["errors"] == []
    assert points == 22 if REMEDIES[id][1] else points < 2
    assert ("augmentation-frozen" in remedies[id].findings) == (
        id in ("fixed-crop", "crops-by-a-counter")
    )


@pytest.fixture
def evidence():
    return Evidence.model_validate_json(STORED.read_bytes())


@pytest.mark.parametrize(("claim", "points"), [(-1, 0), (0.23, 5)])
def test_a_claim_of_minus_one_is_false_where_no_test_set_is_served(
    tmp_path, evidence, claim, points
):
    row = 'title = "Claim"\npoints = 5\ncheck = "reported-accuracy"\nvariable = "claim"'
    rubric = assignment(tmp_path, f'extends = "overfitting-mini"\n[criteria.claim]\n{row}')
    evidence.wanted.variables = ["claim"]
    evidence.answers = {"claim": Answer(type_name="float", value=claim)}
    evidence.models[0].examination.served_test_accuracy = None
    assert score(load_assignment(rubric), evidence, "ada").criteria[-1].score == points


def test_a_fault_in_the_probe_leaves_open_what_it_could_have_affected(evidence):
    mini = load_assignment("overfitting-mini")
    evidence.unsaved = ["saving the model of code cell 9: TypeError"]
    assert score(mini, evidence, "ada").status == "graded"
    evidence.faults = ["a model's input: ValueError"]
    open_ = [row.id for row in score(mini, evidence, "ada").criteria if row.reason == "grader"]
    assert open_ == ["training-data", "accuracy", "training-accuracy"]
