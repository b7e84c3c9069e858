"""Whether an augmenter varies must not hang on the luck of a few draws."""

import numpy as np
import pytest

from cnngrader.confined.probe.effects import measure_augmentation

IMAGES = np.random.default_rng(0).random((3, 16, 16, 3), "float32")


@pytest.mark.parametrize(("chance", "varies"), [(0, False), (0.15, True), (1, False)])
def test_an_occasional_flip_is_always_seen_and_a_fixed_one_never(chance, varies):
    random = np.random.default_rng(0)

    def flip(images):
        return np.stack([image[:, ::-1] if random.random() < chance else image for image in images])

    assert {measure_augmentation(flip, IMAGES) is not None for _ in range(50)} == {varies}
