"""Curing the overfitting pays clearly more than naming a remedy, and no percent is a cliff."""

import numpy as np
import pytest

from tests.grading.records import result
from tests.grading.topics.test_diagnoses import run, with_layer


def points(sealed, training, plain):
    """Of a model with dropout. `plain` is on its training images, with that dropout off."""
    evidence = with_layer(run(training, sealed=sealed), "dropout", settings={"rate": 0.3})
    evidence.models[0].examination.plain_accuracy = plain
    return result(evidence).score


def test_a_model_that_still_memorizes_earns_far_less_than_a_cured_one():
    assert points(0.75, 0.85, 0.93) == pytest.approx(71, abs=0.5)
    assert points(0.75, 0.75, 0.80) == pytest.approx(93, abs=0.5)


def test_meeting_the_target_under_the_ceiling_earns_everything_whatever_the_gap():
    assert points(0.85, 0.91, 1.0) == 100


def test_a_model_that_has_learned_nothing_earns_nothing_for_its_small_gap():
    assert points(0.1, 0.1, 0.1) == 45


def test_no_percent_of_any_accuracy_moves_a_score_by_more_than_six_points():
    percents = np.arange(70, 101) / 100
    for scores in (
        [points(each, 0.9, 0.95) for each in percents[:20]],
        [points(0.85, each, 1.0) for each in percents[15:]],
        [points(0.75, 0.75, each) for each in percents[10:]],
    ):
        assert 0 < abs(np.diff(scores)).max() <= 6
