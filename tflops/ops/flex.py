"""TensorFlow operators that run through the Flex delegate, in TensorFlow's layouts."""

import re
from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from tflops.base.cost import Cost, Kind
from tflops.base.graph import Shape
from tflops.ops.axes import broadcasting
from tflops.ops.axes.axis import Axes
from tflops.ops.axes.context import AxisContext
from tflops.ops.elementwise import activation, elementwise
from tflops.ops.generation import describes
from tflops.ops.indexing import gather
from tflops.ops.matmul import matmul
from tflops.ops.movement import concatenated, same_values
from tflops.ops.node import Node, NotStated, require
from tflops.ops.rule import Roles, Rule, layer, moves, per_input, per_output, views
from tflops.ops.shapes import checked_shape, same, window_count

# The converter falls back to Flex for a type or a rank that the builtin lacks. These take the same
# operands and options as the builtin of the same name.
_SAME_AS_BUILTIN = """
    Abs Add AddN ArgMax ArgMin BroadcastArgs BroadcastTo Cast Ceil Cos Cumsum Div Equal Exp
    ExpandDims Fill Floor FloorDiv FloorMod GatherNd Greater GreaterEqual Less LessEqual Log
    LogSoftmax LogicalAnd LogicalNot LogicalOr Maximum Mean Minimum MirrorPad Mul Multinomial Neg
    NotEqual OneHot Pack Pad Pow RandomStandardNormal RandomUniform Range Rank Reshape ReverseV2
    Round Rsqrt ScatterNd Select SelectV2 Shape Sign Sin Slice Softmax Split SplitV Sqrt Square
    SquaredDifference Squeeze StridedSlice Sub Sum Tile Transpose Unpack UnsortedSegmentSum Where
    ZerosLike"""
_RENAMED = {
    "AddV2": "ADD",
    "All": "REDUCE_ALL",
    "Any": "REDUCE_ANY",
    "BatchToSpaceND": "BATCH_TO_SPACE_ND",
    "Max": "REDUCE_MAX",
    "Min": "REDUCE_MIN",
    "PadV2": "PADV2",
    "Prod": "REDUCE_PROD",
    "RealDiv": "DIV",
    "SpaceToBatchND": "SPACE_TO_BATCH_ND",
}
_UNARY = "Acos Asin Atan Cosh Erf Erfc Expm1 IsFinite IsInf IsNan Log1p Reciprocal Sinh Tan"
_BINARY = "DivNoNan Mod MulNoNan"
ACTIVATIONS = "Elu LeakyRelu Relu Relu6 Selu Sigmoid Softplus Softsign Tanh"


def channel_axis(node: Node) -> int:
    return -1 if node.options.text("data_format", "NHWC").endswith("C") else 1


def spatial(node: Node, per_axis: Shape, rank: int) -> Shape:
    """Return the entries for the spatial axes, from a list with an entry for every axis."""
    require(len(per_axis) == rank, f"a list of sizes, strides or dilations must hold {rank}")
    return per_axis[1:-1] if channel_axis(node) == -1 else per_axis[2:]


def windowed(node: Node, window: Shape, channels: int, dilations: str = "dilations") -> Shape:
    """Return the output shape of a convolution or a pool, given its output's channels."""
    rank = len(window) + 2
    numbers = node.options.numbers
    padding = node.options.text("padding")
    x = node.shape(0, rank)
    if padding == "EXPLICIT":
        pads = checked_shape(numbers("explicit_paddings"))
        require(len(pads) == 2 * rank, "explicit_paddings must hold two sizes for each axis")
        x = tuple(size + sum(pads[2 * axis :][:2]) for axis, size in enumerate(x))
    elif padding not in ("SAME", "VALID"):
        raise NotStated
    lists = (x, numbers("strides"), numbers(dilations) or (1,) * rank)
    sizes, strides, steps = (spatial(node, each, rank) for each in lists)
    counts = map(window_count, sizes, window, strides, steps, [padding] * len(window))
    return (x[0], *counts, channels) if channel_axis(node) == -1 else (x[0], channels, *counts)


def convolution(rank: int) -> Rule:
    """Return the rule for a convolution whose weights are [window..., cin/groups, cout]."""
    return layer(
        Kind.CONVOLUTION,
        "out · window · cin/groups",
        lambda node: windowed(node, node.shape(1, rank)[:-2], node.shape(1, rank)[-1]),
        lambda node: node.out * prod(node.shape(1, rank)[:-1]),
        Roles(),
    )


def pool_window(node: Node, rank: int, name: str = "ksize") -> Shape:
    ksize = node.options.numbers(name)
    window = spatial(node, ksize, rank)
    require(min(ksize) > 0, "a window is not positive")
    if prod(ksize) != prod(window):
        raise NotStated  # it pools over the channels
    return window


