"""Options of custom operators: raw structs, FlexBuffers, and the NodeDef of a Flex operator.

A custom operator may store anything, so bytes that do not parse are no options, not an error.
"""

import struct
from collections.abc import Iterator

from tflops.errors import TflopsError
from tflops.graph import Options, OptionValue
from tflops.reading.flatbuffer import Flatbuffer, out_of_bounds
from tflops.reading.options import ACTIVATIONS, NO_OPTIONS, interned

Items = Iterator[tuple[str, OptionValue]]

_STRIDED = ("padding", "stride_w", "stride_h")
_POOL = (*_STRIDED, "filter_width", "filter_height", "fused_activation_function")
_RAW_INTS = {
    "Convolution2DTransposeBias": _STRIDED,
    "MaxPoolingWithArgmax2D": _POOL,
    "MaxUnpooling2D": _POOL,
}
_RAW_ENUMS = {"padding": {1: "SAME", 2: "VALID"}, "fused_activation_function": ACTIVATIONS}

_INT, _UINT, _MAP, _VECTOR, _BOOL = 1, 2, 9, 10, 26
_UNSIGNED = {1: "B", 2: "H", 4: "I", 8: "Q"}
_MAX_KEYS, _MAX_KEY_BYTES, _MAX_NODE_DEF_BYTES = 64, 64, 4096


def read_custom_options(op_type: str, data: memoryview) -> Options:
    try:
        if op_type in _RAW_INTS:
            return interned(tuple(_raw(_RAW_INTS[op_type], data)))
        parse = _node_def if op_type.startswith("Flex") else _flex_map
        return interned(tuple(parse(Flatbuffer(data))))
    except TflopsError:
        return NO_OPTIONS


def _raw(names: tuple[str, ...], data: memoryview) -> Items:
    values = struct.unpack_from(f"<{min(len(names), len(data) // 4)}i", data)
    for name, value in zip(names, values, strict=False):
        yield name, _RAW_ENUMS.get(name, {}).get(value, value)


def _unsigned(file: Flatbuffer, at: int, width: int) -> int:
    if width not in _UNSIGNED:
        raise out_of_bounds()
    file.require(at, width)
    return int(file.scalar(_UNSIGNED[width], at))


def _follow(file: Flatbuffer, at: int, width: int) -> int:
    return at - _unsigned(file, at, width)


def _flex_root(file: Flatbuffer, expected: int) -> tuple[int, int, int]:
    """The root's first item, its item width and its length (0 if it is of another type)."""
    packed, root_width = _unsigned(file, file.size - 2, 1), _unsigned(file, file.size - 1, 1)
    if packed >> 2 != expected:
        return 0, 1, 0
    start, width = _follow(file, file.size - 2 - root_width, root_width), 1 << (packed & 3)
    return start, width, _unsigned(file, start - width, width)


def _flex_map(file: Flatbuffer) -> Items:
    """The integers and flags at the top level of a FlexBuffers map."""
    start, width, length = _flex_root(file, _MAP)
    keys = _follow(file, start - 3 * width, width)
    key_width = _unsigned(file, start - 2 * width, width)
    for i in range(min(length, _MAX_KEYS)):
        kind = _unsigned(file, start + length * width + i, 1) >> 2
        if kind in (_INT, _UINT, _BOOL):
            at = _follow(file, keys + i * key_width, key_width)
            file.require(at, 1)
            key = file.data[at : at + _MAX_KEY_BYTES].tobytes().partition(b"\0")[0]
            code = _UNSIGNED[width].lower() if kind == _INT else _UNSIGNED[width]
            yield key.decode(errors="replace"), file.scalar(code, start + i * width)


def _node_def(file: Flatbuffer) -> Items:
    """The attributes in a FlexBuffers vector of an operator's name and its NodeDef."""
    start, width, length = _flex_root(file, _VECTOR)
    if length != 2:
        return
    size_width = 1 << (_unsigned(file, start + 2 * width + 1, 1) & 3)
    at = _follow(file, start + width, width)
    size = min(_unsigned(file, at - size_width, size_width), _MAX_NODE_DEF_BYTES)
    for number, entry in _fields(file.data[at : at + size].tobytes()):
        if number == 5 and isinstance(entry, bytes):  # NodeDef.attr, a map entry
            pair = dict(_fields(entry))
            key, value = pair.get(1), pair.get(2)
            if isinstance(key, bytes) and isinstance(value, bytes):
                yield from ((key.decode(errors="replace"), found) for found in _attribute(value))


def _attribute(message: bytes) -> Iterator[OptionValue]:
    """An AttrValue that is a number, a flag, a string or a list of numbers."""
    for number, value in _fields(message):
        if isinstance(value, int):
            yield value
        elif number == 2:
            yield value.decode(errors="replace")
        elif number == 1 and isinstance(packed := dict(_fields(value)).get(3), bytes):
            numbers, at = [], 0
            while at < len(packed):
                item, at = _varint(packed, at)
                numbers.append(item)
            yield tuple(numbers)


def _fields(message: bytes) -> Iterator[tuple[int, int | bytes]]:
    """The varint and length-delimited fields of a protocol buffer."""
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        if key & 7 in (1, 5):
            at += 8 if key & 7 == 1 else 4
            continue
        value, at = _varint(message, at)
        if key & 7 == 0:
            yield key >> 3, value
        elif value >= 0:
            yield key >> 3, message[at : at + value]
            at += value


def _varint(message: bytes, at: int) -> tuple[int, int]:
    value = 0
    for i, byte in enumerate(message[at : at + 10]):
        value |= (byte & 127) << 7 * i
        if byte < 128:
            return value - 2**64 * (value >= 2**63), at + i + 1
    raise out_of_bounds()
