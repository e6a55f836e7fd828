"""The one interface through which parsers get bytes, wherever those are kept."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from tflops.errors import TflopsError

Span = tuple[int, int]  # a start, and an end that is not included
WORD = struct.Struct("<I")
_EMPTY = (0, 0)


def out_of_bounds() -> TflopsError:
    return TflopsError("truncated or damaged: it points to data past its end")


class Bytes(ABC):
    """Random access. Parsers ask for many places at once, so that one fetch can serve them all."""

    size: int
    is_remote = False  # so nothing is worth reading only to verify it

    @abstractmethod
    def read(self, start: int, length: int) -> bytes:
        """Like a file's `read`, this gives fewer bytes at the end."""

    @abstractmethod
    def read_each(self, spans: Sequence[Span]) -> list[bytes]:
        """The caller has checked that the spans lie inside."""

    @abstractmethod
    def part(self, start: int, size: int) -> "Bytes":
        """A stretch of these bytes that starts at 0 again. Nothing is copied."""

    def unpack_each(self, layout: struct.Struct, starts: Sequence[int]) -> list[tuple[Any, ...]]:
        if max(starts, default=0) + layout.size > self.size:
            raise out_of_bounds()
        return list(map(layout.unpack, self.read_each([(at, at + layout.size) for at in starts])))

    def vectors(self, fields: Sequence[int], width: int) -> list[Span]:
        """The items of the FlatBuffers vector that each field points to. 0 stands for no field."""
        offsets = self.unpack_each(WORD, fields)
        targets = [at and at + offset for at, (offset,) in zip(fields, offsets, strict=True)]
        spans = [
            (at + 4, at + 4 + count * width) if at else _EMPTY
            for at, (count,) in zip(targets, self.unpack_each(WORD, targets), strict=True)
        ]
        if any(end > self.size for _, end in spans):
            raise out_of_bounds()
        return spans

    def expect(self, spans: Sequence[Span]) -> None:  # noqa: B027
        """A hint that these spans will be read soon."""


class InMemory(Bytes):
    def __init__(self, data: bytes | bytearray | memoryview) -> None:
        self._view = data if isinstance(data, bytes) else memoryview(data)
        self.size = len(self._view)

    def read(self, start: int, length: int) -> bytes:
        return bytes(self._view[start : start + length])

    def read_each(self, spans: Sequence[Span]) -> list[bytes]:
        if isinstance(view := self._view, bytes):  # which takes one step to copy from, and not two
            return [view[start:end] for start, end in spans]
        return [view[start:end].tobytes() for start, end in spans]

    def part(self, start: int, size: int) -> Bytes:
        return InMemory(memoryview(self._view)[start : start + size])

    def unpack_each(self, layout: struct.Struct, starts: Sequence[int]) -> list[tuple[Any, ...]]:
        view, unpack = self._view, layout.unpack_from
        try:
            return [unpack(view, at) for at in starts]
        except struct.error:
            raise out_of_bounds() from None

    def vectors(self, fields: Sequence[int], width: int) -> list[Span]:
        """With nothing to fetch in batches, one pass does it."""
        view, word, size, spans = self._view, WORD.unpack_from, self.size, []
        try:
            for at in fields:
                if at:
                    start = at + word(view, at)[0] + 4
                    end = start + word(view, start - 4)[0] * width
                    if end > size:
                        raise out_of_bounds()
                    spans.append((start, end))
                else:
                    spans.append(_EMPTY)
        except struct.error:
            raise out_of_bounds() from None
        return spans
