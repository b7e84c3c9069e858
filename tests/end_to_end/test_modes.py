"""Quick mode, a submitted model, the time limit, and a machine that lacks the GPU or the data."""

import re

import pytest

from tests.helpers.entry_points import Graded, assignment, grade_all, notebook, run
from tests.helpers.snippets import GENERATOR, SCALED, START, TF_DATA

ARCHITECTURE = {"convolutions", "regularized", "keras-only", "training-data"}
ACCURACY = {"accuracy", "training-accuracy"}


def having(result, status):
    return {id for id, found in result.statuses.items() if found == status}


def test_quick_mode_bounds_all_work_and_its_cuts_cause_no_error(tmp_path):
    cells = [
        START,
        SCALED,
        GENERATOR,
        TF_DATA,
        """
        import matplotlib.pyplot as plt
        from sklearn.metrics import confusion_matrix
        class Sizes(keras.callbacks.Callback):
            def on_train_end(self, logs=None):
                seen = self.model.metrics[0].count.numpy()
                assert seen <= 96, f"{seen} images"
        build().fit(x, y, epochs=50, callbacks=[Sizes()])
        model = build()
        board = keras.callbacks.TensorBoard("logs")
        history = model.fit(x, y, epochs=2500, validation_split=0.1, callbacks=[board])
        plt.plot(range(2500), history.history["val_accuracy"])
        for _ in range(1000):
            model.fit(x, y, initial_epoch=history.epoch[-1], epochs=2600, verbose=0)
        confusion_matrix(y_test, model.predict(x_test).argmax(axis=1))
        assert len(model.predict(ImageDataGenerator().flow(x_test, shuffle=False))) == len(x_test)
        assert len(model.predict(plain.batch(64))) == len(x)
        model.evaluate(x_test, y_test)
        for _ in range(6):
            final_model = build()
            final_model.fit(x, y, epochs=50)
        """,
    ]
    path = notebook(tmp_path / "ada.ipynb", *cells)
    done = run("pytest", "--cnn-assignment=overfitting-mini", "--cnn-quick", path, cwd=tmp_path)
    result = Graded(tmp_path / "cnn-feedback" / "ada")
    assert (done.returncode, result["status"], result["errors"]) == (0, "incomplete", [])
    assert "4 passed, 2 skipped" in done.stdout
    assert "Not a final grade" in done.stdout
    assert (having(result, "passed"), having(result, "ungraded")) == (ARCHITECTURE, ACCURACY)


def test_the_time_limit_ends_training_and_the_model_is_graded_as_it_stands(tmp_path):
    cells = [START, SCALED, "build().fit(x, y, epochs=100_000, verbose=0)"]
    result = grade_all(tmp_path, "overfitting-mini", {"ada": cells}, "--cnn-time-limit=16")["ada"]
    assert result["status"] == "graded"
    assert result["metrics"]["accuracy"] > 0.2
    assert any("time limit ended training" in notice for notice in result["notices"])


def test_a_gpu_assignment_that_a_cpu_cannot_finish_says_so_and_finishes_as_quick(tmp_path):
    needs_gpu = assignment(tmp_path / "big", 'extends = "overfitting-mini"\ngpu = true')
    path = notebook(tmp_path / "ada.ipynb", START, SCALED, "build().fit(x, y, epochs=10**6)")
    no_gpu = {"CUDA_VISIBLE_DEVICES": "-1"}
    done = run("pytest", f"--cnn-assignment={needs_gpu}", path, cwd=tmp_path, env=no_gpu)
    result = Graded(tmp_path / "cnn-feedback" / "ada")
    assert "4 passed, 2 errors" in done.stdout
    assert done.stdout.index("needs a GPU") < done.stdout.index("Not a final grade")
    assert (result["status"], having(result, "ungraded")) == ("incomplete", ACCURACY)
    accuracy = result.criteria["accuracy"]
    assert "submitted-model" in accuracy["next_step"]
    # A million epochs of 47 steps, at a millisecond or more for each.
    assert re.search(r"would take about [\d,.]+ (hours|days)", accuracy["message"])
    assert int(re.search(r"--cnn-time-limit=(\d+)", accuracy["next_step"])[1]) > 47_000


def test_without_the_data_set_a_self_check_says_so_first_and_runs_on_generated_images(tmp_path):
    load = "(x, y), (x_test, y_test) = keras.datasets.cifar10.load_data()"
    start = re.sub(r"\(x, y\), .*", load, START)
    shapes = "assert (x.shape, y_test.shape, x.dtype) == ((50000, 32, 32, 3), (10000, 1), 'uint8')"
    path = notebook(tmp_path / "ada.ipynb", start, shapes, "build().fit(x / 255, y, epochs=50)")
    done = run("pytest", "--cnn-assignment=overfitting", path, cwd=tmp_path)
    result = Graded(tmp_path / "cnn-feedback" / "ada")
    assert done.stdout.index("generated images") < done.stdout.index("ada.ipynb")
    assert (done.returncode, result["status"], result["errors"]) == (1, "incomplete", [])
    assert (having(result, "passed"), having(result, "ungraded")) == (ARCHITECTURE, ACCURACY)


class TestSubmittedModel:
    TRAIN = "model = build(); model.fit(x, y, epochs=4, verbose=0); model.save('model.keras')"

    @pytest.fixture(scope="class")
    @classmethod
    def graded(cls, tmp_path_factory):
        folder = tmp_path_factory.mktemp("submitted")
        own = "print(model.evaluate(x_test, y_test, verbose=0)[1])"
        script = "\n".join([re.sub("(?m)^    ", "", START), SCALED, cls.TRAIN, own])
        (folder / "at_home.py").write_text(script)
        own_accuracy = float(run("at_home", cwd=folder).stdout.split()[-1])
        saved = (folder / "model.keras").read_bytes()
        wider = cls.TRAIN.replace("build()", "build(L.Dense(3))")
        cases = {
            "honest": (cls.TRAIN, saved),
            "other-architecture": (wider, saved),
            "no-file": (cls.TRAIN, None),
            "damaged": (cls.TRAIN, saved[:1000]),
        }
        for id, (train, file) in cases.items():
            notebook(folder / id / "work.ipynb", START, SCALED, train)
            if file:
                (folder / id / "model.keras").write_bytes(file)
        paths = {id: folder / id for id in cases}
        return grade_all(folder, "overfitting-mini", paths, "--cnn-submitted-model"), own_accuracy

    def test_accuracy_is_the_files_and_the_ceiling_is_left_out(self, graded):
        result, own_accuracy = graded[0]["honest"], graded[1]
        assert own_accuracy > 0.25
        assert result["metrics"]["accuracy"] == pytest.approx(own_accuracy, abs=0.055)
        assert (result["status"], result["max_score"]) == ("graded", 75)
        assert any("not witnessed" in notice for notice in result["notices"])

    @pytest.mark.parametrize(
        ("id", "status", "words"),
        [
            ("other-architecture", "failed", "does not have the architecture"),
            ("no-file", "failed", "No `.keras` file"),
            ("damaged", "ungraded", "could not be loaded"),
        ],
    )
    def test_a_file_that_cannot_count_is_explained(self, graded, id, status, words):
        accuracy = graded[0][id].criteria["accuracy"]
        assert (accuracy["status"], words in accuracy["message"]) == (status, True)
        assert having(graded[0][id], "passed") == ARCHITECTURE
