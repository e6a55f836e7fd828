"""Arithmetic on sizes that are not known, so that one rule serves for known and unknown sizes.

A rule computes with a `Size` as it does with an int. A result that depends on it is a `Size` again,
and an `if` that depends on it raises `Undetermined`. So nothing is ever guessed.

A `Size` may be completely unknown, or linear in a symbol, which stands for every integer in a
range. If `n` stands for 0 to 9:

    2 * n + 1       is a Size with a slope of 2 and an offset of 1
    (n + 3) - n     is the plain int 3
    n < 10          is True
    n < 5           is MAYBE, and `if n < 5` raises Undetermined
    n * n           is a Size of which nothing is known

So one walk with a symbol proves something for all iterations of a loop, or for all batch sizes.
"""

from collections.abc import Callable
from operator import ge, gt, le, lt
from typing import Any, NamedTuple, cast


class Undetermined(Exception):
    """The answer depends on a value that only an inference would show."""


class AcrossBatch(Undetermined):
    """The operator works along the axis that was taken for the batch."""


class Symbol(NamedTuple):
    """A variable that stands for every integer from `low` to `high`.

    It is either the number of a loop's iteration, or the batch size.
    """

    depth: int  # of the loop, which tells nested ones apart; 0 for the batch
    low: int
    high: int


# The range starts at 2, because a size of 1 broadcasts unlike any other. It gets a walk of its own.
BATCH = Symbol(depth=0, low=2, high=2**31)


class Linear(NamedTuple):
    """`slope · symbol + offset`, with a slope that is not 0."""

    symbol: Symbol
    slope: int
    offset: int

    @property
    def ends(self) -> tuple[int, int]:
        """The values at the two ends of the symbol's range. All others lie between them."""
        at_low = self.slope * self.symbol.low + self.offset
        at_high = self.slope * self.symbol.high + self.offset
        return at_low, at_high


class _Maybe:
    def __bool__(self) -> bool:
        raise Undetermined


MAYBE = _Maybe()  # the result of a comparison that can go either way


def _comparison(compare: Callable[[int, int], bool]) -> Callable[["Size", Any], Any]:
    """Return a comparison method for `Size`, which gives True, False or MAYBE."""

    def method(self: "Size", other: Any) -> Any:
        difference = self - other
        if not isinstance(difference, Size):
            return compare(difference, 0)
        truths = {compare(end, 0) for end in difference.linear.ends} if difference.linear else set()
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
        if not (linear := self.linear):
            return Size()
        if isinstance(other, int):
            return _linear_size(linear.symbol, linear.slope, linear.offset + other)
        if (
            isinstance(other, Size)
            and (other_linear := other.linear)
            and other_linear.symbol == linear.symbol
        ):
            return _linear_size(
                linear.symbol,
                linear.slope + other_linear.slope,
                linear.offset + other_linear.offset,
            )
        return Size()

    def __mul__(self, other: Any) -> Any:
        if not isinstance(other, int):
            return Size()
        if linear := self.linear:
            return _linear_size(linear.symbol, linear.slope * other, linear.offset * other)
        return Size() if other else 0

    def __floordiv__(self, other: Any) -> Any:
        if not (linear := self.linear):
            return Size()
        if isinstance(other, int) and other:
            if linear.slope % other == 0:
                return _linear_size(linear.symbol, linear.slope // other, linear.offset // other)
            first, last = (end // other for end in linear.ends)
            return first if first == last else Size()
        if isinstance(other, Size) and other.linear and (other != 0) is True:
            ratio = linear.slope // other.linear.slope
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

    def __rmod__(self, other: Any) -> Any:
        return Size()

    __radd__ = __add__
    __rmul__ = __mul__
    __lt__ = _comparison(lt)
    __le__ = _comparison(le)
    __gt__ = _comparison(gt)
    __ge__ = _comparison(ge)

    def __eq__(self, other: Any) -> Any:
        difference = self - other
        if not isinstance(difference, Size):
            return difference == 0
        if line := difference.linear:
            # They can be equal only if the difference is 0 at an integer in the symbol's range.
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


def _linear_size(symbol: Symbol, slope: int, offset: int) -> Size | int:
    return Size(Linear(symbol, slope, offset)) if slope else offset


def unknown(linear: Linear | None = None) -> int:
    """Return a `Size`, typed as an int so that rules can compute with it."""
    return cast("int", Size(linear))


def is_plain(number: object) -> bool:
    """Whether it is an ordinary number, and not a `Size`."""
    return not isinstance(number, Size)


def is_unknown(number: object) -> bool:
    """Whether it is a `Size` that is not even linear in a symbol."""
    return isinstance(number, Size) and number.linear is None


def surely(condition: object) -> bool:
    """Whether a comparison is true whatever the unknown sizes are."""
    return condition is not MAYBE and bool(condition)


def possibly(condition: object) -> bool:
    """Whether a comparison is true or may be true."""
    return condition is MAYBE or bool(condition)


def larger(a: int, b: int) -> int:
    """Return `max(a, b)`, for numbers that may not be known."""
    if surely(a >= b):
        return a
    return b if surely(b >= a) else unknown()


def smaller(a: int, b: int) -> int:
    """Return `min(a, b)`, for numbers that may not be known."""
    return -larger(-a, -b)


def require_not_batch(size: int, what_happens: str) -> int:
    """Return the size, or raise `AcrossBatch` if it depends on the batch size."""
    if isinstance(size, Size) and size.linear and size.linear.symbol == BATCH:
        raise AcrossBatch(what_happens)
    return size
