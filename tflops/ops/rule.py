"""The vocabulary of the rule table."""

from collections.abc import Callable
from enum import Enum, StrEnum, auto
from typing import Any, NamedTuple

from tflops.graph import Options, Shape
from tflops.ops.node import Node


class Kind(StrEnum):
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
    COMPILED = auto()
    OPAQUE = auto()


class Status(StrEnum):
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

    def times(self, runs: int) -> "Cost":
        return self if runs == 1 else Cost(*(count * runs for count in self))


def total(costs: list[Cost]) -> Cost:
    return Cost(*map(sum, zip(*costs, strict=True)))


class Flow(Enum):
    LOOP = auto()
    BRANCH = auto()
    INLINE = auto()
    ONCE = auto()
    PER_ELEMENT = auto()


class Calls(NamedTuple):
    """How an operator runs other subgraphs."""

    flow: Flow
    subgraphs: Callable[[Options], tuple[int, ...]]
    times: Callable[[Node], int] | None = None  # for PER_ELEMENT


def named_by(*fields: str) -> Callable[[Options], tuple[int, ...]]:
    return lambda options: tuple(options.number(field, -1) for field in fields)


ShapeRule = Callable[[Node], Shape | list[Shape]]  # a list for several outputs
CostRule = Callable[[Node], Cost]
FoldRule = Callable[[Node], Any]  # anything array-like; a list for several outputs


class Rule(NamedTuple):
    """All that tflops knows about one operator."""

    kind: Kind
    formula: str
    shape: ShapeRule | None = None  # None: trust the shapes in the file
    cost: CostRule | None = None
    fold: FoldRule | None = None
    status: Status = Status.COUNTED
    data: tuple[int, ...] | None = None  # inputs that can be parameters; None for all
    factors: tuple[int, ...] = ()  # the two inputs that it multiplies, if it has MACs
    relays: bool = False  # it only hands its data on, so its consumer decides what is a parameter
    pure: bool = True  # constant inputs give a constant output
    calls: Calls | None = None


def moves(
    shape: ShapeRule | None, fold: FoldRule | None = None, *, data: tuple[int, ...] | None = (0,)
) -> Rule:
    """An operator that copies or rearranges data."""
    return Rule(Kind.MOVEMENT, "free", shape, None, fold, Status.FREE, data, relays=True)


def fused(node: Node) -> int:
    """The operations of a fused activation."""
    return node.out if node.options.activation else 0


def per_output(count: int) -> CostRule:
    return lambda node: Cost(rest=count * node.out + fused(node))


def per_input(count: int, position: int = 0) -> CostRule:
    return lambda node: Cost(rest=count * node.size(position))


def layer(node: Node, macs: int, bias: int, *, logged: bool = False) -> Cost:
    """A layer's cost, given the position of its optional bias.

    `logged`: the converter's log line counts it, bias included.
    """
    additions = node.out if node.has(bias) else 0
    return Cost(macs, additions, fused(node), 2 * macs + additions if logged else 0)
