"""Read a file on a web server with range requests, or download it if the server has none.

Every reply is checked to be of the same version of the file.
"""

import asyncio
import re
from functools import partial

from aiohttp import ClientResponse
from yarl import URL

from tflops.base.errors import TflopsError
from tflops.reading.data import CHUNK, Bytes, Span
from tflops.sources.files import spool
from tflops.sources.remote.failures import CHANGED, CUT_SHORT, HttpError
from tflops.sources.remote.http import Client, retried

_CONCURRENT_REQUESTS = 64
_DOWNLOAD_TIMEOUTS = 360  # a multiple of TFLOPS_TIMEOUT
_MAX_PARTS = 4096  # in which a server may send one range
_EXPIRED = (400, 401, 403, 404, 410)  # what stores answer to an address that is no longer valid


class _NoRange(Exception):
    """The reply is not the range that was asked for, which a server is free to decide."""


class WebFile:
    def __init__(self, client: Client, redirects: int = 0) -> None:
        """`redirects` is how many lie between the client's URL and the file, if that is known."""
        self.size: int | None = None
        self.whole: Bytes | None = None  # once the server has made us download it
        self._client = client
        self._tag: str | None = None
        self._redirects = redirects
        self._direct: asyncio.Task[URL] | None = None  # the address past the redirects

    def fetch(self, spans: list[Span]) -> list[bytes]:
        if self.whole is None:
            try:
                return self._client.run(self._fetch_spans, spans)
            except _NoRange:
                self.whole = self._download()
        return [self.whole.read(start, end - start) for start, end in spans]

    async def _fetch_spans(self, spans: list[Span]) -> list[bytes]:
        """Fetch the spans concurrently. The first failure ends the round."""
        contents = dict[Span, bytes]()
        pending = iter(spans)

        async def work() -> None:
            for span in pending:
                contents[span] = await self._fetch_span(*span)

        try:
            async with asyncio.TaskGroup() as workers:
                for _ in spans[:_CONCURRENT_REQUESTS]:
                    workers.create_task(work())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return [contents[span] for span in spans]

    async def _fetch_span(self, start: int, end: int) -> bytes:
        """Return one span, asking again for the rest whenever the server sends only a part."""
        content = bytearray()
        for _ in range(_MAX_PARTS):
            content += await self._fetch_part(start + len(content), end)
            if start + len(content) in (end, self.size):
                return bytes(content)
        raise _NoRange

    @retried
    async def _fetch_part(self, start: int, end: int) -> bytes:
        """Ask for one range. The server may send only the start of it."""
        try:
            reply = await self._request({"Range": f"bytes={start}-{end - 1}"})
        except HttpError as error:
            if error.status == 416:  # the file is empty, or has shrunk, or has no ranges
                raise _NoRange from None
            raise
        async with reply:
            sent_end, size = _range_in(reply, start)
            self._check_version(size, _version_tag(reply))
            try:
                return await reply.content.readexactly(min(end, sent_end) - start)
            except asyncio.IncompleteReadError:
                raise TflopsError(CUT_SHORT) from None

    async def _request(self, headers: dict[str, str]) -> ClientResponse:
        """Ask the address past the redirects, and get a new one if that has expired.

        To ask the first server each time would cost a round, and count against its rate limit.
        """
        for _ in range(2 if self._redirects else 0):
            if self._direct is None:
                self._direct = asyncio.ensure_future(self._client.resolve(self._redirects))
            direct = self._direct
            try:
                return await self._follow(await direct, headers, self._redirects)
            except Exception as error:
                has_expired = isinstance(error, HttpError) and error.status in _EXPIRED
                if self._direct is direct and (has_expired or direct.exception()):
                    self._direct = None  # the first request to notice asks for a new one
                if direct.exception() or not has_expired:
                    raise
        return await self._follow(self._client.url, headers, 0)

    async def _follow(self, url: URL, headers: dict[str, str], passed: int) -> ClientResponse:
        reply, redirects = await self._client.follow(url, headers)
        if redirects and self.size is None:
            # The last address may be signed for this range alone, so it is not kept.
            self._redirects = passed + redirects
            self._direct = None
        return reply

    @retried
    def _download(self) -> Bytes:
        client = self._client
        reply, _ = client.run(client.follow, client.url, {}, _DOWNLOAD_TIMEOUTS)
        try:
            if reply.status != 200:
                raise HttpError(reply.status, reply.headers)
            whole = spool(iter(partial(client.run, reply.content.read, CHUNK), b""))
        finally:
            client.run(reply.__aexit__, None, None, None)
        self._check_version(whole.size, _version_tag(reply))
        return whole

    def _check_version(self, size: int, tag: str | None) -> None:
        """Record the file's size and tag from the first reply, and raise if a later one differs."""
        if self.size is None:
            self.size, self._tag = size, tag
        if size != self.size or (tag and self._tag and tag != self._tag):
            raise TflopsError(CHANGED)


def _version_tag(reply: ClientResponse) -> str | None:
    return reply.headers.get("ETag") or reply.headers.get("Last-Modified")


def _range_in(reply: ClientResponse, start: int) -> tuple[int, int]:
    """Return where a reply that begins at `start` ends, and the size of the whole file."""
    sent = re.fullmatch(r"bytes (\d+)-(\d+)/(\d+)", reply.headers.get("Content-Range", ""), re.I)
    is_packed = reply.headers.get("Content-Encoding", "identity") != "identity"
    if reply.status == 206 and sent and not is_packed:
        first, last, size = map(int, sent.groups())
        if start == first <= last < size and (reply.content_length or 0) <= last - first + 1:
            return last + 1, size
    raise _NoRange
