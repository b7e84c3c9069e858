"""Work that the grader cannot see or run is left to a person, and is never graded as absent."""

from pathlib import Path

import pytest

from cnngrader.authoring.loader import load_assignment
from cnngrader.common.errors import UserError
from cnngrader.grading.choice import choose
from cnngrader.grading.work import Work
from cnngrader.pipeline import read
from cnngrader.records.evidence import Augmentation, Evidence
from cnngrader.sandbox.config import prepare
from cnngrader.submissions.reader import read_submission
from tests.helpers.entry_points import grade_all, grade_class, notebook
from tests.helpers.snippets import GENERATOR, SCALED, START

FOLDERS = """
    flows = [
        ImageDataGenerator(rescale=1 / 255).flow_from_directory(
            f"/content/drive/MyDrive/pets/{part}", target_size=(32, 32), classes=["Cat", "Dog"],
            class_mode="sparse",
        )
        for part in ("training_set", "dev")
    ]
    build(classes=2).fit(flows[0], validation_data=flows[1])
"""


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    cases = {
        "package-in-a-function": [
            "import albumentations",
            "def train(model, images): model.fit(images, y)",
            "baseline = build(dropout=0); train(baseline, x)",
            "changed = albumentations.flip(x); better = build()",
            "train(better, changed)",
        ],
        "unfollowed-loop": [
            "import tensorflow as tf\nmodel, optimizer = build(), keras.optimizers.SGD()\n"
            "with tf.GradientTape() as tape: loss = tf.reduce_mean(model.call(x[:4]))\n"
            "weights = model.trainable_weights\n"
            "optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))"
        ],
        "data-on-drive": ["x = np.load('/content/drive/MyDrive/x.npy')", "build().fit(x, y)"],
        "nothing-unpacked": [
            "import glob, zipfile\nzipfile.ZipFile('photos.zip').extractall()",
            "x = np.stack([np.load(file) for file in glob.glob('photos/*')])",
            "build().fit(x, y)",
        ],
        "base-on-drive": [
            "model = build(dropout=0)",
            "model.load_weights('base.weights.h5')",
            "model.fit(x, y)",
        ],
        "own-schedule": [
            "class Rate(keras.optimizers.schedules.LearningRateSchedule):\n"
            "    def __call__(self, step): return 0.01",
            "build(rate=Rate()).fit(x, y)",
        ],
        "last-fit-fails": ["build(dropout=0).fit(x, y)", "build().fit(x, y, epoch=3)"],
    }
    submissions = {id: [START, SCALED, *cells] for id, cells in cases.items()}
    return grade_all(
        tmp_path_factory.mktemp("lost"), "overfitting-mini", submissions, "--cnn-quick"
    )


@pytest.mark.parametrize(
    ("id", "criterion", "reason"),
    [
        ("package-in-a-function", "regularized", "grader"),
        ("unfollowed-loop", "training-data", "review"),
        ("data-on-drive", "training-data", "review"),
        ("nothing-unpacked", "training-data", "review"),
        ("base-on-drive", "regularized", "review"),
    ],
)
def test_it_is_ungraded_with_the_reason(graded, id, criterion, reason):
    assert graded[id].criteria[criterion]["reason"] == reason
    assert not {"failed", "partial"} & set(graded[id].statuses.values())


def test_a_schedule_that_cannot_be_saved_does_not_hide_its_model(graded):
    assert graded["own-schedule"]["score"] == 45


def test_the_student_is_told_when_an_earlier_model_had_to_be_graded(graded):
    assert any("an earlier model was graded" in n for n in graded["last-fit-fails"]["notices"])


def test_folders_on_a_drive_are_served_apart_and_by_their_own_class_names(tmp_path):
    start = START.replace('(x, y), (x_test, y_test) = cnngrader.datasets.load("patterns")', "")
    result = grade_class(tmp_path, "cats-dogs", {"ada": [start, GENERATOR, FOLDERS]}, "--quick")[
        "ada"
    ]
    assert (result["errors"], result["findings"], result["review"]) == ([], [], [])
    assert result.statuses["validation"] == "passed"


def test_a_comparisons_models_are_found_under_other_names(tmp_path):
    cells = [
        START,
        SCALED,
        "second = build(L.RandomFlip('horizontal')); second.fit(x, y, epochs=3)",
    ]
    cells += ["first = build(); first.fit(x, y, epochs=2)"]
    result = grade_all(tmp_path, "augmentation-mini", {"ada": cells}, "--cnn-quick")["ada"]
    assert "You define no `baseline_model`, so `first`" in " ".join(result["notices"])
    assert "epochs (2 and 3)" in result.findings["confounded-comparison"]["message"]


def test_the_starter_in_a_handout_is_not_taken_for_the_students_work(tmp_path):
    notebook(tmp_path / "quiz" / "starter.ipynb", "answer = ...")
    (tmp_path / "quiz" / "assignment.toml").touch()
    notebook(tmp_path / "my work.ipynb", "answer = 1")
    assert read_submission(tmp_path, prefer="quiz").file_name == "my work.ipynb"


def test_an_untouched_starter_gives_way_to_the_students_own_notebook(tmp_path):
    shapes = load_assignment("shapes")
    (tmp_path / "shapes.ipynb").write_bytes(shapes.file("starter.ipynb").read_bytes())
    notebook(tmp_path / "my-notebook.ipynb", "q1 = (26, 26, 32)")
    assert read(tmp_path, shapes).file_name == "my-notebook.ipynb"
    notebook(tmp_path / "shapes.ipynb", "q1 = (1, 2, 3)")
    assert read(tmp_path, shapes).file_name == "shapes.ipynb"


def test_one_saved_model_is_not_taken_for_both_of_a_comparison():
    with pytest.raises(UserError, match="compares models"):
        prepare(load_assignment("augmentation-mini"), "submitted-model", confine=True)


@pytest.mark.parametrize(("turn", "role"), [(10, "moderate_model"), (120, "aggressive_model")])
def test_a_lone_augmented_model_takes_the_role_that_its_strength_fits(turn, role):
    evidence = Evidence.model_validate_json(
        (Path(__file__).parents[1] / "helpers" / "evidence-format-1.json").read_bytes()
    )
    evidence.models[0].examination.network.augmentation = Augmentation(rotation=turn)
    work, _ = choose(Work(load_assignment("flowers"), evidence))
    assert work.evidence.roles == {role: 0}
