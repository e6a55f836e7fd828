"""An index of the offsets in use, which keeps planning near linear in a wide graph."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

Taken = list[int]  # the starts and ends, in turn, of disjoint ranges of offsets

_STEP = 3  # a cell of the tree spans 2**_STEP cells of the level below


class Timeline:
    """The offsets in use over time, as a tree of cells, so that a long lifetime touches few."""

    def __init__(self, firsts: Sequence[int], lasts: Sequence[int]) -> None:
        levels = range(1 + max(lasts).bit_length() // _STEP)
        self._sometime = [defaultdict[int, Taken](list) for _ in levels]
        self._throughout = [defaultdict[int, Taken](list) for _ in levels]
        # In a wide graph most buffers meet at one tick. Merged, they are passed in one step.
        self._busiest = _busiest_tick(firsts, lasts)
        self._at_busiest: Taken = []

    def around(self, first: int, last: int) -> tuple[list[Taken], list[Taken]]:
        """The ranges that a buffer with this lifetime must avoid, and those that it then joins."""
        to_avoid = [self._at_busiest] if first <= self._busiest <= last else []
        to_mark = to_avoid.copy()
        low, high = first, last + 1
        for level, sometime in enumerate(self._sometime):
            throughout = self._throughout[level]
            # The cells that the lifetime covers whole, and that no larger cell stands for.
            up, down = -(-low >> _STEP), high >> _STEP
            if up < down and level + 1 < len(self._sometime):
                whole = [*range(low, up << _STEP), *range(down << _STEP, high)]
                low, high = up, down
            else:
                whole, low, high = [*range(low, high)], 0, 0
            covered = [sometime[cell] for cell in whole]
            to_avoid += covered
            to_mark += covered
            if level:
                to_mark += [throughout[cell] for cell in whole]
                for end in {first >> level * _STEP, last >> level * _STEP}:
                    to_avoid.append(throughout[end])
                    to_mark.append(sometime[end])
        return to_avoid, to_mark


def _busiest_tick(firsts: Sequence[int], lasts: Sequence[int]) -> int:
    changes = [0] * (max(lasts) + 2)
    for first, last in zip(firsts, lasts, strict=True):
        changes[first] += 1
        changes[last + 1] -= 1
    alive = list(accumulate(changes))
    return alive.index(max(alive))
