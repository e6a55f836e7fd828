"""Bounds-checked FlatBuffers access: `Table` for one table, `Tables` for a column of many."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import compress
from operator import add
from struct import Struct
from typing import Any

from tflops.errors import damaged
from tflops.reading.data import WORD, Bytes, Span, out_of_bounds

Vtable = tuple[int, ...]  # each field's distance from the start of its table, or 0 if it is absent

_MOST_SLOTS = 24  # more than any table of the schema has
_TABLE_COST = 16  # a table takes as much of our memory as this many numbers
_BAD_BYTES = "backslashreplace"
_NO_FIELDS = (0,) * _MOST_SLOTS


@lru_cache(maxsize=256)
def layout_of(code: str, count: int = 1) -> Struct:
    """Type codes are those of `struct`."""
    return Struct(f"<{count}{code}")


_BACKWARD_OFFSET, _VTABLE_SIZE = layout_of("i"), layout_of("H")


class Flatbuffer:
    def __init__(self, data: Bytes) -> None:
        self.data = data
        self.size = data.size
        self._allowance = 4 * self.size + 2**16
        self._vtables: dict[int, Vtable] = {}  # by position

    def spend(self, items: int) -> None:
        """Many tables can point at one long vector, so cap what a file can expand to."""
        self._allowance -= items
        if self._allowance < 0:
            raise damaged("its tables describe far more data than the file holds")

    def require(self, start: int, length: int) -> None:
        if start < 0 or start + length > self.size:
            raise out_of_bounds()

    def scalar(self, code: str, at: int) -> Any:
        return self.data.unpack_each(layout_of(code), (at,))[0][0]

    def array(self, code: str, at: int, count: int) -> tuple[Any, ...]:
        self.require(at, count * layout_of(code).size)
        self.spend(count)
        return self.data.unpack_each(layout_of(code, count), (at,))[0] if count else ()

    def read_each(self, spans: Sequence[Span]) -> list[bytes]:
        self.spend(sum([end - start for start, end in spans]))
        return self.data.read_each(spans)

    def vtables(self, positions: Sequence[int]) -> tuple[list[Vtable], Vtable]:
        """Each table's vtable, and one that has every field that any of them has."""
        distances = self.data.unpack_each(_BACKWARD_OFFSET, positions)
        starts = [at - back for at, (back,) in zip(positions, distances, strict=True)]
        known, distinct = self._vtables, set(starts)
        if new := [at for at in distinct if at not in known]:
            self._read_vtables(new)
        if len(distinct) == 1:
            return [known[starts[0]]] * len(starts), known[starts[0]]
        return [known[at] for at in starts], _united(frozenset([known[at] for at in distinct]))

    def _read_vtables(self, starts: list[int]) -> None:
        if min(starts) < 0:
            raise out_of_bounds()
        spans = []
        for at, (size,) in zip(starts, self.data.unpack_each(_VTABLE_SIZE, starts), strict=True):
            end = at + max(4, min(size, 4 + 2 * _MOST_SLOTS))
            if end > self.size:
                raise out_of_bounds()
            spans.append((at + 4, end))
        self._vtables.update(zip(starts, map(_vtable, self.data.read_each(spans)), strict=True))

    def root(self) -> "Table":
        return Table(self, self.scalar("I", 0))


