"""Translate the operators of a partition into XNNPACK's own graph of nodes and values.

Most operators become one node. The delegate adds nodes around a few: for example, a convolution
with float data and int8 weights is preceded by a node that quantizes its input.
"""

from collections.abc import Callable, Container, Iterator
from enum import StrEnum, auto
from itertools import count
from math import prod
from typing import NamedTuple

from tflops.base.graph import ABSENT, Op
from tflops.litert.delegate.layers import ATTENTION
from tflops.litert.kernels.memory import NO_MEMORY, KernelCall, KernelMemory
from tflops.litert.kernels.xnnpack import (
    Matrix,
    is_dynamically_quantized,
    packed_bytes,
    runs_as_dense_layer,
    xnnpack_memory,
)
from tflops.litert.partitions import Step
from tflops.litert.sizes import (
    ByteRange,
    SizedGraph,
    bytes_in,
    elements_in,
    exactly,
    perhaps,
    total,
)
from tflops.ops.operand import Operand


class NodeType(StrEnum):
    """The kinds of node that fusion or in-place planning tell apart."""

    UNARY = auto()
    SQUARE = auto()
    CLAMP = auto()
    BINARY = auto()
    SOFTMAX = auto()
    COPY = auto()
    RESHAPE = auto()
    FLATTEN = auto()  # a reshape with a size of -1
    SUM = auto()  # or a mean
    SPATIAL_PAD = auto()  # it pads only the height and the width, with zeros
    MATRIX_TRANSPOSE = auto()  # it swaps only the last two axes
    PADDABLE_CONVOLUTION = auto()  # it can take over the padding of a PAD before it
    LAYER = auto()  # any other convolution, a dense layer or a pool; they all clamp their result
    MATMUL = auto()
    OTHER = auto()


class Node(NamedTuple):
    type: NodeType
    inputs: tuple[int, ...]  # values; a tensor's value has the tensor's index
    outputs: tuple[int, ...]
    memory: KernelMemory = NO_MEMORY
    op: int | None = None  # the operator that it comes from, if it holds memory


class NodeGraph(NamedTuple):
    nodes: list[Node]
    sizes: dict[int, ByteRange]  # of the values in the workspace; the others belong to LiteRT


def node_graph_of(sized: SizedGraph, partition: Step, expanded: Container[int]) -> NodeGraph:
    """Translate a partition. XNNPACK treats the `expanded` weights as constants."""
    builder = _Builder(sized)
    for index in partition.ops:
        op = sized.graph.ops[index]
        if op.type != "VAR_HANDLE" and not (op.outputs and op.outputs[0] in expanded):
            builder.translate(index, op)
    for tensor in partition.outputs:
        builder.graph.sizes.pop(tensor, None)
    return builder.graph


def _size_range(operand: Operand) -> ByteRange:
    """Return a value's size. A CPU without float16 arithmetic computes in float32."""
    size = bytes_in(operand)
    return ByteRange(size, 2 * size if operand.dtype == "float16" else size)


class _Builder:
    """Collects the nodes of one partition."""

    def __init__(self, sized: SizedGraph) -> None:
        self.sized = sized
        self.graph = NodeGraph([], {})
        self._unused_values: Iterator[int] = count(len(sized.graph.tensors))

    def translate(self, index: int, op: Op) -> None:
        outcome = self.sized.outcomes[index]
        call = KernelCall(op.type, op.options, outcome.inputs, outcome.outputs)
        for tensor in op.outputs:
            self.graph.sizes[tensor] = _size_range(self.sized.operands[tensor])
        node_type = _NODE_TYPES.get(op.type, NodeType.OTHER)
        node = Node(node_type, op.inputs, op.outputs, xnnpack_memory(call), index)
        if outcome.outputs and outcome.outputs[0].dtype == "float16":
            node = _with_float32_copies(node, call)
        if translation := _TRANSLATIONS.get(op.type):
            node = translation(self, node, call)
        self.graph.nodes.append(node)

    def add(
        self,
        node_type: NodeType,
        inputs: tuple[int, ...],
        size: ByteRange,
        memory: KernelMemory = NO_MEMORY,
    ) -> int:
        """Add a node that the model does not have, and return the value that it makes."""
        value = next(self._unused_values)
        self.graph.sizes[value] = size
        self.graph.nodes.append(Node(node_type, inputs, (value,), memory))
        return value

    def is_constant(self, tensor: int) -> bool:
        """Whether XNNPACK has a tensor's values when it creates its operators."""
        return tensor == ABSENT or self.sized.operands[tensor].constant


