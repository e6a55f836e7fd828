"""Read the options of custom operators: raw structs, FlexBuffers, or a Flex operator's NodeDef.

A NodeDef is a protocol buffer. A custom operator may store anything, so bytes that do not parse
count as no options, and are not an error.
"""

import struct
from collections.abc import Iterator
from typing import Any

from tflops.base.errors import TflopsError
from tflops.base.graph import NO_OPTIONS, Options, OptionValue
from tflops.reading.data import out_of_bounds
from tflops.reading.options import ACTIVATIONS, interned

Items = Iterator[tuple[str, OptionValue]]

LARGEST = 2**20  # larger options hold a compiled program or a vocabulary, and are left unread
_MOST_ITEMS = 64  # of a map, a vector or a text
_MOST_NODE_DEF_BYTES = 4096

_STRIDED = ("padding", "stride_w", "stride_h")
_POOL = (*_STRIDED, "filter_width", "filter_height", "fused_activation_function")
_RAW_INTS = {
    "Convolution2DTransposeBias": _STRIDED,
    "MaxPoolingWithArgmax2D": _POOL,
    "MaxUnpooling2D": _POOL,
}
_RAW_ENUMS = {"padding": {1: "SAME", 2: "VALID"}, "fused_activation_function": ACTIVATIONS}
# The FlexBuffers reader checks little, so damage shows as any of these.
_DAMAGE_ERRORS = (
    TflopsError,
    AssertionError,
    ValueError,
    LookupError,
    TypeError,
    ArithmeticError,
    struct.error,
)
_NODE_DEF_ATTR = 5
_MAP_KEY, _MAP_VALUE = 1, 2
_ATTR_LIST, _ATTR_STRING = 1, 2
_LIST_INTEGERS = 3
_VARINT = 0
_FIXED_WIDTHS = {1: 8, 5: 4}  # by wire type


def read_custom_options(op_type: str, data: bytes) -> Options:
    if op_type in _RAW_INTS:
        return interned(tuple(_raw_struct(_RAW_INTS[op_type], data)))

    from flatbuffers import flexbuffers

    parse = _node_def if op_type.startswith("Flex") else _flexbuffer_map
    try:
        return interned(tuple(parse(flexbuffers.GetRoot(data))))
    except _DAMAGE_ERRORS:
        return NO_OPTIONS


def _raw_struct(names: tuple[str, ...], data: bytes) -> Items:
    values = struct.unpack_from(f"<{min(len(names), len(data) // 4)}i", data)
    for name, value in zip(names, values, strict=False):
        yield name, _RAW_ENUMS.get(name, {}).get(value, value)


def _flexbuffer_map(root: Any) -> Items:
    """Yield the numbers, flags, short texts and short integer vectors in a map."""
    entries = root.AsMap
    keys, values = entries.Keys, entries.Values
    for i in range(min(len(values), _MOST_ITEMS)):
        if (value := _value(values[i])) is not None:
            yield keys[i].AsKey[:_MOST_ITEMS], value


def _value(entry: Any) -> OptionValue | None:
    if entry.IsInt or entry.IsBool:
        return int(entry.AsInt)
    if entry.IsFloat:
        return float(entry.AsFloat)
    if entry.IsString:
        text = entry.AsStringBytes
        return text.decode(errors="replace") if len(text) <= _MOST_ITEMS else None
    if entry.IsTypedVector and len(vector := entry.AsTypedVector) <= _MOST_ITEMS:
        items = [vector[i] for i in range(len(vector))]
        return tuple(item.AsInt for item in items) if all(item.IsInt for item in items) else None
    return None


def _node_def(root: Any) -> Items:
    """Yield a Flex operator's attributes, from a vector of its name and its NodeDef."""
    if len(vector := root.AsVector) == 2:
        entry = vector[1]
        message = entry.AsBlob if entry.IsBlob else entry.AsStringBytes
        yield from attributes_of(bytes(message[:_MOST_NODE_DEF_BYTES]))


def attributes_of(message: bytes) -> Iterator[tuple[str, OptionValue]]:
    for number, entry in _fields(message):
        if number == _NODE_DEF_ATTR and isinstance(entry, bytes):
            pair = dict(_fields(entry))
            key, value = pair.get(_MAP_KEY), pair.get(_MAP_VALUE)
            if isinstance(key, bytes) and isinstance(value, bytes):
                yield from ((key.decode(errors="replace"), found) for found in _attribute(value))


def _attribute(message: bytes) -> Iterator[OptionValue]:
    """Yield the value of an AttrValue that is a number, a flag, a string or a list of numbers."""
    for number, value in _fields(message):
        if isinstance(value, int):
            yield value
        elif number == _ATTR_STRING:
            yield value.decode(errors="replace")
        elif number == _ATTR_LIST:
            packed = dict(_fields(value)).get(_LIST_INTEGERS)
            if isinstance(packed, bytes):
                yield tuple(_varints(packed))


def _fields(message: bytes) -> Iterator[tuple[int, int | bytes]]:
    """Yield the number and value of each varint or length-delimited field of a message."""
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        number, wire_type = divmod(key, 8)
        if wire_type in _FIXED_WIDTHS:
            at += _FIXED_WIDTHS[wire_type]
            continue
        value, at = _varint(message, at)
        if wire_type == _VARINT:
            yield number, value
        elif value >= 0:
            yield number, message[at : at + value]
            at += value


def _varints(packed: bytes) -> Iterator[int]:
    at = 0
    while at < len(packed):
        value, at = _varint(packed, at)
        yield value


def _varint(message: bytes, at: int) -> tuple[int, int]:
    """Return the signed 64-bit number at this position, and the position after it."""
    value = 0
    for i, byte in enumerate(message[at : at + 10]):
        value |= (byte & 127) << 7 * i
        if byte < 128:
            return (value - 2**64 if value >= 2**63 else value), at + i + 1
    raise out_of_bounds()
