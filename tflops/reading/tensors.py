"""The tensor tables of all subgraphs, and the buffers that they point to."""

from math import prod

from tflops import bounds
from tflops.errors import TflopsError, damaged
from tflops.graph import BITS, FOLDABLE, OPEN, Constant, Quantization, Shape, Tensor, byte_size
from tflops.reading.flatbuffer import Flatbuffer, Table, Tables, layout_of
from tflops.reading.slots import (
    BlockwiseSlot,
    BufferSlot,
    DimensionSlot,
    ExternalBufferSlot,
    IndexVectorSlot,
    ModelSlot,
    QuantizationSlot,
    SparsitySlot,
    TensorSlot,
)

Constants = list[Constant | None]

_DTYPES = [*BITS, *(f"type_{code}" for code in range(len(BITS), 256))]
_BLOCKWISE, _MULTI_AXIS = 2, 3  # tags of a quantization's details
_SPARSE_INDEX_WIDTHS = {1: 4, 2: 2, 3: 1}  # by the tag of the index vector
_SPARSE_INDICES = (
    (DimensionSlot.ARRAY_SEGMENTS_TYPE, DimensionSlot.ARRAY_SEGMENTS),
    (DimensionSlot.ARRAY_INDICES_TYPE, DimensionSlot.ARRAY_INDICES),
)
_STRUCT_CODES = {
    "int8": "b",
    "uint8": "B",
    "int16": "h",
    "int32": "i",
    "uint32": "I",
    "int64": "q",
    "bool": "?",
    "float16": "e",
    "float32": "f",
    "float64": "d",
}
_MOST_FOLDED_BYTES = {dtype: byte_size((n,), dtype) or 0 for dtype, n in FOLDABLE.items()}


def read_buffers(root: Table) -> Constants:
    """Each buffer's place in the file, or None if it is empty."""
    tables = root.tables(ModelSlot.BUFFERS)
    buffers = [
        Constant(start, end - start, inline=True) if end > start else None
        for start, end in tables.spans(BufferSlot.DATA)
    ]
    if tables.has(BufferSlot.OFFSET):
        starts, sizes = tables.scalars(BufferSlot.OFFSET, "Q"), tables.scalars(BufferSlot.SIZE, "Q")
        for i, (start, size) in enumerate(zip(starts, sizes, strict=True)):
            if start > 1 and size and not buffers[i]:
                require_weights(start + size, root.file.size)
                buffers[i] = Constant(start, size, inline=False)
    return buffers or [None]


def require_weights(end: int, size: int) -> None:
    if end > size:
        raise TflopsError(f"truncated: its weights end at byte {end:,}, but it has {size:,}")


def read_external_buffers(root: Table, weights_size: int | None) -> dict[int, Constant]:
    """Weights in another file, by id. `weights_size` is that file's size, where we have it."""
    found = {}
    for table in root.tables(ModelSlot.EXTERNAL_BUFFERS).each():
        start = table.scalar(ExternalBufferSlot.OFFSET, "Q")
        size = table.scalar(ExternalBufferSlot.LENGTH, "Q")
        if weights_size is not None:
            require_weights(start + size, weights_size)
        place = table.scalar(ExternalBufferSlot.GROUP, "I"), start
        found[table.scalar(ExternalBufferSlot.ID, "I")] = Constant(place, size, inline=False)
    return found


def read_tensors(tables: Tables, buffers: Constants, external: dict[int, Constant]) -> list[Tensor]:
    shapes = _dimensions(tables, TensorSlot.SHAPE)
    dtypes = [_DTYPES[code] for code in tables.scalars(TensorSlot.TYPE, "B")]
    constants = _constants(tables, buffers, external)
    quantizations: list[Quantization | None] = [None] * len(tables)
    if tables.has(TensorSlot.QUANTIZATION):
        owners, parameters = tables.children(TensorSlot.QUANTIZATION)
        for owner, quantization in zip(owners, _quantizations(parameters), strict=True):
            quantizations[owner] = quantization
        _add_block_scales(owners, parameters, constants)
    _add_sparsity(tables, constants)
    _add_values(tables.file, constants, shapes, dtypes, quantizations)
    return list(
        map(
            Tensor,
            tables.texts(TensorSlot.NAME),
            shapes,
            _declared_shapes(tables, shapes),
            dtypes,
            constants,
            map(bool, tables.scalars(TensorSlot.IS_VARIABLE, "B")),
            quantizations,
        )
    )


def _constants(tables: Tables, buffers: Constants, external: dict[int, Constant]) -> Constants:
    indices = tables.scalars(TensorSlot.BUFFER, "I")
    if (highest := max(indices, default=0)) >= len(buffers):
        raise damaged(f"a tensor uses buffer {highest}, of {len(buffers)}")
    constants = [buffers[index] for index in indices]
    if tables.has(TensorSlot.EXTERNAL_BUFFER):
        for i, key in enumerate(tables.scalars(TensorSlot.EXTERNAL_BUFFER, "I")):
            if key and key not in external:
                raise damaged(f"a tensor uses external buffer {key}, which is not listed")
            if key:
                constants[i] = external[key]
    return constants


