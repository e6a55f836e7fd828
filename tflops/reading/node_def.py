"""The attributes in a TensorFlow NodeDef, which is a protocol buffer."""

from collections.abc import Iterator

from tflops.base.graph import OptionValue
from tflops.reading.data import out_of_bounds

_NODE_DEF_ATTR = 5
_MAP_KEY, _MAP_VALUE = 1, 2
_ATTR_LIST, _ATTR_STRING = 1, 2
_LIST_INTEGERS = 3
_VARINT = 0
_FIXED_WIDTHS = {1: 8, 5: 4}  # by wire type


def attributes_of(message: bytes) -> Iterator[tuple[str, OptionValue]]:
    for number, entry in _fields(message):
        if number == _NODE_DEF_ATTR and isinstance(entry, bytes):
            pair = dict(_fields(entry))
            key, value = pair.get(_MAP_KEY), pair.get(_MAP_VALUE)
            if isinstance(key, bytes) and isinstance(value, bytes):
                yield from ((key.decode(errors="replace"), found) for found in _attribute(value))


def _attribute(message: bytes) -> Iterator[OptionValue]:
    """An AttrValue that is a number, a flag, a string or a list of numbers."""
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
    """The varint and length-delimited fields, with their numbers."""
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
    """A signed 64-bit number, and where it ends."""
    value = 0
    for i, byte in enumerate(message[at : at + 10]):
        value |= (byte & 127) << 7 * i
        if byte < 128:
            return (value - 2**64 if value >= 2**63 else value), at + i + 1
    raise out_of_bounds()