def _with_float32_copies(node: Node, call: KernelCall) -> Node:
    """Allow for the copies that a CPU without float16 arithmetic makes of a node's operands."""
    copies = sum([4 * elements_in(each) for each in (*call.inputs, *call.outputs) if each])
    temporaries = (*node.memory.temporaries, ByteRange(0, copies))
    return node._replace(memory=node.memory._replace(temporaries=temporaries))


def _binary(builder: _Builder, node: Node, call: KernelCall) -> Node:
    """Translate an operator with two inputs. A fused activation becomes a node of its own."""
    node_type = NodeType.BINARY
    if call.type == "MUL" and node.inputs[0] == node.inputs[1]:
        node_type = NodeType.SQUARE
    elif call.type in ("MAXIMUM", "MINIMUM") and any(map(is_constant_scalar, call.inputs)):
        node_type = NodeType.CLAMP
        if is_constant_scalar(call.inputs[0]):
            node = node._replace(inputs=node.inputs[::-1])
    if not call.options.activation:
        return node._replace(type=node_type)
    unclamped = builder.add(node_type, node.inputs, _size_range(call.output()))
    return node._replace(type=NodeType.CLAMP, inputs=(unclamped,))


def is_constant_scalar(operand: Operand | None) -> bool:
    return operand is not None and operand.constant and elements_in(operand) == 1


def _convolution(builder: _Builder, node: Node, call: KernelCall) -> Node:
    if call.type == "CONV_2D" and runs_as_dense_layer(call):
        return node._replace(type=NodeType.LAYER)
    position = 2 if call.type == "TRANSPOSE_CONV" else 0
    data = call.input(position)
    if is_dynamically_quantized(data, call.input(1)):
        quantized = builder.add(
            NodeType.OTHER, (node.inputs[position],), exactly(elements_in(data))
        )
        return node._replace(type=NodeType.LAYER, inputs=(quantized,))
    # With a larger stride, SAME padding depends on the input's size, and cannot absorb a PAD.
    strides = call.options.number("stride_h"), call.options.number("stride_w")
    has_fixed_padding = call.options.text("padding") == "VALID" or strides == (1, 1)
    if has_fixed_padding and call.type != "TRANSPOSE_CONV":
        return node._replace(type=NodeType.PADDABLE_CONVOLUTION)
    return node._replace(type=NodeType.LAYER)


def _fully_connected(builder: _Builder, node: Node, call: KernelCall) -> Node:
    weights = builder.sized.graph.tensors[node.inputs[1]].constant
    if weights and weights.scales:  # blockwise weights are packed with a scale for each block
        scales = exactly(builder.sized.bytes_of(weights.scales[0]))
        node = node._replace(
            memory=node.memory._replace(weights=total([node.memory.weights, scales]))
        )
    if call.options.number("keep_num_dims"):
        return node._replace(type=NodeType.LAYER)
    rows = builder.add(NodeType.FLATTEN, node.inputs[:1], _size_range(call.input(0)))
    return node._replace(type=NodeType.LAYER, inputs=(rows, *node.inputs[1:]))


def _batch_matmul(builder: _Builder, node: Node, call: KernelCall) -> Node:
    left, right = node.inputs[:2]
    if call.options.number("adj_x"):
        left = builder.add(NodeType.OTHER, (left,), _size_range(call.input(0)))
    memory = node.memory
    if not builder.is_constant(right):  # it is packed again in each inference
        memory = KernelMemory(temporaries=(memory.weights, *memory.temporaries))
    return node._replace(type=NodeType.MATMUL, inputs=(left, right), memory=memory)


def _pool(builder: _Builder, node: Node, call: KernelCall) -> Node:
    is_one_pixel = call.options.number("filter_height") * call.options.number("filter_width") == 1
    if not is_one_pixel:
        return node._replace(type=NodeType.LAYER)
    if not call.options.activation:
        # It changes nothing, so XNNPACK may drop it, and with it either its input or its result.
        sizes = builder.graph.sizes
        for value in sizes.keys() & {node.inputs[0], node.outputs[0]}:
            sizes[value] = perhaps(sizes[value])
    return node._replace(type=NodeType.CLAMP)


def _pad(_: _Builder, node: Node, call: KernelCall) -> Node:
    before = call.input(0).shape
    after = call.output().shape
    is_spatial = len(before) == len(after) == 4 and before[::3] == after[::3]
    return node._replace(type=NodeType.SPATIAL_PAD) if is_spatial else node


