"""Merge XNNPACK's nodes as it does before it plans memory. This follows its `subgraph.c`.

Only the rewrites that remove a value from the workspace are here. For example, a PAD before a
convolution becomes that convolution's own padding, so the padded tensor never exists.
"""

from collections import Counter
from collections.abc import Callable, Sequence

from tflops.litert.workspace.nodes import Node, NodeGraph, NodeType, is_constant_scalar
from tflops.ops.operand import Operand

# A node of the second type can read straight from the input of a node of the first type.
_ABSORBED_BY_READER = {
    (NodeType.SPATIAL_PAD, NodeType.PADDABLE_CONVOLUTION),
    (NodeType.SQUARE, NodeType.SUM),
    (NodeType.RESHAPE, NodeType.RESHAPE),
    (NodeType.FLATTEN, NodeType.RESHAPE),
}
_CAN_CLAMP = (NodeType.LAYER, NodeType.PADDABLE_CONVOLUTION, NodeType.CLAMP)
_ELEMENTWISE = (NodeType.UNARY, NodeType.SQUARE, NodeType.CLAMP, NodeType.BINARY)
_MAX_NODES_IN_LOOKUP_TABLE = 10


def fused(graph: NodeGraph, operands: Sequence[Operand]) -> NodeGraph:
    """Return a partition's graph after XNNPACK's rewrites."""
    nodes = _without_unused_nodes(graph)
    nodes = _with_lookup_tables(graph._replace(nodes=nodes), operands)
    return graph._replace(nodes=_with_neighbours_merged(graph._replace(nodes=nodes)))


def _without_unused_nodes(graph: NodeGraph) -> list[Node]:
    read: set[int] = set()
    kept = []
    for node in reversed(graph.nodes):
        if any(value in read or value not in graph.sizes for value in node.outputs):
            read.update(node.inputs)
            kept.append(node)
    return kept[::-1]


def _count_readers(nodes: Sequence[Node]) -> Counter[int]:
    return Counter([value for node in nodes for value in set(node.inputs)])


def _with_neighbours_merged(graph: NodeGraph) -> list[Node]:
    """Merge pairs of nodes where the second is the only reader of the first one's result."""
    readers = _count_readers(graph.nodes)
    nodes = dict(enumerate(graph.nodes))
    producers: dict[int, int] = {}  # the position of each value that has one reader
    for position, node in enumerate(graph.nodes):
        operand = 1 if node.type is NodeType.MATMUL else 0
        source_position = producers.get(node.inputs[operand])
        result_position = position
        if source_position is not None:
            source = nodes[source_position]
            if _reader_absorbs(source, node):
                inputs = (*node.inputs[:operand], source.inputs[0], *node.inputs[operand + 1 :])
                nodes[position] = node._replace(inputs=inputs)
                del nodes[source_position]
            elif _source_absorbs(source, node):
                merged = node.inputs[operand]
                outputs = [node.outputs[0] if each == merged else each for each in source.outputs]
                nodes[source_position] = source._replace(outputs=tuple(outputs))
                del nodes[position]
                result_position = source_position
        for result in node.outputs:
            if result in graph.sizes and readers[result] == 1:
                producers[result] = result_position
    return list(nodes.values())


def _reader_absorbs(source: Node, reader: Node) -> bool:
    if reader.type is NodeType.MATMUL:
        return source.type is NodeType.MATRIX_TRANSPOSE
    return (source.type, reader.type) in _ABSORBED_BY_READER


def _source_absorbs(source: Node, reader: Node) -> bool:
    if reader.type is NodeType.CLAMP:
        return source.type in _CAN_CLAMP
    return reader.type is NodeType.COPY


def _with_lookup_tables(graph: NodeGraph, operands: Sequence[Operand]) -> list[Node]:
    """Replace each elementwise chain from 8 bits to 8 bits with one node that looks values up.

    An example is DEQUANTIZE, GELU, QUANTIZE, whose two float tensors then never exist.
    """

    def is_8_bit(value: int) -> bool:
        return value < len(operands) and operands[value].dtype in ("int8", "uint8")

    def is_scalar(value: int) -> bool:
        return value < len(operands) and is_constant_scalar(operands[value])

    def can_start_a_chain(node: Node) -> bool:
        """Whether a node has a single 8-bit operand. XNNPACK counts `x + x` as two."""
        if node.type not in _ELEMENTWISE or not is_8_bit(node.inputs[0]):
            return False
        return all(map(is_scalar, node.inputs[1:]))

    starts = [position for position, node in enumerate(graph.nodes) if can_start_a_chain(node)]
    if not starts:
        return graph.nodes
    readers = _count_readers(graph.nodes)
    reader_at = {value: i for i, node in enumerate(graph.nodes) for value in node.inputs}
    sole_reader_at = {value: reader_at[value] for value in graph.sizes if readers[value] == 1}
    nodes = dict(enumerate(graph.nodes))
    for start in starts:
        if nodes.get(start) is not graph.nodes[start]:
            continue
        chain = _elementwise_chain(graph.nodes, start, sole_reader_at, is_scalar)
        while chain and not is_8_bit(graph.nodes[chain[-1]].outputs[0]):
            chain.pop()
        if len(chain) > 1:
            for position in chain[:-1]:
                nodes.pop(position, None)
            last = graph.nodes[chain[-1]]
            nodes[chain[-1]] = Node(NodeType.UNARY, graph.nodes[start].inputs[:1], last.outputs)
    return list(nodes.values())


def _elementwise_chain(
    nodes: Sequence[Node],
    start: int,
    sole_reader_at: dict[int, int],
    is_scalar: Callable[[int], bool],
) -> list[int]:
    """Return the positions of a run of nodes whose results depend on one input value alone."""
    known = {nodes[start].inputs[0]}
    chain: list[int] = []
    position: int | None = start
    while position is not None and len(chain) < _MAX_NODES_IN_LOOKUP_TABLE:
        node = nodes[position]
        has_other_inputs = any(not (each in known or is_scalar(each)) for each in node.inputs)
        if node.type not in _ELEMENTWISE or has_other_inputs:
            break
        chain.append(position)
        known.add(node.outputs[0])
        position = sole_reader_at.get(node.outputs[0])
    return chain
