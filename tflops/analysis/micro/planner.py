"""TFLite Micro's greedy memory planner, with an index that keeps it near linear."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate, cycle
from typing import NamedTuple

from tflops import bounds
from tflops.cost import Unknown


class Buffer(NamedTuple):
    size: int
    first: int  # the ticks of its lifetime, which are inclusive and not negative
    last: int
    offset: int  # or ONLINE


Taken = list[int]  # the starts and ends, in turn, of disjoint ranges of offsets
# For a lifetime: the ranges that a buffer must avoid, and those that it then joins.
Around = Callable[[int, int], tuple[list[Taken], list[Taken]]]

ONLINE = -1
_SHORT_LIFETIME = 16  # on average; up to here, a list for each tick is the fastest index
_STEP = 3  # a cell of the tree spans 2**_STEP cells of the level below


def planned_size(buffers: list[Buffer]) -> int:
    """Fixed buffers go first, then the largest; of two equal ones, the later."""
    if not buffers:
        return 0
    # Two buffers overlap if both are alive when the first of them ends. No other tick matters.
    ends = sorted({buffer.last for buffer in buffers})
    place = {
        tick: bisect_left(ends, tick) for tick in {*ends, *(buffer.first for buffer in buffers)}
    }
    around = _index([place[each.first] for each in buffers], [place[each.last] for each in buffers])
    fixed = [buffer for buffer in buffers if buffer.offset >= 0]
    free = [buffer for buffer in reversed(buffers) if buffer.offset < 0 and buffer.size]
    free.sort(key=lambda buffer: -buffer.size)
    patience = bounds.PLANNER_STEPS + bounds.PLANNER_STEPS_PER_BUFFER * len(buffers)
    head = 0
    for size, first, last, fixed_at in fixed + free:
        to_avoid, to_mark = around(place[first], place[last])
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


def _index(firsts: Sequence[int], lasts: Sequence[int]) -> Around:
    if sum(lasts) - sum(firsts) > _SHORT_LIFETIME * len(firsts):
        return _Timeline(firsts, lasts).around
    ticks: list[Taken] = [[] for _ in range(max(lasts) + 1)]
    return lambda first, last: ((span := ticks[first : last + 1]), span)


class _Timeline:
    """The offsets in use over time, as a tree of cells, so that a long lifetime touches few."""

    def __init__(self, firsts: Sequence[int], lasts: Sequence[int]) -> None:
        levels = range(1 + max(lasts).bit_length() // _STEP)
        self._sometime = [defaultdict[int, Taken](list) for _ in levels]
        self._throughout = [defaultdict[int, Taken](list) for _ in levels]
        # In a wide graph most buffers meet at one tick. Merged, they are passed in one step.
        self._busiest = _busiest_tick(firsts, lasts)
        self._at_busiest: Taken = []

    def around(self, first: int, last: int) -> tuple[list[Taken], list[Taken]]:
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
