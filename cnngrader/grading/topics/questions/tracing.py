"""Finds the slips that give a wrong answer, and the layers at which they were made.

Enough slips can reach almost any number. So slips are put as the cause only where no others fit as
well, and where few of the values around the answer could be explained too.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import prod
from typing import Any

from cnngrader.grading.topics.questions.formulas import At, Slips
from cnngrader.grading.topics.questions.misconceptions import AnySlip, Slip

# Of the values this near to a wrong answer, at most this share may have an explanation.
CROWDING = {5: 0.2, 50: 0.08, 500: 0.05}
MOST_TO_PAIR = 80  # the pairs of a deep network's slips would take too long, and fit anything

type Suspect = tuple[Slip | At, ...]


@dataclass(frozen=True)
class Trace:
    slips: tuple[Slip, ...] = ()
    layers: tuple[int, ...] = ()  # where the answer first departs: one of these, counted from 0
    is_certain: bool = True  # False where it is only one way to get the answer


@dataclass(frozen=True)
class Tracer:
    formula: Callable[[Slips], Any]
    same: Callable[[Any, Any], bool]
    slips: Sequence[Slip]
    depth: int = 1  # the number of layers
    admits: Callable[[Slips], bool] = lambda slips: True  # by what else is known of the working

    def trace(self, found: Any) -> Trace:
        located = list(self._located()) if self.depth > 1 else []
        atoms: list[Slip | At] = [*self.slips, *located]
        singles = self._values((each,) for each in atoms)
        if fits := [each for each, value in singles.items() if self.same(found, value)]:
            return self._one_slip(found, fits, list(singles.values()))
        pairs = self._values(combinations(atoms if len(atoms) <= MOST_TO_PAIR else self.slips, 2))
        fits = [each for each, value in pairs.items() if self.same(found, value)]
        if not fits or _is_crowded(found, self.formula(()), [*singles.values(), *pairs.values()]):
            return Trace()
        return self._agreed(fits)

    def _values(self, suspects: Iterable[Suspect]) -> dict[Suspect, Any]:
        return {each: self.formula(each) for each in suspects if self.admits(each)}

    def _one_slip(self, found: Any, fits: list[Suspect], explained: list[Any]) -> Trace:
        """Where several give the same answer, the commoner is listed first."""
        [slip] = _names(fits[0])
        alone = [(each,) for each in self._spread(slip) if self.admits([each])]
        trace = self._agreed([s for s in alone if self.same(found, self.formula(s))] or fits[:1])
        has_rivals = self.depth > 1 and any(_names(each) != (slip,) for each in fits)
        is_chance = isinstance(fits[0][0], At) and _is_crowded(found, self.formula(()), explained)
        return replace(trace, is_certain=not (has_rivals or is_chance))

    def _located(self) -> Iterator[At]:
        """The slips at one layer that change the answer, in a way of their own."""
        right = self.formula(())
        for slip in (*self.slips, AnySlip.LEFT_OUT):
            known = [right, self.formula([slip]) if slip in self.slips else right]
            yield from (each for each in self._spread(slip) if self.formula([each]) not in known)

    def _agreed(self, fits: Sequence[Suspect]) -> Trace:
        """Only what all the explanations have in common."""
        layers = tuple(sorted({at for each in fits for at in self._first(each)}))
        if len({frozenset(_names(each)) for each in fits}) == 1:
            return Trace(_names(fits[0]), layers)
        return Trace((), layers if len(layers) == 1 else ())

    def _first(self, suspect: Suspect) -> list[int]:
        """The first layer at which these slips matter. A shape written wrongly has none."""
        made, right = [at for each in suspect for at in self._spread(each)], self.formula(())
        layers = range(self.depth if self.depth > 1 else 0)
        so_far = ((at, [each for each in made if each.layer <= at]) for at in layers)
        return [at for at, slips in so_far if self.formula(slips) != right][:1]

    def _spread(self, slip: Slip | At) -> list[At]:
        return [slip] if isinstance(slip, At) else [At(slip, at) for at in range(self.depth)]


def _names(suspect: Suspect) -> tuple[Slip, ...]:
    return tuple(dict.fromkeys(each.slip if isinstance(each, At) else each for each in suspect))


def leaves(value: Any) -> list[Any]:
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, list) else [value]


def _is_crowded(found: Any, right: Any, explained: list[Any]) -> bool:
    """Whether a guess near this answer would often be explained as well."""
    numbers, rights = leaves(found), leaves(right)
    pairs = zip(numbers, rights, strict=False)
    is_right = [a == b for a, b in pairs] if len(numbers) == len(rights) else [False] * len(numbers)
    if len(numbers) == 3:  # a shape's height and width are worked out together
        is_right[:2] = [all(is_right[:2])] * 2
    # A guess keeps what is right, and the two sides of a square are one guess.
    guessed = {number for number, kept in zip(numbers, is_right, strict=True) if not kept}
    others = {tuple(each) for each in map(leaves, explained) if len(each) == len(numbers)}
    for reach, share in CROWDING.items():
        near = sum(
            all(
                abs(a - b) <= (0 if kept else reach)
                for a, b, kept in zip(other, numbers, is_right, strict=True)
            )
            for other in others - {tuple(rights)}
        )
        if near > share * prod(2 * reach + 1 for _ in guessed):
            return True
    return False
