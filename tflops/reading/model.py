"""One `.tflite` flatbuffer to a `Model`. Slot numbers are the field order of the schema."""

from collections.abc import Iterable
from itertools import chain, islice

import numpy as np

from tflops import limits
from tflops.errors import damaged
from tflops.graph import ABSENT, Constant, Model, Op, Signature, Subgraph, Tensor, records
from tflops.reading.custom_options import read_custom_options
from tflops.reading.flatbuffer import Column, Flatbuffer, Table, Tables, split
from tflops.reading.options import read_builtin_options
from tflops.reading.schema import enum_names
from tflops.reading.tensors import (
    read_buffers,
    read_external_buffers,
    read_tensors,
    require_weights,
)

BUILTINS = enum_names("BuiltinOperator") | {209: "STABLEHLO_CASE"}
_BUILTIN_NAMES = frozenset(BUILTINS.values())


def read_model(data: memoryview, weights_size: int | None = None) -> Model:
    """Read a model, given the size of its separate weights section if it has one."""
    file = Flatbuffer(data)
    root = file.root()
    root.span(3)  # the description is unused, but a cut may fall here
    graphs = root.tables(2)
    if not graphs:
        raise damaged("it has no subgraph")
    buffers = read_buffers(root)

    # The tables of all subgraphs are read together: a column costs the same for 1 row or 100.
    tensor_tables, tensor_counts = _joined(graphs, 0, 11, "tensors", limits.TENSORS)
    op_tables, op_counts = _joined(graphs, 3, 13, "operators", limits.OPERATORS)
    tensors = iter(read_tensors(tensor_tables, buffers, read_external_buffers(root, weights_size)))
    types = [_op_type(code) for code in root.tables(1)]
    ops = iter(_read_ops(op_tables, types, np.repeat(tensor_counts, op_counts)))

    subgraphs = []
    for graph, tensor_count, op_count in zip(graphs, tensor_counts, op_counts, strict=True):
        graph.span(4)
        inputs, outputs = graph.vector(1, "i"), graph.vector(2, "i")
        _check_indices("a subgraph", "tensor", inputs + outputs, tensor_count)
        own_tensors, own_ops = tuple(islice(tensors, tensor_count)), tuple(islice(ops, op_count))
        _check_scales(own_tensors)
        stripped = _stripped(own_tensors, own_ops, inputs)
        subgraphs.append(Subgraph(own_tensors, own_ops, inputs, outputs, stripped))
    return Model(
        tuple(subgraphs),
        _read_signatures(root, len(subgraphs)),
        file.size + (weights_size or 0),
        bool(tensor_tables.scalars(8, "B").any()),
        _read_offline_plan(root, buffers),
    )


def _joined(
    graphs: list[Table], slot: int, slots: int, what: str, limit: int
) -> tuple[Tables, list[int]]:
    counts = [graph.span(slot, 4)[1] for graph in graphs]
    limits.enforce(what, sum(counts), limit)
    parts = [graph.positions(slot) for graph in graphs]
    positions = np.concatenate(parts) if len(parts) > 1 else parts[0]
    return Tables(graphs[0].file, positions, slots), counts


def _check_indices(user: str, what: str, indices: Iterable[int], count: int) -> None:
    for index in indices:
        if not 0 <= index < count:
            raise damaged(f"{user} uses {what} {index}, of {count}")


def _check_scales(tensors: tuple[Tensor, ...]) -> None:
    scales = [i for tensor in tensors if tensor.constant for i in tensor.constant.scales]
    _check_indices("a blockwise weight", "tensor", scales, len(tensors))


def _stripped(
    tensors: tuple[Tensor, ...], ops: tuple[Op, ...], inputs: tuple[int, ...]
) -> frozenset[int]:
    if not inputs:
        return frozenset()  # with no inputs listed, these may well be the inputs
    read = set(chain.from_iterable([op.inputs for op in ops]))
    read.difference_update(inputs, [ABSENT], chain.from_iterable([op.outputs for op in ops]))
    return frozenset([i for i in read if not (tensors[i].constant or tensors[i].is_variable)])


def _op_type(table: Table) -> str:
    # Writers fill the old one-byte field, the new one, or both.
    code = max(table.scalar(0, "b"), table.scalar(3, "i"))
    if (name := BUILTINS.get(code) or f"BUILTIN_{code}") != "CUSTOM":
        return name
    name = table.text(1)
    return f"CUSTOM:{name}" if name in _BUILTIN_NAMES else name or "CUSTOM"


def _read_ops(tables: Tables, known_types: list[str], tensor_counts: Column) -> list[Op]:
    codes = tables.scalars(0, "I").tolist()
    _check_indices("an operator", "operator code", set(codes), len(known_types))
    types = [known_types[code] for code in codes]
    inputs = _operands(tables, 1, ABSENT, tensor_counts)
    outputs = _operands(tables, 2, 0, tensor_counts)
    options = read_builtin_options(tables)
    if tables.has(5) or tables.has(9):
        columns = (*tables.spans(5), tables.scalars(9, "Q"), tables.scalars(10, "Q"))
        rows = zip(*(column.tolist() for column in columns), strict=True)
        for i, (start, size, far_start, far_size) in enumerate(rows):
            if far_start > 1:
                start, size = far_start, far_size
                require_weights(start + size, tables.file.size)
            if size and types[i] not in _BUILTIN_NAMES:
                tables.file.spend(min(size, 4096))
                options[i] = read_custom_options(types[i], tables.file.data[start : start + size])
    return records(Op, types, inputs, outputs, options)


def _operands(
    tables: Tables, slot: int, lowest: int, tensor_counts: Column
) -> list[tuple[int, ...]]:
    indices, counts = tables.ints(slot)
    wrong = (indices < lowest) | (indices >= tensor_counts.repeat(counts))
    if wrong.any():
        raise damaged(f"an operator uses tensor {indices[wrong][0]}, which does not exist")
    return split(indices, counts)


def _read_signatures(root: Table, subgraph_count: int) -> tuple[Signature, ...]:
    limits.enforce("signatures", root.span(7, 4)[1], limits.SIGNATURES)
    signatures = [
        Signature(
            table.text(2),
            table.scalar(4, "I"),
            tuple((entry.scalar(1, "I"), entry.text(0)) for entry in table.tables(0)),
        )
        for table in root.tables(7)
    ]
    _check_indices("a signature", "subgraph", (s.subgraph for s in signatures), subgraph_count)
    return tuple(signatures) or (Signature(None, 0),)


def _read_offline_plan(root: Table, buffers: list[Constant | None]) -> tuple[int, ...] | None:
    for entry in root.tables(6):
        if entry.text(0) == "OfflineMemoryAllocation":
            index = entry.scalar(1, "I")
            _check_indices("the offline memory plan", "buffer", [index], len(buffers))
            if (buffer := buffers[index]) and isinstance(buffer.place, int):
                # Three words come first: version, subgraph count and tensor count.
                return root.file.array("i", buffer.place, buffer.size // 4)[3:]
    return None
