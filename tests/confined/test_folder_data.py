"""A folder data set arrives by the usual downloads, as a private copy laid out as in Colab."""

import pytest

from cnngrader.datasets import images, store
from tests.helpers.entry_points import assignment, grade_all

RUBRIC = """
    title = "Flowers"
    dataset = "flowers"
    [criteria.data]
    title = "Data"
    points = 1
    check = "avoids"
    findings = ["nested-dataset-folder", "validation-overlaps-training"]
"""
URL = "https://example.org/images/flower_photos.tgz"
GET_FILE = (
    f"import keras, pathlib, shutil\nfolder = pathlib.Path(keras.utils.get_file(origin='{URL}', "
    "untar=True))"
)
INSIDE = "folder /= 'flower_photos'"
TRAIN = """
    import keras
    parts = [
        keras.utils.image_dataset_from_directory(
            folder, image_size=(32, 32), validation_split=0.2, subset=subset, seed=seed
        )
        for subset, seed in (("training", 1), ("validation", {seed}))
    ]
    L = keras.layers
    model = keras.Sequential([L.Rescaling(1 / 255), L.Flatten(), L.Dense(5, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(parts[0], validation_data=parts[1])
"""
CASES = {
    "deletes-its-copy": (set(), [GET_FILE, INSIDE, TRAIN.format(seed=1), "shutil.rmtree(folder)"]),
    "by-wget": (
        set(),
        [
            f"!wget -q {URL} -O /tmp/f.tgz\n!tar xzf /tmp/f.tgz -C /content",
            "import os; folder = '/content/flower_photos'; assert 'roses' in os.listdir(folder)",
            TRAIN.format(seed=1),
        ],
    ),
    "by-urllib": (
        set(),
        [
            f"import shutil, urllib.request\nurllib.request.urlretrieve('{URL}', 'f.tgz')",
            "shutil.unpack_archive('f.tgz'); folder = 'flower_photos'",
            TRAIN.format(seed=1),
        ],
    ),
    "folder-above": ({"nested-dataset-folder"}, [GET_FILE, TRAIN.format(seed=1)]),
    "two-seeds": ({"validation-overlaps-training"}, [GET_FILE, INSIDE, TRAIN.format(seed=2)]),
}


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("folders")
    submissions = {id: cells for id, (_, cells) in CASES.items()}
    return grade_all(folder, assignment(folder / "task", RUBRIC), submissions, "--cnn-quick")


@pytest.mark.parametrize("id", CASES)
def test_the_findings_are_the_deserved_ones(graded, id):
    assert (set(graded[id].findings), graded[id]["errors"]) == (CASES[id][0], [])
    assert graded[id]["score"] == (not CASES[id][0])


def test_a_run_that_deletes_its_data_touches_nobody_elses(graded):
    served = images.Served(store.stand_in("flowers").served_folder)
    assert graded["deletes-its-copy"]["errors"] == []
    assert len(list(served.tree.glob("*/*"))) == len(served.images)