def _declared_shapes(tables: Tables, shapes: list[Shape]) -> list[Shape | None]:
    if not tables.has(TensorSlot.SHAPE_SIGNATURE) and all(shapes):
        return list(shapes)
    with_open_sizes = _dimensions(tables, TensorSlot.SHAPE_SIGNATURE)
    ranked = tables.scalars(TensorSlot.HAS_RANK, "B")
    return [
        declared or (shape if shape or has_rank else None)
        for shape, declared, has_rank in zip(shapes, with_open_sizes, ranked, strict=True)
    ]


def _dimensions(tables: Tables, slot: TensorSlot) -> list[Shape]:
    shapes = tables.ints(slot)
    for shape in set(shapes):
        bounds.enforce("a tensor's rank", len(shape), bounds.RANK)
        if shape and min(shape) < OPEN:
            raise damaged(f"a tensor has a dimension of {min(shape)}")
        bounds.enforce("a tensor's elements", abs(prod(filter(None, shape))), bounds.COUNT)
    return shapes


def _quantizations(tables: Tables) -> list[Quantization | None]:
    for unused in (QuantizationSlot.MIN, QuantizationSlot.MAX):
        tables.spans(unused, 4)  # a cut may fall here
    if not tables.has(QuantizationSlot.SCALE):
        return [None] * len(tables)
    scales = tables.spans(QuantizationSlot.SCALE, 4)
    points = tables.spans(QuantizationSlot.ZERO_POINT, 8)
    firsts = [start if end > start else 0 for start, end in points]
    values = tables.file.data.unpack_each(layout_of("q"), firsts)
    return [
        Quantization((end - start) // 4, value if at else None) if end > start else None
        for (start, end), at, (value,) in zip(scales, firsts, values, strict=True)
    ]


def _add_values(
    file: Flatbuffer,
    constants: Constants,
    shapes: list[Shape],
    dtypes: list[str],
    quantizations: list[Quantization | None],
) -> None:
    """Read the constants that are small enough to feed a shape. Weights stay unread."""
    users: dict[tuple[int, int, str], list[int]] = {}
    for i, constant in enumerate(constants):
        if (
            constant
            and constant.size <= _MOST_FOLDED_BYTES.get(dtypes[i], 0)
            and not (quantizations[i] or constant.is_sparse)
            and isinstance(constant.place, int)
            and byte_size(shapes[i], dtypes[i]) == constant.size
        ):
            users.setdefault((constant.place, constant.size, dtypes[i]), []).append(i)
    contents = file.read_each([(start, start + size) for start, size, _ in users])
    for ((_, size, dtype), tensors), content in zip(users.items(), contents, strict=True):
        code = _STRUCT_CODES[dtype]
        value = layout_of(code, size // layout_of(code).size).unpack(content)
        for i in tensors:
            if constant := constants[i]:
                constants[i] = constant._replace(value=value)


def _add_sparsity(tables: Tables, constants: Constants) -> None:
    if not tables.has(TensorSlot.SPARSITY):
        return
    owners, parameters = tables.children(TensorSlot.SPARSITY)
    for owner, sparsity in zip(owners, parameters.each(), strict=True):
        index_bytes = sum(map(_index_bytes, sparsity.tables(SparsitySlot.DIM_METADATA).each()))
        if constant := constants[owner]:
            constants[owner] = constant._replace(size=constant.size + index_bytes, is_sparse=True)


def _index_bytes(dimension: Table) -> int:
    size = 0
    for type_slot, vector_slot in _SPARSE_INDICES:
        width = _SPARSE_INDEX_WIDTHS.get(dimension.scalar(type_slot, "B"))
        if width and (indices := dimension.table(vector_slot)):
            size += width * indices.extent(IndexVectorSlot.VALUES, width)[1]
    return size


def _add_block_scales(owners: list[int], quantizations: Tables, constants: Constants) -> None:
    if not quantizations.has(QuantizationSlot.DETAILS):
        return
    tags = quantizations.scalars(QuantizationSlot.DETAILS_TYPE, "B")
    having, details = quantizations.children(QuantizationSlot.DETAILS)
    for i, table in zip(having, details.each(), strict=True):
        if tags[i] in (_BLOCKWISE, _MULTI_AXIS) and (constant := constants[owners[i]]):
            tensors = [table.scalar(slot, "i") for slot in BlockwiseSlot]
            constants[owners[i]] = constant._replace(scales=tuple(t for t in tensors if t >= 0))
