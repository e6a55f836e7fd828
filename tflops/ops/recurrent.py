"""Fused recurrent layers. A step is one time step of one batch entry."""

from math import prod

from tflops.base.cost import Cost, Kind, total
from tflops.base.graph import Shape
from tflops.ops.axes import products
from tflops.ops.node import Node, require
from tflops.ops.rule import Roles, Rule, fused_activation_ops
from tflops.ops.shapes import contracted, divided
from tflops.ops.symbolic import larger, require_not_batch

_BASIC_KERNEL = 1
_BACKWARD = 17  # how far a bidirectional LSTM's backward weights lie behind the forward ones


def steps(node: Node) -> int:
    return prod(node.shape(0, at_least=2)[:-1])


def sequence_shape(node: Node, weights: int, width: int) -> Shape:
    x = node.shape(0, at_least=2)
    contracted(x[-1], node.shape(weights, 2)[1], "the input's width does not match the weights")
    return (*x[:-1], width)


def check_state(node: Node, state: int, width: int) -> None:
    """Raise if a state variable is sized for another batch size, as the kernels do."""
    x = node.shape(0, at_least=2)
    batch, time = (x[1], x[0]) if len(x) == 3 and node.options.number("time_major") else x[:2]
    require_not_batch(time, "a recurrent layer steps along it")
    fits = not node.has(state) or node.size(state) == batch * width
    require(fits, "its state is sized for another batch")


def both_ways(node: Node, forward: Shape, backward_width: int) -> list[Shape]:
    """Return the output shapes of a bidirectional layer."""
    if node.options.number("merge_outputs"):
        return [(*forward[:-1], forward[-1] + backward_width)]
    return [forward, (*forward[:-1], backward_width)]


def rnn_shape(node: Node) -> Shape:
    units = node.shape(1, 2)[0]
    check_state(node, 4, units)
    return sequence_shape(node, 1, units)


def rnn_cost(node: Node) -> Cost:
    macs = steps(node) * (node.size(1) + node.size(2))
    return Cost(macs, bias=node.out if node.has(3) else 0, rest=fused_activation_ops(node))


def bidirectional_rnn_cost(node: Node) -> Cost:
    outputs = steps(node) * (node.shape(1, 2)[0] + node.shape(5, 2)[0])
    macs = steps(node) * node.total_size(1, 2, 5, 6, 10, 11)
    return Cost(macs, bias=outputs, rest=outputs if node.options.activation else 0)


def svdf_shape(node: Node) -> Shape:
    filters, memory = node.shape(2, 2)
    check_state(node, 4, filters * memory)
    return sequence_shape(node, 1, divided(filters, node.options.number("rank")))


def svdf_cost(node: Node) -> Cost:
    rank_sums = larger(0, steps(node) * node.shape(1, 2)[0] - node.out)
    return rnn_cost(node)._replace(rest=rank_sums + fused_activation_ops(node))


def lstm_width(node: Node, base: int = 0) -> int:
    """Return an LSTM's output width: that of its projection, or else its number of cells."""
    if node.has(base + 16):
        return node.shape(base + 16, 2)[0]
    return node.shape(base + 4, 2)[0]


def lstm_shape(node: Node, state: int = 18) -> Shape:
    if node.options.number("kernel_type") == _BASIC_KERNEL:
        return (node.shape(0, 2)[0], divided(node.shape(2, 2)[0], 4))
    check_state(node, state, lstm_width(node))
    return sequence_shape(node, 4, lstm_width(node))


def lstm_step(node: Node, base: int = 0, *, layer_norms: int = 0) -> Cost:
    """Return the cost of one step of the cell whose weights start at input `base + 1`."""
    cells = node.shape(base + 4, 2)[0]
    peepholes = node.total_size(base + 9, base + 10, base + 11)
    return Cost(
        macs=node.total_size(*range(base + 1, base + 9), base + 16),
        bias=node.total_size(*range(base + 12, base + 16), base + 17),
        # Five activations, three gate products and one sum for each cell.
        rest=9 * cells + 2 * peepholes + 6 * layer_norms,
    )


def lstm_cost(node: Node) -> Cost:
    if node.options.number("kernel_type") == _BASIC_KERNEL:
        gates = node.shape(2, 2)[0]
        return Cost(node.size(2), gates, 9 * gates // 4).times(steps(node))
    return lstm_step(node, layer_norms=node.total_size(20, 21, 22, 23)).times(steps(node))


def bidirectional_lstm_cost(node: Node) -> Cost:
    auxiliary = Cost(macs=node.total_size(*range(40, 48)))
    return total([lstm_step(node), lstm_step(node, _BACKWARD), auxiliary]).times(steps(node))


_RNN = Rule(
    Kind.RECURRENT,
    "steps · units · (in + units) MACs",
    rnn_shape,
    rnn_cost,
    data=(0, 1, 2, 3),
    roles=Roles(bias=3),
    pure=False,
).along(products.recurrent)
_LSTM = Rule(
    Kind.RECURRENT,
    "steps · (input + recurrent + projection weights) MACs",
    lstm_shape,
    lstm_cost,
    data=(*range(18), *range(20, 24)),
    roles=Roles(weights=2),
    pure=False,
).along(products.recurrent)

RULES = {
    "RNN": _RNN,
    "UNIDIRECTIONAL_SEQUENCE_RNN": _RNN,
    "BIDIRECTIONAL_SEQUENCE_RNN": _RNN._replace(
        formula="steps · (weights of both directions) MACs",
        shape=lambda node: both_ways(node, rnn_shape(node), node.shape(5, 2)[0]),
        cost=bidirectional_rnn_cost,
        data=(0, 1, 2, 3, 5, 6, 7, 9, 10, 11),
    ),
    "SVDF": _RNN._replace(
        formula="batch · filters · (in + memory) MACs", shape=svdf_shape, cost=svdf_cost
    ),
    "LSTM": _LSTM,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _LSTM,
    "BIDIRECTIONAL_SEQUENCE_LSTM": _LSTM._replace(
        formula="steps · (weights of both directions) MACs",
        shape=lambda node: both_ways(node, lstm_shape(node, 35), lstm_width(node, _BACKWARD)),
        cost=bidirectional_lstm_cost,
        data=(*range(35), *range(39, 48)),
    ),
}
