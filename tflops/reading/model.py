"""One `.tflite` flatbuffer to a `Model`."""

from collections.abc import Collection, Iterator
from itertools import islice

from tflops import bounds
from tflops.errors import TflopsError, damaged
from tflops.graph import ABSENT, Model, Op, Options, Signature, Subgraph, Tensor
from tflops.reading.data import Bytes, Span
from tflops.reading.ethos_u import PAYLOAD, read_program
from tflops.reading.flatbuffer import Flatbuffer, Table, Tables
from tflops.reading.operators import NO_TYPE, read_operators
from tflops.reading.slots import (
    MetadataSlot,
    ModelSlot,
    SignatureSlot,
    SubgraphSlot,
    TensorMapSlot,
    TensorSlot,
)
from tflops.reading.tensors import Constants, read_buffers, read_external_buffers, read_tensors

_OFFLINE_PLAN, _COMPRESSION = "OfflineMemoryAllocation", "COMPRESSION_METADATA"
_PLAN_HEADER_WORDS = 3  # version, subgraph count and tensor count


def read_model(data: Bytes, weights_size: int | None = None) -> Model:
    """Read a model, given the size of its separate weights section if it has one."""
    root = Flatbuffer(data).root()
    root.extent(ModelSlot.DESCRIPTION)  # it is unused, but a cut may fall here
    graphs = root.tables(ModelSlot.SUBGRAPHS)
    if not graphs:
        raise damaged("it has no subgraph")
    buffers, external = read_buffers(root), read_external_buffers(root, weights_size)

    # The tables of all subgraphs are read together, so that a remote file needs few rounds.
    tensor_tables, tensor_counts = _joined(graphs, SubgraphSlot.TENSORS, bounds.TENSORS)
    op_tables, op_counts = _joined(graphs, SubgraphSlot.OPERATORS, bounds.OPERATORS)
    tensors = iter(read_tensors(tensor_tables, buffers, external))
    ops = iter(read_operators(op_tables, root.tables(ModelSlot.OPERATOR_CODES)))
    subgraphs = tuple(
        map(
            _subgraph,
            graphs.texts(SubgraphSlot.NAME),
            [tuple(islice(tensors, count)) for count in tensor_counts],
            [tuple(islice(ops, count)) for count in op_counts],
            graphs.ints(SubgraphSlot.INPUTS),
            graphs.ints(SubgraphSlot.OUTPUTS),
        )
    )
    subgraphs = _with_programs(root.file, subgraphs)
    metadata, signatures = _read_metadata(root), _read_signatures(root)
    if len(signatures) == 1:  # with several, damage concerns only those that reach it
        for graph in subgraphs:
            if graph.damage:
                raise TflopsError(graph.damage)
    return Model(
        subgraphs=subgraphs,
        signatures=signatures,
        file_bytes=data.size + (weights_size or 0),
        states_ranks=any(tensor_tables.scalars(TensorSlot.HAS_RANK, "B")),
        offline_plan=_read_offline_plan(root.file, metadata.get(_OFFLINE_PLAN), buffers),
        is_compressed=_COMPRESSION in metadata,
    )


