"""The vocabulary of the rule table."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from fractions import Fraction
from typing import Any, NamedTuple

from tflops.base.cost import Cost, Kind, Status
from tflops.base.graph import ABSENT, Op, Options, Shape, Tensor
from tflops.ops.axes.context import AxisRule
from tflops.ops.node import Node
from tflops.ops.operand import Operand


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


class Access(Enum):
    """What an operator does with a resource variable."""

    HANDLE = auto()
    READ = auto()
    WRITE = auto()


class Traffic(Enum):
    """Which bytes an operator moves."""

    ALL = auto()  # it reads its inputs and writes its outputs
    PICKS = auto()  # of its data it reads only what it returns
    WRITES = auto()  # it needs only the shapes of its inputs
    NONE = auto()  # it only describes data, or leaves the work to a subgraph


class Roles(NamedTuple):
    """The positions of the inputs of an operator that has MACs."""

    activation: int = 0
    weights: int = 1  # or the other factor, in a product of two activations
    bias: int | None = None
    window: tuple[int, ...] = ()  # the axes of the weights that span the window

    @property
    def factors(self) -> tuple[int, int]:
        return self.activation, self.weights


Output = Shape | Operand  # a tensor list needs more than its shape
ShapeRule = Callable[[Node], Output | list[Any]]  # a list for several outputs
CostRule = Callable[[Node], Cost]
FoldRule = Callable[[Node], Any]  # anything array-like; a list for several outputs


class Rule(NamedTuple):
    """All that tflops knows about one operator."""

    kind: Kind
    formula: str
    shape: ShapeRule | None = None  # None: only the shapes in the file tell
    cost: CostRule | None = None
    fold: FoldRule | None = None  # its output's value, where that may feed a shape
    status: Status = Status.COUNTED
    data: tuple[int, ...] | None = None  # inputs that can be parameters; None for all
    roles: Roles | None = None
    relays: bool = False  # it only hands its data on, so its consumer decides what is a parameter
    pure: bool = True  # constant inputs give a constant output
    traffic: Traffic = Traffic.ALL
    calls: Calls | None = None
    access: Access | None = None
    # How many parameters an input holds, given its position, if that is not one for each element.
    packed_weights: Callable[[Options, int, Tensor], int | None] | None = None
    routed: Callable[[Node], Fraction] | None = None  # the share of its experts that a run calls on
    axes: AxisRule | None = None  # None: as its shape rule implies, if that is a common one

    def along(self, axes: AxisRule) -> "Rule":
        """The same rule, with how axes pass through the operator."""
        return self._replace(axes=axes)


def moves(
    shape: ShapeRule | None,
    fold: FoldRule | None = None,
    *,
    data: tuple[int, ...] | None = (0,),
    traffic: Traffic = Traffic.ALL,
) -> Rule:
    """An operator that copies or rearranges data."""
    return Rule(
        Kind.MOVEMENT, "free", shape, None, fold, Status.FREE, data, relays=True, traffic=traffic
    )


def views(shape: ShapeRule, fold: FoldRule | None = None) -> Rule:
    """An operator that gives the same bytes another shape."""
    return moves(shape, fold, traffic=Traffic.NONE)


def picks(shape: ShapeRule, fold: FoldRule | None = None) -> Rule:
    """An operator that copies a part of its first input."""
    return moves(shape, fold, traffic=Traffic.PICKS)


def layer(
    kind: Kind,
    formula: str,
    shape: ShapeRule | None,
    macs: Callable[[Node], int],
    roles: Roles,
    *,
    logged: bool = False,
    data: tuple[int, ...] | None = None,
) -> Rule:
    """An operator with MACs. `logged`: the converter's log line counts it, bias included."""

    def cost(node: Node) -> Cost:
        products = macs(node)
        additions = node.out if roles.bias is not None and node.has(roles.bias) else 0
        return Cost(products, additions, fused(node), 2 * products + additions if logged else 0)

    return Rule(kind, f"{formula} MACs", shape, cost, data=data, roles=roles)


def fused(node: Node) -> int:
    """The operations of a fused activation."""
    return node.out if node.options.activation else 0


def per_output(count: int) -> CostRule:
    return lambda node: Cost(rest=count * node.out + fused(node))


def per_input(count: int, position: int = 0) -> CostRule:
    return lambda node: Cost(rest=count * node.size(position))


def data_inputs(op: Op, rule: Rule) -> Sequence[int]:
    """The tensors that the operator computes with or hands on, and not those that steer it."""
    if rule.data is None:
        return op.inputs
    return [op.inputs[i] for i in rule.data if i < len(op.inputs) and op.inputs[i] != ABSENT]
