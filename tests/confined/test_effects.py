"""Whether an augmenter varies must not hang on the luck of a few draws."""

import numpy as np
import pytest

from cnngrader.confined.measure.augmentation import measure_augmentation

IMAGES = np.random.default_rng(0).random((3, 16, 16, 3), "float32")


@pytest.mark.parametrize(("chance", "varies"), [(0, False), (0.15, True), (1, False)])
def test_an_occasional_flip_is_always_seen_and_a_fixed_one_never(chance, varies):
    random = np.random.default_rng(0)

    def flip(images):
        return np.stack([image[:, ::-1] if random.random() < chance else image for image in images])

    assert {measure_augmentation(flip, IMAGES) is not None for _ in range(50)} == {varies}


def turned(quarters, mirrors):
    random = np.random.default_rng(0)

    def augment(images):
        images = [np.rot90(image, random.choice(quarters)) for image in images]
        return np.stack([image[:, :: random.choice(mirrors)] for image in images])

    return measure_augmentation(augment, IMAGES)


def test_half_a_turn_is_not_taken_for_two_flips():
    effect = turned([0, 2], [1])
    assert (effect.rotation, effect.horizontal_flip, effect.vertical_flip) == (180, False, False)
    effect = turned([0, 2], [1, -1])  # which two independent flips do give
    assert (effect.rotation, effect.horizontal_flip, effect.vertical_flip) == (0, True, True)


@pytest.mark.parametrize("to_whole", [np.floor, np.round])
def test_a_picture_that_is_reduced_to_whole_numbers_is_lost(to_whole):
    assert measure_augmentation(lambda images: to_whole(images * 0.9), IMAGES).lighting == 1
