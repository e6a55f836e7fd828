"""The GPU delegate's rows, such as `convolution_2d 3 -> relu 4`, have numbers of its own.

They cannot be tied to operators, but they do show whether a log can be of a model at all.
"""

import re
from collections.abc import Sequence

from tflops.base.cost import Kind
from tflops.base.graph import Op, Subgraph
from tflops.ops import builtin_rule
from tflops.profiles.benchmark import Entry
from tflops.profiles.timing import of_another_model

_NODE = re.compile(r"([a-z][a-z0-9_]*) (\d+)")
_PRODUCTS = ("FULLY_CONNECTED", "BATCH_MATMUL", "LSTM")
# The operators that can become each kind of node.
_LAYERS = {
    "convolution_2d": ("CONV_2D", *_PRODUCTS),
    "depthwise_convolution": ("DEPTHWISE_CONV_2D",),
    "convolution_transposed": ("TRANSPOSE_CONV", "Convolution2DTransposeBias"),
    "fully_connected": _PRODUCTS,
    "fully_connected_int8": _PRODUCTS,
    "batched_matmul": ("BATCH_MATMUL",),
}
_OTHERS = {
    "pooling_2d": ("AVERAGE_POOL_2D", "MAX_POOL_2D", "MaxPoolingWithArgmax2D"),
    "softmax": ("SOFTMAX",),
    "resize": ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"),
}
_FUSED_LAYERS = re.compile("conv|fully|matmul|winograd|fuse")


def refuse_another_model(table: Sequence[Entry], graph: Subgraph, own: set[int]) -> None:
    """`own` are the operators that the delegate left to the runtime."""
    steps = [part.strip() for each in table if each.is_kernel for part in each.type.split("->")]
    nodes = {found.groups() for each in steps if (found := _NODE.fullmatch(each))}
    delegated = [op for i, op in enumerate(graph.ops) if i not in own]
    types = {op.type for op in delegated}
    if not nodes or "STABLEHLO_COMPOSITE" in types:
        return
    for name, _ in sorted(nodes):
        if (sources := (_LAYERS | _OTHERS).get(name)) and types.isdisjoint(sources):
            raise of_another_model(f"its GPU ran a {name}, and this one has no {sources[0]}")
    layers = [op for op in delegated if builtin_rule(op.type).roles]
    ran = sum(name in _LAYERS for name, _ in nodes)
    has_fused = any(_FUSED_LAYERS.search(e) and e.split()[0] not in _LAYERS for e in steps)
    may_be_split = any(_may_be_split(op, graph) for op in layers)
    if (ran < len(layers) and not has_fused) or (ran > len(layers) and not may_be_split):
        raise of_another_model(f"its GPU ran {ran:,} layers, and not {len(layers):,}")


def _may_be_split(op: Op, graph: Subgraph) -> bool:
    """A recurrent cell becomes several products, and a grouped convolution one for each group."""
    data, weights = graph.input_of(op, 0), graph.input_of(op, 1)
    is_grouped = op.type == "CONV_2D" and data and weights and data.shape[-1:] != weights.shape[-1:]
    return bool(is_grouped) or builtin_rule(op.type).kind is Kind.RECURRENT
