"""Pages for which a round trip costs far more than a few bytes too many."""

from collections.abc import Iterable

from tflops.reading.data import Span
from tflops.sources.paged import Fetch, Pages
from tflops.sources.remote.failures import reporting_failures

_PAGE = 256
_GAP = 2048  # a request's headers take about as much
_SPARE_SHARE = 0.015  # of the file, for bytes that may never be needed
_MOST_SPARE_IN_A_ROUND = 2**21


class RemotePages(Pages):
    """A table's neighbours are usually needed next, so each round also fetches some of them.

    It spends a quarter of the spare bytes that are left, however many places it asks for.
    """

    is_remote = True
    largest_kept_read = 2**18

    def __init__(self, fetch: Fetch, size: int, first: bytes = b"") -> None:
        super().__init__(fetch, size, _PAGE)
        self._spare = int(size * _SPARE_SHARE)
        self._expected: list[Span] = []
        self._keep(0, first)

    def fetch(self, spans: list[Span]) -> list[bytes]:
        with reporting_failures():
            return super().fetch(spans)

    def expect(self, spans: Iterable[Span]) -> None:
        self._expected += spans

    def load(self, spans: Iterable[Span]) -> None:
        if not (needed := self._missing(spans)):
            return
        places = _joined(needed + self._missing(self._expected))
        self._expected.clear()
        spare = min(self._spare // 4, _MOST_SPARE_IN_A_ROUND)
        self._spare -= spare
        # The offsets in a flatbuffer point forwards.
        before, after = spare // len(places) // 4, spare // len(places) * 3 // 4
        super().load((max(0, start - before), min(end + after, self.size)) for start, end in places)


def _joined(spans: list[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start - joined[-1][1] <= _GAP:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined
