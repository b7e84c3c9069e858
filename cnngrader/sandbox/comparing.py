"""Compares what a trial returned with its recording. No student's code runs in this process."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from cnngrader.records.evidence import Case, Difference, TrialRun
from cnngrader.records.trials import GradedTrial, Recording, Tolerance
from cnngrader.records.values import Opaque, Value
from cnngrader.sandbox.causes import changed_in_place, changer, usual_causes

MOST_PARTS = 12
SMALLEST_ATOL = 1e-6  # what float32 makes of a sum that should be zero


@dataclass(frozen=True)
class Mismatch:
    path: str  # such as "[1]['dw']"
    expected: Value
    found: Value


def close(found: np.ndarray, expected: np.ndarray, tolerance: Tolerance) -> np.ndarray:
    """For each number. Whole numbers, such as counts and positions, must be exact."""
    rtol, atol = tolerance.rtol, tolerance.atol
    if expected.dtype.kind in "biu":
        rtol, atol = 0, atol or SMALLEST_ATOL
    elif atol is None:
        # A sum's rounding error goes by the size of its terms, and not of the result.
        sizes = np.abs(expected[np.isfinite(expected)], dtype=float)
        atol = max(SMALLEST_ATOL, rtol * sizes.mean() if sizes.size else 0)
    wide = np.result_type(found, expected, float)
    with np.errstate(all="ignore"):
        return np.asarray(np.isclose(found.astype(wide), expected.astype(wide), rtol, atol))


def mismatch(
    found: Value, expected: Value, tolerance: Tolerance, path: str = ""
) -> Mismatch | None:
    """The first one. A list, a tuple, an array and a tensor of the same numbers are the same."""
    found = _like(found, expected)
    if isinstance(expected, np.ndarray) and isinstance(found, np.ndarray):
        if found.shape == expected.shape and close(found, expected, tolerance).all():
            return None
    elif isinstance(expected, list | dict):
        if (pairs := _paired(found, expected)) is not None:
            inner = (mismatch(*pair, tolerance, f"{path}[{key!r}]") for key, pair in pairs.items())
            return next(filter(None, inner), None)
    elif isinstance(found, str | None) and isinstance(expected, str | None) and found == expected:
        return None
    return Mismatch(path, expected, found)


def _like(found: Value, expected: Value) -> Value:
    if isinstance(expected, list) and isinstance(found, np.ndarray) and found.ndim:
        return list(map(np.asarray, found)) if len(found) == len(expected) else found
    if isinstance(expected, np.ndarray) and isinstance(found, list):
        items = [
            _like(item, np.empty((0, 0))) if isinstance(item, list) else item for item in found
        ]
        arrays = [item for item in items if isinstance(item, np.ndarray)]
        if len(arrays) == len(found) and len({array.shape for array in arrays}) == 1:
            found = np.stack(arrays)
    if isinstance(expected, np.ndarray) and isinstance(found, np.ndarray):
        return found.reshape(expected.shape) if found.size == expected.size <= 1 else found
    return found


def _paired(found: Value, expected: Value) -> dict[int | str, tuple[Value, Value]] | None:
    if isinstance(expected, list) and isinstance(found, list) and len(found) == len(expected):
        return dict(enumerate(zip(found, expected, strict=True)))
    if isinstance(expected, dict) and isinstance(found, dict) and found.keys() == expected.keys():
        return {key: (found[key], item) for key, item in expected.items()}
    return None


class Comparison:
    """A trial that always returns the same few items, as (dx, dw, db), has each judged apart."""

    def __init__(self, recording: Recording, tolerance: Tolerance) -> None:
        self._recording, self._tolerance = recording, tolerance
        self._expected = recording.values[0]
        outlines = {tuple(_paired(value, value) or ()) for value in self._expected}
        keys = outlines.pop() if len(outlines) == 1 else ()
        self._keys = list(keys) if 1 < len(keys) <= MOST_PARTS else [None]

    def mismatches(self, case: int, found: Value, version: int = 0) -> list[Mismatch | None]:
        """One for each part."""
        expected = self._recording.values[version][case]
        pairs = _paired(_like(found, expected), expected) or {}
        return [
            mismatch(*pairs[key], self._tolerance, f"[{key!r}]")
            if key in pairs
            else mismatch(found, expected, self._tolerance)
            for key in self._keys
        ]

    def judge(self, outcomes: Iterable[tuple[Case, Value]]) -> TrialRun:
        cases, wrong = [], {}
        for at, (case, value) in enumerate(outcomes):
            found = self.mismatches(at, value)
            case.right = [case.raised is None and each is None for each in found]
            # By function alone, since the student may have named its arguments otherwise.
            allowed = self._recording.header.changed
            case.changed = [each for each in case.changed if changer(each) not in allowed]
            cases.append(case)
            if any(found) and not case.raised and not case.doubt:
                wrong[at] = value, found
        return TrialRun(
            cases=cases,
            parts=[_title(f"[{key!r}]")[:200] for key in self._keys if key is not None],
            free=self._recording.header.free,
            difference=self._difference(cases, wrong) if wrong else None,
        )

    def free(self) -> list[int]:
        """The cases that a constant gets right, unless that is just one of them, or all."""
        count = len(self._expected)
        agree = [
            np.sum([[not x for x in self.mismatches(at, value)] for at in range(count)], axis=0)
            for value in self._expected
        ]
        return [int(most) if 1 < most < count else 0 for most in np.max(agree, axis=0)]

    def _difference(
        self, cases: list[Case], wrong: dict[int, tuple[Value, list[Mismatch | None]]]
    ) -> Difference:
        smallest = min(wrong, key=lambda at: cases[at].size)
        part, first = next((part, each) for part, each in enumerate(wrong[smallest][1]) if each)
        failing = {
            at: (value, each) for at, (value, found) in wrong.items() if (each := found[part])
        }
        causes = self._causes(part, first, failing, cases[smallest])
        message, expected, found = _described(first, self._tolerance)
        return Difference(
            case=smallest, message=message, expected=expected, found=found, cause=next(causes, "")
        )

    def _causes(
        self, part: int, first: Mismatch, failing: dict[int, tuple[Value, Mismatch]], case: Case
    ) -> Iterator[str]:
        for version, explanation in enumerate(self._recording.header.explanations, 1):
            alike = (
                value is not None and not self.mismatches(at, value, version)[part]
                for at, (value, _) in failing.items()
            )
            if all(alike):
                yield explanation
        for change in case.changed:
            yield changed_in_place(change)
        pairs = [
            (each.found, each.expected)
            for each in (first, *(each for _, each in failing.values()))
            if isinstance(each.found, np.ndarray) and isinstance(each.expected, np.ndarray)
        ]
        if not pairs or pairs[0][0] is not first.found:
            return
        if all(found.size == expected.size == 1 for found, expected in pairs):
            # One number shows no pattern, but several cases may.
            found, expected = np.array([[a.item(), b.item()] for a, b in pairs]).T
            pairs = [(found, expected)]
        # In a small array, several may fit. The largest case tells them apart.
        largest = max(pairs, key=lambda pair: (min(pair[1].shape, default=0), pair[1].size))
        here, there = (
            usual_causes(*pair, partial(close, tolerance=self._tolerance))
            for pair in (pairs[0], largest)
        )
        yield from sorted(here, key=lambda cause: cause not in there)


def compared(graded: GradedTrial, outcomes: Iterable[tuple[Case, Value]]) -> TrialRun:
    if graded.recording is None:
        return TrialRun(cases=[case for case, _ in outcomes])
    return Comparison(graded.recording, graded.tolerance).judge(outcomes)


def _title(path: str) -> str:
    return f"`result{path[:150].replace('`', '')}`" if path else "the result"


def _described(first: Mismatch, tolerance: Tolerance) -> tuple[str, str, str]:
    """What is wrong, what was expected and what was found."""
    title, found, expected = _title(first.path), first.found, first.expected
    if not (isinstance(found, np.ndarray) and isinstance(expected, np.ndarray)):
        return f"{title} is not what it should be", in_words(expected), in_words(found)
    if found.shape != expected.shape:
        message = f"{title} has the shape {found.shape}, and not {expected.shape}"
        return message, in_words(expected), in_words(found)
    if expected.ndim < 2 and expected.size <= 4:
        return f"{title} is wrong", in_words(expected), in_words(found)
    off = ~close(found, expected, tolerance)
    place = np.unravel_index(off.argmax(), off.shape)
    index = f"[{', '.join(map(str, place))}]"
    wrong = f"{off.sum():,} of its {off.size:,} values {'is' if off.sum() == 1 else 'are'} wrong"
    how = "none of its values is right" if off.all() else f"{wrong}, first at {index}"
    return (
        f"{title} has the right shape, {expected.shape}, but {how}",
        f"{_number(expected[place])} at {index}",
        f"{_number(found[place])} at {index}",
    )


def in_words(value: Value) -> str:
    if isinstance(value, np.ndarray):
        if value.ndim == 0:
            return _number(value)
        if value.ndim == 1 and value.size <= 4:
            return f"[{', '.join(map(_number, value))}]"
        return f"an array of shape {value.shape}"
    if isinstance(value, dict):
        return f"a dictionary with the keys {', '.join(map(repr, value))}"[:200]
    if isinstance(value, list):
        return f"a tuple or list of length {len(value)}"
    return value.description if isinstance(value, Opaque) else repr(value)[:200]


def _number(number: np.ndarray) -> str:
    return str(number.item()) if number.dtype.kind in "biu" else f"{number.item():.7g}"
