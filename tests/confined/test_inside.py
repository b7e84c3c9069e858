"""Where a model is said to have been looking."""

import base64
import io
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from cnngrader.confined.measure.inside import attention


@pytest.mark.parametrize("outputs", [1, 3])
def test_the_veil_is_clear_only_over_what_decided_the_answer(outputs):
    def predict(images):
        scores = np.zeros((len(images), outputs))
        scores[:, -1] = images[:, 2:6, 30:36].mean(axis=(1, 2, 3))
        return scores

    image = np.zeros((1, 28, 42, 3), "float32")
    image[:, 2:6, 30:36] = image[:, 20:24, 2:8] = 1  # the model is blind to the second patch
    model, network = SimpleNamespace(predict=predict), SimpleNamespace(output_activation="linear")
    [png] = attention(model, network, image)
    opacity = np.asarray(Image.open(io.BytesIO(base64.b64decode(png))))[..., 1]
    row, column = np.unravel_index(opacity.argmin(), opacity.shape)
    assert (row < 2, column, opacity.min()) == (True, 5, 0)
    assert opacity[4:, :3].min() > 200
