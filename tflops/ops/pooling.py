"""Pooling windows."""

from math import prod

from tflops.graph import Shape
from tflops.ops.node import Node, require
from tflops.ops.rule import Cost, Kind, Rule, fused, moves, per_output
from tflops.ops.shapes import sized, slid


def window(node: Node) -> Shape:
    return sized((node.options.number("filter_height"), node.options.number("filter_width")))


def pool_shape(node: Node) -> Shape:
    x = node.shape(0, 4)
    return (x[0], *slid(node, x[1:3], window(node)), x[3])


def pool_cost(node: Node) -> Cost:
    taps = node.out * prod(window(node))
    return Cost(rest=taps + fused(node), converter=taps)


def unpool_shape(node: Node) -> Shape:
    x = node.shape(0, 4)
    require(node.shape(1) == x, "the values and their indices differ in shape")
    return (x[0], *(size * extent for size, extent in zip(x[1:3], window(node), strict=True)), x[3])


_POOL = Rule(Kind.POOLING, "out · kh · kw", pool_shape, pool_cost)

RULES = {
    "AVERAGE_POOL_2D": _POOL,
    "MAX_POOL_2D": _POOL,
    "L2_POOL_2D": _POOL._replace(
        formula="out · (2 · kh · kw + 1)",
        cost=lambda node: per_output(2 * prod(window(node)) + 1)(node),
    ),
    "MaxPoolingWithArgmax2D": _POOL._replace(
        shape=lambda node: [pool_shape(node)] * 2,
        cost=lambda node: per_output(prod(window(node)))(node),
    ),
    "MaxUnpooling2D": moves(unpool_shape),
}
