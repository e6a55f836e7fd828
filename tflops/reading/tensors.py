"""The tensor tables of all subgraphs, and the buffers that they point to."""

from math import prod

import numpy as np

from tflops import limits
from tflops.errors import TflopsError, damaged
from tflops.graph import BITS, FOLDABLE, OPEN, Constant, Shape, Tensor, byte_size, records
from tflops.reading.flatbuffer import Column, Flatbuffer, Table, Tables, split

_DTYPES = [*BITS, *(f"type_{code}" for code in range(len(BITS), 256))]
_BLOCKWISE, _MULTI_AXIS = 2, 3
_SPARSE_INDEX_WIDTHS = {1: 4, 2: 2, 3: 1}

_STRUCT_CODES = {
    "int32": "i",
    "int64": "q",
    "int16": "h",
    "uint32": "I",
    "bool": "?",
    "float32": "f",
    "float16": "e",
    "float64": "d",
}
_MOST_BYTES = {dtype: byte_size((count,), dtype) or 0 for dtype, count in FOLDABLE.items()}


def read_buffers(root: Table) -> list[Constant | None]:
    """Each buffer's place in the file, or None if it is empty."""
    tables = Tables(root.file, root.positions(4), slots=3)
    starts, sizes = tables.spans(0)
    filled = sizes != 0
    others = ([default] * np.count_nonzero(filled) for default in (True, None, ()))
    inline = iter(records(Constant, starts[filled].tolist(), sizes[filled].tolist(), *others))
    buffers = [next(inline) if is_filled else None for is_filled in filled.tolist()]
    if tables.has(1):
        outside = zip(tables.scalars(1, "Q").tolist(), tables.scalars(2, "Q").tolist(), strict=True)
        for i, (start, size) in enumerate(outside):
            if start > 1 and size and not buffers[i]:
                require_weights(start + size, root.file.size)
                buffers[i] = Constant(start, size, False)
    return buffers or [None]


def require_weights(end: int, size: int) -> None:
    if end > size:
        raise TflopsError(f"truncated: its weights end at byte {end:,}, but it has {size:,}")


def read_external_buffers(root: Table, weights_size: int | None) -> dict[int, Constant]:
    """Weights in another file, by id. `weights_size` is that file's size, where we have it."""
    found = {}
    for table in root.tables(9):
        start, size = table.scalar(2, "Q"), table.scalar(3, "Q")
        if weights_size is not None:
            require_weights(start + size, weights_size)
        found[table.scalar(0, "I")] = Constant((table.scalar(1, "I"), start), size, False)
    return found


def read_tensors(
    tables: Tables, buffers: list[Constant | None], external: dict[int, Constant]
) -> list[Tensor]:
    shapes, signatures = _shapes(tables)
    dtypes = [_DTYPES[code] for code in tables.scalars(1, "B").tolist()]
    quantization = Tables(tables.file, tables.targets(4), slots=6) if tables.has(4) else None
    zero_points: list[int | None] = [None] * len(shapes)
    if quantization:
        zero_points = _zero_points(quantization)

    indices = tables.scalars(2, "I")
    if len(indices) and indices.max() >= len(buffers):
        raise damaged(f"a tensor uses buffer {indices.max()}, of {len(buffers)}")
    constants = [buffers[index] for index in indices.tolist()]
    for i, key in _nonzero(tables, 10, tables.scalars(10, "I")):
        if key not in external:
            raise damaged(f"a tensor uses external buffer {key}, which is not listed")
        constants[i] = external[key]
    _add_values(tables.file, constants, shapes, dtypes, zero_points)
    _add_sparsity(tables, constants)
    if quantization:
        _add_block_scales(quantization, constants)

    variables = (tables.scalars(5, "B") != 0).tolist()
    columns = (tables.texts(3), shapes, signatures, dtypes, constants, variables, zero_points)
    return records(Tensor, *columns)


def _nonzero(tables: Tables, slot: int, column: Column) -> list[tuple[int, int]]:
    if not tables.has(slot):
        return []
    return [(i, int(column[i])) for i in np.flatnonzero(column).tolist()]


def _shapes(tables: Tables) -> tuple[list[Shape], list[Shape | None]]:
    shapes = _dimensions(tables, 0)
    if not tables.has(7) and all(shapes):
        return shapes, list(shapes)
    declared = _dimensions(tables, 7) if tables.has(7) else shapes
    ranked = tables.scalars(8, "B").tolist()
    signatures = [
        signature or (shape if shape or has_rank else None)
        for shape, signature, has_rank in zip(shapes, declared, ranked, strict=True)
    ]
    return shapes, signatures


def _dimensions(tables: Tables, slot: int) -> list[Shape]:
    sizes, ranks = tables.ints(slot)
    if not len(sizes):
        return [()] * len(ranks)
    limits.enforce("a tensor's rank", rank := int(ranks.max()), limits.RANK)
    if sizes.min() < OPEN:
        raise damaged(f"a tensor has a dimension of {sizes.min()}")
    shapes = split(sizes, ranks)
    if int(sizes.max()) ** rank > limits.COUNT:
        largest = max(abs(prod(filter(None, shape))) for shape in set(shapes))
        limits.enforce("a tensor's elements", largest, limits.COUNT)
    return shapes


def _zero_points(quantization: Tables) -> list[int | None]:
    for slot in (0, 1):
        quantization.spans(slot, 4)  # unused, but a cut may fall here
    if not quantization.has(2):
        return [None] * len(quantization.positions)
    scaled = quantization.spans(2, 4)[1].tolist()
    starts, counts = quantization.spans(3, 8)
    first = quantization.file.gather("q", starts * (counts > 0)) * (counts > 0)
    return [point if scale else None for point, scale in zip(first.tolist(), scaled, strict=True)]


def _add_values(
    file: Flatbuffer,
    constants: list[Constant | None],
    shapes: list[Shape],
    dtypes: list[str],
    zero_points: list[int | None],
) -> None:
    read: dict[tuple[Constant, str], Constant] = {}
    for i, constant in enumerate(constants):
        if constant and constant.size <= _MOST_BYTES.get(dtypes[i], 0) and zero_points[i] is None:
            code, count, start = _STRUCT_CODES[dtypes[i]], prod(shapes[i]), constant.place
            is_whole = byte_size(shapes[i], dtypes[i]) == constant.size
            if is_whole and isinstance(start, int):
                if (constant, code) not in read:
                    value = file.array(code, start, count)
                    read[constant, code] = Constant(start, constant.size, constant.inline, value)
                constants[i] = read[constant, code]


def _add_sparsity(tables: Tables, constants: list[Constant | None]) -> None:
    for i, position in _nonzero(tables, 6, tables.targets(6)):
        index_bytes = 0
        for dimension in Table(tables.file, position).tables(2):
            for tag_slot in (2, 4):
                width = _SPARSE_INDEX_WIDTHS.get(dimension.scalar(tag_slot, "B"))
                if width and (indices := dimension.table(tag_slot + 1)):
                    index_bytes += width * indices.span(0, width)[1]
        if constant := constants[i]:
            constants[i] = constant._replace(size=constant.size + index_bytes, value=None)


def _add_block_scales(quantization: Tables, constants: list[Constant | None]) -> None:
    tags = quantization.scalars(4, "B")
    for i, position in _nonzero(quantization, 5, quantization.targets(5)):
        if tags[i] in (_BLOCKWISE, _MULTI_AXIS) and (constant := constants[i]):
            details = Table(quantization.file, position)
            scales = (details.scalar(0, "i"), details.scalar(1, "i"))
            constants[i] = constant._replace(scales=tuple(t for t in scales if t >= 0))
