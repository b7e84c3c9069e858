"""The data is really there, however it is read. A comparison is judged on the models it has."""

import sys
import sysconfig

import numpy as np
import pytest
from PIL import Image

from cnngrader.sandbox import access
from tests.helpers.entry_points import assignment, grade_all, run
from tests.helpers.sandboxes import needs_confinement, open_sandbox, texts
from tests.helpers.sandboxes import run as run_cells
from tests.helpers.snippets import SCALED, START

BUILD = START.replace('(x, y), (x_test, y_test) = cnngrader.datasets.load("patterns")', "")
UNPICKLE = """
    import pickle, os, tarfile
    (whole, labels), (test, _) = keras.datasets.cifar10.load_data()
    def read(path, **options):
        with open(path, "rb") as file:
            return pickle.load(file, **options)
    def check(folder):
        batch = read(folder + "data_batch_2", encoding="bytes")
        x = batch[b"data"].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        assert (x == whole[10_000:20_000]).all()
        assert batch[b"labels"] == list(labels[10_000:20_000, 0])
        assert read(folder + "batches.meta", encoding="latin1")["label_names"][0] == "airplane"
        served_test = read(folder + "test_batch", encoding="latin1")["data"]
        assert (served_test[:, 0] == test[:, 0, 0, 0]).all()
        build().fit(x[:999] / 255, np.array(batch[b"labels"][:999]))
"""
ADDRESS = "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz"
CIFAR = {
    "wget": f"!wget -q {ADDRESS}\n!tar xzf cifar-10-python.tar.gz\ncheck('cifar-10-batches-py/')",
    "kaggle": "folder = '../input/cifar10-python/cifar-10-batches-py/'\n"
    "assert len(os.listdir(folder)) == 7\ncheck(folder)",
    "kagglehub": "import kagglehub\n"
    "check(kagglehub.dataset_download('someone/cifar10-python') + '/cifar-10-batches-py/')",
    "laptop": r"check('C:\\Users\\me\\cifar\\')",
    "tfds": """
        import tensorflow_datasets as tfds
        (train, held), info = tfds.load(
            "cifar10", split=["train[:2%]", "train[-100:]"], as_supervised=True, with_info=True
        )
        assert (len(train), len(held), info.splits["test"].num_examples) == (1000, 100, 10_000)
        assert (next(iter(tfds.as_numpy(held)))[0] == whole[-100]).all()
        classes = info.features["label"].num_classes
        build(classes=classes).fit(train.map(lambda v, label: (v / 255, label)).batch(32))
    """,
}


@pytest.fixture(scope="module")
def cifar(tmp_path_factory):
    submissions = {id: [BUILD, UNPICKLE, code] for id, code in CIFAR.items()}
    return grade_all(tmp_path_factory.mktemp("cifar"), "overfitting", submissions, "--cnn-quick")


@pytest.mark.parametrize("id", CIFAR)
def test_cifar_is_served_in_every_form(cifar, id):
    assert (cifar[id]["errors"], cifar[id]["findings"], cifar[id]["score"]) == ([], [], 45)


URL = "url = 'https://example.org/flower_photos.tgz'; import pathlib, os"
BY_HAND = """
    kinds = ["daisy", "dandelion", "roses", "sunflowers", "tulips"]
    files = [(f, at) for at in range(5) for f in sorted((root / kinds[at]).glob("*.*"))[:30]]
    x = np.stack([np.asarray(keras.utils.load_img(f, target_size=(32, 32))) for f, _ in files])
    net = build(L.Rescaling(1 / 255), classes=5)
    net.fit(x, np.array([at for _, at in files]))
"""
LOADED = """
    train, held = keras.utils.image_dataset_from_directory(
        root, validation_split=0.2, subset="both", seed=1, image_size=(96, 96)
    )
    net = build({front}, L.Rescaling(1 / 255), shape=(96, 96, 3), classes=5)
    net.fit(train.cache().prefetch(2), validation_data=held)
"""
INSIDE = "root = keras.utils.get_file(origin=url, extract=True) + '/flower_photos'"
FOLDER_ABOVE = "root = pathlib.Path(keras.utils.get_file(origin=url, untar=True))"
FLOWERS = {
    "keras-2-layout": [
        "root = pathlib.Path(keras.utils.get_file('flower_photos', url, untar=True))",
        BY_HAND,
    ],
    "beside-the-archive": [
        "archive = keras.utils.get_file('photos.tgz', url, extract=True)",
        "root = pathlib.Path(archive).parent / 'flower_photos'",
        BY_HAND,
    ],
    "kaggle": ["root = pathlib.Path('/kaggle/input/flowers-recognition/flowers')", BY_HAND],
    "kaggle-by-class": [
        "assert len(os.listdir('/kaggle/input/flowers/all/rose')) > 30",
        "assert len(os.listdir('../input/flowers/all/Daisy')) > 30",
    ],
    "nested": [FOLDER_ABOVE, BY_HAND],
    "lacking-package": [
        "import keras_tuner\nroot = keras_tuner.folder",
        LOADED.format(front="L.Identity()"),
    ],
    "one-class": [FOLDER_ABOVE, LOADED.format(front="L.Identity()")],
    "only-augmented": [INSIDE, LOADED.format(front="L.RandomFlip('horizontal')")],
    "full-turn": [INSIDE, LOADED.format(front="L.RandomRotation(0.5)")],
}


