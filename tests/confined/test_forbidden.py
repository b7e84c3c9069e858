"""A forbidden call is heard under any name, and nothing else is taken for one."""

import gc

import cv2
import numpy as np
import pytest
from scipy import ndimage

from cnngrader.confined.trials.forbidden import Heard, why_not_watchable

X = np.ones((4, 4))
NAMES = ["cv2", "cv2.blur", "scipy.ndimage", "numpy.pad", "numpy.ndarray.max", "numpy.vectorize"]


@pytest.mark.parametrize(
    ("code", "heard"),
    [
        (lambda: cv2.blur(X, (3, 3)), ["cv2", "cv2.blur"]),
        (lambda: cv2.split(X), ["cv2"]),
        (lambda: ndimage.uniform_filter(X), ["scipy.ndimage"]),
        (lambda: vars(np)["pad"](X, 1).max(), ["numpy.pad", "numpy.ndarray.max"]),
        (lambda: np.vectorize(abs), ["numpy.vectorize"]),
        (lambda: ("a b".split(), set().add(1), max(X.sum(), 1), [2, 1].sort()), []),  # noqa: SIM905
    ],
)
def test_only_what_ran_is_heard(code, heard):
    assert not any(map(why_not_watchable, NAMES))
    with (listener := Heard()).listening():
        code()
    assert (listener.among(NAMES), listener.is_complete) == (heard, True)


def test_what_a_garbage_collection_runs_is_not_the_students_call():
    gc.callbacks.append(lambda *_: np.pad(X, 1))
    try:
        with (listener := Heard()).listening():
            [[] for _ in range(50_000)]
    finally:
        gc.callbacks.pop()
    assert listener.among(NAMES) == []
