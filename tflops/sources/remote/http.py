"""Make HTTP requests, with credentials, redirects and retries."""

import string
from base64 import b64encode
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import TypeVar
from urllib.parse import quote, unquote_to_bytes, urljoin

from aiohttp import (
    ClientHandlerType,
    ClientOSError,
    ClientPayloadError,
    ClientRequest,
    ClientResponse,
    ClientSession,
    ClientTimeout,
    ServerDisconnectedError,
)
from aiohttp.client_exceptions import ClientConnectorError
from fsspec.asyn import sync
from fsspec.implementations.http import HTTPFileSystem
from tenacity import RetryCallState, retry, retry_if_exception, stop_after_attempt
from yarl import URL

from tflops.base.errors import TflopsError
from tflops.base.urls import is_web, url_in
from tflops.sources.remote.failures import HttpError, timeout_seconds

Result = TypeVar("Result")

_TRIES = 5
_FIRST_PAUSE = 0.25  # seconds, which double with each try
_MAX_PAUSE_TIMEOUTS = 3  # this and the next are multiples of TFLOPS_TIMEOUT
_REPLY_TIMEOUTS = 15
_MAX_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_RETRIED_STATUSES = (408, 429, 500, 502, 503, 504)
_NO_COMPRESSION = {"Accept-Encoding": "identity"}  # or ranges would count compressed bytes


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, HttpError):
        return (
            error.status in _RETRIED_STATUSES
            and error.pause <= _MAX_PAUSE_TIMEOUTS * timeout_seconds()
        )
    is_cut = isinstance(error, ClientPayloadError | ServerDisconnectedError | ClientOSError)
    return is_cut and not isinstance(error, ClientConnectorError)


def _pause(state: RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    asked = error.pause if isinstance(error, HttpError) else 0
    return max(asked, _FIRST_PAUSE * 2.0 ** (state.attempt_number - 1))


retried = retry(
    retry=retry_if_exception(_is_transient),
    wait=_pause,
    stop=stop_after_attempt(_TRIES),
    reraise=True,
)


class Client:
    """Makes the requests for one URL. Its credentials are sent only to that URL's own server."""

    def __init__(self, address: str, headers: Mapping[str, str] | None = None) -> None:
        url = url_in(address)
        assert url
        self.url = encoded(url.scheme.lower() + url.host + url.path + url.query)
        self._own_headers = {**(headers or {}), **_authorization(url.credentials)}
        # fsspec lends its event loop, which also serves where one is running, as in a notebook.
        self._system = HTTPFileSystem(skip_instance_cache=True, client_kwargs={"trust_env": True})
        self._session: ClientSession = self.run(self._system.set_session)

    def run(self, work: Callable[..., Awaitable[Result]], *arguments: object) -> Result:
        """Run a coroutine function on the event loop, and wait for its result."""
        result: Result = sync(self._system.loop, work, *arguments)
        return result

    async def follow(
        self, url: URL, headers: Mapping[str, str], timeouts: int = _REPLY_TIMEOUTS
    ) -> tuple[ClientResponse, int]:
        """Follow redirects. Return the last reply, with its body unread, and their number."""
        for redirects in range(_MAX_REDIRECTS + 1):
            reply = await self._request(url, headers, timeouts)
            if reply.status not in _REDIRECTS:
                return reply, redirects
            url = _location(reply)
        raise TflopsError("the server's redirects lead in a circle")

    @asynccontextmanager
    async def get(self, url: URL) -> AsyncIterator[ClientResponse]:
        reply, _ = await self.follow(url, {})
        async with reply:
            yield reply

    async def resolve(self, redirects: int) -> URL:
        """Return where this many redirects lead. No range is sent, so the address serves any."""
        url = self.url
        for _ in range(redirects):
            async with await self._request(url, {}, _REPLY_TIMEOUTS) as reply:
                if reply.status not in _REDIRECTS:
                    break
                url = _location(reply)
        return url

    async def _request(self, url: URL, headers: Mapping[str, str], timeouts: int) -> ClientResponse:
        seconds = timeout_seconds()
        reply = await self._session.get(
            url,
            headers={**headers, **_NO_COMPRESSION},
            allow_redirects=False,  # aiohttp would escape the address anew, and so void a signature
            timeout=ClientTimeout(timeouts * seconds, sock_connect=seconds, sock_read=seconds),
            middlewares=[self._authorize],
        )
        if reply.status >= 400:
            reply.close()
            raise HttpError(reply.status, reply.headers)
        return reply

    async def _authorize(self, request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
        """Add the credentials. aiohttp has read `.netrc` by now, so they replace its entry."""
        if request.url.origin() == self.url.origin():
            request.headers.update(self._own_headers)
        return await send(request)


def encoded(address: str) -> URL:
    """Return an address as a URL. Existing escapes are kept, as a signature depends on them."""
    escaped = quote(address.partition("#")[0], string.punctuation, errors="surrogateescape")
    return URL(escaped, encoded=True)


def _authorization(credentials: str) -> dict[str, str]:
    user, _, password = credentials.removesuffix("@").partition(":")
    token = b64encode(unquote_to_bytes(f"{user}:{password}")).decode()
    return {"Authorization": f"Basic {token}"} if credentials else {}


def _location(redirect: ClientResponse) -> URL:
    redirect.release()
    location = urljoin(str(redirect.url), redirect.headers.get("Location", ""))
    if not is_web(location):
        raise TflopsError("the server redirects to an address that is not on the web")
    return encoded(location)
