"""Bounds-checked FlatBuffers access.

A table is its position in the file. A field is its distance from there, or 0 if the table lacks it;
it then reads as 0, or as empty.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import add
from struct import Struct
from typing import Any, Self, TypeVar

from tflops.base.errors import TflopsError, damaged
from tflops.reading.data import Bytes, Result, Span, out_of_bounds

_MOST_FIELDS = 24  # more than any table of the schema has
_LONGEST_VTABLE = 4 + 2 * _MOST_FIELDS
_FLOAT = Struct("<f")
_TABLE_COST = 20  # a table takes as much of our memory as this many bytes of vectors


@lru_cache(maxsize=256)
def layout_of(code: str, count: int = 1) -> Struct:
    """Return a little-endian `Struct` for `count` numbers with this `struct` type code."""
    return Struct(f"<{count}{code}")


def _misaligned() -> TflopsError:
    return damaged("an offset is not aligned as FlatBuffers requires")


def _expands_too_far() -> TflopsError:
    return damaged("its tables describe far more data than the file holds")


class Fields:
    """Where a table keeps its fields. A subclass names them, in the order of the schema."""

    def __init__(self, vtable: bytes) -> None:
        stored = layout_of("H", len(vtable) // 2).unpack_from(vtable)
        self.by_slot: tuple[int, ...] = stored + (0,) * (_MOST_FIELDS - len(stored))
        for name, field in zip(type(self).__annotations__, self.by_slot, strict=False):
            setattr(self, name, field)


SomeFields = TypeVar("SomeFields", bound=Fields)


@lru_cache(maxsize=4096)
def _fields(kind: Callable[[bytes], Fields], vtable: bytes) -> Fields:
    return kind(vtable)


class Flatbuffer:
    """Read inside a `with` block, which turns a read past the end into a `TflopsError`."""

    def __init__(self, data: Bytes) -> None:
        self.data = data
        self.size = data.size
        self._bytes = data.sliceable()
        self._octets, self._shorts = data.as_numbers("B"), data.as_numbers("H")
        self._words, self._signed_words = data.as_numbers("I"), data.as_numbers("i")
        self._vtables: dict[int, Any] = {}  # by position
        # Many tables can point at one long vector, so there is a cap on what a file expands to.
        self._allowance = 4 * self.size + 2**16

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, raised: BaseException | None, __: object) -> None:
        if isinstance(raised, IndexError):
            raise out_of_bounds() from None

    def root(self) -> int:
        return self._words[0]

    def fields(self, kind: type[SomeFields], table: int) -> SomeFields:
        if table % 4:
            raise _misaligned()
        vtable = table - self._signed_words[table // 4]
        found = self._vtables.get(vtable)
        if type(found) is not kind:  # tables of two kinds can share a vtable
            found = self._vtables[vtable] = self._read_vtable(kind, vtable)
        return found

    def _read_vtable(self, kind: Callable[[bytes], Fields], vtable: int) -> Any:
        if vtable % 2:
            raise _misaligned()
        if vtable < 0 or vtable + (size := self._shorts[vtable // 2]) > self.size:
            raise out_of_bounds()
        return _fields(kind, self._bytes[vtable + 4 : vtable + min(size, _LONGEST_VTABLE)])

    def byte(self, table: int, field: int) -> int:
        return field and self._octets[table + field]

    def word(self, table: int, field: int) -> int:
        return field and self._words[(table + field) // 4]

    def long_at(self, position: int) -> int:
        """Return the int64 at a position, which may be aligned to only four bytes."""
        return self._words[position // 4] + self._signed_words[position // 4 + 1] * 2**32

    def float_at(self, position: int) -> float:
        found: float = _FLOAT.unpack(self._bytes[position : position + 4])[0]
        return found

    def scalar(self, table: int, field: int, code: str, default: Any = 0) -> Any:
        return self.data.unpack(layout_of(code), table + field)[0] if field else default

    def table(self, table: int, field: int) -> int:
        at = table + field
        return field and at + self._words[at // 4]

    def span(self, table: int, field: int, width: int = 1) -> Span:
        """Return where a vector's items start and end, without reading them."""
        if not field:
            return 0, 0
        at = table + field
        length_at = at + self._words[at // 4]
        if (at | length_at) % 4:
            raise _misaligned()
        end = length_at + 4 + width * self._words[length_at // 4]
        if end > self.size:
            raise out_of_bounds()
        return length_at + 4, end

    def read(self, start: int, end: int) -> bytes:
        if end > self.size:
            raise out_of_bounds()
        self._allowance -= end - start
        if self._allowance < 0:
            raise _expands_too_far()
        return self._bytes[start:end]

    def vector(self, table: int, field: int, width: int = 1) -> bytes:
        """Return a vector's bytes. This repeats `span` and `read` inline, as it is the hot path."""
        if not field:
            return b""
        at = table + field
        length_at = at + self._words[at // 4]
        if (at | length_at) % 4:
            raise _misaligned()
        size = width * self._words[length_at // 4]
        start = length_at + 4
        self._allowance = self._allowance - size
        if start + size > self.size:
            raise out_of_bounds()
        if self._allowance < 0:
            raise _expands_too_far()
        return self._bytes[start : start + size]

    def ints(self, table: int, field: int) -> tuple[int, ...]:
        vector = self.vector(table, field, 4)
        return layout_of("i", len(vector) // 4).unpack(vector)

    def numbers(self, table: int, field: int, code: str) -> tuple[int, ...]:
        vector = self.vector(table, field, width := layout_of(code).size)
        return layout_of(code, len(vector) // width).unpack(vector)

    def text(self, table: int, field: int) -> str:
        return self.vector(table, field).decode("utf-8", "backslashreplace")

    def tables(self, vector: Span) -> list[int]:
        """Return the tables that a vector of offsets points to."""
        start, end = vector
        count = (end - start) // 4
        self._allowance -= _TABLE_COST * count
        offsets = layout_of("I", count).unpack(self.read(start, end))
        return list(map(add, range(start, end, 4), offsets))

    def each(self, read: Callable[[int], Result], table: int, field: int) -> list[Result]:
        """Read every table in a vector of them."""
        return self.data.each(read, self.tables(self.span(table, field, 4))) if field else []

    def each_in(self, read: Callable[[int], Result], vectors: Sequence[Span]) -> list[Result]:
        """Read every table in several vectors at once, so that a remote file needs few rounds."""
        listed = self.data.each(self.tables, vectors)
        return self.data.each(read, [table for tables in listed for table in tables])
