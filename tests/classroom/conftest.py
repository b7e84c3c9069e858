import pytest

from tests.helpers.classes import HALF, RIGHT, WRITTEN, Class


@pytest.fixture(scope="session")
def graded_once(tmp_path_factory):
    made = Class(tmp_path_factory.mktemp("once"), WRITTEN + "[late]\npercent_per_day = 10")
    made.hand_in("ada", RIGHT, "The kernel must fit.")
    made.hand_in("bo", HALF, "The edges are lost.")
    made.hand_in("cy", RIGHT, "No idea.")
    assert made.grade().status == 0
    return made


@pytest.fixture
def three(graded_once, tmp_path):
    """Three students with 10, 6 and 10 of 20 points, and a written answer each to mark."""
    return graded_once.copy_to(tmp_path)
