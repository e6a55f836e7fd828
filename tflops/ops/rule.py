"""`Rule`, which is all that tflops knows about one type of operator, and helpers that build one.

A rule's functions take a `Node`. This rule is for an operator that keeps its input's shape, and
takes three operations for each output element:

    Rule(Kind.NORMALIZATION, "3 · out", shape=same, cost=per_output(3))

In a formula, `in` and `out` are the numbers of elements of the input and of the output.
"""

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
    """The ways in which an operator can call subgraphs."""

    LOOP = auto()  # a condition and a body, again and again
    BRANCH = auto()  # one of several, chosen by the first input
    INLINE = auto()  # exactly once, as a composite does
    ONCE = auto()  # before the first inference only
    PER_ELEMENT = auto()  # on scalars, as a StableHLO reduction calls its body


class Calls(NamedTuple):
    """How an operator runs other subgraphs."""

    flow: Flow
    subgraphs: Callable[[Options], tuple[int, ...]]  # returns the indices of the callees
    times: Callable[[Node], int] | None = None  # for PER_ELEMENT, returns the number of calls


def subgraphs_in_options(*fields: str) -> Callable[[Options], tuple[int, ...]]:
    """Return a function that reads the indices of subgraphs from these options."""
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
        """The positions of the two inputs that are multiplied."""
        return self.activation, self.weights


Output = Shape | Operand  # a tensor list needs more than its shape
ShapeRule = Callable[[Node], Output | list[Any]]  # a list for several outputs
CostRule = Callable[[Node], Cost]
FoldRule = Callable[[Node], Any]  # returns anything array-like, or a list for several outputs


class Rule(NamedTuple):
    """All that tflops knows about one operator."""

    kind: Kind
    formula: str  # the cost in words, for the user
    shape: ShapeRule | None = None  # its output shapes; None to use those that the file declares
    cost: CostRule | None = None  # None if it costs nothing
    fold: FoldRule | None = None  # computes a small output's value, which may feed a shape
    status: Status = Status.COUNTED
    # The positions of the inputs that are data, and so can be parameters; None for all. The others
    # only control the operator, as a shape, an axis or an index does.
    data: tuple[int, ...] | None = None
    roles: Roles | None = None  # set only for a layer, which is an operator with MACs
    # It only moves or converts its data, so the next operator decides whether that is a parameter.
    passes_through: bool = False
    pure: bool = True  # constant inputs give a constant output
    traffic: Traffic = Traffic.ALL
    calls: Calls | None = None
    access: Access | None = None
    # How many parameters an input holds, given its position, if that is not one for each element.
    packed_weights: Callable[[Options, int, Tensor], int | None] | None = None
    expert_share: Callable[[Node], Fraction] | None = (
        None  # the share of its experts that a run uses
    )
    # How a change of size passes through it; see `ops/axes/`. An operator whose shape rule is
    # `same` or `broadcast_inputs` needs none.
    axes: AxisRule | None = None

    def along(self, axes: AxisRule) -> "Rule":
        """Return the same rule with this axis rule."""
        return self._replace(axes=axes)


def moves(
    shape: ShapeRule | None,
    fold: FoldRule | None = None,
    *,
    data: tuple[int, ...] | None = (0,),
    traffic: Traffic = Traffic.ALL,
) -> Rule:
    """Return the rule for an operator that only copies or rearranges data."""
    return Rule(
        Kind.MOVEMENT,
        "free",
        shape,
        None,
        fold,
        Status.FREE,
        data,
        passes_through=True,
        traffic=traffic,
    )


def views(shape: ShapeRule, fold: FoldRule | None = None) -> Rule:
    """Return the rule for an operator that gives the same bytes another shape."""
    return moves(shape, fold, traffic=Traffic.NONE)


def picks(shape: ShapeRule, fold: FoldRule | None = None) -> Rule:
    """Return the rule for an operator that copies a part of its first input."""
    return moves(shape, fold, traffic=Traffic.PICKS)


def layer(
    kind: Kind,
    formula: str,
    shape: ShapeRule | None,
    macs: Callable[[Node], int],
    roles: Roles,
    *,
    in_converter_estimate: bool = False,
    data: tuple[int, ...] | None = None,
) -> Rule:
    """Return the rule for an operator with MACs, and perhaps a bias and a fused activation.

    `in_converter_estimate` says that the TensorFlow Lite converter includes the operator, with its
    bias, in the estimate of arithmetic operations that it logs.
    """

    def cost(node: Node) -> Cost:
        products = macs(node)
        additions = node.out if roles.bias is not None and node.has(roles.bias) else 0
        converter_ops = 2 * products + additions if in_converter_estimate else 0
        return Cost(products, additions, fused_activation_ops(node), converter_ops)

    return Rule(kind, f"{formula} MACs", shape, cost, data=data, roles=roles)


def fused_activation_ops(node: Node) -> int:
    """Return the operations of a fused activation: one for each output element."""
    return node.out if node.options.activation else 0


def per_output(count: int) -> CostRule:
    """Return a cost of `count` operations per output element, plus any fused activation."""
    return lambda node: Cost(rest=count * node.out + fused_activation_ops(node))


def per_input(count: int, position: int = 0) -> CostRule:
    """Return a cost of `count` operations per element of one input."""
    return lambda node: Cost(rest=count * node.size(position))


def data_inputs(op: Op, rule: Rule) -> Sequence[int]:
    """Return the tensors that an operator computes with or passes on; see `Rule.data`."""
    if rule.data is None:
        return op.inputs
    return [op.inputs[i] for i in rule.data if i < len(op.inputs) and op.inputs[i] != ABSENT]
