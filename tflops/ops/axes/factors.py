"""An axis is a row of factors, outermost first. Each has its stored size and its new one."""

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from math import prod
from typing import NamedTuple

from tflops.base.graph import Shape


class Origin(Enum):
    """Where a factor comes from, for the few rules that need to know."""

    BATCH = auto()  # a batch that is stored as 1, which converters drop at will
    BINS = auto()  # an average pool that may as well have had a fixed number of bins
    DENSE = auto()  # a dense layer that follows one that grew
    TRANSPOSED = auto()  # a transposed convolution
    WINDOWS = auto()  # the outer part of an axis that was split in two


class Factor(NamedTuple):
    old: int
    new: int
    origin: Origin | None = None
    parts: tuple["Factors", ...] = ()  # if it is their sum

    @property
    def is_scaled(self) -> bool:
        return self.old != self.new


Factors = tuple[Factor, ...]


class NoRule(Exception):
    """The axes cannot be followed from here. That is of no account if none of them has changed."""


def fixed(size: int) -> Factors:
    return scaled(size, size)


def scaled(old: int, new: int, origin: Origin | None = None) -> Factors:
    return () if old == new == 1 else (Factor(old, new, origin),)


def old_size(factors: Iterable[Factor]) -> int:
    return prod([factor.old for factor in factors])


def new_size(factors: Iterable[Factor]) -> int:
    return prod([factor.new for factor in factors])


def is_scaled(factors: Iterable[Factor]) -> bool:
    return any(factor.is_scaled for factor in factors)


def having(origin: Origin, factors: Iterable[Factor]) -> Factors:
    return tuple([factor for factor in factors if factor.origin is origin])


def per_sample(factors: Iterable[Factor]) -> Factors:
    return tuple([factor for factor in factors if factor.origin is not Origin.BATCH])


def summed(parts: Sequence[Factors]) -> Factors:
    """The factors of an axis that is made of these parts, end to end."""
    parts = [part for part in parts if old_size(part)]
    sizes = [(old_size(part), new_size(part)) for part in parts]
    if len(set(sizes)) == 1:
        return (*fixed(len(parts)), *parts[0])
    old, new = sum(size for size, _ in sizes), sum(size for _, size in sizes)
    return (Factor(old, new, parts=tuple(parts)),) if any(map(is_scaled, parts)) else fixed(old)


def piece(factors: Factors, start: int, stop: int) -> Factors | None:
    """What lies between two stored positions, if neither is in the middle of something scaled."""
    if not is_scaled(factors):
        return fixed(stop - start)
    if (start, stop) == (0, old_size(factors)):
        return factors
    outer, *rest = factors
    inner = old_size(rest)
    if start % inner or stop % inner:
        return None
    start, stop = start // inner, stop // inner
    if not outer.parts:
        return None if outer.is_scaled else (*fixed(stop - start), *rest)
    pieces, at = [], 0
    for part in outer.parts:
        low, high = max(start - at, 0), min(stop - at, old_size(part))
        if low < high:
            if (found := piece(part, low, high)) is None:
                return None
            pieces.append(found)
        at += old_size(part)
    return (*summed(pieces), *rest)


class Uneven(Exception):
    """A scaled factor does not divide by the size of the windows that it is split into."""


def recut(axes: Sequence[Factors], sizes: Shape, *, is_leading: bool = False) -> list[Factors]:
    """Lay the factors of some axes in a row, and cut it at these stored sizes."""
    row = _merged([factor for axis in axes for factor in axis])[::-1]
    units = [i for i, size in enumerate(sizes) if size == 1]
    result: list[Factors] = [() for _ in sizes]
    done = 0  # the axes before this one are filled
    for end in [*(i for i, size in enumerate(sizes) if size != 1), len(sizes)]:
        ones: list[Factor] = []
        while row and row[-1].old == 1:
            ones.append(row.pop())
        homes = [i for i in units if done <= i < end]
        if is_leading and homes[:1] == [0] and not any(each in axes[0] for each in ones):
            homes = homes[1:]  # the leading axis is left to the batch
        for home, factor in _homed(ones, homes, min(end, len(sizes) - 1)):
            result[home] += (factor,)
        if end < len(sizes):
            result[end] += _taken(row, sizes[end])
        done = end + 1
    if row:
        raise NoRule
    return result


def _homed(ones: list[Factor], homes: list[int], otherwise: int) -> list[tuple[int, Factor]]:
    """Give each scaled factor of stored size 1 an output axis of size 1, the batch first."""
    if ones and otherwise < 0:
        raise NoRule
    batch = [(homes[0] if homes else otherwise, each) for each in having(Origin.BATCH, ones)]
    others = per_sample(ones)
    left = homes[len(batch) :][-len(others) :] or [otherwise]
    return batch + [(left[min(i, len(left) - 1)], each) for i, each in enumerate(others)]


def _taken(reversed_row: list[Factor], size: int) -> Factors:
    """Take factors off the row to fill one axis. If one is cut, its outer part grows."""
    taken: list[Factor] = []
    while size != 1:
        if not reversed_row or size < 1:
            raise NoRule
        factor = reversed_row.pop()
        if factor.old > size:
            inner = factor.old // size
            if factor.old % size:
                raise NoRule
            if factor.new % inner:
                raise Uneven(f"{factor.new} does not divide into pieces of {inner}")
            reversed_row.append(Factor(inner, inner))
            factor = Factor(size, factor.new // inner, Origin.WINDOWS if factor.is_scaled else None)
        if factor.old < 1 or size % factor.old:
            raise NoRule
        taken.append(factor)
        size //= factor.old
    return tuple(taken)


def _merged(row: Sequence[Factor]) -> list[Factor]:
    """Fixed neighbours are one factor, which can be cut anywhere."""
    merged: list[Factor] = []
    for factor in row:
        if merged and not (factor.is_scaled or merged[-1].is_scaled):
            merged[-1:] = fixed(merged[-1].old * factor.old)
        else:
            merged.append(factor)
    return merged
