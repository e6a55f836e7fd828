"""Convolutions. Counts include padded taps, and products that a transposed one crops away."""

from math import prod

from tflops.graph import Shape, is_known
from tflops.ops.node import Distorted, Node, require
from tflops.ops.rule import Cost, Kind, Rule, layer
from tflops.ops.shapes import slid

_CHANNELS = "the input's channels do not match the weights"


def conv_2d_shape(node: Node) -> Shape:
    x, w = node.shape(0, 4), node.shape(1, 4)
    require(w[3] and x[3] and x[3] % w[3] == 0 and w[0] % (x[3] // w[3]) == 0, _CHANNELS)
    return (x[0], *slid(node, x[1:3], w[1:3]), w[0])


def conv_2d_cost(node: Node) -> Cost:
    _, height, width, channels_per_group = node.shape(1, 4)
    return layer(node, node.out * height * width * channels_per_group, bias=2, logged=True)


def depthwise_shape(node: Node) -> Shape:
    x, w = node.shape(0, 4), node.shape(1, 4)
    require(x[3] and w[3] % x[3] == 0, _CHANNELS)
    return (x[0], *slid(node, x[1:3], w[1:3]), w[3])


def depthwise_cost(node: Node) -> Cost:
    _, height, width, _ = node.shape(1, 4)
    return layer(node, node.out * height * width, bias=2, logged=True)


def conv_3d_shape(node: Node) -> Shape:
    x, w = node.shape(0, 5), node.shape(1, 5)
    require(x[4] == w[3], _CHANNELS)
    return (x[0], *slid(node, x[1:4], w[:3]), w[4])


def conv_3d_cost(node: Node) -> Cost:
    return layer(node, node.out * prod(node.shape(1, 5)[:4]), bias=2)


def transposed_shape(node: Node, rank: int) -> Shape:
    x, w, out = node.shape(2, rank), node.shape(1, rank), node.sizes(0, rank)
    require(x[-1] == w[-1], _CHANNELS)
    window = w[1:3] if rank == 4 else w[:3]
    if is_known(out) and (out[0], *slid(node, out[1:-1], window)) != x[:-1]:
        raise Distorted("its fixed output size belongs to another input size")
    return out


def transpose_conv_cost(node: Node) -> Cost:
    macs = node.size(2) * prod(node.shape(1, 4)[:3])
    return layer(node, macs, bias=3)._replace(converter=2 * macs)


def conv_3d_transpose_cost(node: Node) -> Cost:
    return layer(node, node.size(2) * prod(node.shape(1, 5)[:4]), bias=3)


def transpose_bias_shape(node: Node) -> Shape:
    x, w = node.shape(0, 4), node.shape(1, 4)
    require(x[3] == w[3], _CHANNELS)

    def grown(size: int, window: int, stride: int) -> int:
        require(stride > 0, "a stride is not positive")
        same = node.options.text("padding") == "SAME"
        cropped = max(0, window - (size - 1) % stride - 1) if same else 0
        return max(0, stride * (size - 1) + window - cropped)

    strides = node.options.number("stride_h"), node.options.number("stride_w")
    return (x[0], *map(grown, x[1:3], w[1:3], strides), w[0])


def transpose_bias_cost(node: Node) -> Cost:
    return layer(node, node.size(0) * prod(node.shape(1, 4)[:3]), bias=2)


RULES = {
    "CONV_2D": Rule(
        Kind.CONVOLUTION,
        "out · kh · kw · cin/groups MACs",
        conv_2d_shape,
        conv_2d_cost,
        factors=(0, 1),
    ),
    "DEPTHWISE_CONV_2D": Rule(
        Kind.CONVOLUTION, "out · kh · kw MACs", depthwise_shape, depthwise_cost, factors=(0, 1)
    ),
    "CONV_3D": Rule(
        Kind.CONVOLUTION,
        "out · kd · kh · kw · cin MACs",
        conv_3d_shape,
        conv_3d_cost,
        factors=(0, 1),
    ),
    "TRANSPOSE_CONV": Rule(
        Kind.CONVOLUTION,
        "in · kh · kw · cout MACs",
        lambda node: transposed_shape(node, 4),
        transpose_conv_cost,
        data=(1, 2, 3),
        factors=(2, 1),
    ),
    "CONV_3D_TRANSPOSE": Rule(
        Kind.CONVOLUTION,
        "in · kd · kh · kw · cout MACs",
        lambda node: transposed_shape(node, 5),
        conv_3d_transpose_cost,
        data=(1, 2, 3),
        factors=(2, 1),
    ),
    "Convolution2DTransposeBias": Rule(
        Kind.CONVOLUTION,
        "in · kh · kw · cout MACs",
        transpose_bias_shape,
        transpose_bias_cost,
        factors=(0, 1),
    ),
}
