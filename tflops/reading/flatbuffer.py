"""Bounds-checked FlatBuffers access: `Table` for one table, `Tables` for a column of many."""

import struct
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tflops.errors import TflopsError, damaged

Column = NDArray[np.int64]
_ENTRIES = np.arange(4, 36, 2, dtype=np.int64)[:, None]  # where a vtable lists each slot


def out_of_bounds() -> TflopsError:
    return TflopsError("truncated or damaged: it points to data past its end")


class Flatbuffer:
    """The bytes of one flatbuffer. Type codes are those of `struct`."""

    def __init__(self, data: memoryview) -> None:
        self.data = data
        self.size = len(data)
        self._views: dict[str, NDArray[Any]] = {}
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
        try:
            if at >= 0:
                return struct.unpack_from("<" + code, self.data, at)[0]
        except struct.error:
            pass
        raise out_of_bounds()

    def array(self, code: str, at: int, count: int) -> tuple[Any, ...]:
        self.require(at, count * struct.calcsize("<" + code))
        self.spend(count)
        return struct.unpack_from(f"<{count}{code}", self.data, at)

    def gather(self, code: str, at: Column) -> NDArray[Any]:
        """The values at many byte offsets, none negative, aligned or not."""
        if code not in self._views:
            dtype = np.dtype("<" + code)
            length = max(0, self.size - dtype.itemsize + 1)
            self._views[code] = np.ndarray(length, dtype, self.data, strides=(1,))
        try:
            return self._views[code][at]
        except IndexError:
            raise out_of_bounds() from None

    def vtables(self, positions: Column) -> tuple[Column, Column]:
        """Where each table's vtable starts, and its bytes. Both are 0 for an absent table."""
        exists = np.sign(positions)
        starts = (positions - self.gather("i", positions)) * exists
        if len(positions) and starts.min() < 0:
            raise out_of_bounds()
        return starts, self.gather("H", starts) * exists

    def root(self) -> "Table":
        return Table(self, self.scalar("I", 0))


class Table:
    def __init__(self, file: Flatbuffer, position: int) -> None:
        self.file = file
        self.position = position
        self._vtable: int = position - file.scalar("i", position)
        self._vtable_size: int = file.scalar("H", self._vtable)

    def offset(self, slot: int) -> int:
        """A field's distance from the table's start, or 0 if it is absent."""
        entry = 4 + 2 * slot
        return self.file.scalar("H", self._vtable + entry) if entry < self._vtable_size else 0

    def scalar(self, slot: int, code: str) -> int:
        offset = self.offset(slot)
        return self.file.scalar(code, self.position + offset) if offset else 0

    def _target(self, slot: int) -> int:
        offset = self.offset(slot)
        at = self.position + offset
        return at + int(self.file.scalar("I", at)) if offset else 0

    def table(self, slot: int) -> "Table | None":
        target = self._target(slot)
        return Table(self.file, target) if target else None

    def span(self, slot: int, width: int = 1) -> tuple[int, int]:
        """A vector's first byte and its number of items."""
        if not (target := self._target(slot)):
            return 0, 0
        count = self.file.scalar("I", target)
        self.file.require(target + 4, count * width)
        return target + 4, count

    def vector(self, slot: int, code: str) -> tuple[Any, ...]:
        return self.file.array(code, *self.span(slot))

    def text(self, slot: int) -> str:
        start, length = self.span(slot)
        self.file.spend(length)
        return str(self.file.data[start : start + length], "utf-8", "backslashreplace")

    def tables(self, slot: int) -> list["Table"]:
        start, count = self.span(slot, 4)
        self.file.spend(16 * count)  # a Table costs far more than a number
        offsets = enumerate(self.file.array("I", start, count))
        return [Table(self.file, start + 4 * i + offset) for i, offset in offsets]

    def positions(self, slot: int) -> Column:
        """Where each table of a vector starts, to be read with `Tables`."""
        start, count = self.span(slot, 4)
        self.file.spend(16 * count)
        at = np.arange(start, start + 4 * count, 4, dtype=np.int64)
        positions: Column = at + self.file.gather("I", at)
        return positions


class Tables:
    """Many tables of one type, read a field at a time. Position 0 stands for an absent table."""

    def __init__(self, file: Flatbuffer, positions: Column, slots: int) -> None:
        self.file = file
        self.positions = positions
        # A numpy call costs more than its data here, and more still with mixed types. So masks
        # are int64 like the columns, and are skipped where they would change nothing.
        vtables, vtable_sizes = file.vtables(positions)
        entries = _ENTRIES[:slots]
        listed = (entries < vtable_sizes).astype(np.int64)
        offsets = file.gather("H", (vtables + entries) * listed).astype(np.int64) * listed
        self._present = np.sign(offsets)
        self._fields = (positions + offsets) * self._present
        self._users: list[int] = self._present.sum(axis=1).tolist()

    def has(self, slot: int) -> bool:
        """Whether any of the tables has this field."""
        return self._users[slot] > 0

    def scalars(self, slot: int, code: str) -> NDArray[Any]:
        return self._gathered(slot, code, self._fields[slot])

    def _gathered(self, slot: int, code: str, at: Column) -> NDArray[Any]:
        """0 for the tables that lack the field."""
        if not self._users[slot]:
            return at
        values = self.file.gather(code, at).astype(np.uint64 if code == "Q" else np.int64)
        if self._users[slot] < len(at):
            values *= self._present[slot].view(values.dtype)
        return values

    def targets(self, slot: int) -> Column:
        """Where an offset field points, or 0."""
        targets: Column = self._fields[slot] + self.scalars(slot, "I")
        return targets

    def spans(self, slot: int, width: int = 1) -> tuple[Column, Column]:
        """Each vector's first byte and its number of items."""
        if not self._users[slot]:
            return self._fields[slot], self._fields[slot]
        targets = self.targets(slot)
        counts = self._gathered(slot, "I", targets)
        starts = targets + 4
        if (starts + counts * width).max() > self.file.size:
            raise out_of_bounds()
        return starts, counts

    def ints(self, slot: int) -> tuple[Column, Column]:
        """The int32 vectors end to end, and the length of each."""
        starts, counts = self.spans(slot, 4)
        ends = counts.cumsum()
        total = int(ends[-1]) if len(ends) else 0
        self.file.spend(total)
        at = (starts - 4 * (ends - counts)).repeat(counts) + np.arange(0, 4 * total, 4)
        return self.file.gather("i", at), counts

    def texts(self, slot: int) -> list[str]:
        starts, counts = self.spans(slot)
        self.file.spend(int(counts.sum()))
        data = self.file.data
        spans = zip(starts.tolist(), (starts + counts).tolist(), strict=True)
        return [str(data[start:end], "utf-8", "backslashreplace") for start, end in spans]


def split(values: NDArray[Any], counts: Column) -> list[tuple[int, ...]]:
    """Cut the result of `Tables.ints` into one tuple per table."""
    flat = tuple(values.tolist())
    return [flat[start:end] for start, end in pairwise([0, *counts.cumsum().tolist()])]
