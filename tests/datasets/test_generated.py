"""`patterns` and the stand-ins need no download."""

import hashlib
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from cnngrader import datasets
from cnngrader.datasets import patterns, store
from cnngrader.datasets.images import ImageSet, Served


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("CNNGRADER_HOME", str(tmp_path / "home"))
    yield tmp_path / "home"
    shutil.rmtree(tmp_path / "home", ignore_errors=True)  # pytest would keep hundreds of megabytes


def checksum(arrays):
    return hashlib.sha256(
        b"".join(array.tobytes() for pair in arrays for array in pair)
    ).hexdigest()


def distinct(*stacks):
    return len({hash(image.tobytes()) for stack in stacks for image in stack})


def test_patterns_are_the_same_on_every_machine_and_shaped_like_cifar10(home):
    arrays = datasets.load("patterns")
    assert (patterns.REVISION, checksum(arrays)[:16]) == (3, "01f6dae8825a29fb")
    for (x, y), size in zip(arrays, [1500, 1000], strict=True):
        assert (x.shape, y.shape, x.dtype, y.dtype) == ((size, 32, 32, 3), (size, 1), "u1", "u1")
        assert Counter(y.ravel()) == dict.fromkeys(range(10), size // 10)
    assert not home.exists()


def test_grading_serves_those_patterns_and_a_notebook_may_write_to_them():
    dataset = store.find("patterns")
    served = Served(dataset.served_folder)
    (x, _), (x_test, _) = served.arrays()
    assert distinct(x, x_test, ImageSet(dataset.sealed_folder).thumbnails) == 7500

    x[:] = 0
    assert type(x) is np.ndarray
    assert checksum(served.arrays()) == checksum(datasets.load("patterns"))


def test_the_sealed_patterns_follow_a_secret_in_the_home_folder(home):
    first = store.find("patterns")
    shutil.rmtree(first.folder.parent)
    assert store.find("patterns").fingerprint == first.fingerprint

    secret = (home / "secret/seed").read_bytes()
    assert not any(secret in file.read_bytes() for file in first.folder.rglob("*.*"))
    shutil.rmtree(home)
    assert store.find("patterns").fingerprint != first.fingerprint


def test_processes_that_start_together_agree_on_the_sealed_patterns():
    code = "from cnngrader.datasets import store; print(store.find('patterns').fingerprint)"
    command = [sys.executable, "-c", code]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    printed = {process.communicate()[0].strip() for process in processes}
    assert printed == {store.find("patterns").fingerprint}


def test_what_the_sandbox_preloads_brings_neither_generator_nor_store():
    code = "import sys, cnngrader.datasets.images; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    ours = {name for name in loaded if name.startswith(("cnngrader.", "keras"))}
    assert ours == {"cnngrader.datasets", "cnngrader.datasets.images"}


def test_the_cifar10_stand_in_has_its_sizes_but_never_passes_for_it():
    dataset = store.stand_in("cifar10")
    (x, y), (x_test, y_test) = Served(dataset.served_folder).arrays()
    assert (x.shape, y.shape, y_test.shape) == ((50_000, 32, 32, 3), (50_000, 1), (10_000, 1))
    assert distinct(x, x_test, ImageSet(dataset.sealed_folder).thumbnails) == 65_000
    assert dataset.stand_in and dataset.classes[0] == "airplane"
    assert store.find("cifar10") is None
    assert store.stand_in("cifar10").folder == dataset.folder


def test_a_folder_stand_in_is_laid_out_as_the_real_set():
    served = Served(store.stand_in("cats-dogs").served_folder)
    folders = Counter(file.parent.parts[-2:] for file in served.tree.rglob("*.jpg"))
    assert (served.tree.name, served.archive_names) == (
        "cats_and_dogs_filtered",
        ["cats_and_dogs_filtered.zip"],
    )
    assert folders == {
        (part, name): size
        for part, size in [("train", 1000), ("validation", 250)]
        for name in ["cats", "dogs"]
    }
