"""TFLite Micro's greedy memory planner, which gives each buffer an offset in the arena's head.

It places the largest buffer first. Each goes to the lowest offset that is free for its whole
lifetime. For example, in a chain of tensors of 96, 64 and 80 bytes, the 96 goes to offset 0, the 80
also goes to 0 because the two are never alive together, and the 64 goes to 96. The head takes 160
bytes.

Two methods here give that same plan. The direct one is the quicker on ordinary models, but takes
quadratic time if many buffers are alive together. The indexed one then takes over.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle, repeat
from operator import attrgetter
from typing import NamedTuple

from tflops.base import bounds
from tflops.base.errors import Unknown
from tflops.base.graph import busiest

# Sorted, disjoint ranges of offsets, as [start, end, start, end, ...]. An even position holds a
# start, and an odd position an end.
Ranges = list[int]

_LEVEL_BITS = 3  # a cell of the tree spans 2**_STEP cells of the level below


class Buffer(NamedTuple):
    size: int
    first_use: int  # both uses are steps of the execution; they are inclusive and not negative
    last_use: int
    offset: int  # the offset that an offline plan gives it, or ONLINE


ONLINE = -1  # the planner chooses the offset
_DIRECT_STEPS_PER_BUFFER = 64  # up to this average, the direct method is the quicker


def planned_size(buffers: list[Buffer]) -> int:
    """Return the bytes that the plan for these buffers takes.

    Buffers with an offline offset are placed first, and then the others from the largest down. Of
    two buffers of equal size, the later one in the list is placed first.
    """
    fixed = [buffer for buffer in buffers if buffer.offset >= 0]
    free = [buffer for buffer in reversed(buffers) if buffer.offset < 0 and buffer.size]
    in_order = fixed + sorted(free, key=attrgetter("size"), reverse=True)
    head = _plan_directly(in_order) if in_order else 0
    return _plan_with_index(in_order) if head is None else head


def _plan_directly(buffers: list[Buffer]) -> int | None:
    """Return the plan's size, by comparing each buffer with all that overlap it in time.

    Return None if that takes too many steps.
    """
    last_step = max([buffer.last_use for buffer in buffers])
    taken_at: list[list[tuple[int, int]]] = [[] for _ in range(last_step + 1)]
    head = 0
    work_left = _DIRECT_STEPS_PER_BUFFER * len(buffers)
    for size, first_use, last_use, start in buffers:
        lifetime = taken_at[first_use : last_use + 1]
        overlapping = []
        for taken in lifetime:
            overlapping += taken
        work_left -= len(lifetime) + len(overlapping)
        if work_left < 0:
            return None
        if start < 0:
            start = 0
            overlapping.sort()
            for low, high in overlapping:
                if low < start + size and start < high:
                    start = high
        end = start + size
        for taken in lifetime:
            taken.append((start, end))
        if end > head:
            head = end
    return head


def _plan_with_index(buffers: list[Buffer]) -> int:
    """Return the plan's size, by looking up the occupied offsets in an `_OccupancyIndex`."""
    # Two buffers overlap if both are alive when the first of them ends. No other step matters.
    ends = sorted({buffer.last_use for buffer in buffers})
    first_uses = [bisect_left(ends, buffer.first_use) for buffer in buffers]
    last_uses = [bisect_left(ends, buffer.last_use) for buffer in buffers]
    index = _OccupancyIndex(first_uses, last_uses)
    head = 0
    work_left = bounds.PLANNER_STEPS + bounds.PLANNER_STEPS_PER_BUFFER * len(buffers)
    for (size, _, _, offline_offset), first_use, last_use in zip(
        buffers, first_uses, last_uses, strict=True
    ):
        to_avoid, to_mark = index.ranges_for(first_use, last_use)
        # Go round the lists, moving up past each range that is in the way, until the buffer is
        # clear of all of them. A buffer with an offline offset is never moved.
        start = max(0, offline_offset)
        lists_clear = 0 if offline_offset < 0 else len(to_avoid)
        for taken in cycle(to_avoid):
            if lists_clear == len(to_avoid):
                break
            lists_clear += 1
            at = bisect_right(taken, start)  # odd if `start` is inside a range
            while at < len(taken) and (at & 1 or taken[at] < start + size):
                range_end = at | 1
                start = taken[range_end]
                at = range_end + 1
                lists_clear = 1
                work_left -= 1
                if work_left < 0:
                    raise Unknown("its memory plan is too intricate to work out quickly")
        end = start + size
        for taken in to_mark:
            # Merge the new range in. Its start or end is left out if it falls in another range.
            low = bisect_left(taken, start)
            high = bisect_right(taken, end)
            taken[low:high] = (start, end)[low & 1 : 2 - (high & 1)]
        if end > head:
            head = end
    return head


class _OccupancyIndex:
    """The offsets that are in use over time, as a segment tree.

    A cell of level 0 is one step, a cell of level 1 is 8 steps, a cell of level 2 is 64, and so on.
    A long lifetime therefore touches only a few cells. For example, steps 6 to 24 are cells 6, 7
    and 24 of level 0, and cells 1 and 2 of level 1.

    Each cell lists the offsets of the buffers that are alive in any part of it, and separately of
    those that are alive throughout it. A buffer is listed in the largest cells that it fills, and
    not again in the cells below those.
    """

    def __init__(self, first_uses: Sequence[int], last_uses: Sequence[int]) -> None:
        levels = range(1 + max(last_uses).bit_length() // _LEVEL_BITS)
        self._used_in_part = [defaultdict[int, Ranges](list) for _ in levels]
        self._used_throughout = [defaultdict[int, Ranges](list) for _ in levels]
        # In a wide graph, most buffers are alive at the busiest step. One merged list of their
        # offsets lets the search skip them all at once.
        _, self._busiest = busiest(zip(repeat(1), first_uses, last_uses))
        self._at_busiest: Ranges = []

    def ranges_for(self, first_use: int, last_use: int) -> tuple[list[Ranges], list[Ranges]]:
        """Return the lists that a buffer must avoid, and the lists to add it to once placed."""
        to_avoid = [self._at_busiest] if first_use <= self._busiest <= last_use else []
        to_mark = to_avoid.copy()
        low = first_use
        high = last_use + 1
        for level, used_in_part in enumerate(self._used_in_part):
            used_throughout = self._used_throughout[level]
            # The cells that the lifetime covers whole, and that are not part of a larger such cell.
            parent_low = -(-low >> _LEVEL_BITS)
            parent_high = high >> _LEVEL_BITS
            if parent_low < parent_high and level + 1 < len(self._used_in_part):
                whole_cells = [
                    *range(low, parent_low << _LEVEL_BITS),
                    *range(parent_high << _LEVEL_BITS, high),
                ]
                low, high = parent_low, parent_high
            else:
                whole_cells = [*range(low, high)]
                low = high = 0
            covered = [used_in_part[cell] for cell in whole_cells]
            to_avoid += covered
            to_mark += covered
            if level:
                to_mark += [used_throughout[cell] for cell in whole_cells]
                for end in {first_use >> level * _LEVEL_BITS, last_use >> level * _LEVEL_BITS}:
                    to_avoid.append(used_throughout[end])
                    to_mark.append(used_in_part[end])
        return to_avoid, to_mark
