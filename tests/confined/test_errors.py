"""An error costs only what depends on it, and Colab habits cost nothing."""

import pytest

from tests.helpers.entry_points import grade_all

IMPORTS = "import keras\nimport numpy as np\nfrom keras import layers as L"
ADDS = [
    "model = keras.Sequential([keras.Input((32, 32, 3))])",
    "model.add(L.Conv2D(4, 3, activation='relu'))",
    "model.add(L.BatchNormalization())",
    "model.add(L.MaxPooling2D())",
    "model.add(L.Conv2D(4, 3))",
    "model.add(L.Flatten())",
    "model.add(L.Dropout(0.3))",
    "model.add(L.Dense(10, activation='softmax'))",
]
BUILD = "\n".join(ADDS)
COMPILE = "model.compile('adam', 'sparse_categorical_crossentropy')"
GOOD = f"{BUILD}\n{COMPILE}"
BAD_LAYER = "model.add(L.Conv2D(4, 3, paddding='same'))"


def inside(header, *lines):
    return header + "".join(f"\n    {line}" for line in "\n".join(lines).split("\n"))


HARMLESS = {
    "error-in-the-same-cell": [f"1 / 0\n{GOOD}"],
    "error-in-main-guard": [inside("if __name__ == '__main__':", "print(nothing)", GOOD)],
    "syntax-error-in-the-same-cell": [f"print 'hello'\nif True\n    pass\n{GOOD}\nx = (1,"],
    "failed-summary": [BUILD, "model.summary(nonsense=1)\nmodel.save('no-extension')", COMPILE],
    "rebuilt-after-failure": [ADDS[0], BAD_LAYER, GOOD],
    "installs": ["!pip install tensorflow==2.4\n%pip uninstall -y keras", "pip install x", GOOD],
    "magics": [
        "%matplotlib inline\n%load_ext tensorboard\n%tensorboard --logdir logs\n%unknown",
        f"%%time\n1 / 0\n{BUILD}",
        f"%%capture\n{COMPILE}",
    ],
    "colab": [
        inside(
            "def main():",
            "from google.colab import drive, files",
            "from google.colab.patches import cv2_imshow",
            "import cv2, matplotlib.pyplot as plt, os",
            "drive.mount('/content/drive'); files.upload(); input('Press Enter')",
            "open('/content/drive/MyDrive/log.txt', 'w').write('x'); os.chdir('/content')",
            "cv2_imshow(np.ones((2, 2))); cv2.imshow('a', np.ones((2, 2))); cv2.waitKey(0)",
            "plt.title(str(int(np.ones((5, 1), 'uint8')[0]))); plt.show()",
            GOOD,
            "model.save('/content/model.keras'); files.download('/content/model.keras')",
            "keras.models.load_model('model.keras').summary()",
        ),
        "main()",
    ],
    "closing-demo": [
        GOOD,
        "photo = keras.utils.load_img('/content/my_cat.jpg')\nmodel.predict(photo)",
        "while True:\n    try:\n        print(input('Next?'))\n    except Exception:\n        pass",
        "model = keras.models.load_model('/content/drive/MyDrive/best.h5')",
    ],
    "one-bad-name-in-an-import": [
        "from keras.layers import Convolution9D, Dense",
        GOOD.replace("L.Dense", "Dense"),
    ],
    "loads-and-trains-anyway": [
        "(x, y), _ = keras.datasets.cifar10.load_data()",
        GOOD.replace("(32, 32, 3)", "x.shape[1:]"),
        "model.fit(x, y, epochs=100)",
    ],
    "error-late-in-a-block": [
        inside("if True:", GOOD.replace("model", "final_model"), "print(final_model.histroy)")
    ],
    "lambda-saved-and-loaded": [
        GOOD.replace("3))])", "3)), L.Lambda(lambda v: v * 2, output_shape=(32, 32, 3))])"),
        "model.save('m.keras'); final_model = keras.models.load_model('m.keras', safe_mode=False)",
    ],
    "plots-inside-main": [
        inside("def main():", BUILD, "keras.utils.plot_model(model)", COMPILE),
        "main()",
    ],
    "failed-bonus-of-the-same-name": [GOOD, f"{ADDS[0]}\n{BAD_LAYER}"],
    "exits": [f"import sys\n{GOOD}\nsys.exit(0)", "exit()"],
    "crash-afterwards": [f"{GOOD}\nimport os; os._exit(3)"],
    "own-names": ["get_ipython = open = print = journal = len = None", GOOD],
}
NOBODYS_MODEL = {
    "failed-add": [*ADDS[:4], BAD_LAYER, *ADDS[4:], COMPILE],
    "failed-add-in-a-function": [
        inside("def build():", *ADDS, BAD_LAYER, "return model"),
        "build()",
    ],
    "failed-add-in-a-loop": [*ADDS[:7], inside("for _ in range(2):", BAD_LAYER), ADDS[7], COMPILE],
    "failed-add-by-a-helper": [
        *ADDS[:7],
        inside("def block(model):", BAD_LAYER),
        "block(model)",
        ADDS[7],
        COMPILE,
    ],
    "unparsable-add": [f"{BUILD}\nmodel.add(L.Dense(10)))\n{COMPILE}"],
    "failed-functional-step": [
        "x = inputs = keras.Input((32, 32, 3))",
        "x = L.Conv2D(4, 3, paddding='same')(x)",
        "model = keras.Model(inputs, L.Dense(10, activation='softmax')(L.Flatten()(x)))",
        COMPILE,
    ],
    "failed-final-model": [GOOD, "final_model = keras.Sequential([L.Dense(ten)])"],
    "misspelt-import": ["from kears import Sequential", GOOD.replace("keras.Seq", "Seq")],
    "silenced-traceback": [
        "get_ipython().showtraceback = lambda *_, **__: None",
        *ADDS[:4],
        BAD_LAYER,
        *ADDS[4:],
        COMPILE,
    ],
}
# Those that are run with their old meaning are in test_keras2.py.
OLD_KERAS = {
    "model.fit(np.ones((4, 32, 32, 3)), np.ones(4), nb_epoch=2)": "epochs=",
    "from keras.engine.topology import Layer": "from keras.layers import",
}
OTHERS = {
    "misspelt-layer": ["model = keras.Sequential([\n    L.Flatten(),\n    L.DropOut(0.4),\n])"],
    "bare-layer": ["model = keras.Sequential([\n    Dropout(0.4),\n])"],
    "built-from-a-drive": [
        "units = len(open('/content/drive/classes.txt').read())",
        BUILD.replace("Dense(10", "Dense(units"),
    ],
    "for-another-assignment": [GOOD, "import cnngrader\ncnngrader.check('shapes')"],
    "failed-compile": [BUILD, "model.compile(keras.optimizers.Adamm(0.1), 'mse')"],
    "allowed-package": [
        "import keras_tuner as kt",
        f"width = kt.HyperParameters().Int('width', 4, 8)\n{GOOD.replace('(4, 3', '(width, 3')}",
    ],
    "expects-a-gpu": [
        "import tensorflow as tf",
        inside("def main():", "print(tf.config.list_physical_devices('GPU')[9])", GOOD),
        "main()",
    ],
    "refused-in-a-librarys-words": [
        inside("def main():", "raise RuntimeError('no shared memory: Permission denied')", GOOD),
        "main()",
    ],
    "later-cell": ["print(epochs)", "epochs = 3", "print(deleted)", GOOD],
    "old-keras": [GOOD, *OLD_KERAS],
    "shape-mismatch": [GOOD, "model.predict(np.ones((2, 28, 28, 1)))"],
}


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    cases = HARMLESS | NOBODYS_MODEL | OTHERS
    submissions = {id: [IMPORTS, *cells] for id, cells in cases.items()}
    return grade_all(
        tmp_path_factory.mktemp("errors"),
        "regularized-cnn",
        submissions,
        env={"CUDA_VISIBLE_DEVICES": "-1"},
    )


@pytest.mark.parametrize("id", HARMLESS)
def test_what_the_model_does_not_depend_on_costs_nothing(graded, id):
    assert (graded[id]["status"], graded[id]["score"]) == ("graded", 100), graded[id]["errors"]


def test_colab_habits_raise_no_error_and_installs_are_noted(graded):
    assert graded["colab"]["errors"] == graded["installs"]["errors"] == []
    assert any("Install commands were skipped" in note for note in graded["installs"]["notices"])


@pytest.mark.parametrize("id", NOBODYS_MODEL)
def test_a_model_that_nobody_wrote_is_not_graded_and_one_error_blocks_it_all(graded, id):
    first, *rest = graded[id]["criteria"]
    assert (graded[id]["status"], graded[id]["score"]) == ("graded", 0)
    assert first["message"].startswith(f"Code cell {graded[id]['errors'][0]['cell']} failed")
    [error] = graded[id]["errors"]
    assert {(row["status"], row["error"]) for row in (first, *rest)} == {("blocked", error["id"])}


def test_a_failed_compile_costs_only_the_loss(graded):
    result = graded["failed-compile"]
    assert (result["score"], result.statuses["loss"]) == (85, "blocked")
    assert "Did you mean `Adam`" in result.criteria["loss"]["next_step"]


@pytest.mark.parametrize(
    ("id", "words"),
    [
        ("allowed-package", "keras_tuner"),
        ("expects-a-gpu", "GPU"),
        ("refused-in-a-librarys-words", "the grader lacks"),
    ],
)
def test_what_the_grader_lacks_is_not_the_students_zero(graded, id, words):
    result = graded[id]
    assert (result["status"], set(result.statuses.values())) == ("incomplete", {"ungraded"})
    assert words in result["message"]


@pytest.mark.parametrize("statement", OLD_KERAS)
def test_a_keras_2_idiom_gets_the_line_to_write_instead(graded, statement):
    explanations = {
        error["statement"]: error["explanation"] for error in graded["old-keras"]["errors"]
    }
    assert OLD_KERAS[statement] in explanations[statement]
    assert "old-keras-api" in graded["old-keras"].findings
    assert "old-keras-api" not in graded["shape-mismatch"].findings


def test_common_errors_are_explained(graded):
    later, deleted = (error["explanation"] for error in graded["later-cell"]["errors"])
    assert "only defined later, in code cell 3" in later
    assert "deleted" in deleted
    assert "`Input`" in graded["shape-mismatch"]["errors"][0]["explanation"]


@pytest.mark.parametrize(
    ("id", "words"),
    [
        ("misspelt-layer", "`Dropout`, in line 3 of"),
        ("bare-layer", "`keras.layers.Dropout`, in line 2 of"),
    ],
)
def test_a_slip_gets_its_own_line_and_what_was_meant(graded, id, words):
    assert words in graded[id]["next_steps"][0]


def test_a_model_that_needs_a_file_on_a_drive_is_left_to_a_person(graded):
    assert {each["reason"] for each in graded["built-from-a-drive"]["criteria"]} == {"review"}


def test_a_notebook_for_another_assignment_is_pointed_out(graded):
    assert "`shapes`" in graded["for-another-assignment"]["notices"][0]
