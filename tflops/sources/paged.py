"""`Bytes` that are fetched a page at a time, so that a large model's weights are never read.

`Pages` is the cache of one file's pages, and `Paged` is a view of a range of that file. A subclass
for hosted files is in `remote/pages.py`.
"""

from collections.abc import Callable, Iterable, Sequence
from struct import Struct

from tflops.base.errors import TflopsError
from tflops.reading.data import Bytes, Code, Item, Numbers, Result, Span

Fetch = Callable[[list[Span]], list[bytes]]  # one round: many spans, fetched together

_MAX_CACHE_BYTES = 2**25  # while a container is searched; a model keeps all of its graph


class Pages:
    """The pages of one file that have been fetched so far."""

    is_remote = False
    largest_cached_read = 2**17  # a longer read is part of a stream, and is not needed again

    def __init__(self, fetch: Fetch, size: int, page_size: int) -> None:
        self.size = size
        self.page_size = page_size
        self._fetch = fetch
        self.cache: dict[int, bytes] = {}  # by page number

    def fetch(self, spans: list[Span]) -> list[bytes]:
        """Return the bytes of these spans, without using the cache."""
        if all(start == end for start, end in spans):
            return [b""] * len(spans)
        contents = self._fetch(spans)
        for (start, end), content in zip(spans, contents, strict=True):
            if len(content) != end - start:
                raise TflopsError("the file was cut short, or changed while it was being read")
        return contents

    def expect(self, spans: Iterable[Span]) -> None:
        """Take a hint that these spans will be read soon. A local file gains nothing from it."""

    def load(self, spans: Iterable[Span]) -> None:
        """Fetch the missing pages of these spans in one round."""
        runs = self._missing(spans)
        for (start, _), content in zip(runs, self.fetch(runs), strict=True):
            self._add_to_cache(start, content)

    def _missing(self, spans: Iterable[Span]) -> list[Span]:
        """Return the uncached pages under these spans, with adjacent pages joined into one span."""
        size = self.page_size
        page_ranges = {(start // size, (end - 1) // size) for start, end in spans if end > start}
        wanted = {page for first, last in page_ranges for page in range(first, last + 1)}
        runs: list[Span] = []
        for page in sorted(page for page in wanted if page not in self.cache):
            start = page * size
            if runs and runs[-1][1] == start:
                start, _ = runs.pop()
            runs.append((start, min((page + 1) * size, self.size)))
        return runs

    def _add_to_cache(self, start: int, content: bytes) -> None:
        for at in range(0, len(content), self.page_size):
            self.cache[(start + at) // self.page_size] = content[at : at + self.page_size]

    def read(self, start: int, end: int) -> bytes:
        if start >= end:
            return b""
        size = self.page_size
        first, offset = divmod(start, size)
        if offset + end - start <= size and first in self.cache:
            return self.cache[first][offset : offset + end - start]
        pages = range(first, (end - 1) // size + 1)
        if any(page not in self.cache for page in pages):
            self._on_miss((start, end))
        return b"".join([self.cache[each] for each in pages])[offset : offset + end - start]

    def _on_miss(self, span: Span) -> None:
        self.load([span])

    def each(self, read: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return list(map(read, items))

    def trim(self) -> None:
        """Empty the cache if it has grown too large."""
        if len(self.cache) * self.page_size > _MAX_CACHE_BYTES:
            self.cache.clear()


class Paged(Bytes):
    """A range of a file whose pages are fetched when they are first read."""

    def __init__(self, pages: Pages, start: int = 0, size: int | None = None) -> None:
        self._pages = pages
        self._start = start
        self.size = pages.size if size is None else size
        self.is_remote = pages.is_remote

    def read(self, start: int, length: int) -> bytes:
        end = min(start + length, self.size)
        if end - start > self._pages.largest_cached_read:
            return self._pages.fetch([(self._start + start, self._start + end)])[0]
        self._pages.trim()
        return self[start:end]

    def __getitem__(self, span: slice) -> bytes:
        return self._pages.read(self._start + span.start, self._start + min(span.stop, self.size))

    def as_numbers(self, code: Code) -> Numbers:
        return _Numbers(self._pages, self._start, self.size, Struct(f"<{code}"))

    def each(self, read: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return self._pages.each(read, items)

    def expect(self, spans: Sequence[Span]) -> None:
        base = self._start
        self._pages.expect([(base + max(0, a), base + min(b, self.size)) for a, b in spans])

    def part(self, start: int, size: int) -> Bytes:
        return Paged(self._pages, self._start + start, max(0, min(size, self.size - start)))


class _Numbers:
    """A range of a paged file, indexed as an array of little-endian numbers."""

    def __init__(self, pages: Pages, start: int, size: int, layout: Struct) -> None:
        self._pages = pages
        self._start = start
        self._width = layout.size
        self._count = size // layout.size
        self._unpack: Callable[[bytes, int], tuple[int, ...]] = layout.unpack_from

    def __getitem__(self, index: int) -> int:
        if index >= self._count:
            raise IndexError
        at = self._start + index * self._width
        pages = self._pages
        page = pages.cache.get(at // pages.page_size, b"")
        offset = at % pages.page_size
        if offset + self._width > len(page):  # it is not fetched yet, or ends in the next page
            page = pages.read(at, at + self._width)
            offset = 0
        return self._unpack(page, offset)[0]
