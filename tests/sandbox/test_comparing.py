"""What counts as the same result, and what is said of one that is not."""

import io

import numpy as np
import pytest

from cnngrader.confined.trials.plain import to_value
from cnngrader.records.evidence import Case
from cnngrader.records.trials import Recorded, Recording, Tolerance
from cnngrader.records.values import pack, unpack
from cnngrader.sandbox.comparing import Comparison, mismatch

USUAL = Tolerance(1e-4, None)
RNG = np.random.default_rng(0)
MAPS = RNG.normal(size=(3, 6, 6, 2)) * 5
HEADER = Recorded(
    is_public=False,
    seed=1,
    trial="",
    solution="",
    generator="",
    framework=None,
    changed=[],
    explanations=[],
)


def carried(result):
    return unpack(pack(Case(), to_value(result)), Case)[1]


def comparison(expected):
    return Comparison(Recording(HEADER, [list(map(carried, expected))], ""), USUAL)


def judged(found, expected):
    return comparison(expected).judge((Case(), carried(each)) for each in found)


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (MAPS.astype("float32"), MAPS),
        (MAPS.tolist(), MAPS),
        (list(MAPS), MAPS),
        (MAPS, tuple(MAPS)),
        ([np.array(1.0), np.array(2.0)], (1, 2)),
        (np.array([[0.5]]), 0.5),
        ([], np.empty((0, 4))),
        (MAPS > 0, (MAPS > 0).astype(int)),
        ({"b": "text", "a": (1, None)}, {"a": [1.0, None], "b": "text"}),
        (np.array([1e-7, 3.0], "float32"), [1e-17, 3.0]),
        (-np.inf, -np.inf),
    ],
)
def test_other_spellings_are_the_same_result(found, expected):
    assert mismatch(carried(found), carried(expected), USUAL) is None


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (100_001, 100_000),
        (MAPS * 1.001, MAPS),
        (MAPS[:1], MAPS[0]),
        (np.zeros(1), np.zeros(3)),
        (np.uint8(255), -1),
        (np.nan, 1.0),
        (1 + 1j, 1.0),
        ("1", 1),
        (None, 0),
        ([], None),
        ((MAPS, MAPS[0], 1), (MAPS, MAPS[0])),
        ({"a": 1, "b": 2}, {"a": 1}),
        (10**400, 1),
        (iter([1]), [1]),
    ],
)
def test_anything_else_is_wrong_and_can_be_described(found, expected):
    run = judged([found], [expected])
    assert not all(run.cases[0].right)
    assert run.difference.message and run.difference.expected and run.difference.found


def with_border(maps):
    changed = maps + 1
    changed[:, 1:-1, 1:-1] = maps[:, 1:-1, 1:-1]
    return changed


@pytest.mark.parametrize(
    ("found", "cause"),
    [
        (MAPS.transpose(0, 2, 1, 3), "axes in the order (0, 2, 1, 3)"),
        (MAPS.transpose(0, 3, 1, 2), "axes in the order (0, 2, 3, 1)"),
        (MAPS.reshape(3, -1), "only its shape differs"),
        (MAPS.transpose(0, 3, 1, 2).reshape(MAPS.shape), "in the wrong places"),
        (MAPS[:, ::-1, ::-1], "reversed along axes 1 and 2"),
        (MAPS * 3, "3 times what"),
        (MAPS / 36, "1/36 of what"),
        (-MAPS, "sign is reversed"),
        (MAPS - 0.5, "too small by 0.5"),
        (MAPS.astype(int), "lost their fractions"),
        (with_border(MAPS), "border along axes 1 and 2"),
        (MAPS * [[[[0]]], [[[0]]], [[[1]]]], "last index of axis 0"),
        (MAPS * 0, "all zeros"),
        (np.where(MAPS > 9, np.nan, MAPS), "NaN"),
    ],
)
def test_a_usual_cause_is_named(found, cause):
    assert cause in judged([found], [MAPS]).difference.cause


def test_a_larger_case_tells_apart_the_causes_that_fit_the_smallest():
    expected = [MAPS[:1, :2, :3, :1], MAPS[:, :4]]
    run = judged([each.transpose(0, 3, 1, 2) for each in expected], expected)
    assert (run.difference.case, "(0, 2, 3, 1)" in run.difference.cause) == (0, True)


def test_no_cause_is_made_up_for_unrelated_values():
    for _ in range(200):
        shape = RNG.integers(1, 6, RNG.integers(0, 5))
        assert judged([RNG.normal(size=shape)], [RNG.normal(size=shape)]).difference.cause == ""


def test_the_first_wrong_value_is_located():
    found = MAPS.copy()
    found[1, 2, 3:, 1] = 7
    difference = judged([found], [MAPS]).difference
    assert "3 of its 216 values are wrong, first at [1, 2, 3, 1]" in difference.message
    assert difference.found == "7 at [1, 2, 3, 1]"


def test_single_numbers_show_their_pattern_over_several_cases():
    assert "2 times" in judged([0.2, 0.6, 1.8], [0.1, 0.3, 0.9]).difference.cause


def test_cases_that_a_constant_gets_right_are_free_unless_it_is_the_answer():
    assert comparison([0, 0, 0.5, 0.25]).free() == [2]
    assert comparison([{"a": 1, "b": 2}, {"a": 1, "b": 3}]).free() == [0, 0]


def test_only_what_was_packed_is_unpacked():
    index = np.frombuffer(b'{"header": {}, "value": {"array": "0"}}', "uint8")
    for save, array in [
        (np.savez, np.array([{}])),
        (np.savez, np.array(["text"])),
        (np.savez_compressed, np.zeros(10**5)),
    ]:
        save(file := io.BytesIO(), index=index, **{"0": array})
        with pytest.raises(ValueError):
            unpack(file.getvalue(), Case)