def _reshape(_: _Builder, node: Node, call: KernelCall) -> Node:
    new_shape = call.input(1).value if call.has_input(1) else call.options.numbers("new_shape")
    node_type = NodeType.FLATTEN if -1 in (new_shape or ()) else NodeType.RESHAPE
    return node._replace(type=node_type, inputs=node.inputs[:1])


def _transpose(_: _Builder, node: Node, call: KernelCall) -> Node:
    rank = len(call.input(0).shape)
    swaps_last_two = call.input(1).value == (*range(rank - 2), rank - 1, rank - 2)
    return node._replace(type=NodeType.MATRIX_TRANSPOSE) if swaps_last_two else node


def _read_variable(builder: _Builder, node: Node, call: KernelCall) -> Node:
    """Translate a read. It needs no copy if nothing writes the variable while the value is used."""
    builder.graph.sizes[node.outputs[0]] = perhaps(_size_range(call.output()))
    return node._replace(type=NodeType.COPY)


def _assign_variable(_: _Builder, node: Node, __: KernelCall) -> Node:
    return node._replace(type=NodeType.COPY, inputs=node.inputs[1:], outputs=node.inputs[:1])


def _attention(builder: _Builder, node: Node, call: KernelCall) -> Node:
    """Spell out scaled dot-product attention, as `VisitDotAttentionNode` does."""
    query, key, value = (call.input(position, rank=4) for position in range(3))
    batch, tokens, heads, head_size = query.shape
    _, context, key_heads, _ = key.shape
    scores_size = exactly(4 * prod((batch, heads, tokens, context)))

    def product(left: int, right: int, matrix: Matrix, size: ByteRange) -> int:
        packed = KernelMemory(temporaries=(packed_bytes(matrix, query, key),))
        return builder.add(NodeType.MATMUL, (left, right), size, packed)

    scaled = builder.add(NodeType.BINARY, node.inputs[:1], _size_range(query))
    queries = builder.add(NodeType.OTHER, (scaled,), _size_range(query))
    keys = builder.add(NodeType.OTHER, node.inputs[1:2], _size_range(key))
    by_position = Matrix(context, head_size, groups=batch * key_heads, is_batched=True)
    scores = product(queries, keys, by_position, scores_size)
    weights = builder.add(NodeType.SOFTMAX, (scores, *node.inputs[3:4]), scores_size)
    values = builder.add(NodeType.OTHER, node.inputs[2:3], _size_range(value))
    by_head = Matrix(head_size, context, groups=batch * key_heads, is_batched=True)
    return node._replace(inputs=(product(weights, values, by_head, _size_range(query)),))


_NODE_TYPES = {
    **dict.fromkeys(
        [
            "ABS",
            "CEIL",
            "COS",
            "DEQUANTIZE",
            "ELU",
            "EXP",
            "FLOOR",
            "GELU",
            "HARD_SWISH",
            "LEAKY_RELU",
            "LOG",
            "LOGISTIC",
            "NEG",
            "QUANTIZE",
            "ROUND",
            "RSQRT",
            "SIN",
            "SQRT",
            "TANH",
        ],
        NodeType.UNARY,
    ),
    **dict.fromkeys(("RELU", "RELU6", "RELU_N1_TO_1"), NodeType.CLAMP),
    "SQUARE": NodeType.SQUARE,
    "SOFTMAX": NodeType.SOFTMAX,
    "SUM": NodeType.SUM,
    "MEAN": NodeType.SUM,
    "Convolution2DTransposeBias": NodeType.LAYER,
}
# Each function adds any nodes that must come first, and returns the operator's last node.
_TRANSLATIONS: dict[str, Callable[[_Builder, Node, KernelCall], Node]] = {
    **dict.fromkeys(
        ["ADD", "SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM", "PRELU", "SQUARED_DIFFERENCE"], _binary
    ),
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"), _convolution),
    "FULLY_CONNECTED": _fully_connected,
    "BATCH_MATMUL": _batch_matmul,
    "MAX_POOL_2D": _pool,
    "AVERAGE_POOL_2D": _pool,
    "PAD": _pad,
    "RESHAPE": _reshape,
    "TRANSPOSE": _transpose,
    "READ_VARIABLE": _read_variable,
    "ASSIGN_VARIABLE": _assign_variable,
    "STABLEHLO_COMPOSITE": _attention,
    ATTENTION: _attention,
}
