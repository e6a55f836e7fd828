"""Read the elements of a constant, to tell whether it has only two values, or repeats itself."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from tflops.base.graph import BITS, Tensor, byte_size
from tflops.reading.data import CHUNK, Bytes

_FIRST_CHUNK = 2**12  # learned weights nearly always show a third value within this many bytes


def is_two_valued(data: Bytes, tensor: Tensor) -> bool | None:
    """Whether a constant holds at most two different values, or None if they cannot be read.

    It stops at the third value, so only a constant with fewer is read to its end.
    """
    stored = tensor.constant
    bits = BITS.get(tensor.dtype)
    if not (stored and isinstance(stored.location, int) and bits) or "complex" in tensor.dtype:
        return None
    size = stored.size - stored.index_bytes
    if 8 * size % bits or not (stored.is_sparse or size == byte_size(tensor.shape, tensor.dtype)):
        return None
    left = min(prod(tensor.shape), 8 * size // bits)
    seen = [0] if left < prod(tensor.shape) else []  # a sparse tensor leaves out its zeros
    for chunk in _growing_chunks(data, stored.location, size):
        values = elements_in(chunk, tensor.dtype, bits)[:left]
        left -= len(values)
        is_new = np.ones(len(values), bool)
        for value in seen:
            is_new &= values != value
        while is_new.any():
            seen.append(values[is_new.argmax()])
            if len(seen) > 2:
                return False
            is_new &= values != seen[-1]
    return True


def _growing_chunks(data: Bytes, start: int, size: int, most: int = CHUNK) -> Iterator[bytes]:
    done = 0
    length = _FIRST_CHUNK
    while done < size:
        yield data.read(start + done, min(length, size - done))
        done = done + length
        length = min(32 * length, most)


def elements_in(chunk: bytes, dtype: str, bits: int) -> Any:
    """Return an array of the elements: integers as they are, and floats as their bits.

    A negative zero becomes 0.
    """
    if "float" in dtype:
        patterns = np.frombuffer(chunk, f"<u{bits // 8}")
        return patterns * (patterns << 1 != 0)
    kind = "i" if dtype.startswith("int") else "u"
    values = np.frombuffer(chunk, f"<{kind}{max(1, bits // 8)}")
    if bits >= 8:
        return values
    # The first element is in a byte's lowest bits. The shift to the right extends the sign.
    shifts = np.arange(8 - bits, -1, -bits, dtype=values.dtype)
    return ((values[:, None] << shifts) >> (8 - bits)).ravel()


def repeats_along(data: Bytes, tensor: Tensor, axis: int) -> bool:
    """Whether all slices of a constant along an axis are equal. It stops at the first that is not.

    They are equal if each byte outside a first slice equals the byte one slice before it.
    """
    stored = tensor.constant
    if not (stored and isinstance(stored.location, int)) or stored.is_sparse:
        return False
    slice_bytes = stored.size // prod(tensor.shape[: axis + 1])
    done = slice_bytes
    for chunk in _growing_chunks(data, stored.location + done, stored.size - done, most=2**18):
        earlier = data.read(stored.location + done - slice_bytes, len(chunk))
        differing = np.flatnonzero(np.frombuffer(chunk, "u1") != np.frombuffer(earlier, "u1"))
        if ((differing + done) // slice_bytes % tensor.shape[axis]).any():
            return False
        done += len(chunk)
    return True
