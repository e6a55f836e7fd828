"""Larq's binary layers. They pack 32 channels into each int32 word of the last axis."""

from math import prod

from tflops.base.cost import Cost, Kind
from tflops.base.graph import Options, Shape, Tensor, is_known
from tflops.ops.axes import broadcasting
from tflops.ops.node import Node, NotStated, require
from tflops.ops.rule import Roles, Rule, per_input, per_output
from tflops.ops.shapes import window_count

_VALID = 1


def words(channels: int) -> int:
    """Return the number of int32 words that this many channels are packed into."""
    return -(-channels // 32)


def windowed_sizes(node: Node, window: Shape) -> Shape:
    x = node.shape(0, 4)
    number = node.options.number
    if not number("stride_height"):
        raise NotStated
    padding = "VALID" if number("padding") == _VALID else "SAME"
    return tuple(
        window_count(
            size, taps, number(f"stride_{side}"), number(f"dilation_{side}_factor", 1), padding
        )
        for size, taps, side in zip(x[1:3], window, ("height", "width"), strict=True)
    )


def weight_bits(options: Options, weights: Shape) -> int:
    """Return the number of binary weights. Without the options, every packed bit counts."""
    channels = options.number("channels_in")
    if channels <= 0 or len(weights) != 4:
        return 32 * prod(weights)
    return prod(weights) * channels // words(channels)


def packed_bits(options: Options, _: int, tensor: Tensor) -> int | None:
    is_packed = tensor.dtype == "int32" and len(tensor.shape) > 1
    return weight_bits(options, tensor.shape) if is_packed else None


def convolution_shape(node: Node) -> Shape:
    x = node.shape(0, 4)
    w = node.shape(1, 4)
    is_packed = node.output.dtype == "int32"
    return (x[0], *windowed_sizes(node, w[1:3]), words(w[0]) if is_packed else w[0])


def convolution_cost(node: Node) -> Cost:
    if node.options.number("channels_in") <= 0:
        raise NotStated
    require(len(node.output.shape) == 4, "its output must have rank 4")
    positions = prod(node.output.sizes[:3])
    w = node.shape(1, 4)
    # Each sum is scaled and shifted, or else compared with a threshold.
    rest = positions * w[0] * (1 if node.output.dtype == "int32" else 2)
    return Cost(macs=positions * weight_bits(node.options, w), rest=rest)


def pool_window(node: Node) -> Shape:
    return abs(node.options.number("filter_height")), abs(node.options.number("filter_width"))


def unpacked_shape(node: Node) -> Shape:
    """Return the shape with the file's channels, since the words do not tell their number."""
    if not is_known(channels := node.output.shape[-1:]) or not channels:
        raise NotStated
    return (*node.shape(0, at_least=1)[:-1], *channels)


RULES = {
    "LceQuantize": Rule(
        Kind.QUANTIZATION,
        "in",
        lambda node: (*node.shape(0)[:-1], words(node.shape(0, at_least=1)[-1])),
        per_input(1),
    ).along(broadcasting.by_shape_rule),
    "LceDequantize": Rule(Kind.QUANTIZATION, "out", unpacked_shape, per_output(1)).along(
        broadcasting.by_shape_rule
    ),
    "LceBMaxPool2d": Rule(
        Kind.POOLING,
        "out · kh · kw",
        lambda node: (
            node.shape(0, 4)[0],
            *windowed_sizes(node, pool_window(node)),
            node.shape(0, 4)[3],
        ),
        lambda node: Cost(rest=node.out * prod(pool_window(node))),
    ).along(broadcasting.by_shape_rule),
    "LceBconv2d": Rule(
        Kind.CONVOLUTION,
        "positions · cout · kh · kw · cin/groups binary MACs",
        convolution_shape,
        convolution_cost,
        roles=Roles(window=(1, 2)),
        packed_weights=packed_bits,
    ).along(broadcasting.by_shape_rule),
}
