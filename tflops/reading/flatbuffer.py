"""Bounds-checked FlatBuffers access: `Table` for one table, `Tables` for a column of many."""

from collections.abc import Sequence
from functools import lru_cache
from struct import Struct
from typing import Any

from tflops.errors import damaged
from tflops.reading.data import Bytes, Span, out_of_bounds

_MOST_SLOTS = 24  # more than any table of the schema has
_TABLE_COST = 16  # a table takes as much of our memory as this many numbers
_NO_FIELDS = (0,) * _MOST_SLOTS


@lru_cache(maxsize=256)
def layout_of(code: str, count: int = 1) -> Struct:
    """Type codes are those of `struct`."""
    return Struct(f"<{count}{code}")


_OFFSET, _BACKWARD_OFFSET, _VTABLE_SIZE = layout_of("I"), layout_of("i"), layout_of("H")


class Flatbuffer:
    def __init__(self, data: Bytes) -> None:
        self.data = data
        self.size = data.size
        self._allowance = 4 * self.size + 2**16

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

    def vtables(self, positions: Sequence[int]) -> list[tuple[int, ...]]:
        """For each table, the distance of each field from its start, or 0 for an absent one."""
        distances = self.data.unpack_each(_BACKWARD_OFFSET, positions)
        starts = [at - back for at, (back,) in zip(positions, distances, strict=True)]
        distinct = list(set(starts))
        if min(distinct, default=0) < 0:
            raise out_of_bounds()
        sizes = self.data.unpack_each(_VTABLE_SIZE, distinct)
        spans = [
            (at + 4, at + min(max(4, size), 4 + 2 * _MOST_SLOTS))
            for at, (size,) in zip(distinct, sizes, strict=True)
        ]
        if any(end > self.size for _, end in spans):
            raise out_of_bounds()
        found = dict(zip(distinct, map(_field_offsets, self.data.read_each(spans)), strict=True))
        return [found[at] for at in starts]

    def root(self) -> "Table":
        return Table(self, self.scalar("I", 0))


@lru_cache(maxsize=1024)
def _field_offsets(entries: bytes) -> tuple[int, ...]:
    return (layout_of("H", len(entries) // 2).unpack_from(entries) + _NO_FIELDS)[:_MOST_SLOTS]


class Table:
    def __init__(self, file: Flatbuffer, position: int, vtable: tuple[int, ...] = ()) -> None:
        self.file = file
        self.position = position
        self.vtable = vtable or file.vtables([position])[0]

    def scalar(self, slot: int, code: str, default: Any = 0) -> Any:
        offset = self.vtable[slot]
        return self.file.scalar(code, self.position + offset) if offset else default

    def _target(self, slot: int) -> int:
        if not self.vtable[slot]:
            return 0
        at = self.position + self.vtable[slot]
        return at + int(self.file.scalar("I", at))

    def table(self, slot: int) -> "Table | None":
        target = self._target(slot)
        return Table(self.file, target) if target else None

    def extent(self, slot: int, width: int = 1) -> tuple[int, int]:
        """A vector's first byte and its number of items."""
        if not (target := self._target(slot)):
            return 0, 0
        count = self.file.scalar("I", target)
        self.file.require(target + 4, count * width)
        return target + 4, count

    def vector(self, slot: int, code: str) -> tuple[Any, ...]:
        return self.file.array(code, *self.extent(slot))

    def text(self, slot: int) -> str:
        start, length = self.extent(slot)
        return _text(self.file.read_each([(start, start + length)])[0])

    def tables(self, slot: int) -> "Tables":
        start, count = self.extent(slot, 4)
        return Tables.listed_at(self.file, [(start, start + 4 * count)] if count else [])


class Tables:
    """Many tables of one type, read a field at a time. An absent field reads as 0, or as empty."""

    def __init__(self, file: Flatbuffer, positions: list[int]) -> None:
        self.file = file
        self.positions = positions
        self.vtables = file.vtables(positions) if positions else []
        self._distinct_vtables = set(self.vtables)

    @classmethod
    def listed_at(cls, file: Flatbuffer, vectors: Sequence[Span]) -> "Tables":
        """The tables that these vectors of offsets point to, end to end."""
        positions: list[int] = []
        for (start, end), offsets in zip(vectors, file.read_each(vectors), strict=True):
            file.spend(_TABLE_COST * (end - start) // 4)
            entries = zip(range(start, end, 4), _OFFSET.iter_unpack(offsets), strict=True)
            positions += [at + offset for at, (offset,) in entries]
        return cls(file, positions)

    def __len__(self) -> int:
        return len(self.positions)

    def each(self) -> list[Table]:
        return [Table(self.file, *pair) for pair in zip(self.positions, self.vtables, strict=True)]

    def has(self, slot: int) -> bool:
        """Whether any of the tables has this field."""
        return any(vtable[slot] for vtable in self._distinct_vtables)

    def _fields(self, slot: int) -> list[int]:
        tables = zip(self.positions, self.vtables, strict=True)
        return [vtable[slot] and position + vtable[slot] for position, vtable in tables]

    def scalars(self, slot: int, code: str) -> list[int]:
        if not self.has(slot):
            return [0] * len(self)
        fields = self._fields(slot)
        values = self.file.data.unpack_each(layout_of(code), fields)
        return [at and value for at, (value,) in zip(fields, values, strict=True)]

    def targets(self, slot: int) -> list[int]:
        """Where an offset field points."""
        if not self.has(slot):
            return [0] * len(self)
        fields = self._fields(slot)
        offsets = self.file.data.unpack_each(_OFFSET, fields)
        return [at and at + offset for at, (offset,) in zip(fields, offsets, strict=True)]

    def children(self, slot: int) -> tuple[list[int], "Tables"]:
        """Which of the tables have a table in this field, and those tables."""
        targets = self.targets(slot)
        owners = [i for i, target in enumerate(targets) if target]
        return owners, Tables(self.file, [targets[i] for i in owners])

    def spans(self, slot: int, width: int = 1) -> list[Span]:
        """The bytes that each vector takes."""
        if not self.has(slot):
            return [(0, 0)] * len(self)
        targets = self.targets(slot)
        counts = self.file.data.unpack_each(_OFFSET, targets)
        spans = [
            (at + 4, at + 4 + count * width) if at else (0, 0)
            for at, (count,) in zip(targets, counts, strict=True)
        ]
        if max([end for _, end in spans]) > self.file.size:
            raise out_of_bounds()
        return spans

    def ints(self, slot: int) -> list[tuple[int, ...]]:
        if not self.has(slot):
            return [()] * len(self)
        vectors = self.file.read_each(self.spans(slot, 4))
        layouts = {size: layout_of("i", size // 4) for size in set(map(len, vectors))}
        return [layouts[len(vector)].unpack(vector) for vector in vectors]

    def texts(self, slot: int) -> list[str]:
        if not self.has(slot):
            return [""] * len(self)
        return list(map(_text, self.file.read_each(self.spans(slot))))


def _text(data: bytes) -> str:
    return data.decode("utf-8", "backslashreplace")
