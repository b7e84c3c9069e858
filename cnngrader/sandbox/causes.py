"""The usual ways in which an array is nearly right. Each is named only if it explains all of it."""

from collections.abc import Callable, Iterator
from itertools import combinations, permutations

import numpy as np

Close = Callable[[np.ndarray, np.ndarray], np.ndarray]
FEWEST_VALUES = 3  # that differ from each other: with fewer, some pattern fits by chance
MOST_AXES = 5
WIDEST_BORDER = 3
SAMPLE = 64  # numbers that are compared before all of them are


def changer(change: str) -> str:
    """The function in an entry of `Case.changed`."""
    return change.partition(": ")[0]


def changed_in_place(change: str) -> str:
    function, _, argument = change.partition(": ")
    return (
        f"`{function}` changes its input{f' `{argument}`' if argument else ''} in place, so its "
        "caller is left with other values. Work on a copy."
    )


def usual_causes(found: np.ndarray, expected: np.ndarray, close: Close) -> list[str]:
    """The likeliest first."""
    with np.errstate(all="ignore"):
        return list(_causes(found, expected, close))


def _causes(found: np.ndarray, expected: np.ndarray, close: Close) -> Iterator[str]:
    def fits(candidate: np.ndarray) -> bool:
        return bool(
            candidate.shape == expected.shape
            and close(candidate.flat[:SAMPLE], expected.flat[:SAMPLE]).mean() > 0.5
            and bool(close(candidate, expected).all())
        )

    if not np.isfinite(found).all() and np.isfinite(expected).all():
        yield "It holds NaN or infinity. Look for a division by zero, `log(0)` or an overflow."
    if found.size > 1 and found.shape == expected.shape and not found.any():
        yield "It is all zeros, so nothing was written into it."
    if "c" in (found.dtype.kind, expected.dtype.kind) or len(np.unique(expected)) < FEWEST_VALUES:
        return
    is_whole = found.dtype.kind in "iu" or (found == np.trunc(found)).all()
    found = found.astype(float)
    if found.size == expected.size:
        yield from _rearranged(found, expected, fits)
    if found.shape != expected.shape:
        return
    if is_whole and (np.abs(found - expected) < 1).all():
        yield "Its values have lost their fractions. Look for `//`, or for an array of integers."
    yield from _rescaled(found, expected.astype(float), fits)
    yield from _partly_right(close(found, expected))


def _rearranged(
    found: np.ndarray, expected: np.ndarray, fits: Callable[[np.ndarray], bool]
) -> Iterator[str]:
    if fits(found.reshape(expected.shape)):
        yield "Its values are right, and in the right order: only its shape differs."
    axes = range(found.ndim if found.ndim <= MOST_AXES else 0)
    for order in permutations(axes):
        if order and fits(found.transpose(order)):
            yield f"It is transposed: with its axes in the order {order}, it would be right."
    for count in axes:
        for flipped in combinations(axes, count + 1):
            if fits(np.flip(found, flipped)):
                yield f"It is flipped: its values are reversed along {_axes(flipped)}."
    if np.allclose(np.sort(found, None), np.sort(expected, None), rtol=1e-4):
        yield "It has the right values in the wrong places, as `reshape` for `transpose` gives."


def _rescaled(
    found: np.ndarray, expected: np.ndarray, fits: Callable[[np.ndarray], bool]
) -> Iterator[str]:
    factor = float((found * expected).sum() / (expected * expected).sum())
    if fits(-found):
        yield "Its sign is reversed."
    if factor and fits(found / factor):
        size = f"{factor:.4g} times" if abs(factor) > 1 else f"1/{1 / factor:.4g} of"
        yield f"Every value is {size} what it should be. Look at what you divide by, or sum over."
    if fits(found - (offset := float((found - expected).mean()))):
        yield f"Every value is too {'large' if offset > 0 else 'small'} by {abs(offset):.4g}."


def _partly_right(right: np.ndarray) -> Iterator[str]:
    # Height and width are side by side, whether channels come first or last.
    for margin in range(1, WIDEST_BORDER + 1):
        for axis in sorted(range(right.ndim - 1), key=lambda axis: axis != 1):
            inside = np.moveaxis(right, (axis, axis + 1), (0, 1))[margin:-margin, margin:-margin]
            if min(inside.shape[:2]) > 1 and inside.all():
                yield (
                    f"Only its border along {_axes((axis, axis + 1))} is wrong, up to {margin} "
                    "deep. Look at the padding, and at where your loops start and stop."
                )
    for axis, length in enumerate(right.shape if right.ndim > 1 else ()):
        slices = [each.all() for each in np.moveaxis(right, axis, 0)]
        if length > 2 and sum(slices) == 1 and (slices[0] or slices[-1]):
            yield (
                f"It is right only at the {'first' if slices[0] else 'last'} index of axis {axis}. "
                "Look at the loop over that axis."
            )


def _axes(axes: tuple[int, ...]) -> str:
    return f"ax{'i' if len(axes) == 1 else 'e'}s {' and '.join(map(str, axes))}"
