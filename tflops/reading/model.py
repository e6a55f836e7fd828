"""Parse one `.tflite` flatbuffer into a `Model`."""

from collections.abc import Collection
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import NamedTuple

from tflops.base import bounds
from tflops.base.errors import TflopsError, damaged
from tflops.base.graph import (
    ABSENT,
    Constant,
    Model,
    Op,
    Options,
    Signature,
    Subgraph,
    Tensor,
    ValueReader,
)
from tflops.base.text import UniqueNames
from tflops.reading.data import Bytes, Span
from tflops.reading.ethos_u import ETHOS_U, PAYLOAD, read_program
from tflops.reading.flatbuffer import Flatbuffer, layout_of
from tflops.reading.operators import NO_TYPE, Code, read_operator, read_operator_codes
from tflops.reading.tables import (
    MetadataFields,
    ModelFields,
    SignatureFields,
    SubgraphFields,
    TensorMapFields,
)
from tflops.reading.tensors import TensorDetail, TensorReader, read_buffers, read_external_buffers
from tflops.reading.values import is_two_valued
from tflops.reading.zeros import with_nonzero

IDENTIFIER = b"TFL3"
_SCHEMA_VERSION = 3
_OFFLINE_PLAN, _COMPRESSION = "OfflineMemoryAllocation", "COMPRESSION_METADATA"
_PLAN_HEADER_WORDS = 3  # version, subgraph count and tensor count


class _Outline(NamedTuple):
    """A subgraph whose tensors and operators are yet to be read."""

    name: str
    tensors: Span
    operators: Span
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


def starts_a_model(data: Bytes) -> bool:
    """Whether the identifier is followed by a root table, and is not just text."""
    with suppress(TflopsError), Flatbuffer(data) as file:
        model = file.fields(ModelFields, root := file.root())
        return bool(model.subgraphs) and file.word(root, model.version) == _SCHEMA_VERSION
    return False


def read_model(
    data: Bytes,
    weights_size: int | None = None,
    detail: TensorDetail = TensorDetail.SCALES,
    *,
    is_linked: bool = False,
) -> Model:
    """Read a model, given the size of its separate weights section if it has one.

    If it `is_linked` into a firmware image, the data goes on past its end.
    """
    with Flatbuffer(data) as file:
        model = file.fields(ModelFields, root := file.root())
        file.span(root, model.description)  # it is unused, but a cut may fall here
        outlines = file.each(partial(_outline, file), root, model.subgraphs)
        if not outlines:
            raise damaged("it has no subgraph")
        buffers = read_buffers(file, root, model)
        external = read_external_buffers(file, root, model, weights_size)
        tensors = TensorReader(file, buffers, external, detail)
        codes = read_operator_codes(file, root, model)
        subgraphs = _subgraphs(file, outlines, tensors, codes, detail)
        # Of several entries with one name the last holds, as in TFLite Micro.
        metadata = dict(file.each(partial(read_metadata, file), root, model.metadata))
        signatures = _signatures(file, root, model)
        offline_plan = _offline_plan(file, metadata.get(_OFFLINE_PLAN), buffers)
        size = _reach(file, root, model, buffers) if is_linked else data.size
    if len(signatures) == 1:  # with several, damage concerns only those that reach it
        for graph in subgraphs:
            if graph.damage:
                raise TflopsError(graph.damage)
    return Model(
        subgraphs=subgraphs,
        signatures=signatures,
        op_types=frozenset([op.type for graph in subgraphs for op in graph.ops]),
        file_bytes=size + (weights_size or 0),
        states_ranks=tensors.states_ranks,
        values=ValueReader(partial(is_two_valued, data)),
        offline_plan=offline_plan,
        is_compressed=_COMPRESSION in metadata,
        is_linked=is_linked,
        op_codes=tuple(codes),
    )


def _reach(file: Flatbuffer, root: int, model: ModelFields, buffers: list[Constant | None]) -> int:
    """Return a lower bound on a model's length. Writers put weights or operator codes last."""
    ends = [b.location + b.size for b in buffers if b and isinstance(b.location, int)]
    return max(root, *ends, *file.tables(file.span(root, model.operator_codes, 4)), 0)


def _outline(file: Flatbuffer, table: int) -> _Outline:
    fields = file.fields(SubgraphFields, table)
    return _Outline(
        file.text(table, fields.name),
        file.span(table, fields.tensors, 4),
        file.span(table, fields.operators, 4),
        file.ints(table, fields.inputs),
        file.ints(table, fields.outputs),
    )


