"""Read files and list folders at URLs. This package is imported only when a URL is given.

A small file is downloaded whole. Of a large one, only the ranges that hold the graph are fetched.
There is a `Store` for web servers, one for the Hugging Face hub, and one for fsspec's drivers.
"""

import re
from typing import Protocol
from urllib.parse import quote, unquote

from tflops.base.urls import SEPARATOR, is_web, split_query
from tflops.reading.data import Bytes, InMemory
from tflops.sources.paged import Paged
from tflops.sources.remote.failures import reporting_failures
from tflops.sources.remote.pages import RemotePages
from tflops.sources.sniff import HEAD_BYTES, Form, form_of

_FIRST_BYTES = 2**17
_LARGEST_FETCHED_WHOLE = 2**23


class Store(Protocol):
    """One kind of server."""

    def open(self, url: str, first_bytes: int) -> RemotePages | Bytes:
        """Return the file with its start fetched, or all of it if the server has no ranges."""

    def is_folder(self, url: str) -> bool: ...

    def files(self, folder: str, depth: int | None) -> list[str]:
        """Return each file's path from the folder, with any query, down to this many levels."""


def _store_for(url: str) -> Store:
    if is_web(url):
        from tflops.sources.remote.web import Web

        return Web()
    if url.lower().startswith("hf://"):
        from tflops.sources.remote.hub import Hub

        return Hub()

    from tflops.sources.remote.driver import Driver

    return Driver(url)


def load(url: str) -> Bytes:
    with reporting_failures():
        pages = _store_for(url).open(url, _FIRST_BYTES)
    if isinstance(pages, Bytes):
        return pages
    data = Paged(pages)
    if data.size > _LARGEST_FETCHED_WHOLE:
        return data
    head = data.read(0, _FIRST_BYTES)
    if form_of(head[:HEAD_BYTES]) is Form.OTHER and len(head) < data.size:
        return data  # it is no model, so nobody will ask for more
    return InMemory(b"".join([head, *pages.fetch([(len(head), data.size)])]))


def is_folder(url: str) -> bool:
    with reporting_failures():
        return _store_for(url).is_folder(url)


def files_in(folder: str, pattern: str = "**") -> list[str]:
    """Return the sorted URLs of the files in a folder that match a glob."""
    with reporting_failures():
        from fsspec.utils import glob_translate

        depth = None if "**" in pattern else pattern.count("/") + 1
        names = _store_for(folder).files(folder, depth)
    top = split_query(folder)[0].removesuffix("/") + "/"
    matches = re.compile(glob_translate(pattern)).match

    def is_wanted(url: str) -> bool:
        name = split_query(url)[0].removeprefix(top)
        return bool(matches(name) or matches(unquote(name))) and ".git" not in name.split("/")

    return sorted(filter(is_wanted, (top + _escape_separator(name) for name in names)))


def _escape_separator(name: str) -> str:
    """Escape any `::` in a listed file's query, so that it does not seem to name a member."""
    path, mark, query = name.partition("?")
    return path + mark + query.replace(SEPARATOR, quote(SEPARATOR))
