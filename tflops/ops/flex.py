"""TensorFlow operators that run through the Flex delegate, in TensorFlow's layouts."""

import re
from collections.abc import Mapping
from math import prod

from tflops.graph import OPEN, Shape
from tflops.ops.elementwise import activation, elementwise
from tflops.ops.matmul import matmul
from tflops.ops.node import Node, Undetermined, require
from tflops.ops.rule import Cost, Kind, Rule, moves
from tflops.ops.shapes import same, window_count

# The converter falls back to Flex for a type or a rank that the builtin lacks. These take the same
# operands and options as the builtin of the same name.
_TWINS = """Abs Add AddN BroadcastTo Cast Ceil Cos Equal Exp ExpandDims Fill Floor FloorDiv FloorMod
    GatherNd Greater GreaterEqual Less LessEqual Log Maximum Mean Minimum MirrorPad Mul Neg NotEqual
    Pack Pad Pow Range Reshape ReverseV2 Round Rsqrt SelectV2 Shape Sign Sin Slice Softmax Split
    SplitV Sqrt Square SquaredDifference Squeeze StridedSlice Sub Sum Tile Transpose Unpack Where
    ZerosLike"""
_RENAMED = {"AddV2": "ADD", "RealDiv": "DIV", "Max": "REDUCE_MAX", "Min": "REDUCE_MIN"}
_UNARY = "Acos Asin Atan Cosh Erf Erfc Expm1 IsFinite IsInf IsNan Log1p Reciprocal Sinh Tan"
_BINARY = "DivNoNan Mod MulNoNan"
_ACTIVATIONS = "Elu LeakyRelu Relu Relu6 Selu Sigmoid Softplus Softsign Tanh"


def windowed(node: Node, window: Shape, channels: int) -> Shape:
    """The output of a channels-last window. Other layouts go by the shapes in the file."""
    x, options = node.shape(0, len(window) + 2), node.options
    strides, dilations = options.numbers("strides"), options.numbers("dilations") or (1,) * len(x)
    padding = options.text("padding")
    channels_last = options.text("data_format", "NHWC").endswith("C")
    if not channels_last or padding not in ("SAME", "VALID"):
        raise Undetermined
    require(len(strides) == len(dilations) == len(x), "strides or dilations have the wrong length")
    columns = zip(x[1:], window, strides[1:], dilations[1:], strict=False)
    return (x[0], *(window_count(*column, padding) for column in columns), channels)


def convolution(rank: int) -> Rule:
    """The weights are [window..., cin/groups, cout]."""
    return Rule(
        Kind.CONVOLUTION,
        "out · window · cin/groups MACs",
        lambda node: windowed(node, node.shape(1, rank)[:-2], node.shape(1)[-1]),
        lambda node: Cost(macs=node.out * prod(node.shape(1, rank)[:-1])),
        factors=(0, 1),
    )


def transposed(rank: int) -> Rule:
    return Rule(
        Kind.CONVOLUTION,
        "in · window · cout MACs",
        lambda node: node.sizes(0, rank),
        lambda node: Cost(macs=node.size(2) * prod(node.shape(1, rank)[:-1])),
        data=(1, 2),
        factors=(2, 1),
    )


def pool_3d_window(node: Node) -> Shape:
    ksize = node.options.numbers("ksize")
    require(len(ksize) == 5 and min(ksize) > 0, "ksize must hold five sizes")
    return ksize


def reserve_shape(node: Node) -> Shape:
    """A tensor list has the shape of its stacked elements."""
    element = node.partial_ints(0) if node.shape(0) else ()  # a scalar stands for any rank
    return (*node.sizes(1, 1), *(OPEN if size is None else max(size, OPEN) for size in element))


def element_shape(node: Node) -> Shape:
    if len(stacked := node.shape(0)) < 2:
        raise Undetermined
    return stacked[1:]


_POOL_3D = Rule(
    Kind.POOLING,
    "out · window",
    lambda node: windowed(node, pool_3d_window(node)[1:4], node.shape(0, 5)[4]),
    lambda node: Cost(rest=node.out * prod(pool_3d_window(node))),
)
_TENSOR_LISTS = {
    "TensorListReserve": moves(reserve_shape, data=()),
    "TensorListFromTensor": moves(same),
    "TensorListGetItem": moves(element_shape),
    "TensorListSetItem": moves(lambda node: (*node.shape(0)[:1], *node.shape(2)), data=(0, 2)),
    "TensorListStack": moves(same),
    "TensorListLength": moves(lambda _: (), lambda node: node.shape(0, at_least=1)[0], data=()),
}
_TENSORFLOW = {
    "Conv2D": convolution(4),
    "Conv3D": convolution(5),
    "Conv2DBackpropInput": transposed(4),
    "Conv3DBackpropInputV2": transposed(5),
    "DepthwiseConv2dNative": Rule(
        Kind.CONVOLUTION,
        "out · kh · kw MACs",
        lambda node: windowed(node, node.shape(1, 4)[:2], prod(node.shape(1)[2:])),
        lambda node: Cost(macs=node.out * prod(node.shape(1, 4)[:2])),
        factors=(0, 1),
    ),
    "MatMul": matmul("transpose_a", "transpose_b"),
    **dict.fromkeys(("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"), matmul("adj_x", "adj_y")),
    "MaxPool3D": _POOL_3D,
    "AvgPool3D": _POOL_3D,
    **dict.fromkeys(_UNARY.split(), elementwise(1)),
    **dict.fromkeys(_BINARY.split(), elementwise(2)),
    **dict.fromkeys(_ACTIVATIONS.split(), activation()),
    "BiasAdd": Rule(Kind.ELEMENTWISE, "out", same, lambda node: Cost(bias=node.out)),
    **dict.fromkeys(("Identity", "Roll", "MatrixBandPart"), moves(same)),
    "ExtractImagePatches": moves(None),
    **_TENSOR_LISTS,
}


def twins_of(builtins: Mapping[str, Rule]) -> dict[str, Rule]:
    names = {name: re.sub("(?<!^)(?=[A-Z])", "_", name).upper() for name in _TWINS.split()}
    return {f"Flex{name}": builtins[builtin] for name, builtin in (names | _RENAMED).items()}


# LiteRT also has tensor lists as custom operators of its own, with no prefix.
RULES = {f"Flex{name}": rule for name, rule in _TENSORFLOW.items()} | _TENSOR_LISTS
