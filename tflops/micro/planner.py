"""TFLite Micro's greedy memory planner."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle, repeat
from operator import attrgetter
from typing import NamedTuple

from tflops.base import bounds
from tflops.base.errors import Unknown
from tflops.base.graph import busiest

Taken = list[int]  # the starts and ends, in turn, of disjoint ranges of offsets

_STEP = 3  # a cell of the tree spans 2**_STEP cells of the level below


class Buffer(NamedTuple):
    size: int
    first: int  # the ticks of its lifetime, which are inclusive and not negative
    last: int
    offset: int  # or ONLINE


ONLINE = -1
_FEW_RIVALS = 64  # for each buffer, on average; up to here, an index does not pay


def planned_size(buffers: list[Buffer]) -> int:
    """Each buffer takes the lowest offset that is free throughout its lifetime.

    Fixed buffers go first, then the largest; of two equal ones, the later.
    """
    fixed = [buffer for buffer in buffers if buffer.offset >= 0]
    free = [buffer for buffer in reversed(buffers) if buffer.offset < 0 and buffer.size]
    in_order = fixed + sorted(free, key=attrgetter("size"), reverse=True)
    head = _directly(in_order) if in_order else 0
    return _with_an_index(in_order) if head is None else head


def _directly(buffers: list[Buffer]) -> int | None:
    """Plan by comparing each buffer with its rivals. None if there are too many for that."""
    last_tick = max([buffer.last for buffer in buffers])
    taken_at: list[list[tuple[int, int]]] = [[] for _ in range(last_tick + 1)]
    head, patience = 0, _FEW_RIVALS * len(buffers)
    for size, first, last, start in buffers:
        lifetime, rivals = taken_at[first : last + 1], []
        for taken in lifetime:
            rivals += taken
        if (patience := patience - len(lifetime) - len(rivals)) < 0:
            return None
        if start < 0:
            start = 0
            rivals.sort()
            for low, high in rivals:
                if low < start + size and start < high:
                    start = high
        end = start + size
        for taken in lifetime:
            taken.append((start, end))
        if end > head:
            head = end
    return head


def _with_an_index(buffers: list[Buffer]) -> int:
    # Two buffers overlap if both are alive when the first of them ends. No other tick matters.
    ends = sorted({buffer.last for buffer in buffers})
    firsts = [bisect_left(ends, buffer.first) for buffer in buffers]
    lasts = [bisect_left(ends, buffer.last) for buffer in buffers]
    timeline = Timeline(firsts, lasts)
    head, patience = 0, bounds.PLANNER_STEPS + bounds.PLANNER_STEPS_PER_BUFFER * len(buffers)
    for (size, _, _, fixed_at), first, last in zip(buffers, firsts, lasts, strict=True):
        to_avoid, to_mark = timeline.around(first, last)
        # Go round the lists, moving up past whatever is in the way, until all agree.
        start, agreed = (0, 0) if fixed_at < 0 else (fixed_at, len(to_avoid))
        for taken in cycle(to_avoid):
            if agreed == len(to_avoid):
                break
            at, agreed = bisect_right(taken, start), agreed + 1
            while at < len(taken) and (at & 1 or taken[at] < start + size):
                start, at, agreed = taken[at | 1], (at | 1) + 1, 1
                if (patience := patience - 1) < 0:
                    raise Unknown("its memory plan is too intricate to work out quickly")
        end = start + size
        for taken in to_mark:
            low, high = bisect_left(taken, start), bisect_right(taken, end)
            taken[low:high] = (start, end)[low & 1 : 2 - (high & 1)]
        if end > head:
            head = end
    return head


class Timeline:
    """The offsets in use over time, as a tree of cells, so that a long lifetime touches few."""

    def __init__(self, firsts: Sequence[int], lasts: Sequence[int]) -> None:
        levels = range(1 + max(lasts).bit_length() // _STEP)
        self._sometime = [defaultdict[int, Taken](list) for _ in levels]
        self._throughout = [defaultdict[int, Taken](list) for _ in levels]
        # In a wide graph most buffers meet at one tick. Merged, they are passed in one step.
        _, self._busiest = busiest(zip(repeat(1), firsts, lasts))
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
