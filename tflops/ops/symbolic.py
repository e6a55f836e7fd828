"""Numbers that are not known, so that a rule written for plain sizes also proves what it can.

A rule computes with a `Size` as with an int. Whatever depends on it comes out as a `Size` again,
and a decision that depends on it raises `Undetermined`. So nothing is ever guessed.
"""

from collections.abc import Callable
from operator import ge, gt, le, lt
from typing import Any, NamedTuple, cast


class Undetermined(Exception):
    """The answer depends on a value that only an inference would show."""


class AcrossBatch(Undetermined):
    """The operator works along the axis that was taken for the batch."""


class Symbol(NamedTuple):
    """Every whole number in a range at once: a loop's iteration, or the batch size."""

    depth: int  # of the loop, which tells nested ones apart; 0 for the batch
    low: int
    high: int


# From 2, because 1 is counted as itself and broadcasts unlike any other size.
BATCH = Symbol(depth=0, low=2, high=2**31)


class Linear(NamedTuple):
    """`slope · symbol + offset`, with a slope that is not 0."""

    symbol: Symbol
    slope: int
    offset: int

    @property
    def ends(self) -> tuple[int, int]:
        """Every other value lies between these two."""
        slope, offset = self.slope, self.offset
        return slope * self.symbol.low + offset, slope * self.symbol.high + offset


class _Maybe:
    def __bool__(self) -> bool:
        raise Undetermined


MAYBE = _Maybe()  # the result of a comparison that can go either way


def _comparison(compare: Callable[[int, int], bool]) -> Callable[["Size", Any], Any]:
    def method(self: "Size", other: Any) -> Any:
        gap = self - other
        if not isinstance(gap, Size):
            return compare(gap, 0)
        truths = {compare(end, 0) for end in gap.linear.ends} if gap.linear else set()
        return truths.pop() if len(truths) == 1 else MAYBE

    return method


class Size:
    """A number that is linear in a symbol, or of which nothing is known."""

    __slots__ = ("linear",)

    def __init__(self, linear: Linear | None = None) -> None:
        self.linear = linear

    def __repr__(self) -> str:
        return "?"

    def __add__(self, other: Any) -> Any:
        if not (mine := self.linear):
            return Size()
        if isinstance(other, int):
            return _line(mine.symbol, mine.slope, mine.offset + other)
        if isinstance(other, Size) and (theirs := other.linear) and theirs.symbol == mine.symbol:
            return _line(mine.symbol, mine.slope + theirs.slope, mine.offset + theirs.offset)
        return Size()

    def __mul__(self, other: Any) -> Any:
        if not isinstance(other, int):
            return Size()
        if mine := self.linear:
            return _line(mine.symbol, mine.slope * other, mine.offset * other)
        return Size() if other else 0

    def __floordiv__(self, other: Any) -> Any:
        if not (mine := self.linear):
            return Size()
        if isinstance(other, int) and other:
            if mine.slope % other == 0:
                return _line(mine.symbol, mine.slope // other, mine.offset // other)
            first, last = (end // other for end in mine.ends)
            return first if first == last else Size()
        if isinstance(other, Size) and other.linear and (other != 0) is True:
            ratio = mine.slope // other.linear.slope
            return ratio if (self == other * ratio) is True else Size()
        return Size()

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __rfloordiv__(self, other: Any) -> Any:
        return Size()

    __radd__, __rmul__, __rmod__ = __add__, __mul__, __rfloordiv__
    __lt__, __le__, __gt__, __ge__ = map(_comparison, (lt, le, gt, ge))

    def __eq__(self, other: Any) -> Any:
        gap = self - other
        if not isinstance(gap, Size):
            return gap == 0
        if line := gap.linear:
            root, remainder = divmod(-line.offset, line.slope)
            if remainder or not line.symbol.low <= root <= line.symbol.high:
                return False
        return MAYBE

    def __ne__(self, other: Any) -> Any:
        equal = self == other
        return MAYBE if equal is MAYBE else not equal

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        raise Undetermined

    def __hash__(self) -> int:
        raise Undetermined


def _line(symbol: Symbol, slope: int, offset: int) -> Size | int:
    return Size(Linear(symbol, slope, offset)) if slope else offset


def unknown(linear: Linear | None = None) -> int:
    """A `Size`, under the type that rules see it as."""
    return cast("int", Size(linear))


def is_plain(number: object) -> bool:
    return not isinstance(number, Size)


def is_unknown(number: object) -> bool:
    return isinstance(number, Size) and number.linear is None


def surely(condition: object) -> bool:
    return condition is not MAYBE and bool(condition)


def possibly(condition: object) -> bool:
    return condition is MAYBE or bool(condition)


def larger(a: int, b: int) -> int:
    return a if surely(a >= b) else b if surely(b >= a) else unknown()


def smaller(a: int, b: int) -> int:
    return -larger(-a, -b)


def not_the_batch(size: int, what_happens: str) -> int:
    if isinstance(size, Size) and size.linear and size.linear.symbol == BATCH:
        raise AcrossBatch(what_happens)
    return size
