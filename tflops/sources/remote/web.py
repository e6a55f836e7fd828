"""HTTP, through fsspec, which on its own would take any reply for the range that it asked for."""

import posixpath
import re
import string
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import quote

from aiohttp import ClientResponse, ClientTimeout
from fsspec.implementations.http import HTTPFileSystem
from yarl import URL

from tflops import bounds
from tflops.errors import TflopsError
from tflops.reading.data import Bytes, InMemory, Span
from tflops.sources.files import CHUNK, spool
from tflops.sources.remote.failures import CHANGED, patience, refusal
from tflops.sources.remote.pages import RemotePages
from tflops.urls import origin_of, split_query

_CONCURRENT_REQUESTS = 64
_SLOWEST_REPLY = 15  # times as long as a server may stay silent
_SLOWEST_DOWNLOAD = 360
_UNPACKED = {"Accept-Encoding": "identity"}  # or a range would be one of the packed bytes


class _IgnoresRanges(Exception):
    pass


class _Empty(Exception):
    pass


class Web:
    def __init__(self, headers: Mapping[str, str] | None = None) -> None:
        self._headers = dict(headers or {})

    def open(self, url: str, first_bytes: int) -> RemotePages | Bytes:
        file = _File(_encoded(url), self._headers)
        try:
            (first,) = file.fetch([(0, first_bytes)])
        except _Empty:
            return InMemory(b"")
        except _IgnoresRanges:
            return file.download()
        if len(first) != min(first_bytes, file.size):
            raise TflopsError("the server's reply was cut short")
        return RemotePages(file.fetch, file.size, first)

    def is_folder(self, url: str) -> bool:
        """A folder is a page of links. Only an address with no extension is worth a look."""
        leaf = split_query(url)[0].removeprefix(origin_of(url)).rpartition("/")[2]
        if not leaf or "." in leaf:
            return not leaf
        kinds = []

        async def note_the_kind(reply: ClientResponse) -> None:
            kinds.append(reply.content_type if reply.ok else "")
            raise _Empty

        with suppress(_Empty):
            _file_system(note_the_kind).cat_file(_encoded(url))
        return kinds == ["text/html"]

    def files(self, folder: str, depth: int | None) -> list[str]:
        """fsspec's own search would leave out a folder that fails, without a word."""
        path, query = split_query(_encoded(folder))
        system = _file_system(_check_index, params=query[1:])
        top, found, pending = path.removesuffix("/") + "/", set[str](), [""]
        while pending:
            inside = pending.pop()
            bounds.enforce("folder nesting", inside.count("/"), bounds.FOLDER_DEPTH)
            for link in system.ls(top + inside, detail=False):
                name = posixpath.normpath(link.removeprefix(top)) + "/" * link.endswith("/")
                is_below = name.startswith(inside) and not re.search(r"[?#]|^\.*/|^\.+$", name)
                if is_below and name != inside and name not in found:
                    found.add(name)
                    if name.endswith("/") and name.count("/") < (depth or bounds.FOLDER_DEPTH + 2):
                        pending.append(name)
            bounds.enforce("links in a folder", len(found), bounds.ARCHIVE_MEMBERS)
        return [name for name in found if not name.endswith("/")]


class _File:
    """One version of one file."""

    def __init__(self, url: str, headers: dict[str, str]) -> None:
        self.size = 0
        self._url = url
        self._headers = headers | _UNPACKED
        self._version: tuple[int, str | None] | None = None
        self._system = _file_system(self._check)

    def fetch(self, spans: list[Span]) -> list[bytes]:
        contents: list[bytes] = []
        # A batch at a time, so that the first failure ends the round.
        for at in range(0, len(spans), 8 * _CONCURRENT_REQUESTS):
            starts, ends = zip(*spans[at : at + 8 * _CONCURRENT_REQUESTS], strict=True)
            contents += self._system.cat_ranges(
                [self._url] * len(starts),
                list(starts),
                list(ends),
                batch_size=_CONCURRENT_REQUESTS,
                on_error="raise",
                headers=self._headers,
            )
        return contents

    def download(self) -> Bytes:
        # With a size, whatever it is, fsspec asks nothing before it streams.
        system = _file_system(_check_status, _SLOWEST_DOWNLOAD, headers=self._headers)
        with system.open(self._url, block_size=0, size=1) as stream:
            return spool(iter(partial(stream.read, CHUNK), b""))

    async def _check(self, reply: ClientResponse) -> None:
        """This sees each reply before its body is read."""
        if self._version is None and reply.status in (200, 416):
            raise _IgnoresRanges if reply.status == 200 else _Empty
        if reply.status == 200:
            raise TflopsError("the server stopped giving ranges of the file; try again")
        await _check_status(reply)
        size = _size_if_as_asked(reply)
        if size is None and self._version is None:
            raise _IgnoresRanges
        version = size or 0, reply.headers.get("ETag") or reply.headers.get("Last-Modified")
        if self._version is None:
            self._version, self.size = version, version[0]
            if reply.url.origin() != URL(self._url).origin():
                # Asking the first server again would cost a round, and its token stays with it.
                self._url, self._headers = str(reply.url), _UNPACKED
        if size is None:
            raise TflopsError("the server sent another range than the one asked for")
        if version != self._version:
            raise TflopsError(CHANGED)


def _size_if_as_asked(reply: ClientResponse) -> int | None:
    """The size of the whole file, if the reply is the range that was asked for."""
    start, last = map(int, re.findall("[0-9]+", reply.request_info.headers["Range"]))
    sent = re.fullmatch(r"bytes (\d+)-(\d+)/(\d+)", reply.headers.get("Content-Range", ""), re.I)
    if not sent or reply.headers.get("Content-Encoding", "identity") != "identity":
        return None
    first, final, size = map(int, sent.groups())
    fits = (reply.content_length or 0) <= final - first + 1
    return size if fits and (first, final) == (start, min(last, size - 1)) else None


async def _check_status(reply: ClientResponse) -> None:
    if reply.status not in (200, 206):
        raise refusal(reply.status)


async def _check_index(reply: ClientResponse) -> None:
    await _check_status(reply)
    if reply.content_type != "text/html":
        raise TflopsError("the server gives no list of this folder")


def _file_system(
    check: Callable[[ClientResponse], Awaitable[None]],
    slowest: int = _SLOWEST_REPLY,
    **options: Any,
) -> Any:
    async def checked(reply: ClientResponse) -> None:
        try:
            await check(reply)
        except Exception:
            reply.close()  # so that no more of the body comes
            raise

    seconds = patience()
    timeout = ClientTimeout(total=slowest * seconds, sock_connect=seconds, sock_read=seconds)
    client = {"raise_for_status": checked, "timeout": timeout, "trust_env": True}
    return HTTPFileSystem(encoded=True, skip_instance_cache=True, client_kwargs=client, **options)


def _encoded(url: str) -> str:
    """What is already escaped stays as it is, because a signature depends on it."""
    scheme, rest = url.split("://", 1)
    return f"{scheme.lower()}://{quote(rest, safe=string.punctuation, errors='surrogateescape')}"