@lru_cache(maxsize=1024)
def _vtable(entries: bytes) -> Vtable:
    return (layout_of("H", len(entries) // 2).unpack_from(entries) + _NO_FIELDS)[:_MOST_SLOTS]


@lru_cache(maxsize=256)
def _united(vtables: frozenset[Vtable]) -> Vtable:
    return tuple(map(max, zip(*vtables, strict=True)))


class Table:
    def __init__(self, file: Flatbuffer, position: int, vtable: Vtable = ()) -> None:
        self.file = file
        self.position = position
        self.vtable = vtable or file.vtables([position])[1]

    def scalar(self, slot: int, code: str, default: Any = 0) -> Any:
        offset = self.vtable[slot]
        return self.file.scalar(code, self.position + offset) if offset else default

    def table(self, slot: int) -> "Table | None":
        if not self.vtable[slot]:
            return None
        at = self.position + self.vtable[slot]
        return Table(self.file, at + self.file.scalar("I", at))

    def span(self, slot: int, width: int = 1) -> Span:
        """The bytes that a vector takes."""
        offset = self.vtable[slot]
        return self.file.data.vectors((self.position + offset,), width)[0] if offset else (0, 0)

    def extent(self, slot: int, width: int = 1) -> tuple[int, int]:
        """A vector's first byte and its number of items."""
        start, end = self.span(slot, width)
        return start, (end - start) // width

    def vector(self, slot: int, code: str) -> tuple[Any, ...]:
        return self.file.array(code, *self.extent(slot))

    def text(self, slot: int) -> str:
        return self.file.read_each([self.span(slot)])[0].decode("utf-8", _BAD_BYTES)

    def tables(self, slot: int) -> "Tables":
        return Tables.listed_at(self.file, [self.span(slot, 4)])


class Tables:
    """Many tables of one type, read a field at a time. An absent field reads as 0, or as empty."""

    def __init__(self, file: Flatbuffer, positions: list[int]) -> None:
        self.file = file
        self.positions = positions
        self.vtables, self._any = file.vtables(positions) if positions else ([], _NO_FIELDS)

    @classmethod
    def listed_at(cls, file: Flatbuffer, vectors: Sequence[Span]) -> "Tables":
        """The tables that these vectors of offsets point to, end to end."""
        positions: list[int] = []
        if size := sum([end - start for start, end in vectors]):
            file.spend(size + _TABLE_COST * size // 4)
            for (start, end), offsets in zip(vectors, file.data.read_each(vectors), strict=True):
                words = layout_of("I", len(offsets) // 4).unpack(offsets)
                positions += map(add, range(start, end, 4), words)
        return cls(file, positions)

    def __len__(self) -> int:
        return len(self.positions)

    def each(self) -> list[Table]:
        return [Table(self.file, *pair) for pair in zip(self.positions, self.vtables, strict=True)]

    def has(self, slot: int) -> bool:
        """Whether any of the tables has this field."""
        return self._any[slot] != 0

    def _fields(self, slot: int) -> list[int]:
        """Where each table keeps this field, or 0."""
        slot, tables = int(slot), zip(self.positions, self.vtables, strict=True)
        return [(offset := vtable[slot]) and position + offset for position, vtable in tables]

    def scalars(self, slot: int, code: str) -> list[int]:
        if not self._any[slot]:
            return [0] * len(self.positions)
        fields = self._fields(slot)
        values = self.file.data.unpack_each(layout_of(code), fields)
        return [at and value for at, (value,) in zip(fields, values, strict=True)]

    def children(self, slot: int) -> tuple[list[int], "Tables"]:
        """Which of the tables have a table in this field, and those tables."""
        fields = self._fields(slot)
        owners, present = list(compress(range(len(fields)), fields)), list(filter(None, fields))
        offsets = self.file.data.unpack_each(WORD, present)
        targets = [at + offset for at, (offset,) in zip(present, offsets, strict=True)]
        return owners, Tables(self.file, targets)

    def spans(self, slot: int, width: int = 1) -> list[Span]:
        """The bytes that each vector takes."""
        if not self._any[slot]:
            return [(0, 0)] * len(self.positions)
        return self.file.data.vectors(self._fields(slot), width)

    def ints(self, slot: int) -> list[tuple[int, ...]]:
        if not self._any[slot]:
            return [()] * len(self.positions)
        vectors = self.file.read_each(self.spans(slot, 4))
        return [layout_of("i", len(vector) // 4).unpack(vector) for vector in vectors]

    def texts(self, slot: int) -> list[str]:
        if not self._any[slot]:
            return [""] * len(self.positions)
        return [text.decode("utf-8", _BAD_BYTES) for text in self.file.read_each(self.spans(slot))]
