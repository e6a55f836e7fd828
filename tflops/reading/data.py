"""The one interface through which parsers get bytes, wherever those are kept."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from tflops.errors import TflopsError

Span = tuple[int, int]  # a start, and an end that is not included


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

    def expect(self, spans: Sequence[Span]) -> None:  # noqa: B027
        """A hint that these spans will be read soon."""


class InMemory(Bytes):
    def __init__(self, data: bytes | bytearray | memoryview) -> None:
        self._view = memoryview(data)
        self.size = len(self._view)

    def read(self, start: int, length: int) -> bytes:
        return self._view[start : start + length].tobytes()

    def read_each(self, spans: Sequence[Span]) -> list[bytes]:
        view = self._view
        return [view[start:end].tobytes() for start, end in spans]

    def part(self, start: int, size: int) -> Bytes:
        return InMemory(self._view[start : start + size])

    def unpack_each(self, layout: struct.Struct, starts: Sequence[int]) -> list[tuple[Any, ...]]:
        view = self._view
        try:
            return [layout.unpack_from(view, at) for at in starts]
        except struct.error:
            raise out_of_bounds() from None
