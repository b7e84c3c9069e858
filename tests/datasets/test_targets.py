"""Importing sets whose targets are numbers or masks, or that come as arrays."""

import gzip
import shutil
import struct

import numpy as np
import pytest
from PIL import Image

from cnngrader import datasets
from cnngrader.cli import main
from cnngrader.common.errors import UserError
from cnngrader.datasets import scenes, store
from cnngrader.datasets.images import VOID, ImageSet, Served
from tests.helpers.targets import patches, save_npz, save_pairs, spots

X, MASKS = patches(40)
LABELS = np.arange(40) % 4
RANDOM = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("CNNGRADER_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


def added(task=None, **arrays):
    np.savez("given.npz", **{"x_train": X} | arrays)
    return store.add("own", "given.npz", task=task)


def pairs_in(dataset):
    """Every served and sealed image, with its target."""
    served, sealed = Served(dataset.served_folder), ImageSet(dataset.sealed_folder)
    for images, targets in (served.images, served.targets), (sealed, dataset.sealed_targets()):
        yield from ((images.image(row), targets[row]) for row in range(len(images)))


@pytest.mark.parametrize(("draw", "task"), [(spots, "numbers"), (patches, "masks")])
def test_an_npz_loads_as_it_was_saved_less_its_sealed_half(tmp_path, draw, task):
    dataset = store.add("own", save_npz(tmp_path / "own.npz", draw, 30, 20))
    training, (x_test, _) = datasets.load("own")
    assert (dataset.task, len(x_test), dataset.sealed_size) == (task, 10, 10)
    for loaded, saved in zip(training, draw(30, 1), strict=True):
        assert loaded.dtype == saved.dtype
        np.testing.assert_array_equal(loaded, saved)
    x, y = draw(20, 2)
    sealed = ImageSet(dataset.sealed_folder).stored
    for row, image in enumerate(sealed):
        [at] = [at for at in range(20) if np.array_equal(x[at], image)]
        np.testing.assert_array_equal(dataset.sealed_targets()[row], y[at])
        assert not any(np.array_equal(image, other) for other in x_test)


def test_a_change_of_targets_alone_makes_another_copy():
    assert added(y_train=LABELS + 0.5).fingerprint != added(y_train=LABELS + 0.25).fingerprint


def test_no_sealed_target_lies_where_a_child_may_read(tmp_path):
    for dataset in added(y_train=MASKS), store.add("pairs", save_pairs(tmp_path / "pairs", 20)):
        files = {path.name for path in dataset.sealed_folder.rglob("*") if not path.name.isdigit()}
        assert files == {"thumbnails.npy", "files.json"}
        assert len(Served(dataset.served_folder).targets) == dataset.training_size


@pytest.mark.parametrize(
    ("targets", "task", "found", "classes"),
    [
        (LABELS, None, "classes", list("0123")),
        (np.eye(4)[LABELS], None, "classes", list("0123")),
        (np.array(list("dcba"))[LABELS], None, "classes", list("abcd")),
        (LABELS + 1, "classes", "classes", list("1234")),
        (LABELS, "numbers", "numbers", []),
        (LABELS + 0.5, None, "numbers", []),
        (RANDOM.integers(16, size=(40, 4)), None, "numbers", []),
        (MASKS[..., None], None, "masks", list("012")),
        (MASKS[:, None], None, "masks", list("012")),
        (np.eye(3)[MASKS], None, "masks", list("012")),
        (MASKS > 0, None, "masks", list("01")),
        ((MASKS > 0) * 255, None, "masks", ["0", "255"]),
        (np.choose(MASKS, [0, 128, 255]), None, "masks", ["0", "128", "255"]),
        (np.choose(MASKS, [0, 1, 255]), None, "masks", list("01")),
    ],
)
def test_the_targets_say_which_task_it_is(targets, task, found, classes):
    dataset = added(task, y_train=targets)
    assert (dataset.task, dataset.classes) == (found, classes)


@pytest.mark.parametrize(
    "images",
    [X.astype(">i4"), np.asfortranarray(X), X.astype("float32"), X / 255, X.transpose(0, 3, 1, 2)],
)
def test_pixels_come_back_as_bytes_with_channels_last(images):
    added(x_train=images, y_train=LABELS, x_test=images[:, ::-1].copy(), y_test=LABELS)
    np.testing.assert_array_equal(datasets.load("own")[0][0], X)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"y_train": LABELS * 10 + 18}, "--task classes` or `--task numbers"),
        ({"y_train": LABELS.astype(float)}, "--task classes` or `--task numbers"),
        ({"y_train": RANDOM.integers(2, size=(40, 5))}, "multi-label"),
        ({"y_train": RANDOM.random((40, 3, 4))}, "object detection"),
        ({"y_train": np.array([np.zeros(n) for n in LABELS], object)}, "Object detection"),
        ({"y_train": np.array([f"picture {n}" for n in range(40)])}, "captioning"),
        ({"y_train": X}, "Image-to-image"),
        ({"y_train": X[..., 0]}, "Image-to-image"),
        ({"y_train": X[..., 0] / 255}, "Image-to-image"),
        ({"y_train": MASKS[:, ::2, ::2]}, r"but its masks \(8, 12\)"),
        ({"y_train": np.where(LABELS == 3, np.nan, 0.5)}, "NaN or infinity, first in row 3"),
        ({"y_train": LABELS[1:]}, "x_train has 40 rows, and y_train has 39"),
        ({"y_train": LABELS, "x_test": X}, "both x_test and y_test"),
        ({"y_train": LABELS, "x_test": X / 255, "y_test": LABELS}, "uint8, but x_test float64"),
        ({"y_train": LABELS, "x_val": X}, "also holds 'x_val'"),
        ({"y_train": LABELS, "classes": ["a", "b"]}, "has 4 classes"),
        ({"y_train": LABELS, "x_train": X / 127.5 - 1}, "pixels run from -1"),
        ({"y_train": LABELS, "x_train": X[:, None]}, "Video and volumes"),
        ({"y_train": LABELS, "x_train": X.reshape(40, -1)}, "flattened"),
        ({"labels": LABELS}, "no y_train, only 'labels', 'x_train'"),
    ],
)
def test_what_cannot_be_graded_is_refused_by_name(arrays, cause):
    with pytest.raises(UserError, match=cause):
        added(**arrays)
    assert store.find("own") is None