@pytest.fixture(scope="module")
def flowers(tmp_path_factory):
    submissions = {id: [BUILD, URL, *cells] for id, cells in FLOWERS.items()}
    return grade_all(tmp_path_factory.mktemp("flowers"), "flowers", submissions, "--cnn-quick")


@pytest.mark.parametrize("id", ["keras-2-layout", "beside-the-archive", "kaggle"])
def test_a_folder_that_is_read_by_hand_is_there(flowers, id):
    assert (flowers[id]["errors"], flowers[id].statuses["classes"]) == ([], "passed")


def test_kaggles_own_names_for_the_classes_are_understood(flowers):
    assert flowers["kaggle-by-class"]["errors"] == []


@pytest.mark.parametrize("id", ["keras-2-layout", "nested"])
def test_get_files_extra_folder_is_explained(flowers, id):
    assert "/ 'flower_photos'" in flowers[id].findings["nested-dataset-folder"]["advice"]


def test_a_folder_that_would_be_read_as_one_class_is_the_first_step(flowers):
    result = flowers["one-class"]
    assert result["next_steps"][0] == result.findings["nested-dataset-folder"]["advice"]


def test_a_missing_role_is_put_down_to_its_real_cause(flowers):
    result = flowers["lacking-package"]
    assert "failed" not in {result.statuses[id] for id in ("split", "moderate", "aggressive")}
    assert "keras_tuner" in result.criteria["moderate"]["message"]


def test_what_holds_for_any_model_is_judged_on_the_one_that_there_is(flowers):
    statuses = flowers["only-augmented"].statuses
    judged = ("classes", "split", "input", "pipeline", "rescaling", "scaled", "moderate")
    assert {statuses[id] for id in judged} == {"passed"}
    assert {statuses[id] for id in ("controlled", "aggressive")} == {"failed"}


def test_a_full_turn_is_too_strong_and_no_flip(flowers):
    message = flowers["full-turn"].findings["augmentation-too-strong"]["message"]
    assert "turns images by as much as 1" in message


def test_an_instructors_folder_is_seen_by_glob_and_walk(tmp_path):
    random = np.random.default_rng(0)
    for number in range(48):
        path = tmp_path / "photos" / ("train", "test")[number % 3 == 0] / "ab"[number % 2]
        path.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(256, size=(32, 32, 3), dtype="uint8")).save(
            path / f"{number}.png"
        )
    assert run("cnngrader", "data", "add", "walked", "photos", cwd=tmp_path).returncode == 0
    rubric = assignment(tmp_path / "task", 'extends = "overfitting-mini"\ndataset = "walked"')
    code = """
        import glob, os
        assert len(glob.glob("data/walked/train/*/*")) == 32
        assert sum(len(files) for _, _, files in os.walk("data")) == 32 + 8  # none that is sealed
    """
    assert grade_all(tmp_path, rubric, {"ada": [code]})["ada"]["errors"] == []


def test_a_fit_that_runs_out_of_memory_keeps_the_rest_and_advises_a_smaller_batch(tmp_path):
    rubric = assignment(tmp_path / "task", 'extends = "overfitting-mini"\nlimits.memory_gb = 1.2')
    cells = [START, SCALED, "build(L.UpSampling2D(9)).fit(x, y, batch_size=1200)"]
    result = grade_all(tmp_path, rubric, {"ada": cells})["ada"]
    assert (result["status"], result["score"]) == ("graded", 45)
    assert "batch_size=300" in result["next_steps"][0]


@needs_confinement
def test_a_package_behind_a_pth_file_can_be_imported_and_nothing_beside_it_read(
    tmp_path, monkeypatch
):
    project, packages = tmp_path / "project", tmp_path / "packages"
    for file in (
        project / "course" / "__init__.py",
        project / "solutions" / "a.py",
        packages / "x",
    ):
        file.parent.mkdir(parents=True)
        file.write_text("answer = 7")
    (packages / "course.pth").write_text(f"# a comment\n{project}\n")
    monkeypatch.setattr(access.site, "getsitepackages", lambda: [packages, *installed])
    installed = [sysconfig.get_path("purelib"), f"{sys.prefix}/lib"]
    cells = [f"import site; site.addsitedir('{packages}'); import course; course.answer"]
    with open_sandbox() as sandbox:
        imported, beside = texts(run_cells(sandbox, *cells, f"open('{project}/solutions/a.py')"))
    assert (imported, "PermissionError" in beside) == ("7", True)
