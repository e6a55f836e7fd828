"""The tensor tables and their buffers. Only constants that can feed a shape are read."""

from enum import IntEnum, auto
from functools import lru_cache, partial
from math import prod

from tflops.base import bounds
from tflops.base.errors import TflopsError, damaged
from tflops.base.graph import BITS, FOLDABLE, OPEN, Constant, Quantization, Shape, Tensor, byte_size
from tflops.reading.flatbuffer import Flatbuffer, layout_of
from tflops.reading.tables import (
    BlockwiseFields,
    BufferFields,
    DimensionFields,
    ExternalBufferFields,
    IndexVectorFields,
    ModelFields,
    QuantizationFields,
    SparsityFields,
    TensorFields,
)

_DTYPES = [*BITS, *(f"type_{code}" for code in range(len(BITS), 256))]
_OF_BIASES = ("int32", "int64")  # a stripped one has no data, and only its scales tell
_WITH_SCALES = (2, 3)  # in tensors: the tags of blockwise and of multi-axis quantization
_SPARSE_INDEX_WIDTHS = {1: 4, 2: 2, 3: 1}  # by the tag of the index vector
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


class TensorDetail(IntEnum):
    """How much is read of a model's tensors. Each level adds to the one before."""

    SHAPES = auto()  # and the small constants that can feed a shape
    CONSTANTS = auto()  # with what tells a parameter, and its size
    SCALES = auto()  # of all tensors
    WEIGHTS = auto()  # to count those that are not zero


class TensorReader:
    def __init__(
        self,
        file: Flatbuffer,
        buffers: list[Constant | None],
        external: dict[int, Constant],
        detail: TensorDetail,
    ) -> None:
        self._reads_scales = detail >= TensorDetail.SCALES
        self._reads_constants = detail >= TensorDetail.CONSTANTS
        self._file = file
        self._buffers = buffers
        self._external = external
        self._with_values: dict[tuple[Constant, str], Constant] = {}
        self.states_ranks = False  # any tensor so far says that its rank is known

    def read(self, table: int) -> Tensor:
        file = self._file
        fields = file.fields(TensorFields, table)
        declared = shape = _shape(file.vector(table, fields.shape, 4))
        if fields.shape_signature:
            declared = _shape(file.vector(table, fields.shape_signature, 4)) or shape
        if has_rank := fields.has_rank and file.byte(table, fields.has_rank):
            self.states_ranks = True
        dtype = _DTYPES[file.byte(table, fields.type)]

        if (buffer := file.word(table, fields.buffer)) >= len(self._buffers):
            raise damaged(f"a tensor uses buffer {buffer}, of {len(self._buffers)}")
        constant = self._buffers[buffer]
        quantization = None
        if fields.external_buffer and (key := file.word(table, fields.external_buffer)):
            if key not in self._external:
                raise damaged(f"a tensor uses external buffer {key}, which is not listed")
            constant = self._external[key]
        is_small = constant and constant.size <= _MOST_FOLDED_BYTES.get(dtype, 0)
        needs_scale = (
            self._reads_scales or is_small or (self._reads_constants and dtype in _OF_BIASES)
        )
        if fields.quantization and (needs_scale or (constant and self._reads_constants)):
            stored = file.fields(QuantizationFields, at := file.table(table, fields.quantization))
            quantization = _quantization(file, at, stored) if needs_scale else None
            if constant and stored.details and file.byte(at, stored.details_type) in _WITH_SCALES:
                constant = constant._replace(scales=_scales(file, file.table(at, stored.details)))
        if constant and fields.sparsity:
            constant = _sparse(file, file.table(table, fields.sparsity), constant)
        elif constant and is_small and not quantization:
            constant = self._with_value(constant, shape, dtype)
        return Tensor(
            file.text(table, fields.name),
            shape,
            declared if declared or has_rank else None,
            dtype,
            constant,
            bool(fields.is_variable and file.byte(table, fields.is_variable)),
            quantization,
        )

    def _with_value(self, constant: Constant, shape: Shape, dtype: str) -> Constant:
        """Return the constant with its values read.

        Tensors that share a buffer share its values, so a small file stays small in memory.
        """
        start, size = constant.location, constant.size
        if not (isinstance(start, int) and byte_size(shape, dtype) == size):
            return constant
        if not (found := self._with_values.get((constant, dtype))):
            layout = layout_of(_STRUCT_CODES[dtype], prod(shape))
            value = layout.unpack(self._file.read(start, start + size))
            found = Constant(start, size, constant.inline, value, constant.scales)
            self._with_values[constant, dtype] = found
        return found