def test_a_handed_out_npz_loads_without_being_added_and_adds_as_the_same_task(tmp_path):
    served = Served(added("numbers", y_train=LABELS).served_folder)
    served.save_arrays(tmp_path / "data" / "ages.npz")
    (_, y), (x_test, _) = datasets.load("ages")
    assert (y.tolist(), len(x_test)) == (served.labels.tolist(), 0)
    assert store.add("ages", "data/ages.npz").task == "numbers"


@pytest.mark.parametrize(
    "paint",
    [
        lambda mask: mask,
        lambda mask: mask + 1,
        lambda mask: mask.astype("uint16") * 1000,
        lambda mask: np.array([[0, 0, 0], [0, 128, 0], [128, 0, 0]], "uint8")[mask],
        lambda mask: mask.repeat(2, axis=0).repeat(2, axis=1),
    ],
)
def test_images_beside_masks_keep_their_own_masks_as_class_numbers(tmp_path, paint):
    folder = save_pairs(tmp_path / "pairs", 20, paint, sizes=[(16, 24), (30, 20)])
    (folder / "classes.txt").write_bytes(b"\xef\xbb\xbfwall\r\nred\r\n blue \r\n\r\n")
    dataset = store.add("own", folder)
    assert (dataset.task, dataset.classes) == ("masks", ["wall", "red", "blue"])
    found = list(pairs_in(dataset))
    assert (len(found), dataset.sealed_size) == (20, 3)
    for image, mask in found:
        np.testing.assert_array_equal(mask, (image[..., 0] >= 180) + 2 * (image[..., 2] >= 180))


@pytest.mark.parametrize(
    "place",
    ["{part}/{kind}/{n}{tag}.png", "{kind}/{part}/{n}.png", "set/{part}_{kind}/{kind}{n}.png"],
)
def test_pairs_may_lie_in_parts_and_a_mask_may_be_tagged(tmp_path, place):
    for seed, part in enumerate(["train", "test"]):
        for file in save_pairs(tmp_path / part, 8, seed=seed).glob("*/*"):
            kind = file.parent.name[:-1]
            tag = "_mask" * (kind == "mask")
            target = tmp_path / "given" / place.format(part=part, kind=kind, n=file.stem, tag=tag)
            target.parent.mkdir(parents=True, exist_ok=True)
            file.rename(target)
    dataset = store.add("own", shutil.make_archive("given", "zip", "given"))
    assert (dataset.training_size, dataset.test_size, dataset.sealed_size) == (8, 4, 4)
    tree = Served(dataset.served_folder).tree
    assert {path.name for path in tree.glob("test/images/*")} == {
        path.name for path in tree.glob("test/masks/*")
    }


