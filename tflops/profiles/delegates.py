"""The rows that delegates give, which have no operator's index.

XNNPACK gives one for each layer, and sometimes their order tells them apart. The GPU's, such as
`convolution_2d 3 -> relu 4`, show only whether a log can be of a model at all.
"""

import re
from collections.abc import Container, Sequence
from itertools import pairwise

from tflops.base.cost import Kind
from tflops.base.graph import Op, Subgraph
from tflops.ops import builtin_rule
from tflops.profiles.benchmark import LogRow
from tflops.profiles.timing import of_another_model

# How a step's name starts, and the operators that can become it.
_XNNPACK_LAYERS = {
    "convolution (": ("CONV_2D", "DEPTHWISE_CONV_2D"),
    "deconvolution (": ("TRANSPOSE_CONV", "Convolution2DTransposeBias"),
    "fully connected (": ("FULLY_CONNECTED", "CONV_2D", "BATCH_MATMUL"),
    "dynamic fully connected (": ("FULLY_CONNECTED",),
    "batch matrix ": ("BATCH_MATMUL",),
}
_TYPES = {op_type for types in _XNNPACK_LAYERS.values() for op_type in types}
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


def layer_steps(table: Sequence[LogRow]) -> list[int]:
    starts = tuple(_XNNPACK_LAYERS)
    return [i for i, each in enumerate(table) if each.type.lower().startswith(starts)]


def delegated_layers(graph: Subgraph, off_delegate: Container[int]) -> list[int]:
    return [i for i, op in enumerate(graph.ops) if op.type in _TYPES and i not in off_delegate]


def suits(step: LogRow, graph: Subgraph, index: int) -> bool:
    name, op = step.type.lower(), graph.ops[index]
    if not any(
        name.startswith(start) and op.type in types for start, types in _XNNPACK_LAYERS.items()
    ):
        return False
    if op.type != "CONV_2D" or not (weights := graph.input_of(op, 1)):
        return True
    if name.startswith("fully"):
        return weights.shape[1:3] == (1, 1)
    return "dwconv" not in name or weights.shape[3:] == (1,)


def cannot_reorder(graph: Subgraph, off_delegate: Container[int], layers: Sequence[int]) -> bool:
    """The runtime takes turns between the delegate and its own kernels, and in each turn runs all
    that is ready. So a layer overtakes another only if it is ready in an earlier turn.
    """
    producers, turns, last_with_state = dict[int, int](), list[int](), list[int]()
    for i, op in enumerate(graph.ops):
        rule, is_off = builtin_rule(op.type), i in off_delegate
        needed = [producers[tensor] for tensor in op.inputs if tensor in producers]
        if rule.calls or not rule.pure:  # these keep their order
            needed, last_with_state = needed + last_with_state, [i]
        after = [turns[each] + ((each in off_delegate) != is_off) for each in needed]
        turns.append(max(after, default=int(is_off != (0 in off_delegate))))
        producers.update(dict.fromkeys(op.outputs, i))
    return all(turns[a] <= turns[b] for a, b in pairwise(layers))


def refuse_another_models_gpu_log(table: Sequence[LogRow], graph: Subgraph, own: set[int]) -> None:
    """`own` are the operators that the delegate left to the runtime."""
    steps = [part.strip() for each in table if each.is_kernel for part in each.type.split("->")]
    nodes = {found.groups() for each in steps if (found := _GPU_NODE.fullmatch(each))}
    delegated = [op for i, op in enumerate(graph.ops) if i not in own]
    types = {op.type for op in delegated}
    if not nodes or "STABLEHLO_COMPOSITE" in types:
        return
    for name, _ in sorted(nodes):
        if (sources := (_GPU_LAYERS | _GPU_OTHERS).get(name)) and types.isdisjoint(sources):
            raise of_another_model(f"its GPU ran a {name}, and this one has no {sources[0]}")
    layers = [op for op in delegated if builtin_rule(op.type).roles]
    ran = sum(name in _GPU_LAYERS for name, _ in nodes)
    has_fused = any(_FUSED_LAYERS.search(e) and e.split()[0] not in _GPU_LAYERS for e in steps)
    may_be_split = any(_may_be_split(op, graph) for op in layers)
    if (ran < len(layers) and not has_fused) or (ran > len(layers) and not may_be_split):
        raise of_another_model(f"its GPU ran {ran:,} layers, and not {len(layers):,}")


def _may_be_split(op: Op, graph: Subgraph) -> bool:
    """A recurrent cell becomes several products, and a grouped convolution one for each group."""
    data, weights = graph.input_of(op, 0), graph.input_of(op, 1)
    is_grouped = op.type == "CONV_2D" and data and weights and data.shape[-1:] != weights.shape[-1:]
    return bool(is_grouped) or builtin_rule(op.type).kind is Kind.RECURRENT