@lru_cache(maxsize=4096)
def _shape(vector: bytes) -> Shape:
    bounds.enforce("a tensor's rank", len(vector) // 4, bounds.RANK)
    shape = layout_of("i", len(vector) // 4).unpack(vector)
    if shape and min(shape) < OPEN:
        raise damaged(f"a tensor has a dimension of {min(shape)}")
    bounds.enforce("a tensor's elements", abs(prod(filter(None, shape))), bounds.COUNT)
    return shape


def _quantization(file: Flatbuffer, table: int, fields: QuantizationFields) -> Quantization | None:
    if fields.min or fields.max:  # they are unused, but a cut may fall there
        file.span(table, fields.min, 4)
        file.span(table, fields.max, 4)
    if not fields.scale:
        return None
    start, end = file.span(table, fields.scale, 4)
    first, last = file.span(table, fields.zero_point, 8)
    if end == start:
        return None
    scale = file.float_at(start)
    zero_point = file.long_at(first) if last > first else 0
    axis = fields.quantized_dimension and file.word(table, fields.quantized_dimension)
    return Quantization((end - start) // 4, (last - first) // 8, scale, zero_point, axis)


def _scales(file: Flatbuffer, table: int) -> tuple[int, ...]:
    fields = file.fields(BlockwiseFields, table)
    tensors = (file.scalar(table, field, "i") for field in (fields.scales, fields.zero_points))
    return tuple(tensor for tensor in tensors if tensor >= 0)


def _sparse(file: Flatbuffer, table: int, constant: Constant) -> Constant:
    dimensions = file.fields(SparsityFields, table).dim_metadata
    index_bytes = sum(file.each(partial(_index_bytes, file), table, dimensions))
    return constant._replace(
        size=constant.size + index_bytes, is_sparse=True, index_bytes=index_bytes
    )


def _index_bytes(file: Flatbuffer, dimension: int) -> int:
    fields = file.fields(DimensionFields, dimension)
    size = 0
    for tag, vector in (
        (fields.array_segments_type, fields.array_segments),
        (fields.array_indices_type, fields.array_indices),
    ):
        width = _SPARSE_INDEX_WIDTHS.get(file.byte(dimension, tag))
        if width and (indices := file.table(dimension, vector)):
            start, end = file.span(indices, file.fields(IndexVectorFields, indices).values, width)
            size += end - start
    return size


def read_buffers(file: Flatbuffer, root: int, model: ModelFields) -> list[Constant | None]:
    """Return the location and size of each buffer, or None for an empty one."""
    return file.each(partial(_buffer, file), root, model.buffers) or [None]


def _buffer(file: Flatbuffer, table: int) -> Constant | None:
    fields = file.fields(BufferFields, table)
    if fields.data:
        start, end = file.span(table, fields.data)
        if end > start:
            return Constant(start, end - start, True)
    if fields.offset:
        start, size = file.scalar(table, fields.offset, "Q"), file.scalar(table, fields.size, "Q")
        if start > 1 and size:
            require_weights(start + size, file.size)
            return Constant(start, size, inline=False)
    return None


def read_external_buffers(
    file: Flatbuffer, root: int, model: ModelFields, weights_size: int | None
) -> dict[int, Constant]:
    """Return the weights in another file, by id. `weights_size` is that file's size, if known."""

    def read(table: int) -> tuple[int, Constant]:
        fields = file.fields(ExternalBufferFields, table)
        start, size = file.scalar(table, fields.offset, "Q"), file.scalar(table, fields.length, "Q")
        if weights_size is not None:
            require_weights(start + size, weights_size)
        location = file.word(table, fields.group), start
        return file.word(table, fields.id), Constant(location, size, inline=False)

    return dict(file.each(read, root, model.external_buffers))


def require_weights(end: int, size: int) -> None:
    if end > size:
        raise TflopsError(f"truncated: its weights end at byte {end:,}, but it has {size:,}")
