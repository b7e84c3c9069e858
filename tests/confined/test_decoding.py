"""What a model's outputs are taken to mean, given the targets that it was trained on."""

import numpy as np
import pytest

from cnngrader.confined.measure.decoding import (
    MaskFinder,
    decode_masks,
    decode_numbers,
    find_numbers,
)
from cnngrader.confined.measure.reading import Labelled
from cnngrader.datasets import store
from cnngrader.datasets.images import Served
from tests.grading.records import fit
from tests.helpers.targets import HEIGHT, WIDTH, patches, save_npz, spots

ROWS = np.arange(120)
SIZE = HEIGHT, WIDTH


def served(folder, name, draw):
    return Served(store.add(name, save_npz(folder / "set.npz", draw, 120, 20)).served_folder)


@pytest.fixture(scope="module")
def points(tmp_path_factory):
    return served(tmp_path_factory.mktemp("points"), "decoded-points", spots)


@pytest.fixture(scope="module")
def regions(tmp_path_factory):
    return served(tmp_path_factory.mktemp("regions"), "decoded-regions", patches)


def read_numbers(served, given, outputs, loss="mean_squared_error", recorded=0.05, is_loop=False):
    """`given` and `outputs` are made of the served targets."""
    actual = served.labels[ROWS].reshape(-1, 2)
    trained = fit(feed=0, is_loop=is_loop, losses=[recorded])
    trained.compilation.loss = loss
    feeds = [Labelled(0, ROWS, given and given(actual))]
    decoding = find_numbers(outputs(actual).__getitem__, ROWS, feeds, served, trained)
    return decoding and np.abs(decode_numbers(outputs(actual), decoding) - actual).mean()


@pytest.mark.parametrize(
    "change",
    [
        lambda y: y,
        lambda y: y / [WIDTH, HEIGHT],
        lambda y: (y - y.mean(axis=0)) / y.std(axis=0),
        lambda y: 1 - y[:, ::-1] / 12,
        np.log,
        lambda y: np.log1p(y) - 2,
    ],
)
@pytest.mark.parametrize("loss", ["mean_squared_error", "custom"])
def test_scaled_numbers_are_scaled_back(points, change, loss):
    assert read_numbers(points, change, change, loss) < 1e-3


def test_a_poor_model_is_not_corrected_into_a_good_one(points):
    assert read_numbers(points, lambda y: y / 24, lambda y: (y + 5) / 24) == pytest.approx(5)
    in_a_loop = read_numbers(points, lambda y: y, lambda y: y + 5, recorded=27.0, is_loop=True)
    assert in_a_loop == pytest.approx(5)


@pytest.mark.parametrize(
    ("given", "outputs", "how"),
    [
        (lambda y: y, lambda y: y / 24, {"loss": "custom"}),
        (lambda y: y, lambda y: y / 24, {"recorded": 0.3, "is_loop": True}),
        (lambda y: y, lambda y: y[:, ::-1], {"loss": "custom"}),
        (None, lambda y: y / 24, {"recorded": 0.001, "is_loop": True}),
        (lambda y: np.sin(y / 3), lambda y: y**2, {}),
        (lambda y: y[:, :1], lambda y: y[:, :1], {}),
    ],
)
def test_numbers_that_were_changed_out_of_sight_are_not_read(points, given, outputs, how):
    assert read_numbers(points, given, outputs, **how) is None


def test_numbers_need_no_targets_where_the_outputs_are_plainly_in_their_units(points):
    assert read_numbers(points, None, lambda y: y + 0.25, "custom") == pytest.approx(0.25)


def test_a_layer_that_scales_the_outputs_back_is_not_undone_twice(points):
    assert read_numbers(points, lambda y: y / 24, lambda y: y) < 1e-3


def read_masks(served, given, outputs):
    """The share of pixels that come out right."""
    actual = served.labels[ROWS]
    made = outputs(actual).astype("float32")
    feeds = [Labelled(0, ROWS, given and given(actual).astype("float32"))]
    decoding = MaskFinder(made.__getitem__, ROWS[:40], served, SIZE).find(feeds)
    if decoding is None:
        return None
    masks = decode_masks(made, decoding, SIZE)
    step = HEIGHT // masks.shape[1]
    return np.mean(masks == actual[:, ::step, ::step])


def logits(masks):
    return 8 * np.eye(3)[masks] - 5


@pytest.mark.parametrize(
    ("given", "outputs"),
    [
        (lambda y: y, logits),
        (lambda y: y[..., None], lambda y: np.eye(5)[y]),
        (lambda y: np.eye(3)[2 - y], lambda y: logits(2 - y)),
        (lambda y: (y + 1) % 3, lambda y: logits((y + 1) % 3)),
        (lambda y: np.eye(3)[y][..., 1:], lambda y: logits(y)[..., 1:]),
        (lambda y: np.eye(3)[y][..., 1:], lambda y: 0.2 + 0.6 * np.eye(3)[y][..., 1:]),
        (lambda y: y[:, ::2, ::2], lambda y: logits(y[:, ::2, ::2])),
        (lambda y: y, lambda y: np.moveaxis(logits(y), 3, 1)),
        (lambda y: y.reshape(len(y), -1), lambda y: logits(y).reshape(len(y), -1, 3)),
        (None, logits),
    ],
)
def test_masks_are_read_however_their_classes_are_laid_out(regions, given, outputs):
    assert read_masks(regions, given, outputs) == 1


def test_three_classes_in_one_channel_are_not_cut_into_two(regions):
    assert read_masks(regions, lambda y: y, lambda y: y) is None


def test_the_middle_of_a_mask_is_not_stretched_over_the_whole(regions):
    def middle(masks):
        return masks[:, 1:-1, 1:-1]

    actual = regions.labels[ROWS]
    best = np.mean(np.pad(middle(actual), [(0, 0), (1, 1), (1, 1)], "edge") == actual)
    assert read_masks(regions, middle, lambda y: logits(middle(y))) == best


@pytest.mark.parametrize("given", [lambda y: y, None])
def test_classes_that_were_renumbered_out_of_sight_are_not_read(regions, given):
    assert read_masks(regions, given, lambda y: logits(2 - y)) is None


@pytest.mark.parametrize("given", [lambda y: y, None])
def test_a_model_that_learned_nothing_is_read_all_the_same(regions, given):
    background = np.mean(regions.labels[ROWS] == 0)
    assert read_masks(regions, given, lambda y: logits(0 * y)) == background
