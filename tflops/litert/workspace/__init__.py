"""Where does a tensor lie, if it stays inside one partition?

It lies in XNNPACK's workspace, if it exists at all. There are three stages:

1. `nodes.py` translates the partition's operators into XNNPACK's own nodes.
2. `fusion.py` merges nodes as XNNPACK does, which removes the tensors between them.
3. This module lets nodes work in place where they can, and plans the tensors that remain.

All partitions of a model share one workspace, which grows to the largest plan. This follows
`xnn_plan_memory` in XNNPACK's `runtime.c`.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from tflops.litert.planner import Buffer, peak_bytes, planned_bytes
from tflops.litert.sizes import ByteRange, total
from tflops.litert.workspace.nodes import Node, NodeGraph, NodeType

_IN_PLACE = frozenset(
    [
        *(NodeType.UNARY, NodeType.SQUARE, NodeType.CLAMP, NodeType.BINARY),
        *(NodeType.SOFTMAX, NodeType.COPY, NodeType.RESHAPE, NodeType.FLATTEN),
    ]
)


def workspace_bytes(graph: NodeGraph) -> ByteRange:
    """Return the size of the workspace that one partition needs.

    The planner places the largest buffers first. The order of equal ones depends on the C library,
    and the size of temporaries on the CPU, so another platform may find a tighter plan. The low end
    is therefore the peak, which no plan can beat.
    """
    lifetimes = _lifetimes(graph.nodes, graph.sizes)
    smallest, largest = [], []
    for value in sorted(lifetimes):
        size = graph.sizes[value]
        (first_use, last_use) = lifetimes[value]
        smallest.append(Buffer(size.low, first_use, last_use))
        largest.append(Buffer(size.high, first_use, last_use))
    for position, node in enumerate(graph.nodes):
        if node.memory.temporaries:  # XNNPACK gives each node a single block for them
            size = total(node.memory.temporaries)
            smallest.append(Buffer(size.low, position, position))
            largest.append(Buffer(size.high, position, position))
    planned = _plan(largest)
    if smallest != largest:  # smaller buffers can still lead to a larger plan
        planned = max(planned, _plan(smallest))
    return ByteRange(peak_bytes(smallest), planned)


def _plan(buffers: list[Buffer]) -> int:
    return planned_bytes(sorted(buffers, key=lambda buffer: -buffer.size))


def _lifetimes(nodes: Sequence[Node], sizes: Mapping[int, ByteRange]) -> dict[int, list[int]]:
    """Return the first and the last use of each value that needs bytes of its own."""
    readers = Counter([value for node in nodes for value in set(node.inputs)])
    lifetimes: dict[int, list[int]] = {}
    owners: dict[int, int] = {}  # for a result that is written over an input
    for position, node in enumerate(nodes):
        for value in node.inputs:
            if lifetime := lifetimes.get(owners.get(value, value)):
                lifetime[1] = position
        overwritten = _input_to_overwrite(node, sizes, readers)
        if overwritten is not None:
            owners[node.outputs[0]] = owners.get(overwritten, overwritten)
            continue
        for value in node.outputs:
            if value in sizes:
                lifetimes[value] = [position, position]
    return lifetimes


def _input_to_overwrite(
    node: Node, sizes: Mapping[int, ByteRange], readers: Mapping[int, int]
) -> int | None:
    """Return the input that a node writes its result over, if there is one.

    XNNPACK does that only if both the input and the result have a single reader.
    """
    if node.type not in _IN_PLACE:
        return None
    result = node.outputs[0]
    if result not in sizes or readers[result] != 1:
        return None
    for value in node.inputs:
        if readers[value] == 1 and sizes.get(value) == sizes[result]:
            return value
    return None
