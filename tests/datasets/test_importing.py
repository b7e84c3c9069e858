"""Folders and archives, as instructors really keep them, become served and sealed images."""

import io
import shutil
import tarfile
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cnngrader.common.errors import UserError
from cnngrader.datasets import store
from cnngrader.datasets.catalogue import SOURCES
from cnngrader.datasets.images import ImageSet, Served
from cnngrader.datasets.store import Dataset
from tests.helpers.folders import patched, zipped


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("CNNGRADER_HOME", str(tmp_path / "home"))


def photos(folder, classes=("owl", "wren"), count=20, size=(40, 24), first=0):
    """Plain PNGs, whose red value is their class and whose green value is their number."""
    for label, name in enumerate(classes):
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(first, first + count):
            Image.new("RGB", size, (label, number, 0)).save(folder / name / f"{number}.png")
    return folder


def colours(images):
    return [tuple(images.image(index)[0, 0, :2].tolist()) for index in range(len(images))]


def contents(dataset):
    return colours(Served(dataset.served_folder).images), colours(ImageSet(dataset.sealed_folder))


def test_a_folder_is_split_into_served_and_sealed_images_that_keep_their_labels(tmp_path):
    dataset = store.add("birds", photos(tmp_path / "garden"))
    served = Served(dataset.served_folder)
    shown, sealed = contents(dataset)

    assert sorted(shown + sealed) == [(label, n) for label in range(2) for n in range(20)]
    assert [label for label, _ in shown] == served.labels.tolist() != sorted(served.labels)
    assert [label for label, _ in sealed] == dataset.sealed_labels().tolist()
    assert Counter(dataset.sealed_labels()) == {0: 3, 1: 3}
    assert (dataset.kind, dataset.training_size, dataset.official_test_split) == (
        "folder",
        34,
        False,
    )
    assert served.images.image(0).shape == (24, 40, 3)
    assert [tuple(pixel) for pixel in served.images.thumbnails[:, 31, 31, :2]] == shown
    assert served.tree.name == "garden"
    assert Counter(file.parent.name for file in served.tree.glob("*/*")) == {"owl": 17, "wren": 17}
    assert store.find("birds").folder == dataset.folder
    assert store.names()[-2:] == ["cats-dogs", "birds"]


def test_sealed_files_say_nothing_of_their_labels(tmp_path):
    folder = photos(tmp_path / "birds", count=60)
    for file in folder.glob("*/*"):
        Image.open(file).save(file.with_suffix(".jpg"), comment=f"a fine {file.parent.name} indeed")
        file.unlink()
    dataset = store.add("birds", folder)

    files = sorted(dataset.sealed_folder.iterdir())
    assert {file.name for file in files} == {"files.json", "thumbnails.npy"} | {
        str(index) for index in range(dataset.sealed_size)
    }
    assert not any(b"a fine" in file.read_bytes() for file in files)
    assert np.count_nonzero(np.diff(dataset.sealed_labels())) > 1


