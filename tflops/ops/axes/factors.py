"""Factors: the parts that the size of an axis is the product of.

When a reshape merges a height of 4→8 with 32 channels, the new axis has the factors `(4→8, 32→32)`,
outermost first. Keeping them apart shows which part grows when the axis is later split or sliced. A
factor is *scaled* if its new size differs from its stored one, and *fixed* otherwise.
"""

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from math import prod
from typing import NamedTuple

from tflops.base.graph import Shape


class Origin(Enum):
    """Where a factor comes from, for the few rules that need to know."""

    BATCH = auto()  # a batch that is stored as 1; converters freely drop or move such an axis
    BINS = auto()  # an average pool that may as well have had a fixed number of bins
    DENSE = auto()  # a dense layer that follows one that grew
    TRANSPOSED = auto()  # a transposed convolution
    WINDOWS = auto()  # the outer part of an axis that was split in two


class Factor(NamedTuple):
    """One factor of an axis, with its stored size and its new size."""

    old: int
    new: int
    origin: Origin | None = None
    parts: tuple["Factors", ...] = ()  # the factors of each part, if this is a concatenation

    @property
    def is_scaled(self) -> bool:
        return self.old != self.new


Factors = tuple[Factor, ...]


class NoRule(Exception):
    """The axes cannot be followed through an operator. That matters only if one is scaled."""


def fixed(size: int) -> Factors:
    """Return the factors of an axis that keeps its size."""
    return scaled(size, size)


def scaled(old: int, new: int, origin: Origin | None = None) -> Factors:
    """Return the factors of an axis that goes from `old` to `new`. A fixed 1 has none."""
    return () if old == new == 1 else (Factor(old, new, origin),)


def old_size(factors: Iterable[Factor]) -> int:
    return prod([factor.old for factor in factors])


def new_size(factors: Iterable[Factor]) -> int:
    return prod([factor.new for factor in factors])


def is_scaled(factors: Iterable[Factor]) -> bool:
    return any(factor.is_scaled for factor in factors)


def with_origin(origin: Origin, factors: Iterable[Factor]) -> Factors:
    return tuple([factor for factor in factors if factor.origin is origin])


def per_sample(factors: Iterable[Factor]) -> Factors:
    """Return the factors without the batch."""
    return tuple([factor for factor in factors if factor.origin is not Origin.BATCH])


def sum_of_parts(parts: Sequence[Factors]) -> Factors:
    """Return the factors of an axis that is the concatenation of these parts."""
    parts = [part for part in parts if old_size(part)]
    if len({(old_size(part), new_size(part)) for part in parts}) == 1:
        return (*fixed(len(parts)), *parts[0])  # equal parts make a product
    old = sum(map(old_size, parts))
    if not any(map(is_scaled, parts)):
        return fixed(old)
    return (Factor(old, sum(map(new_size, parts)), parts=tuple(parts)),)


def slice_factors(factors: Factors, start: int, stop: int) -> Factors | None:
    """Return the factors of the slice `start:stop` of an axis, in stored positions.

    Return None if the slice cuts through a scaled factor, because its new length is then not clear.
    Of the factors `(3→3, 4→8)`, the slice 4:12 is `(2→2, 4→8)`, but 0:2 gives None.
    """
    if not is_scaled(factors):
        return fixed(stop - start)
    if (start, stop) == (0, old_size(factors)):
        return factors
    outer, *rest = factors
    inner = old_size(rest)
    if start % inner or stop % inner:
        return None
    start //= inner
    stop //= inner
    if not outer.parts:
        return None if outer.is_scaled else (*fixed(stop - start), *rest)
    pieces = []
    offset = 0
    for part in outer.parts:
        low = max(start - offset, 0)
        high = min(stop - offset, old_size(part))
        if low < high:
            if (found := slice_factors(part, low, high)) is None:
                return None
            pieces.append(found)
        offset += old_size(part)
    return (*sum_of_parts(pieces), *rest)


class Uneven(Exception):
    """A scaled factor does not divide by the size of the windows that it is split into."""


def regroup(axes: Sequence[Factors], sizes: Shape, *, is_leading: bool = False) -> list[Factors]:
    """Distribute the factors of some axes over new axes of these stored sizes, as a reshape does.

    The axes `(4→8)`, `(4→8)`, `(32→32)` regrouped to the sizes 16 and 32 give `(4→8, 4→8)` and
    `(32→32)`. `is_leading` says that these are the first axes of their tensor.
    """
    # The outermost factor is at the end, where it can be popped.
    remaining = _merge_fixed([factor for axis in axes for factor in axis])[::-1]
    result: list[Factors] = [() for _ in sizes]
    # Each round fills one axis whose size is not 1, and the axes of size 1 just before it.
    ends = [i for i, size in enumerate(sizes) if size != 1]
    start = 0
    for end in [*ends, len(sizes)]:
        unit_factors: list[Factor] = []
        while remaining and remaining[-1].old == 1:
            unit_factors.append(remaining.pop())
        free_axes = list(range(start, end))
        if is_leading and 0 in free_axes and not any(each in axes[0] for each in unit_factors):
            free_axes.remove(0)  # the leading axis is left to the batch
        fallback_axis = min(end, len(sizes) - 1)
        for axis, factor in _assign_unit_factors(unit_factors, free_axes, fallback_axis):
            result[axis] += (factor,)
        if end < len(sizes):
            result[end] += _pop_factors(remaining, sizes[end])
        start = end + 1
    if remaining:
        raise NoRule
    return result


def _assign_unit_factors(
    factors: list[Factor], free_axes: list[int], fallback_axis: int
) -> list[tuple[int, Factor]]:
    """Choose an output axis for each scaled factor whose stored size is 1.

    The stored shapes cannot show where such a factor goes. The batch gets the first of the free
    axes, which are those of size 1, and the other factors get the last ones.
    """
    if factors and fallback_axis < 0:
        raise NoRule
    batch_axis = free_axes[0] if free_axes else fallback_axis
    assigned = [(batch_axis, factor) for factor in with_origin(Origin.BATCH, factors)]
    others = per_sample(factors)
    last_axes = free_axes[len(assigned) :][-len(others) :] or [fallback_axis]
    for i, factor in enumerate(others):
        assigned.append((last_axes[min(i, len(last_axes) - 1)], factor))
    return assigned


def _pop_factors(remaining: list[Factor], size: int) -> Factors:
    """Pop factors off the end of `remaining` until they fill an axis of this stored size.

    A factor that is too large is split, and its outer part takes all of the growth. So 8→16 split
    into 2 windows of 4 becomes 2→4 windows of 4.
    """
    taken: list[Factor] = []
    while size != 1:
        if not remaining or size < 1:
            raise NoRule
        factor = remaining.pop()
        if factor.old > size:
            inner = factor.old // size
            if factor.old % size:
                raise NoRule
            if factor.new % inner:
                raise Uneven(f"{factor.new} does not divide into pieces of {inner}")
            remaining.append(Factor(inner, inner))
            factor = Factor(size, factor.new // inner, Origin.WINDOWS if factor.is_scaled else None)
        if factor.old < 1 or size % factor.old:
            raise NoRule
        taken.append(factor)
        size //= factor.old
    return tuple(taken)


def _merge_fixed(factors: Sequence[Factor]) -> list[Factor]:
    """Merge neighbouring fixed factors into one, which can then be split anywhere."""
    merged: list[Factor] = []
    for factor in factors:
        if merged and not (factor.is_scaled or merged[-1].is_scaled):
            merged[-1:] = fixed(merged[-1].old * factor.old)
        else:
            merged.append(factor)
    return merged
