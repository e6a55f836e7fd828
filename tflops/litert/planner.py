"""The memory planner that both LiteRT's arena and XNNPACK's workspace use.

It places the buffers one by one. Each goes into the smallest gap that is free for its whole
lifetime, or else above all the buffers that it overlaps with in time. For example, in a chain of
tensors of 320, 128 and 256 bytes, the 320 goes to offset 0, the 256 also goes to 0 because the two
are never alive together, and the 128 goes to 320. The plan takes 448 bytes. Each size is first
rounded up to a multiple of 64.

This follows `SimpleMemoryArena::Allocate` in LiteRT and `memory-planner.c` in XNNPACK.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tflops.base import bounds
from tflops.base.graph import busiest
from tflops.base.units import rounded_up

_ALIGNMENT = 64
_Block = tuple[int, int]  # the offsets at which a placed buffer starts and ends


class Buffer(NamedTuple):
    size: int
    first_use: int  # both uses are positions in the order of execution
    last_use: int


def peak_bytes(buffers: Sequence[Buffer]) -> int:
    """Return the most bytes that are alive at once. No plan can be smaller."""
    peak, _ = busiest(buffers)
    return peak


def planned_bytes(buffers: Sequence[Buffer]) -> int:
    """Return the size of the plan that results from placing the buffers in this order.

    If thousands of buffers are alive together, planning would take quadratic time. The remaining
    buffers are then stacked on top, which gives an upper bound.
    """
    steps = 1 + max([buffer.last_use for buffer in buffers], default=0)
    alive_at: list[list[_Block]] = [[] for _ in range(steps)]
    starting_at: list[list[_Block]] = [[] for _ in range(steps)]
    work_left = bounds.PLANNER_STEPS + bounds.PLANNER_STEPS_PER_BUFFER * len(buffers)
    plan_size = 0
    for unaligned_size, first_use, last_use in buffers:
        size = rounded_up(unaligned_size, _ALIGNMENT)
        if work_left < 0:
            plan_size += size
            continue
        overlapping = alive_at[first_use].copy()
        for blocks in starting_at[first_use + 1 : last_use + 1]:
            overlapping += blocks
        offset = _best_offset(size, overlapping)
        block = offset, offset + size
        starting_at[first_use].append(block)
        for blocks in alive_at[first_use : last_use + 1]:
            blocks.append(block)
        plan_size = max(plan_size, offset + size)
        work_left -= len(overlapping) + last_use - first_use
    return plan_size


def _best_offset(size: int, taken: list[_Block]) -> int:
    """Return the start of the smallest gap that is large enough, or else the top."""
    top = 0
    best_offset = None
    best_gap = 0
    for start, end in sorted(taken):
        gap = start - top
        if gap >= size and (best_offset is None or gap < best_gap):
            best_offset = top
            best_gap = gap
        if end > top:
            top = end
    return top if best_offset is None else best_offset
