"""What work is counted in, and what kinds of work there are."""

from collections.abc import Iterable
from enum import StrEnum, auto
from typing import NamedTuple


class Kind(StrEnum):
    """The family that an operator belongs to."""

    CONVOLUTION = auto()
    MATMUL = auto()
    RECURRENT = auto()
    ATTENTION = auto()
    POOLING = auto()
    REDUCTION = auto()
    ELEMENTWISE = auto()
    ACTIVATION = auto()
    NORMALIZATION = auto()
    QUANTIZATION = auto()
    RESIZE = auto()
    SIGNAL = auto()
    SELECTION = auto()
    LOOKUP = auto()
    MOVEMENT = auto()
    GENERATION = auto()
    STATE = auto()
    CONTROL = auto()
    CUSTOM = auto()  # counted by a rule of the user's
    COMPILED = auto()
    OPAQUE = auto()


class Status(StrEnum):
    """How an operator is counted."""

    COUNTED = auto()
    ESTIMATED = auto()
    FREE = auto()
    SETUP = auto()
    UNKNOWN = auto()


class Cost(NamedTuple):
    macs: int = 0
    bias: int = 0
    rest: int = 0
    converter: int = 0  # the figure in the TensorFlow converter's log line

    @property
    def other_ops(self) -> int:
        return self.bias + self.rest

    @property
    def bias_ops(self) -> int:
        return self.bias

    @property
    def converter_ops(self) -> int:
        return self.converter

    def times(self, runs: int) -> "Cost":
        return self if runs == 1 else Cost(*(count * runs for count in self))


def total(costs: Iterable[Cost]) -> Cost:
    return Cost(*map(sum, zip(*costs, strict=True)))


class Convention(StrEnum):
    """What FLOPs are."""

    MACS = auto()
    BIAS = auto()
    ALL = auto()
    CONVERTER = auto()

    @property
    def terms(self) -> tuple[str, ...]:
        """The counts that add up to the FLOPs."""
        return _TERMS[self]

    def flops(self, cost: Cost) -> int:
        return sum([getattr(cost, name) for name in _TERMS[self]])


_TERMS = {
    Convention.MACS: ("macs", "macs"),
    Convention.BIAS: ("macs", "macs", "bias_ops"),
    Convention.ALL: ("macs", "macs", "other_ops"),
    Convention.CONVERTER: ("converter_ops",),
}
