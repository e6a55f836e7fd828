"""How sure a figure is.

Every figure is a `Reading`. It is exact, or a lower bound, or unknown. While a model is counted,
each doubt is recorded as a `Cause`, and the causes decide which figures are exact.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any

from tflops.base.cost import Convention, Cost, Status
from tflops.results.notes import NOTES, Level


class Certainty(StrEnum):
    """How sure a figure is. The members go from best to worst."""

    EXACT = auto()  # proved from the file, and from what the user gave
    AT_LEAST = auto()  # only a part could be counted
    UNKNOWN = auto()


@dataclass(frozen=True, slots=True, eq=False)
class Reading:
    """One figure, which has a `value` only if it is exact.

    It can be unpacked as `value, certainty = reading`, and compares equal to that pair.
    """

    value: int | None = None
    at_least: int | None = None  # never 0, which would carry no information
    reason: str | None = None  # why it is not exact

    @classmethod
    def of(cls, count: int, *, is_exact: bool, reason: str | None = None) -> "Reading":
        """Make an exact reading of a count, or else one that has the count as its lower bound."""
        return cls(count) if is_exact else cls(None, count or None, reason)

    @property
    def is_exact(self) -> bool:
        return self.value is not None

    @property
    def certainty(self) -> Certainty:
        if self.value is not None:
            return Certainty.EXACT
        return Certainty.AT_LEAST if self.at_least else Certainty.UNKNOWN

    @property
    def counted(self) -> int:
        """The value, or else as much of it as could be counted."""
        return self.value or self.at_least or 0

    def __add__(self, other: "Reading") -> "Reading":
        is_exact = self.is_exact and other.is_exact
        reason = self.reason or other.reason
        return Reading.of(self.counted + other.counted, is_exact=is_exact, reason=reason)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.value, self.certainty))

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Reading):
            return (self.value, self.at_least) == (other.value, other.at_least)
        return tuple(self) == other

    def __hash__(self) -> int:
        return hash(tuple(self))


UNKNOWN = Reading()


class Cause(StrEnum):
    """Why a figure is not simply exact. The value names its note, if it has one."""

    OPEN_INPUT = "open-input"
    NO_OPERATORS = "no-operators"
    UNKNOWN_OPERATOR = "unknown-operator"
    COMPILED_OPERATOR = "compiled-operator"
    UNKNOWN_SHAPE = "unknown-shape"
    BAD_OPERANDS = "bad-operands"
    UNKNOWN_LOOP = "unknown-loop"
    LONG_LOOP = "long-loop"
    PINNED_SIZE = "pinned-size"
    PINNED_OUTPUTS = "pinned-outputs"  # but the MACs are right all the same
    STORED_SHAPE = "stored-shape"
    COSTLIEST_BRANCH = "costliest-branch"
    COMPILED_LAYERS = "compiled-layers"
    ASSUMED_LOOP = "assumed-loop"
    ASSUMED_OPERATOR = "assumed-operator"
    UNSIZED_WORK = "unsized-work"  # an operator with no MACs works on a tensor of unknown size
    ESTIMATED = "estimated"
    ACROSS_BATCH = "not-a-batch"


OPEN_ENDED = (Cause.UNKNOWN_LOOP, Cause.LONG_LOOP)
INCOMPLETE = frozenset(
    cause for cause in Cause if cause in NOTES and NOTES[cause].level is Level.INCOMPLETE
)
# Two of the reasons that an operator's row can give.
UNSIZED = "its size is not known"
PINNED = "its size is pinned"


def work_in(cost: Cost, causes: Collection[str]) -> dict[str, Reading]:
    """Return the four counts that the conventions add up in different ways to give FLOPs."""
    is_complete = INCOMPLETE.isdisjoint(causes)
    is_sized = is_complete and Cause.UNSIZED_WORK not in causes
    reason = "some work is estimated" if is_complete else "the count is incomplete"
    counts = {
        "macs": (cost.macs, is_complete),
        "bias_ops": (cost.bias, is_sized),
        "converter_ops": (cost.converter, is_sized),
        "other_ops": (cost.other_ops, is_sized and Cause.ESTIMATED not in causes),
    }
    return {
        name: Reading.of(count, is_exact=is_exact, reason=reason)
        for name, (count, is_exact) in counts.items()
    }


def flops_in(work: Mapping[str, Reading], convention: Convention) -> Reading:
    """Add up the counts that a convention includes."""
    first, *others = (work.get(name, UNKNOWN) for name in convention.terms)
    return sum(others, first)


def certainty_of_row(
    status: Status, reason: str | None, convention: Convention, *, runs_are_known: bool
) -> Certainty:
    """Return the certainty of one operator's FLOPs and MACs."""
    if status is Status.UNKNOWN:
        return Certainty.UNKNOWN
    if not runs_are_known or (reason == UNSIZED and convention is not Convention.MACS):
        return Certainty.AT_LEAST
    is_an_estimate = status is Status.ESTIMATED and convention is Convention.ALL
    return Certainty.UNKNOWN if is_an_estimate else Certainty.EXACT
