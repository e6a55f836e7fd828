"""The page cache of a hosted file, for which a round trip costs far more than extra bytes.

Requests are therefore sent in rounds. To read 500 tensors, `each` tries them all and notes the
pages that each one misses. It fetches all those pages in one round, and tries again. The number of
rounds then depends on how deeply the tables nest, and not on how many there are.
"""

from collections.abc import Callable, Iterable, Sequence

from tflops.reading.data import Item, Result, Span
from tflops.sources.paged import Fetch, Pages
from tflops.sources.remote.failures import reporting_failures

_PAGE_BYTES = 256
_MERGED_GAP_BYTES = 2048  # a request's headers take about as much
_PREFETCH_SHARE = 0.015  # of the file, for bytes that may never be needed
_MAX_PREFETCH_PER_ROUND = 2**21


class _NotFetched(Exception):
    """Stops the reading of one item until the next round has brought these spans."""

    def __init__(self, spans: list[Span]) -> None:
        self.spans = spans


class RemotePages(Pages):
    """Pages that are fetched in rounds, together with some of the bytes around them.

    A table's neighbours are usually needed next. Each round spends a quarter of the remaining
    prefetch budget on them, however many ranges it asks for.
    """

    is_remote = True
    largest_cached_read = 2**18

    def __init__(self, fetch: Fetch, size: int, first: bytes = b"") -> None:
        super().__init__(fetch, size, _PAGE_BYTES)
        self._prefetch_left = int(size * _PREFETCH_SHARE)
        self._expected: list[Span] = []
        self._is_collecting = False
        self._add_to_cache(0, first)

    def fetch(self, spans: list[Span]) -> list[bytes]:
        with reporting_failures():
            return super().fetch(spans)

    def expect(self, spans: Iterable[Span]) -> None:
        self._expected += spans

    def each(self, read: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Read each item as far as the pages go, fetch what all of them lack, and repeat."""
        is_nested = self._is_collecting
        results: dict[int, Result] = {}
        self._is_collecting = True
        try:
            while pending := [i for i in range(len(items)) if i not in results]:
                missing: list[Span] = []
                for i in pending:
                    try:
                        results[i] = read(items[i])
                    except _NotFetched as stop:
                        missing += stop.spans
                if missing and is_nested:
                    raise _NotFetched(missing)
                self.load(missing)
        finally:
            self._is_collecting = is_nested
        return [results[i] for i in range(len(items))]

    def _on_miss(self, span: Span) -> None:
        if self._is_collecting:
            raise _NotFetched([span])
        self.load([span])

    def load(self, spans: Iterable[Span]) -> None:
        if not (needed := self._missing(spans)):
            return
        runs = _merge_nearby(needed + self._missing(self._expected))
        self._expected.clear()
        prefetch = min(self._prefetch_left // 4, _MAX_PREFETCH_PER_ROUND)
        self._prefetch_left -= prefetch
        # The offsets in a flatbuffer point forwards.
        before = prefetch // len(runs) // 4
        after = prefetch // len(runs) * 3 // 4
        super().load((max(0, start - before), min(end + after, self.size)) for start, end in runs)


def _merge_nearby(spans: list[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start - joined[-1][1] <= _MERGED_GAP_BYTES:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined
