"""Convolutions. Counts include padded taps, and products that a transposed one crops away."""

from math import prod

from tflops.base.cost import Cost, Kind
from tflops.base.graph import Shape, is_known
from tflops.ops.axes import windows
from tflops.ops.node import Node, require
from tflops.ops.rule import Roles, Rule, layer
from tflops.ops.shapes import checked_window_axis, contracted, equal_shape, windowed_sizes
from tflops.ops.symbolic import is_plain, larger, require_not_batch

_CHANNELS = "the input's channels do not match the weights"
_2D = Roles(bias=2, window=(1, 2))
_3D = Roles(bias=2, window=(0, 1, 2))


def require_groups(channels: int, per_group: int, outputs: int) -> None:
    if is_plain(require_not_batch(channels, "a product contracts it")) and is_plain(per_group):
        require(per_group and channels and channels % per_group == 0, _CHANNELS)
        require(outputs % (channels // per_group) == 0, _CHANNELS)


def conv_2d_shape(node: Node) -> Shape:
    x = node.shape(0, 4)
    w = node.shape(1, 4)
    require_groups(x[3], w[3], w[0])
    return (x[0], *windowed_sizes(node, x[1:3], w[1:3]), w[0])


def depthwise_shape(node: Node) -> Shape:
    x = node.shape(0, 4)
    w = node.shape(1, 4)
    require_groups(x[3], 1, w[3])
    return (x[0], *windowed_sizes(node, x[1:3], w[1:3]), w[3])


def conv_3d_shape(node: Node) -> Shape:
    x = node.shape(0, 5)
    w = node.shape(1, 5)
    contracted(x[4], w[3], _CHANNELS)
    return (x[0], *windowed_sizes(node, x[1:4], w[:3]), w[4])


def transposed_shape(node: Node, rank: int) -> Shape:
    x = node.shape(2, rank)
    w = node.shape(1, rank)
    out = node.sizes(0, rank)
    contracted(x[-1], w[-1], _CHANNELS)
    window = w[1:3] if rank == 4 else w[:3]
    equal_shape(
        [(out[0], *windowed_sizes(node, out[1:-1], window)), x[:-1]],
        "its sizes clash: its fixed output size belongs to another input size",
    )
    return out


def transpose_conv_cost(node: Node) -> Cost:
    """Return the cost of TRANSPOSE_CONV. The converter's estimate leaves out its bias."""
    assert _TRANSPOSE_CONV.cost
    cost = _TRANSPOSE_CONV.cost(node)
    return cost._replace(converter=2 * cost.macs)


def transpose_bias_shape(node: Node) -> Shape:
    x = node.shape(0, 4)
    w = node.shape(1, 4)
    contracted(x[3], w[3], _CHANNELS)
    if node.as_declared and is_known(node.output.shape) and len(node.output.shape) == 4:
        return node.output.shape  # XNNPACK, which runs it by default, keeps the stored size

    def output_size(size: int, window: int, stride: int) -> int:
        require(stride > 0, "a stride is not positive")
        is_same = node.options.text("padding") == "SAME"
        cropped = larger(0, window - (size - 1) % stride - 1) if is_same else 0
        return larger(
            0, stride * (checked_window_axis(size, window, stride) - 1) + window - cropped
        )

    strides = node.options.number("stride_h"), node.options.number("stride_w")
    return (x[0], *map(output_size, x[1:3], w[1:3], strides), w[0])


_TRANSPOSE_CONV = layer(
    Kind.CONVOLUTION,
    "in · kh · kw · cout",
    lambda node: transposed_shape(node, 4),
    lambda node: node.size(2) * prod(node.shape(1, 4)[:3]),
    _2D._replace(activation=2, bias=3),
    data=(1, 2, 3),
).along(windows.transposed_convolution(data=2, shape_input=0, filters=0))

RULES: dict[str, Rule] = {
    "CONV_2D": layer(
        Kind.CONVOLUTION,
        "out · kh · kw · cin/groups",
        conv_2d_shape,
        lambda node: node.out * prod(node.shape(1, 4)[1:]),
        _2D,
        in_converter_estimate=True,
    ).along(windows.convolution(window=slice(1, 3), channels=3, filters=0)),
    "DEPTHWISE_CONV_2D": layer(
        Kind.CONVOLUTION,
        "out · kh · kw",
        depthwise_shape,
        lambda node: node.out * prod(node.shape(1, 4)[1:3]),
        _2D,
        in_converter_estimate=True,
    ).along(windows.convolution(window=slice(1, 3), channels=None, filters=3)),
    "CONV_3D": layer(
        Kind.CONVOLUTION,
        "out · kd · kh · kw · cin",
        conv_3d_shape,
        lambda node: node.out * prod(node.shape(1, 5)[:4]),
        _3D,
    ).along(windows.convolution(window=slice(3), channels=3, filters=4)),
    "TRANSPOSE_CONV": _TRANSPOSE_CONV._replace(cost=transpose_conv_cost),
    "CONV_3D_TRANSPOSE": layer(
        Kind.CONVOLUTION,
        "in · kd · kh · kw · cout",
        lambda node: transposed_shape(node, 5),
        lambda node: node.size(2) * prod(node.shape(1, 5)[:4]),
        _3D._replace(activation=2, bias=3),
        data=(1, 2, 3),
    ).along(windows.transposed_convolution(data=2, shape_input=0, filters=3)),
    "Convolution2DTransposeBias": layer(
        Kind.CONVOLUTION,
        "in · kh · kw · cout",
        transpose_bias_shape,
        lambda node: node.size(0) * prod(node.shape(1, 4)[:3]),
        _2D,
    ).along(windows.transposed_convolution(data=0, shape_input=None, filters=0)),
}
