"""Where a model is said to have been looking."""

import base64
import io
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from cnngrader.confined.measure.inside import attention, veil
from cnngrader.confined.measure.recipe import Recipe, resize, resize_and_trim
from cnngrader.records.messages import shown_mistakes
from tests.helpers.results import layer, network

WHOLE = np.ones(2)


def costing(multiplications):
    convolution = layer("conv", "Conv2D", "convolution", [7, 7, 4], int(multiplications / 49))
    made = network(convolution, layer("pool", "Pooling", "global-pooling", [4]))
    return made.model_copy(update={"output_activation": "linear"})


def opacity(heat, window=WHOLE):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(veil(heat, window)))))[..., 1]


def clearest(opacities):
    """As shares of the height and width."""
    return (np.argwhere(opacities < 30).mean(axis=0) + 0.5) / opacities.shape


@pytest.mark.parametrize(("outputs", "cost", "passes"), [(1, 1e6, 37), (3, 1e6, 37), (3, 3e7, 17)])
def test_the_veil_is_clear_only_over_what_decided_the_answer(outputs, cost, passes):
    def predict(images):
        assert len(images) == passes
        scores = np.zeros((len(images), outputs))
        scores[:, -1] = images[:, 2:6, 30:36].mean(axis=(1, 2, 3))
        return scores

    images = np.zeros((10, 28, 42, 3), "float32")
    images[:, 2:6, 30:36] = images[:, 20:24, 2:8] = 1  # the model is blind to the second patch
    heats, is_activity = attention(SimpleNamespace(predict=predict), costing(cost), images)
    assert (len(heats), is_activity) == (10, False)
    cell = 1 / len(heats[0])
    assert clearest(opacity(heats[0])) == pytest.approx([4 / 28, 33 / 42], abs=cell)
    assert opacity(heats[0])[13:, :8].min() > 200


@pytest.mark.parametrize(("cost", "shown"), [(1.8e9, 10), (7e9, 2), (1e11, 0)])
def test_a_large_model_shows_its_last_feature_maps_instead(cost, shown):
    def input_of(position, images, training):
        maps = np.zeros((len(images), 7, 7, 4))
        maps[:, 5, 1] = position == 1 and not training
        return maps

    model, images = SimpleNamespace(input_of=input_of), np.zeros((10, 28, 28, 3))
    heats, is_activity = attention(model, costing(cost), images)
    assert (len(heats), is_activity) == (shown, True)
    assert all(clearest(opacity(each)) == pytest.approx([5.5 / 7, 1.5 / 7]) for each in heats)


@pytest.mark.parametrize(("crop", "margin"), [(True, None), (True, 16), (False, 16), (False, None)])
def test_the_veil_of_a_cropped_input_lies_over_the_part_that_was_kept(crop, margin):
    image = np.zeros((100, 200, 1), "uint8")
    image[25:35, 120:140] = 255
    recipe = Recipe((48, 48, 1), (48, 48), crop=crop, margin=margin)
    seen = resize_and_trim(image, recipe) if margin else resize(image, 48, 48, "area", crop=crop)
    found = clearest(opacity(seen, recipe.window(100, 200)))
    assert found == pytest.approx([0.3, 0.65], abs=0.04)


@pytest.mark.parametrize(("count", "each"), [(0, [0, 0]), (3, [3, 3]), (60, [5, 5])])
def test_the_mistakes_that_are_shown_come_from_every_class_of_a_sorted_set(count, each):
    shown = np.repeat([0, 1], count)[shown_mistakes(2 * count)]
    assert np.bincount(shown, minlength=2).tolist() == each
