"""Pages for which a round trip costs far more than a few bytes too many."""

from collections.abc import Callable, Iterable, Sequence

from tflops.reading.data import Item, Result, Span
from tflops.sources.paged import Fetch, Pages
from tflops.sources.remote.failures import reporting_failures

_PAGE = 256
_GAP = 2048  # a request's headers take about as much
_SPARE_SHARE = 0.015  # of the file, for bytes that may never be needed
_MOST_SPARE_IN_A_ROUND = 2**21


class _NotFetched(Exception):
    """Stops the reading of one item until the next round has brought these spans."""

    def __init__(self, spans: list[Span]) -> None:
        self.spans = spans


class RemotePages(Pages):
    """A table's neighbours are usually needed next, so each round also fetches some of them.

    It spends a quarter of the spare bytes that are left, however many runs it asks for.
    """

    is_remote = True
    largest_kept_read = 2**18

    def __init__(self, fetch: Fetch, size: int, first: bytes = b"") -> None:
        super().__init__(fetch, size, _PAGE)
        self._spare = int(size * _SPARE_SHARE)
        self._expected: list[Span] = []
        self._is_collecting = False
        self._keep(0, first)

    def fetch(self, spans: list[Span]) -> list[bytes]:
        with reporting_failures():
            return super().fetch(spans)

    def expect(self, spans: Iterable[Span]) -> None:
        self._expected += spans

    def each(self, read: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Read each item as far as the pages go, fetch what all of them lack, and repeat."""
        is_nested, results = self._is_collecting, dict[int, Result]()
        self._is_collecting = True
        try:
            while pending := [i for i in range(len(items)) if i not in results]:
                lacking: list[Span] = []
                for i in pending:
                    try:
                        results[i] = read(items[i])
                    except _NotFetched as stop:
                        lacking += stop.spans
                if lacking and is_nested:
                    raise _NotFetched(lacking)
                self.load(lacking)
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
        runs = _joined(needed + self._missing(self._expected))
        self._expected.clear()
        spare = min(self._spare // 4, _MOST_SPARE_IN_A_ROUND)
        self._spare -= spare
        # The offsets in a flatbuffer point forwards.
        before, after = spare // len(runs) // 4, spare // len(runs) * 3 // 4
        super().load((max(0, start - before), min(end + after, self.size)) for start, end in runs)


def _joined(spans: list[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start - joined[-1][1] <= _GAP:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined
