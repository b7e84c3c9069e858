"""Wherever an error arises, the student is led to that line, and told what it blocks."""

import pytest

from tests.helpers.collected import Grader
from tests.helpers.errors import held_up, the_fault
from tests.helpers.snippets import START, TF_DATA

TRAIN = "model = build()\nhistory = model.fit({}, verbose=0)"
NEED_TRAINING = {"training-data", "accuracy", "training-accuracy"}
FAULTS = {
    "helper": [
        "x.reshap(3)",
        """
        def augment(image):
            return image.flip(axis=1)  # FAULT

        class Batches(keras.utils.PyDataset):
            def __len__(self):
                return 4
            def __getitem__(self, at):
                return np.stack([augment(image) for image in x[:32]]), y[:32]
        """,
        "print('Images: ' + len(x))",
        TRAIN.format("Batches()"),
        "print(history.history)",
        "Batches()[0]",
    ],
    "map": [
        TF_DATA,
        "def crop(image, label):\n    return tf.image.random_crop(image), label  # FAULT",
        TRAIN.format("plain.map(crop).batch(32)"),
    ],
    "layer": [
        "class Flat(L.Layer):\n    def call(self, v):\n        return v.reshap(3)  # FAULT",
        "model = build(Flat())\nmodel.fit(x, y)",
    ],
    "syntax": ["model = build()\nmodel.fit(x, y,\n    epochs=2  # FAULT\n    verbose=2)"],
    "callback": [
        """
        class Log(keras.callbacks.Callback):
            def on_epoch_end(self, epoch, logs=None):
                print(logs["score"])  # FAULT
        """,
        TRAIN.format("x[:64] / 255, y[:64], epochs=8, callbacks=[Log()]"),
    ],
}


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("errors")
    (handed_in := folder / "ada").mkdir()
    (handed_in / "prep.py").write_text("def scale(x):\n    return x.astyp('float32')\n")
    main = ["import prep", "", "", "# %%", "import numpy", "", "prep.scale(numpy.ones(1))"]
    (handed_in / "main.py").write_text("\n".join(main))
    submissions = {id: [START, *cells] for id, cells in FAULTS.items()} | {"files": handed_in}
    with Grader(folder, "overfitting-mini", submissions) as grader:
        yield grader


def test_an_error_in_a_helper_is_one_error_there_and_fails_no_rule(graded):
    collected = graded("helper")
    error = the_fault(collected)
    assert ([line.cell for line in error.lines], error.consequences) == ([5, 3, 3], 2)
    assert [each.cell for each in collected.result.errors] == [3, 2, 4]
    assert held_up(collected) == dict.fromkeys(NEED_TRAINING, "blocked")
    assert {row.status for row in collected.result.criteria} == {"passed", "blocked"}


@pytest.mark.parametrize(
    ("id", "summary"),
    [
        ("map", "`TypeError: Missing required positional argument`"),
        ("layer", "object has no attribute 'reshap'`"),
        ("syntax", "Perhaps you forgot a comma?`"),
    ],
)
def test_the_line_and_the_message_are_found_under_the_frameworks_wrappings(graded, id, summary):
    assert the_fault(graded(id)).summary.endswith(summary)
    assert held_up(graded(id)).keys() >= NEED_TRAINING


def test_a_half_trained_model_keeps_its_points_and_is_not_diagnosed(graded):
    collected = graded("callback")
    assert the_fault(collected).summary == "`KeyError: 'score'`"
    assert held_up(collected).keys() == {"accuracy", "training-accuracy"}
    assert collected.result.metrics.accuracy is not None
    assert (collected.findings, len(collected.result.next_steps)) == (set(), 1)


def test_lines_are_given_as_an_editor_shows_them(graded):
    call, fault = graded("files").result.errors[-1].lines
    assert (call.cell, call.number, call.in_module) == (2, 3, 7)
    assert (fault.file, fault.number, fault.code) == ("prep.py", 2, "return x.astyp('float32')")
