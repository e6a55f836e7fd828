"""One axis, which many tensors share. Its new size may wait until an operator joins it to another.

That is how a constant grows, and how a resize takes the size of the map that it is added to.
"""

from collections.abc import Callable, Iterable
from functools import reduce

from tflops.base.errors import TflopsError
from tflops.ops.axes.factors import (
    Factors,
    Origin,
    fixed,
    having,
    is_scaled,
    new_size,
    old_size,
    per_sample,
)
from tflops.ops.node import ShapeMismatch

Guess = Callable[[], Factors]  # what an operator alone makes of an axis; it may refuse


class Axis:
    __slots__ = ("_factors", "_guesses", "_twin", "old")

    def __init__(self, old: int, guess: Guess | None = None) -> None:
        """An axis that waits. If nothing decides it and there is no guess, it keeps its size."""
        self.old = old
        self._factors: Factors | None = None
        self._guesses = [guess] if guess else []
        self._twin: Axis | None = None

    @classmethod
    def of(cls, factors: Factors) -> "Axis":
        axis = cls(old_size(factors))
        axis._factors = factors
        return axis

    @property
    def is_settled(self) -> bool:
        return self._root()._factors is not None

    @property
    def is_free(self) -> bool:
        """Whether it would take any size, as a constant's axis does."""
        return not (self.is_settled or self._root()._guesses)

    @property
    def so_far(self) -> Factors:
        """Its factors, without ending its wait."""
        return self._root()._factors or ()

    @property
    def factors(self) -> Factors:
        """Its factors. An axis that still waits is decided now, by a guess or as fixed."""
        root = self._root()
        if root._factors is None:
            root._factors = _agreed(root._guesses) if root._guesses else fixed(self.old)
        return root._factors

    @property
    def new(self) -> int:
        return new_size(self.factors)

    @property
    def is_scaled(self) -> bool:
        return is_scaled(self.factors)

    @property
    def batch(self) -> Factors:
        return having(Origin.BATCH, self.so_far)

    def per_sample(self) -> "Axis":
        return Axis.of(per_sample(self.so_far)) if self.batch else self

    def batched(self, batch: Factors) -> "Axis":
        return Axis.of(batch + self.factors) if batch else self

    def joined(self, other: "Axis") -> "Axis":
        """Make two axes one."""
        kept, gone = sorted((self._root(), other._root()), key=Axis._knowledge, reverse=True)
        if kept is gone:
            return kept
        if kept._factors is None:
            kept._guesses += gone._guesses
        # A fixed partner proves nothing about a crop, which may be one step of an unrolled loop.
        elif not (gone.is_free or (kept.is_scaled and not gone.is_settled)):
            if kept.new != gone.new:
                raise ShapeMismatch(f"an axis of {kept.old} would be {kept.new} and {gone.new}")
            return kept
        gone._twin = kept
        return kept

    def _knowledge(self) -> tuple[bool, int]:
        if self._factors is None:
            return False, len(self._guesses)
        return True, sum(1 + len(factor.parts) for factor in self._factors)

    def _root(self) -> "Axis":
        axis = self
        while twin := axis._twin:
            axis._twin = twin._twin or twin
            axis = twin
        return axis


Axes = tuple[Axis, ...]  # of one tensor


def fixed_axis(size: int) -> Axis:
    return Axis.of(fixed(size))


def joined(axes: Iterable[Axis]) -> Axis:
    return reduce(Axis.joined, axes)


def batch_of(axes: Iterable[Axis]) -> Factors:
    return tuple([factor for axis in axes for factor in axis.batch])


def _agreed(guesses: list[Guess]) -> Factors:
    """The size that the guesses agree on. A refusal counts only if every guess refuses."""
    found, refusals = [], []
    for guess in guesses:
        try:
            found.append(guess())
        except TflopsError as refusal:
            refusals.append(refusal)
    if not found:
        raise refusals[0]
    if len(sizes := sorted(set(map(new_size, found)))) > 1:
        raise ShapeMismatch(f"an axis of {old_size(found[0])} would be {sizes[0]} and {sizes[1]}")
    return found[0]
