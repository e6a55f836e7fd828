"""XNNPACK gives one row for each layer, with no index. Sometimes their order tells them apart."""

from collections.abc import Container, Sequence
from itertools import pairwise

from tflops.base.graph import Subgraph
from tflops.ops import builtin_rule
from tflops.profiles.benchmark import Entry

# How a step's name starts, and the operators that can become it.
_LAYERS = {
    "convolution (": ("CONV_2D", "DEPTHWISE_CONV_2D"),
    "deconvolution (": ("TRANSPOSE_CONV", "Convolution2DTransposeBias"),
    "fully connected (": ("FULLY_CONNECTED", "CONV_2D", "BATCH_MATMUL"),
    "dynamic fully connected (": ("FULLY_CONNECTED",),
    "batch matrix ": ("BATCH_MATMUL",),
}
_TYPES = {op_type for types in _LAYERS.values() for op_type in types}


def layer_steps(table: Sequence[Entry]) -> list[int]:
    starts = tuple(_LAYERS)
    return [i for i, each in enumerate(table) if each.type.lower().startswith(starts)]


def delegated_layers(graph: Subgraph, off_delegate: Container[int]) -> list[int]:
    return [i for i, op in enumerate(graph.ops) if op.type in _TYPES and i not in off_delegate]


def suits(step: Entry, graph: Subgraph, index: int) -> bool:
    name, op = step.type.lower(), graph.ops[index]
    if not any(name.startswith(start) and op.type in types for start, types in _LAYERS.items()):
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
