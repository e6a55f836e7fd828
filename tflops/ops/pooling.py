"""Pooling windows."""

from functools import partial
from math import prod

from tflops.base.cost import Cost, Kind
from tflops.base.graph import Shape
from tflops.ops.axes import broadcasting, windows
from tflops.ops.node import Node
from tflops.ops.rule import Rule, fused_activation_ops, moves, per_output
from tflops.ops.shapes import checked_shape, equal_shape, windowed_sizes


def window(node: Node) -> Shape:
    return checked_shape(
        (node.options.number("filter_height"), node.options.number("filter_width"))
    )


def pool_shape(node: Node) -> Shape:
    x = node.shape(0, 4)
    return (x[0], *windowed_sizes(node, x[1:3], window(node)), x[3])


def pool_cost(node: Node) -> Cost:
    taps = node.out * prod(window(node))
    return Cost(rest=taps + fused_activation_ops(node), converter=taps)


def unpool_shape(node: Node) -> Shape:
    x = node.shape(0, 4)
    equal_shape([node.shape(1), x], "the values and their indices differ in shape")
    strides = node.options.number("stride_h"), node.options.number("stride_w")

    def output_size(size: int, extent: int, stride: int) -> int:
        """Return one spatial size. MediaPipe's kernel takes float indices, and LiteRT's int32."""
        if node.operand(1).dtype != "int32":
            return size * extent
        is_same = node.options.text("padding") == "SAME"
        return size * stride if is_same else (size - 1) * stride + extent

    return checked_shape((x[0], *map(output_size, x[1:3], window(node), strides), x[3]))


_POOL = Rule(Kind.POOLING, "out · kh · kw", pool_shape, pool_cost).along(windows.pool)

RULES = {
    "AVERAGE_POOL_2D": _POOL.along(partial(windows.pool, averages=True)),
    "MAX_POOL_2D": _POOL,
    "L2_POOL_2D": _POOL._replace(
        formula="out · (2 · kh · kw + 1)",
        cost=lambda node: per_output(2 * prod(window(node)) + 1)(node),
    ),
    "MaxPoolingWithArgmax2D": _POOL._replace(
        shape=lambda node: [pool_shape(node)] * 2,
        cost=lambda node: per_output(prod(window(node)))(node),
    ),
    "MaxUnpooling2D": moves(unpool_shape).along(broadcasting.by_shape_rule),
}
