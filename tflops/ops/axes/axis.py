"""An axis: one dimension, shared by all the tensors whose sizes must match along it.

Its size is kept as a product of factors, such as height times width after a flatten. `factors.py`
explains those.

An axis is *resolved* once its new size is known. Until then it can be unified with another axis,
and take that one's size. That is how a constant grows with the tensor that it is added to, and how
a resize gets the size of the feature map that its output is later concatenated with.

Unified axes form a union-find structure, in which the root has what is known about all of them.
"""

from collections.abc import Callable, Iterable
from functools import reduce

from tflops.base.errors import TflopsError
from tflops.ops.axes.factors import (
    Factors,
    Origin,
    fixed,
    is_scaled,
    new_size,
    old_size,
    per_sample,
    with_origin,
)
from tflops.ops.node import ShapeMismatch

# Returns the factors that an axis gets if nothing else resolves it. It may raise a refusal.
Guess = Callable[[], Factors]


class Axis:
    """One axis, with its stored size `old` and, once it is resolved, its new size."""

    __slots__ = ("_factors", "_guesses", "_parent", "old")

    def __init__(self, old: int, guess: Guess | None = None) -> None:
        """Make an unresolved axis. If nothing resolves it and it has no guess, it stays fixed."""
        self.old = old
        self._factors: Factors | None = None
        self._guesses = [guess] if guess else []
        self._parent: Axis | None = None

    @classmethod
    def of(cls, factors: Factors) -> "Axis":
        """Return a resolved axis with these factors."""
        axis = cls(old_size(factors))
        axis._factors = factors
        return axis

    @property
    def is_resolved(self) -> bool:
        return self._root()._factors is not None

    @property
    def is_free(self) -> bool:
        """Whether it would take any size, as a constant's axis does."""
        return not (self.is_resolved or self._root()._guesses)

    @property
    def known_factors(self) -> Factors:
        """Its factors if it is resolved, and otherwise none. This does not resolve it."""
        return self._root()._factors or ()

    @property
    def factors(self) -> Factors:
        """Its factors. Reading them resolves the axis: by its guesses, or else as fixed."""
        root = self._root()
        if root._factors is None:
            root._factors = _agreed_guess(root._guesses) if root._guesses else fixed(self.old)
        return root._factors

    @property
    def new(self) -> int:
        """Its new size. Reading it resolves the axis."""
        return new_size(self.factors)

    @property
    def is_scaled(self) -> bool:
        """Whether its size changes. Reading this resolves the axis."""
        return is_scaled(self.factors)

    @property
    def batch(self) -> Factors:
        """The factors that come from the batch, if it has any."""
        return with_origin(Origin.BATCH, self.known_factors)

    def per_sample(self) -> "Axis":
        """Return the axis without its batch factors."""
        return Axis.of(per_sample(self.known_factors)) if self.batch else self

    def batched(self, batch: Factors) -> "Axis":
        """Return the axis with these batch factors in front of its own."""
        return Axis.of(batch + self.factors) if batch else self

    def unify(self, other: "Axis") -> "Axis":
        """Make two axes one, and return it. Raise if they would have different new sizes."""
        kept, merged = sorted((self._root(), other._root()), key=Axis._merge_priority, reverse=True)
        if kept is merged:
            return kept
        if kept._factors is None:
            kept._guesses += merged._guesses
        else:
            # An axis whose size changes overrules a guess, and one whose size stays does not. For
            # example, an unrolled loop crops one step out of a sequence, and adds it to a state
            # of a fixed size. That does not show that the crop is right for a longer sequence.
            takes_the_size = merged.is_free or (kept.is_scaled and not merged.is_resolved)
            if not takes_the_size:
                if kept.new != merged.new:
                    raise ShapeMismatch(
                        f"an axis of {kept.old} would be {kept.new} and {merged.new}"
                    )
                return kept
        merged._parent = kept
        return kept

    def _merge_priority(self) -> tuple[bool, int]:
        """Return a sort key. The axis of which more is known becomes the root."""
        if self._factors is None:
            return False, len(self._guesses)
        return True, sum(1 + len(factor.parts) for factor in self._factors)

    def _root(self) -> "Axis":
        axis = self
        while parent := axis._parent:
            axis._parent = parent._parent or parent
            axis = parent
        return axis


Axes = tuple[Axis, ...]  # of one tensor


def fixed_axis(size: int) -> Axis:
    return Axis.of(fixed(size))


def unify_all(axes: Iterable[Axis]) -> Axis:
    return reduce(Axis.unify, axes)


def batch_of(axes: Iterable[Axis]) -> Factors:
    """Return the batch factors of all these axes."""
    return tuple([factor for axis in axes for factor in axis.batch])


def _agreed_guess(guesses: list[Guess]) -> Factors:
    """Return the factors that the guesses agree on. A refusal counts only if all refuse."""
    found = []
    refusals = []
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