def _joined(graphs: Tables, slot: SubgraphSlot, bound: int) -> tuple[Tables, list[int]]:
    """The tables in one vector of every subgraph, and how many each subgraph has."""
    vectors = graphs.spans(slot, 4)
    counts = [(end - start) // 4 for start, end in vectors]
    bounds.enforce(slot.name.lower(), sum(counts), bound)
    return Tables.listed_at(graphs.file, vectors), counts


def _subgraph(
    name: str,
    tensors: tuple[Tensor, ...],
    ops: tuple[Op, ...],
    inputs: tuple[int, ...],
    outputs: tuple[int, ...],
) -> Subgraph:
    read = {i for op in ops for i in op.inputs} - {ABSENT}
    written = {i for op in ops for i in op.outputs}
    scales = [i for tensor in tensors if tensor.constant for i in tensor.constant.scales]
    try:
        _check_indices("a subgraph", "tensor", inputs + outputs, len(tensors))
        _check_indices("an operator", "tensor", read | written, len(tensors))
        _check_indices("a blockwise weight", "tensor", scales, len(tensors))
        if NO_TYPE in [op.type for op in ops]:
            raise damaged("an operator uses an operator code that does not exist")
    except TflopsError as error:
        return Subgraph((), (), (), (), frozenset(), name, damage=str(error))
    # With no inputs listed, the tensors that nothing fills may well be the inputs.
    unfilled = read.difference(inputs, written) if inputs else ()
    stripped = [i for i in unfilled if not (tensors[i].constant or tensors[i].is_variable)]
    return Subgraph(tensors, ops, inputs, outputs, frozenset(stripped), name)


def _with_programs(file: Flatbuffer, graphs: tuple[Subgraph, ...]) -> tuple[Subgraph, ...]:
    """Decode the command stream of each operator for an Ethos-U."""
    payloads: dict[tuple[int, Op], Span] = {}
    for index, graph in enumerate(graphs):
        for op in graph.ops:
            if op.type == "ethos-u" and op.inputs and op.inputs[PAYLOAD] != ABSENT:
                stored = graph.tensors[op.inputs[PAYLOAD]].constant
                if stored and isinstance(stored.place, int) and not stored.is_sparse:
                    bounds.enforce(
                        "a command stream's bytes", stored.size, bounds.COMMAND_STREAM_BYTES
                    )
                    payloads[index, op] = stored.place, stored.place + stored.size
    if not payloads:
        return graphs
    spans = list(dict.fromkeys(payloads.values()))
    options = {
        span: Options(program=read_program(payload))
        for span, payload in zip(spans, file.read_each(spans), strict=True)
    }
    return tuple(
        graph._replace(
            ops=tuple(
                op._replace(options=options[payloads[index, op]]) if (index, op) in payloads else op
                for op in graph.ops
            )
        )
        for index, graph in enumerate(graphs)
    )


def _check_indices(user: str, what: str, indices: Collection[int], count: int) -> None:
    for index in (min(indices), max(indices)) if indices else ():
        if not 0 <= index < count:
            raise damaged(f"{user} uses {what} {index}, of {count}")


def _read_signatures(root: Table) -> tuple[Signature, ...]:
    bounds.enforce("signatures", root.extent(ModelSlot.SIGNATURE_DEFS, 4)[1], bounds.SIGNATURES)
    if not (tables := root.tables(ModelSlot.SIGNATURE_DEFS)):
        return (Signature(None, 0),)
    subgraphs = tables.scalars(SignatureSlot.SUBGRAPH_INDEX, "I")
    inputs, outputs = (_names(tables, s) for s in (SignatureSlot.INPUTS, SignatureSlot.OUTPUTS))
    return tuple(map(Signature, tables.texts(SignatureSlot.KEY), subgraphs, inputs, outputs))


def _names(signatures: Tables, slot: SignatureSlot) -> Iterator[tuple[tuple[int, str], ...]]:
    vectors = signatures.spans(slot, 4)
    entries = Tables.listed_at(signatures.file, vectors)
    indices = entries.scalars(TensorMapSlot.TENSOR_INDEX, "I")
    pairs = zip(indices, entries.texts(TensorMapSlot.NAME), strict=True)
    return (tuple(islice(pairs, (end - start) // 4)) for start, end in vectors)


def _read_metadata(root: Table) -> dict[str, int]:
    """Each entry's buffer. Of several with one name the last holds, as in TFLite Micro."""
    entries = root.tables(ModelSlot.METADATA)
    buffers = entries.scalars(MetadataSlot.BUFFER, "I")
    return dict(zip(entries.texts(MetadataSlot.NAME), buffers, strict=True))


def _read_offline_plan(
    file: Flatbuffer, index: int | None, buffers: Constants
) -> tuple[int, ...] | None:
    if index is None:
        return None
    _check_indices("the offline memory plan", "buffer", [index], len(buffers))
    if (buffer := buffers[index]) and isinstance(buffer.place, int):
        return file.array("i", buffer.place, buffer.size // 4)[_PLAN_HEADER_WORDS:]
    return None