def test_unlabelled_pixels_stay_so_and_unpaired_files_are_counted(tmp_path):
    folder = save_pairs(tmp_path / "pairs", 20, lambda mask: np.uint8([3, 7, 255])[mask])
    (folder / "masks" / "0.png").unlink()
    dataset = store.add("own", folder)
    assert (dataset.classes, dataset.left_out) == (["3", "7"], 1)
    assert {value for _, mask in pairs_in(dataset) for value in mask.flat} == {0, 1, VOID}


def test_masks_whose_files_may_blur_or_swap_classes_are_refused(tmp_path):
    folder = save_pairs(tmp_path / "pairs", 10)
    for file in (folder / "masks").iterdir():
        mask = Image.open(file).convert("P")
        mask.putpalette([0, 0, 0, 200, 0, 0, 0, 0, 200])
        mask.save(file)
    assert store.add("own", folder).classes == list("012")
    mask.putpalette([0, 0, 0, 0, 0, 200, 200, 0, 0])
    mask.save(file)
    with pytest.raises(UserError, match="another palette"):
        store.add("own", folder)
    mask.convert("L").save(file, "JPEG")
    with pytest.raises(UserError, match="is a JPEG"):
        store.add("own", folder)


def test_folders_of_other_tasks_are_refused_by_name(tmp_path):
    folder = save_pairs(tmp_path / "pairs", 10)
    Image.new("L", (20, 20)).save(folder / "masks" / "0.png")
    with pytest.raises(UserError, match=r"'0\.png' is 48x32, but its mask is 20x20"):
        store.add("own", folder)
    shutil.copytree(folder / "images", folder / "masks", dirs_exist_ok=True)
    with pytest.raises(UserError, match="more than 64 values"):
        store.add("own", folder)
    (folder / "images").rename(folder / "noisy")
    (folder / "masks").rename(folder / "clean")
    with pytest.raises(UserError, match="image-to-image"):
        store.add("own", folder)
    assert store.add("own", save_pairs(tmp_path / "two", 10), task="classes").task == "classes"
    shutil.rmtree(folder / "clean")
    (folder / "boxes.json").write_text("{}")
    with pytest.raises(UserError, match="Object detection"):
        store.add("own", folder)


def test_mnist_is_read_from_its_own_files_and_its_test_set_is_never_mirrored(tmp_path):
    (tmp_path / "raw").mkdir()
    images, labels = RANDOM.integers(256, size=(2, 40, 28, 28), dtype="uint8"), np.arange(40) % 10
    for part, x in zip(["train", "t10k"], images, strict=True):
        for kind, values in ("images", x), ("labels", labels.astype("uint8")):
            header = struct.pack(f">I{values.ndim}I", 0x800 + values.ndim, *values.shape)
            file = tmp_path / "raw" / f"{part}-{kind}-idx{values.ndim}-ubyte.gz"
            file.write_bytes(gzip.compress(header + values.tobytes()))
    assert store.add("fashion-mnist", "raw").classes[-1] == "Ankle boot"
    (x_train, y_train), (x_test, y_test) = datasets.load("fashion-mnist")
    np.testing.assert_array_equal(x_train, images[0])
    assert (y_train.tolist(), y_test.shape, y_test.dtype) == (labels.tolist(), (40,), np.uint8)
    served = {image.tobytes() for image in x_test}
    assert len(served) == 20
    assert served < {image.tobytes() for image in images[1]}
    file.write_bytes(file.read_bytes()[:-12])
    with pytest.raises(UserError, match="not a complete IDX file"):
        store.add("mnist", "raw")
    with pytest.raises(UserError, match="does not hold the training and test images of mnist"):
        store.add("mnist", save_npz(tmp_path / "spots.npz", spots, 30, 20))


def test_every_machine_draws_the_same_scenes():
    images, masks = scenes.draw(50, [1])
    assert (int(images.sum()), np.bincount(masks.ravel()).tolist()) == (
        12101221,
        [39949, 5149, 2624, 3478],
    )


def test_the_list_says_what_is_here(capsys):
    added(x_train=X[..., 0], y_train=RANDOM.random((40, 2)))
    assert main(["data", "list"]) == 0
    rows = {line.split()[0]: line for line in capsys.readouterr().out.splitlines() if line}
    assert " ".join(rows["own"].split()).startswith("own 24x16 grey 2 numbers for each image 34 ")
    assert rows["mnist"].endswith("not fetched")
    assert "4 classes of pixels" in rows["scenes"]
