"""The store for any other URL that fsspec has a driver for, such as `s3://` or `gs://`."""

from typing import Any

import fsspec

from tflops.base.errors import TflopsError
from tflops.base.urls import split_query
from tflops.reading.data import Span
from tflops.sources.files import IS_A_FOLDER
from tflops.sources.remote.failures import CHANGED, with_deadline
from tflops.sources.remote.pages import RemotePages

_VERSION_KEYS = ("size", "ETag", "etag", "generation", "mtime", "LastModified", "last_modified")
# Deadlines, as multiples of TFLOPS_TIMEOUT.
_CALL_TIMEOUTS = 3
_LISTING_TIMEOUTS = 15


class Driver:
    def __init__(self, url: str) -> None:
        scheme = url.partition("://")[0].lower()
        if scheme not in (*fsspec.available_protocols(), *fsspec.registry):
            raise TflopsError(f"fsspec has no driver for {scheme}://")
        self._file_system, self._path = with_deadline(
            _CALL_TIMEOUTS, lambda: fsspec.url_to_fs(scheme + url[len(scheme) :])
        )

    def open(self, url: str, first_bytes: int) -> RemotePages:
        version = with_deadline(_CALL_TIMEOUTS, self._version)
        if version["type"] == "directory":
            raise TflopsError(IS_A_FOLDER)

        def read(spans: list[Span]) -> list[bytes]:
            starts, ends = map(list, zip(*spans, strict=True))
            paths = [self._path] * len(spans)
            contents: list[bytes] = self._file_system.cat_ranges(
                paths, starts, ends, on_error="raise"
            )
            if self._version() != version:
                raise TflopsError(CHANGED)
            return contents

        return RemotePages(
            lambda spans: with_deadline(_LISTING_TIMEOUTS, lambda: read(spans)),
            version["size"],
        )

    def is_folder(self, url: str) -> bool:
        return bool(with_deadline(_CALL_TIMEOUTS, lambda: self._file_system.isdir(self._path)))

    def files(self, folder: str, depth: int | None) -> list[str]:
        def find() -> list[str]:
            self._file_system.info(
                self._path
            )  # a folder that is missing is an error, and not empty
            return list(self._file_system.find(self._path, maxdepth=depth))

        top = self._path.removesuffix("/") + "/"
        query = split_query(folder)[1]
        names = with_deadline(_LISTING_TIMEOUTS, find)
        return [name.removeprefix(top) + query for name in names]

    def _version(self) -> dict[str, Any]:
        """Return the file's current metadata, which differs if the file has been replaced."""
        self._file_system.invalidate_cache(self._path)
        info = self._file_system.info(self._path)
        return {key: info.get(key) for key in ("type", *_VERSION_KEYS)}
