"""Any other kind of URL that fsspec has a driver for, such as a bucket."""

from typing import Any

import fsspec

from tflops.base.errors import TflopsError
from tflops.base.urls import split_query
from tflops.reading.data import Span
from tflops.sources.files import IS_A_FOLDER
from tflops.sources.remote.failures import CHANGED, with_deadline
from tflops.sources.remote.pages import RemotePages

_VERSION_KEYS = ("size", "ETag", "etag", "generation", "mtime", "LastModified", "last_modified")
_SLOWEST_CALL = 3  # times as long as a server may stay silent
_SLOWEST_LISTING = 15


class Driver:
    def __init__(self, url: str) -> None:
        scheme = url.partition("://")[0].lower()
        if scheme not in (*fsspec.available_protocols(), *fsspec.registry):
            raise TflopsError(f"fsspec has no driver for {scheme}://")
        self._system, self._path = with_deadline(
            _SLOWEST_CALL, lambda: fsspec.url_to_fs(scheme + url[len(scheme) :])
        )

    def open(self, url: str, first_bytes: int) -> RemotePages:
        version = with_deadline(_SLOWEST_CALL, self._version)
        if version["type"] == "directory":
            raise TflopsError(IS_A_FOLDER)

        def read(spans: list[Span]) -> list[bytes]:
            starts, ends = map(list, zip(*spans, strict=True))
            paths = [self._path] * len(spans)
            contents: list[bytes] = self._system.cat_ranges(paths, starts, ends, on_error="raise")
            if self._version() != version:
                raise TflopsError(CHANGED)
            return contents

        return RemotePages(
            lambda spans: with_deadline(_SLOWEST_LISTING, lambda: read(spans)),
            version["size"],
        )

    def is_folder(self, url: str) -> bool:
        return bool(with_deadline(_SLOWEST_CALL, lambda: self._system.isdir(self._path)))

    def files(self, folder: str, depth: int | None) -> list[str]:
        def find() -> list[str]:
            self._system.info(self._path)  # a folder that is missing is an error, and not empty
            return list(self._system.find(self._path, maxdepth=depth))

        top, query = self._path.removesuffix("/") + "/", split_query(folder)[1]
        names = with_deadline(_SLOWEST_LISTING, find)
        return [name.removeprefix(top) + query for name in names]

    def _version(self) -> dict[str, Any]:
        self._system.invalidate_cache(self._path)
        info = self._system.info(self._path)
        return {key: info.get(key) for key in ("type", *_VERSION_KEYS)}