def _subgraphs(
    file: Flatbuffer,
    outlines: list[_Outline],
    reader: TensorReader,
    codes: list[Code],
    detail: TensorDetail,
) -> tuple[Subgraph, ...]:
    tensor_lists = [each.tensors for each in outlines]
    op_lists = [each.operators for each in outlines]
    bounds.enforce("tensors", sum(map(_length, tensor_lists)), bounds.TENSORS)
    bounds.enforce("operators", sum(map(_length, op_lists)), bounds.OPERATORS)
    found = file.each_in(reader.read, tensor_lists)
    tensors = (
        with_nonzero(file, tensor_lists, found) if detail is TensorDetail.WEIGHTS else iter(found)
    )
    ops = iter(file.each_in(partial(read_operator, file, codes), op_lists))
    graphs = [
        _subgraph(
            each,
            tuple(islice(tensors, _length(each.tensors))),
            tuple(islice(ops, _length(each.operators))),
        )
        for each in outlines
    ]
    return tuple(_with_programs(file, graphs) if ETHOS_U in dict(codes) else graphs)


def _length(tables: Span) -> int:
    start, end = tables
    return (end - start) // 4


def _subgraph(outline: _Outline, tensors: tuple[Tensor, ...], ops: tuple[Op, ...]) -> Subgraph:
    name = outline.name
    inputs = outline.inputs
    outputs = outline.outputs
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


def _with_programs(file: Flatbuffer, graphs: list[Subgraph]) -> list[Subgraph]:
    """Decode the command stream of each operator for an Ethos-U."""
    payloads: dict[tuple[int, Op], Span] = {}
    for index, graph in enumerate(graphs):
        for op in graph.ops:
            if op.type == ETHOS_U and (payload := graph.input_of(op, PAYLOAD)):
                stored = payload.constant
                if stored and isinstance(stored.location, int) and not stored.is_sparse:
                    bounds.enforce(
                        "a command stream's bytes", stored.size, bounds.COMMAND_STREAM_BYTES
                    )
                    payloads[index, op] = stored.location, stored.location + stored.size
    spans = list(dict.fromkeys(payloads.values()))
    programs = file.data.each(lambda span: read_program(file.read(*span)), spans)
    options = {span: Options(program=each) for span, each in zip(spans, programs, strict=True)}
    return [
        graph._replace(
            ops=tuple(
                op._replace(options=options[payloads[index, op]]) if (index, op) in payloads else op
                for op in graph.ops
            )
        )
        for index, graph in enumerate(graphs)
    ]


def _check_indices(user: str, what: str, indices: Collection[int], count: int) -> None:
    for index in (min(indices), max(indices)) if indices else ():
        if not 0 <= index < count:
            raise damaged(f"{user} uses {what} {index}, of {count}")


def _signatures(file: Flatbuffer, root: int, model: ModelFields) -> tuple[Signature, ...]:
    if not (count := _length(file.span(root, model.signature_defs, 4))):
        return (Signature(None, 0),)
    bounds.enforce("signatures", count, bounds.SIGNATURES)
    unique = UniqueNames()  # or a repeated key would hide a signature
    found = file.each(partial(_signature, file), root, model.signature_defs)
    return tuple([each._replace(name=unique(each.name or "")) for each in found])


def _signature(file: Flatbuffer, table: int) -> Signature:
    fields = file.fields(SignatureFields, table)
    named = partial(_named_tensor, file)
    return Signature(
        file.text(table, fields.signature_key),
        file.word(table, fields.subgraph_index),
        tuple(file.each(named, table, fields.inputs)),
        tuple(file.each(named, table, fields.outputs)),
    )


def _named_tensor(file: Flatbuffer, table: int) -> tuple[int, str]:
    fields = file.fields(TensorMapFields, table)
    return file.word(table, fields.tensor_index), file.text(table, fields.name)


def read_metadata(file: Flatbuffer, table: int) -> tuple[str, int]:
    fields = file.fields(MetadataFields, table)
    return file.text(table, fields.name), file.word(table, fields.buffer)


def _offline_plan(
    file: Flatbuffer, index: int | None, buffers: list[Constant | None]
) -> tuple[int, ...] | None:
    if index is None:
        return None
    _check_indices("the offline memory plan", "buffer", [index], len(buffers))
    if (buffer := buffers[index]) and isinstance(buffer.location, int):
        words = file.read(buffer.location, buffer.location + buffer.size)
        return layout_of("i", buffer.size // 4).unpack_from(words)[_PLAN_HEADER_WORDS:]
    return None
