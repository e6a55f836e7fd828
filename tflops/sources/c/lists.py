"""Long lists of numbers. They have millions of items, but only a few hundred distinct ones."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tflops.sources.c.literals import word_bytes

_KEY_BYTES = 8
_COMMA = ord(",")  # the characters of a number, with its sign, all come after it in ASCII
_TABLE_SIZES = (131071, 131063, 131059, 131041)  # primes


def listed_bytes(items: str, width: int) -> bytes:
    """The bytes of a list of numbers. Each distinct item is parsed only once."""
    keys = _keys_of(items.encode()) if width == 1 and len(items) > _TABLE_SIZES[0] else None
    found = None if keys is None else _looked_up(keys)
    return found or b"".join([word_bytes(item, width) for item in items.split(",")])


def _looked_up(keys: NDArray[np.uint64]) -> bytes | None:
    for size in _TABLE_SIZES:
        slots, table = (keys % size).astype(np.intp), np.zeros(size, "<u8")
        table[slots] = keys
        if np.array_equal(table[slots], keys):  # no two items share a slot
            values, used = np.zeros(size, np.uint8), np.flatnonzero(table)
            values[used] = [word_bytes(item.decode(), 1)[0] for item in table[used].view("S8")]
            return values[slots].tobytes()
    return None


def _keys_of(text: bytes) -> NDArray[np.uint64] | None:
    """Each item's characters as one number, if every item is a single word that fits in one."""
    in_a_word = np.frombuffer(text + b",", np.uint8) > _COMMA
    words = np.count_nonzero(in_a_word[:-1] > in_a_word[1:])
    packed = np.frombuffer(bytes(_KEY_BYTES) + text.translate(None, b" \t\n") + b",", np.uint8)
    characters = packed[_KEY_BYTES:]
    ends = np.flatnonzero(characters == _COMMA)
    lengths = np.diff(ends, prepend=-1) - 1
    if (
        words != len(ends)
        or characters.min() < _COMMA
        or not 0 < lengths.min() <= lengths.max() <= _KEY_BYTES
    ):
        return None
    before_each_comma = sliding_window_view(packed, _KEY_BYTES).view("<u8")[:, 0]
    keys: NDArray[np.uint64] = before_each_comma[ends] >> (8 * (_KEY_BYTES - lengths)).view("u8")
    return keys
