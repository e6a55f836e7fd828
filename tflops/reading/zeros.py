"""Count the elements of each constant that are not zero."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import prod

import numpy as np

from tflops.base.errors import damaged
from tflops.base.graph import BITS, Tensor, byte_size, is_known
from tflops.reading.data import Bytes, Span
from tflops.reading.flatbuffer import Flatbuffer
from tflops.reading.tables import QuantizationFields, TensorFields
from tflops.reading.values import elements_in

_CHUNK = 2**18
_MOST_PASSES = 8  # over the file, if tensors of several types or zero points share their bytes


def with_nonzero(
    file: Flatbuffer, lists: Sequence[Span], tensors: Sequence[Tensor]
) -> Iterator[Tensor]:
    """Yield the tensors with their nonzero counts. `lists` are the vectors that hold them."""
    counts: dict[object, int | None] = {}
    allowance = _MOST_PASSES * file.size
    all_zero_points = file.each_in(partial(_zero_points, file), lists)
    for tensor, zero_points in zip(tensors, all_zero_points, strict=True):
        if stored := tensor.constant:
            axis = tensor.quantization.axis if tensor.quantization else 0
            layout = (tensor.shape, axis) if len(zero_points) > 1 else prod(tensor.shape)
            if (key := (stored, tensor.dtype, zero_points, layout)) not in counts:
                if (allowance := allowance - stored.size * isinstance(stored.location, int)) < 0:
                    raise damaged("its tensors describe far more weights than the file holds")
                counts[key] = _nonzero(file.data, tensor, zero_points, axis)
            tensor = tensor._replace(constant=stored._replace(nonzero=counts[key]))
        yield tensor


def _zero_points(file: Flatbuffer, tensor: int) -> tuple[int, ...]:
    """Return a tensor's one zero point, or all of them if they differ between channels."""
    if not (table := file.table(tensor, file.fields(TensorFields, tensor).quantization)):
        return (0,)
    found = file.numbers(table, file.fields(QuantizationFields, table).zero_point, "q")
    return found if len(set(found)) > 1 else found[:1] or (0,)


def _nonzero(data: Bytes, tensor: Tensor, zero_points: tuple[int, ...], axis: int) -> int | None:
    """Return the number of nonzero elements, or None if the data is elsewhere or is encoded."""
    stored = tensor.constant
    bits = BITS.get(tensor.dtype)
    shape = tensor.shape
    if not (stored and isinstance(stored.location, int) and bits and is_known(shape)):
        return None
    if "complex" in tensor.dtype or len(stored.scales) > 1:  # its zero points are a tensor
        return None
    size = stored.size - stored.index_bytes
    is_float = "float" in tensor.dtype
    zeros = np.array((0,) if is_float else zero_points)
    if stored.is_sparse and (zeros.any() or bits < 8 or 8 * size % bits):
        return None
    if not stored.is_sparse and size != byte_size(shape, tensor.dtype):
        return None
    if len(zeros) > 1 and shape[axis:][:1] != (len(zeros),):
        return None
    count = 0
    done = 0
    elements = 8 * size // bits if stored.is_sparse else prod(shape)
    for at in range(0, size, _CHUNK):
        chunk = data.read(stored.location + at, min(_CHUNK, size - at))
        values = elements_in(chunk, tensor.dtype, bits)[: elements - done]
        if len(zeros) > 1:
            channels = np.arange(done, done + len(values)) // prod(shape[axis + 1 :]) % len(zeros)
        count += int(np.count_nonzero(values != zeros[channels if len(zeros) > 1 else 0]))
        done += len(values)
    return count
