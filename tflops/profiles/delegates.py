"""Interpret the rows that a delegate adds to a profile, which have no operator's index.

XNNPACK gives a row for each layer. If the layers must have run in the file's order, the nth such
row is the nth layer. The GPU delegate's rows, such as `convolution_2d 3 -> relu 4`, cannot be tied
to operators. They only show whether the log can be of this model at all.
"""

import re
from collections.abc import Container, Sequence
from itertools import pairwise

from tflops.base.cost import Kind
from tflops.base.graph import Op, Subgraph
from tflops.ops import builtin_rule
from tflops.profiles.benchmark import LogRow
from tflops.profiles.timing import wrong_model_error

# How a step's name starts, and the operators that can become it.
_XNNPACK_LAYERS = {
    "convolution (": ("CONV_2D", "DEPTHWISE_CONV_2D"),
    "deconvolution (": ("TRANSPOSE_CONV", "Convolution2DTransposeBias"),
    "fully connected (": ("FULLY_CONNECTED", "CONV_2D", "BATCH_MATMUL"),
    "dynamic fully connected (": ("FULLY_CONNECTED",),
    "batch matrix ": ("BATCH_MATMUL",),
}
_XNNPACK_LAYER_TYPES = {op_type for types in _XNNPACK_LAYERS.values() for op_type in types}
_XNNPACK_ROW = re.compile(r"xnnpack|\((nc|nd|nwc|nhwc|nchw)\b", re.I)
_GPU_NODE = re.compile(r"([a-z][a-z0-9_]*) (\d+)")
_PRODUCTS = ("FULLY_CONNECTED", "BATCH_MATMUL", "LSTM")
# The operators that can become each kind of node.
_GPU_LAYERS = {
    "convolution_2d": ("CONV_2D", *_PRODUCTS),
    "depthwise_convolution": ("DEPTHWISE_CONV_2D",),
    "convolution_transposed": ("TRANSPOSE_CONV", "Convolution2DTransposeBias"),
    "fully_connected": _PRODUCTS,
    "fully_connected_int8": _PRODUCTS,
    "batched_matmul": ("BATCH_MATMUL",),
}
_GPU_OTHERS = {
    "pooling_2d": ("AVERAGE_POOL_2D", "MAX_POOL_2D", "MaxPoolingWithArgmax2D"),
    "softmax": ("SOFTMAX",),
    "resize": ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"),
}
_FUSED_LAYERS = re.compile("conv|fully|matmul|winograd|fuse")


def is_xnnpack(rows: Sequence[LogRow]) -> bool:
    """Whether a log names XNNPACK, or one of its operators such as `Add (ND)`."""
    return any(_XNNPACK_ROW.search(row.type) for row in rows)


def xnnpack_layer_rows(table: Sequence[LogRow]) -> list[int]:
    """Return the positions of the rows that are XNNPACK's convolutions and matrix products."""
    starts = tuple(_XNNPACK_LAYERS)
    return [i for i, each in enumerate(table) if each.type.lower().startswith(starts)]


def delegated_layers(graph: Subgraph, off_delegate: Container[int]) -> list[int]:
    """Return the indices of the convolutions and matrix products that the delegate took."""
    return [
        i
        for i, op in enumerate(graph.ops)
        if op.type in _XNNPACK_LAYER_TYPES and i not in off_delegate
    ]


def row_can_be_operator(step: LogRow, graph: Subgraph, index: int) -> bool:
    """Whether XNNPACK can have made this row from the operator at this index."""
    name = step.type.lower()
    op = graph.ops[index]
    if not any(
        name.startswith(start) and op.type in types for start, types in _XNNPACK_LAYERS.items()
    ):
        return False
    if op.type != "CONV_2D" or not (weights := graph.input_of(op, 1)):
        return True
    if name.startswith("fully"):
        return weights.shape[1:3] == (1, 1)
    return "dwconv" not in name or weights.shape[3:] == (1,)


def run_in_file_order(graph: Subgraph, off_delegate: Container[int], layers: Sequence[int]) -> bool:
    """Whether these layers must have run in the order in which the file lists them.

    The runtime alternates between partitions on the delegate and off it, and puts each operator
    into the first partition in which its inputs are ready. A layer can therefore overtake an
    earlier one only if it is ready in an earlier partition.
    """
    producers: dict[int, int] = {}  # by tensor
    partitions: list[int] = []  # by operator
    last_with_side_effects: list[int] = []
    for i, op in enumerate(graph.ops):
        rule = builtin_rule(op.type)
        is_off = i in off_delegate
        predecessors = [producers[tensor] for tensor in op.inputs if tensor in producers]
        if rule.calls or not rule.pure:  # these keep their order among themselves
            predecessors += last_with_side_effects
            last_with_side_effects = [i]
        # The first operator decides whether partition 0 is on the delegate.
        partition = 0 if is_off == (0 in off_delegate) else 1
        for each in predecessors:
            is_same_side = (each in off_delegate) == is_off
            partition = max(partition, partitions[each] if is_same_side else partitions[each] + 1)
        partitions.append(partition)
        producers.update(dict.fromkeys(op.outputs, i))
    return all(partitions[a] <= partitions[b] for a, b in pairwise(layers))


def check_gpu_log(table: Sequence[LogRow], graph: Subgraph, off_delegate: set[int]) -> None:
    """Raise an error if the GPU delegate's rows cannot have come from this subgraph."""
    steps = [part.strip() for each in table if each.is_kernel for part in each.type.split("->")]
    nodes = {found.groups() for each in steps if (found := _GPU_NODE.fullmatch(each))}
    delegated = [op for i, op in enumerate(graph.ops) if i not in off_delegate]
    types = {op.type for op in delegated}
    if not nodes or "STABLEHLO_COMPOSITE" in types:
        return
    for name, _ in sorted(nodes):
        if (sources := (_GPU_LAYERS | _GPU_OTHERS).get(name)) and types.isdisjoint(sources):
            raise wrong_model_error(f"its GPU ran a {name}, and this one has no {sources[0]}")
    layers = [op for op in delegated if builtin_rule(op.type).roles]
    ran = sum(name in _GPU_LAYERS for name, _ in nodes)
    has_fused = any(_FUSED_LAYERS.search(e) and e.split()[0] not in _GPU_LAYERS for e in steps)
    may_be_split = any(_may_be_split(op, graph) for op in layers)
    if (ran < len(layers) and not has_fused) or (ran > len(layers) and not may_be_split):
        raise wrong_model_error(f"its GPU ran {ran:,} layers, and not {len(layers):,}")


def _may_be_split(op: Op, graph: Subgraph) -> bool:
    """Whether the GPU may run it as several layers, as with an RNN or a grouped convolution."""
    data, weights = graph.input_of(op, 0), graph.input_of(op, 1)
    is_grouped = op.type == "CONV_2D" and data and weights and data.shape[-1:] != weights.shape[-1:]
    return bool(is_grouped) or builtin_rule(op.type).kind is Kind.RECURRENT
