"""The one interface through which parsers get bytes, wherever those are kept."""

import sys
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Iterator, Sequence
from struct import Struct, calcsize
from typing import Any, Literal, Protocol, TypeVar

from tflops.base.errors import TflopsError

Span = tuple[int, int]  # a start, and an end that is not included
Code = Literal["B", "H", "I", "i"]  # as in `struct`
Item = TypeVar("Item")
Result = TypeVar("Result")
CHUNK = 2**22


class Numbers(Protocol):
    def __getitem__(self, index: int, /) -> int: ...


def out_of_bounds() -> TflopsError:
    return TflopsError("truncated or damaged: it points to data past its end")


class Bytes(ABC):
    """Random access to a file's bytes. Like a slice of `bytes`, a read is shorter at the end."""

    size: int
    is_remote = False  # if so, nothing is read only to verify it

    @abstractmethod
    def __getitem__(self, span: slice) -> bytes:
        """Return a part of a data structure. It may be cached, with the bytes around it."""

    @abstractmethod
    def part(self, start: int, size: int) -> "Bytes":
        """Return a view of a range of these bytes, which starts at 0. Nothing is copied."""

    @abstractmethod
    def as_numbers(self, code: Code) -> Numbers:
        """Return a view as little-endian numbers. An index past the end raises `IndexError`."""

    def read(self, start: int, length: int) -> bytes:
        """Return bytes that are read only once, and so need not be cached."""
        return self[start : start + length]

    def chunks(self) -> Iterator[bytes]:
        return (self.read(at, CHUNK) for at in range(0, self.size, CHUNK))

    def digest(self, algorithm: str = "sha256", header: bytes = b"") -> bytes:
        import hashlib

        found = hashlib.new(algorithm, header, usedforsecurity=False)
        for chunk in self.chunks():
            found.update(chunk)
        return found.digest()

    def unpack(self, layout: Struct, start: int) -> tuple[Any, ...]:
        if start + layout.size > self.size:
            raise out_of_bounds()
        return layout.unpack(self[start : start + layout.size])

    def sliceable(self) -> "Bytes | bytes":
        """Return these bytes in the form that is quickest to slice."""
        return self

    def each(self, read: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Read items that do not depend on each other, so that one fetch can serve them all.

        `read` may be stopped and called again for an item.
        """
        return list(map(read, items))

    def expect(self, spans: Sequence[Span]) -> None:  # noqa: B027
        """A hint that these spans will be read soon."""


class InMemory(Bytes):
    def __init__(self, data: bytes | bytearray | memoryview) -> None:
        self._view = data if isinstance(data, bytes) else memoryview(data)
        self.size = len(self._view)

    def __getitem__(self, span: slice) -> bytes:
        return bytes(self._view[span])

    def part(self, start: int, size: int) -> Bytes:
        return InMemory(memoryview(self._view)[start : start + size])

    def as_numbers(self, code: Code) -> Numbers:
        whole = memoryview(self._view)[: self.size - self.size % calcsize(code)]
        if sys.byteorder == "big":
            (swapped := array(code, bytes(whole))).byteswap()
            return swapped
        return whole.cast(code)  # to index it takes a third as long as to unpack a number

    def sliceable(self) -> Bytes | bytes:
        return self._view if isinstance(self._view, bytes) else self