@pytest.mark.parametrize("packing", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_with_wrapper_folders_gives_the_same_set_as_its_folder(tmp_path, packing):
    folder = photos(tmp_path / "outer" / "export" / "birds")
    archive = shutil.make_archive(tmp_path / "download", packing, tmp_path / "outer")
    packed, loose = store.add("birds", archive), store.add("birds", folder)

    assert contents(packed) == contents(loose)
    assert packed.copy_name.startswith(f"{Path(archive).name} (sha256 ")
    assert Served(packed.served_folder).archive_names[0].startswith("download.")


def test_a_zip_from_windows_may_use_backslashes(tmp_path):
    folder = photos(tmp_path / "birds")
    with zipfile.ZipFile(tmp_path / "birds.zip", "w") as archive:
        for file in folder.glob("*/*"):
            archive.writestr(f"birds\\{file.parent.name}\\{file.name}", file.read_bytes())
    assert contents(store.add("a", tmp_path / "birds.zip")) == contents(store.add("b", folder))


def test_clutter_changes_nothing_and_lost_images_are_counted(tmp_path):
    folder = photos(tmp_path / "birds")
    clean = store.add("birds", folder)
    photos(folder / "__MACOSX", first=50)
    photos(folder / "owl", [".ipynb_checkpoints"], first=100)
    for name in ".DS_Store", "LICENSE.txt", "owl/Thumbs.db", "owl/._1.png", "owl/empty.jpg":
        (folder / name).touch()
    (folder / "wren/cut.png").write_bytes((folder / "wren/1.png").read_bytes()[:60])
    shutil.copy(folder / "owl/1.png", folder / "cover.png")
    (folder / "owl/1.png").rename(folder / "owl/1.PNG")
    (folder / "owl/again").symlink_to(folder)
    cluttered = store.add("birds", folder)

    assert cluttered.fingerprint == clean.fingerprint
    assert (clean.left_out, cluttered.left_out) == (0, 3)


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return {"exif": exif}


@pytest.mark.parametrize(
    ("name", "image", "options", "shape", "colour"),
    [
        ("odd.jpg", Image.new("L", (9, 7), 90), {}, (7, 9), (90, 90, 90)),
        ("odd.jpg", Image.new("CMYK", (9, 7), (255, 0, 0, 0)), {}, (7, 9), (0, 255, 255)),
        ("odd.png", Image.new("RGBA", (9, 7), (0, 0, 0, 0)), {}, (7, 9), (255, 255, 255)),
        ("odd.png", Image.new("I;16", (9, 7), 90 * 256), {}, (7, 9), (90, 90, 90)),
        ("odd.JPG", Image.new("RGB", (9, 7), "red"), {"format": "WEBP"}, (7, 9), (255, 0, 0)),
        ("odd.tiff", Image.new("RGB", (9, 7), "red"), {}, (7, 9), (255, 0, 0)),
        ("odd.jpg", Image.new("RGB", (9, 7), "red"), turned(), (9, 7), (255, 0, 0)),
        ("odd.jpg", Image.new("RGB", (4096, 64), "red"), {}, (16, 1024), (255, 0, 0)),
    ],
)
def test_unusual_images_are_served_as_plain_rgb(tmp_path, name, image, options, shape, colour):
    photos(tmp_path / "birds/train", count=2)
    photos(tmp_path / "birds/test", count=2, first=2)
    image.save(tmp_path / "birds/train/owl" / name, **options)
    [file] = Served(store.add("birds", tmp_path / "birds").served_folder).tree.glob("*/*/odd.*")

    with Image.open(file) as stored:
        assert (stored.format, file.suffix) in [("JPEG", ".jpg"), ("PNG", ".png")]
        assert not stored.getexif()
        pixels = np.asarray(stored)
    assert pixels.shape == (*shape, 3)
    assert pixels[3, 3].tolist() == pytest.approx(colour, abs=3)


def test_images_of_one_name_are_all_kept(tmp_path):
    folder = photos(tmp_path / "birds")
    Image.new("RGB", (8, 8), (0, 99, 0)).save(folder / "owl/1.PNG")
    shown, sealed = contents(store.add("birds", folder))
    assert len(set(shown + sealed)) == 41


def test_identical_files_are_never_both_served_and_sealed(tmp_path):
    folder = photos(tmp_path / "birds")
    for file in list(folder.glob("*/*")):
        shutil.copy(file, file.with_stem(f"{file.stem} copy"))
    for number in range(15):
        shutil.copy(folder / f"owl/{number}.png", folder / f"wren/misfiled {number}.png")
    dataset = store.add("birds", folder)
    shown, sealed = contents(dataset)

    assert len(set(sealed)) == len(sealed) >= 6
    assert not set(shown) & set(sealed)
    assert all(label == 1 or number >= 15 for label, number in sealed)


def test_half_of_the_test_part_is_sealed_but_never_a_training_image(tmp_path):
    photos(tmp_path / "birds/Training_set/Training_set", count=10)
    photos(tmp_path / "birds/val", count=2, first=50)
    photos(tmp_path / "birds/test", count=8, first=6)
    dataset = store.add("birds", tmp_path / "birds")
    shown, sealed = contents(dataset)

    assert sorted(sealed) == [(label, n) for label in range(2) for n in range(10, 14)]
    assert (dataset.training_size, len(shown), dataset.official_test_split) == (20, 32, True)
    tree = Served(dataset.served_folder).tree
    assert sorted(part.name for part in tree.iterdir()) == ["Training_set", "test", "val"]


def test_trains_can_be_a_class(tmp_path):
    assert store.add("v", photos(tmp_path / "v", ["car", "train"])).classes == ["car", "train"]


def test_cifar10_from_folders_is_served_as_arrays_padded_with_mirror_images(tmp_path):
    random = np.random.default_rng(0)
    for part in "train", "test":
        for label, name in enumerate(SOURCES["cifar10"].classes):
            (tmp_path / "c" / part / name.title()).mkdir(parents=True)
            for number in range(4):
                pixels = random.integers(0, 256, (32, 32, 3), np.uint8)
                pixels[..., 0] = label
                Image.fromarray(pixels).save(tmp_path / "c" / part / name.title() / f"{number}.png")
    dataset = store.add("cifar10", tmp_path / "c")
    (x, y), (x_test, y_test) = Served(dataset.served_folder).arrays()
    sealed = ImageSet(dataset.sealed_folder).thumbnails

    assert dataset.copy_name.endswith("with 40 training images instead of 50,000")
    assert x.shape == x_test.shape == (40, 32, 32, 3)
    assert (y == x[:, 0, 0, :1]).all() and (y_test == x_test[:, 0, 0, :1]).all()
    assert y.ravel().tolist() != sorted(y.ravel())
    assert (x_test[20:] == x_test[:20, :, ::-1]).all()
    assert Counter(sealed[:, 0, 0, 0]) == dict.fromkeys(range(10), 2)
    assert len({image.tobytes() for image in [*x, *x_test, *sealed]}) == 100


def test_the_usual_cats_and_dogs_are_cut_from_the_whole_set(tmp_path):
    for label, name in enumerate(["Cat", "Dog"]):
        (tmp_path / "all/PetImages" / name).mkdir(parents=True)
        for shade, number in enumerate([0, 999, 1000, 2000, 2499, 2500]):
            image = Image.new("RGB", (8, 8), (200 * label, 40 * shade, 0))
            image.save(tmp_path / f"all/PetImages/{name}/{number}.jpg")
    dataset = store.add("cats-dogs", tmp_path / "all")
    tree = Served(dataset.served_folder).tree

    assert (tree.name, dataset.classes) == ("cats_and_dogs_filtered", ["cats", "dogs"])
    assert sorted(file.name for file in tree.glob("train/dogs/*")) == ["dog.0.jpg", "dog.999.jpg"]
    assert len(list(tree.glob("validation/*/*"))) == dataset.sealed_size == 2


@pytest.mark.parametrize(
    ("name", "folders", "message"),
    [
        ("cifar10", SOURCES["flowers"].classes, "its classes are 'daisy'.* not 'airplane'"),
        ("cifar10", SOURCES["cifar10"].classes, "needs the folders 'test', 'train'"),
        (
            "cifar10",
            [f"{part}/{name}" for part in ("train", "test") for name in SOURCES["cifar10"].classes],
            "is 40x24, not 32x32",
        ),
        ("flowers", [*SOURCES["flowers"].classes, "flower_photos"], "'flower_photos'"),
        ("birds", ["owl"], "at least two classes"),
        ("birds", ["train", "test"], "a folder of images for each class"),
        ("birds", ["train/a", "train/b", "test/a", "test/c"], "'b', 'c' must be in both"),
        ("birds", ["train/a", "train/b", "spare/a"], "'spare' is not a train"),
        ("birds", ["2024/a", "2024/b", "2025/a", "2025/b"], "the classes are unclear"),
        ("../birds", ["a", "b"], "cannot name a data set"),
        ("patterns", ["a", "b"], "is generated"),
    ],
)
def test_a_wrong_set_is_refused_in_one_line(tmp_path, name, folders, message):
    with pytest.raises(UserError, match=message) as refusal:
        store.add(name, photos(tmp_path / "given", folders, count=2))
    assert "\n" not in str(refusal.value)


def test_a_test_part_that_repeats_the_training_images_is_refused(tmp_path):
    photos(tmp_path / "birds/train")
    photos(tmp_path / "birds/test")
    with pytest.raises(UserError, match="not also training images"):
        store.add("birds", tmp_path / "birds")


@pytest.mark.parametrize("name", ["../a/1.png", "/a/1.png", "a/..\\..\\1.png", "C:\\a\\1.png"])
def test_paths_that_leave_the_archive_are_refused(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(name, b"")
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.addfile(tarfile.TarInfo(name), io.BytesIO())
    for path in "a.zip", "a.tar":
        with pytest.raises(UserError, match="leads outside the archive"):
            store.add("birds", tmp_path / path)


OWLS = {"owl/1.png": b"a", "wren/1.png": b"b"}
UNSAFE_ZIPS = {
    "password": patched(zipped(OWLS), 8, b"\x01"),
    "unusual method": zipped(OWLS, zipfile.ZIP_BZIP2),
    "different files of this name": zipped(OWLS | {"./owl/1.png": b"c"}),
    "name is too long": zipped(OWLS | {f"owl/{'a' * 300}.png": b"c"}),
}


@pytest.mark.parametrize("cause", UNSAFE_ZIPS)
def test_an_image_that_is_unsafe_to_read_is_not_just_left_out(tmp_path, cause):
    (tmp_path / "a.zip").write_bytes(UNSAFE_ZIPS[cause])
    with pytest.raises(UserError, match=f"{cause}.* Unpack the archive and add the folder"):
        store.add("birds", tmp_path / "a.zip")


def test_a_link_out_of_the_archive_is_refused(tmp_path):
    folder = photos(tmp_path / "birds")
    (folder / "owl/link.png").symlink_to(photos(tmp_path / "private") / "owl/1.png")
    with pytest.raises(UserError, match="leads outside the archive"):
        store.add("birds", shutil.make_archive(tmp_path / "a", "tar", folder))


@pytest.mark.parametrize("packing", ["zip", "gztar", "xztar"])
def test_a_failed_import_keeps_the_earlier_copy(tmp_path, packing):
    folder = photos(tmp_path / "birds")
    earlier = store.add("birds", folder)
    archive = tmp_path / shutil.make_archive(tmp_path / "a", packing, folder)
    archive.write_bytes(archive.read_bytes()[: archive.stat().st_size * 3 // 4])

    with pytest.raises(UserError, match="complete"):
        store.add("birds", archive)
    with pytest.raises(UserError, match="No such file"):
        store.add("birds", tmp_path / "misspelt")
    assert store.find("birds").folder == earlier.folder
    assert [path.name for path in earlier.folder.parents[1].iterdir()] == ["birds"]


def test_a_new_copy_has_a_new_fingerprint_and_leaves_the_old_one_usable(tmp_path):
    folder = photos(tmp_path / "birds")
    old = store.add("birds", folder)
    before = contents(old)
    Image.new("RGB", (8, 8), (0, 99, 0)).save(folder / "owl/1.png")
    with ThreadPoolExecutor(4) as pool:
        [new] = set(pool.map(lambda _: store.add("birds", folder).fingerprint, range(4)))

    assert store.find("birds").fingerprint == new != old.fingerprint
    assert contents(Dataset(old.folder.rename(tmp_path / "shipped"))) == before
