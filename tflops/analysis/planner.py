"""TFLite Micro's greedy memory planner, with an index that keeps it near linear."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from itertools import accumulate
from typing import NamedTuple

from tflops import limits
from tflops.analysis.memory import UnknownSize

Taken = list[int]  # the starts and ends, in turn, of disjoint ranges of offsets
_STEP = 3  # a cell of the index spans 2**_STEP cells of the level below


class Buffer(NamedTuple):
    size: int
    first: int  # both ticks are inclusive, and not negative
    last: int
    offset: int = -1  # if it was planned offline


def arena_size(buffers: list[Buffer]) -> int:
    """Fixed buffers go first, then the largest; of two equal ones, the later."""
    fixed = [buffer for buffer in buffers if buffer.offset >= 0]
    free = [buffer for buffer in reversed(buffers) if buffer.offset < 0]
    free.sort(key=lambda buffer: -buffer.size)
    timeline = _Timeline(buffers)
    patience = limits.PLANNER_STEPS + limits.PLANNER_STEPS_PER_BUFFER * len(buffers)
    head = 0
    for size, first, last, offset in fixed + free:
        to_avoid, to_mark = timeline.around(first, last)
        moved, offset = offset < 0, max(offset, 0)
        while moved:
            moved = False
            for taken in to_avoid:
                at = bisect_right(taken, offset)
                while at < len(taken) and (at & 1 or taken[at] < offset + size):
                    offset, at, moved = taken[at | 1], (at | 1) + 1, True
                    patience -= 1
            if patience < 0:
                raise UnknownSize("its memory plan is too intricate to work out quickly")
        for taken in to_mark:
            _take(taken, offset, offset + size)
        head = max(head, offset + size)
    return head


def _take(taken: Taken, start: int, end: int) -> None:
    low, high = bisect_left(taken, start), bisect_right(taken, end)
    taken[low:high] = (start, end)[low & 1 : 2 - (high & 1)]


class _Timeline:
    """The offsets in use over time, as a tree of cells, so that a long lifetime touches few."""

    def __init__(self, buffers: list[Buffer]) -> None:
        longest = max((buffer.last - buffer.first for buffer in buffers), default=0)
        levels = range(max(1, -(-(longest // 2).bit_length() // _STEP)))
        self._sometime = [defaultdict[int, Taken](list) for _ in levels]
        self._throughout = [defaultdict[int, Taken](list) for _ in levels]
        # In a wide graph most buffers meet at one tick. Merged, they are passed in one step.
        self._busiest = _busiest_tick(buffers) if len(levels) > 1 else -1
        self._at_busiest: Taken = []

    def around(self, first: int, last: int) -> tuple[list[Taken], list[Taken]]:
        """The ranges that a buffer with this lifetime must avoid, and those it then joins."""
        to_avoid = [self._at_busiest] if first <= self._busiest <= last else []
        if len(self._sometime) == 1:
            to_avoid += [self._sometime[0][tick] for tick in range(first, last + 1)]
            return to_avoid, to_avoid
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


def _busiest_tick(buffers: list[Buffer]) -> int:
    changes = [0] * (max(buffer.last for buffer in buffers) + 2)
    for buffer in buffers:
        changes[buffer.first] += 1
        changes[buffer.last + 1] -= 1
    alive = list(accumulate(changes))
    return alive.index(max(alive))