def pool_shape(node: Node, rank: int) -> Shape:
    return windowed(node, pool_window(node, rank), node.shape(0, rank)[channel_axis(node)])


def pool_axes(ctx: AxisContext) -> list[Axes]:
    windows = zip(ctx.axes(0), ctx.node.options.numbers("ksize"), strict=True)
    if any(axis.old == window > 1 and axis.is_scaled for axis, window in windows):
        raise ctx.refusal("may be a global pool, or have a fixed window")
    return broadcasting.by_shape_rule(ctx)


def pool(rank: int) -> Rule:
    return Rule(
        Kind.POOLING,
        "out · window",
        lambda node: pool_shape(node, rank),
        lambda node: Cost(rest=node.out * prod(checked_shape(node.options.numbers("ksize")))),
        axes=pool_axes,
    )


def patches_shape(node: Node) -> Shape:
    window = pool_window(node, 4, "ksizes")
    return windowed(node, window, prod(window) * node.shape(0, 4)[3], dilations="rates")


def concat_shape(node: Node) -> Shape:
    require(len(node.inputs) > 1, "it has nothing to join")
    return concatenated(node.shapes()[:-1], node.integer(len(node.inputs) - 1))


def concat_axes(ctx: AxisContext) -> Axes:
    *parts, axis = range(len(ctx.inputs))
    return broadcasting.concatenate_axes(
        ctx, {i: ctx.axes(i) for i in parts}, ctx.node.integer(axis)
    )


def concat_fold(node: Node) -> Any:
    *parts, axis = range(len(node.inputs))
    return np.concatenate([node.array(i, partial=True) for i in parts], node.integer(axis))


_POOL_WITH_INDICES = pool(4)._replace(shape=lambda node: [pool_shape(node, 4)] * 2)
_BATCH_NORM = Rule(
    Kind.NORMALIZATION, "2 · out", lambda node: [node.shape(0), *[node.shape(1)] * 4], per_output(2)
).along(broadcasting.by_shape_rule)
_TENSORFLOW = {
    "Conv2D": convolution(4).along(broadcasting.by_shape_rule),
    "Conv3D": convolution(5).along(broadcasting.by_shape_rule),
    "DepthwiseConv2dNative": layer(
        Kind.CONVOLUTION,
        "out · kh · kw",
        lambda node: windowed(node, node.shape(1, 4)[:2], prod(node.shape(1, 4)[2:])),
        lambda node: node.out * prod(node.shape(1, 4)[:2]),
        Roles(),
    ).along(broadcasting.by_shape_rule),
    "MatMul": matmul("transpose_a", "transpose_b"),
    **dict.fromkeys(("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"), matmul("adj_x", "adj_y")),
    **dict.fromkeys(("MaxPool", "AvgPool"), pool(4)),
    **dict.fromkeys(("MaxPool3D", "AvgPool3D"), pool(5)),
    "MaxPoolWithArgmax": _POOL_WITH_INDICES,
    "FusedBatchNormV3": _BATCH_NORM,
    **dict.fromkeys(_UNARY.split(), elementwise(1)),
    **dict.fromkeys(_BINARY.split(), elementwise(2)),
    **dict.fromkeys(ACTIVATIONS.split(), activation()),
    "BiasAdd": Rule(Kind.ELEMENTWISE, "out", same, lambda node: Cost(bias=node.out)),
    "L2Loss": Rule(Kind.REDUCTION, "2 · in", lambda _: (), per_input(2)),
    **dict.fromkeys(("Identity", "Snapshot", "StopGradient"), views(same, same_values)),
    **dict.fromkeys(("Roll", "MatrixBandPart"), moves(same)),
    "ExtractImagePatches": moves(patches_shape).along(broadcasting.by_shape_rule),
    "ConcatV2": moves(concat_shape, concat_fold, data=None).along(concat_axes),
    "GatherV2": gather(lambda node: node.integer(2)),
    "Size": describes(lambda _: (), lambda node: node.size(0)),
}


def rules_shared_with_builtins(builtins: Mapping[str, Rule]) -> dict[str, Rule]:
    """Return the rules of the Flex operators that work just like a builtin."""
    names = {
        name: re.sub("(?<!^)(?=[A-Z])", "_", name).upper() for name in _SAME_AS_BUILTIN.split()
    }
    return {f"Flex{name}": builtins[builtin] for name, builtin in (names | _RENAMED).items()}


RULES = {
    **{f"Flex{name}": rule for name, rule in _TENSORFLOW.items()},
    # LiteRT and MediaPipe have custom operators that mirror these two.
    "MaxPoolWithArgmax": _POOL_WITH_INDICES,
    "FusedBatchNormV3": _BATCH_NORM,
}
