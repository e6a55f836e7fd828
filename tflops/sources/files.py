"""Open a local file or a stream as `Bytes`, without holding a large one in memory.

Files are read and not mapped, because a mapped file that shrinks kills the process.
"""

import io
import os
import stat
import sys
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from typing import IO, Any

from tflops.base import bounds
from tflops.base.errors import TflopsError, describe
from tflops.reading.data import CHUNK, Bytes, InMemory, Span
from tflops.sources.paged import Paged, Pages
from tflops.sources.sniff import why_no_model_inside

STDIN = "-"
IS_A_FOLDER = "this is a folder; `tflops scan` counts the models in a folder"
_LARGEST_READ_WHOLE = 2**24
_PAGE_BYTES = 2**14


def load(path: str) -> Bytes:
    """Return the bytes of a file, or of standard input for `-`. A large file is read on demand."""
    if path == STDIN:
        if sys.stdin is None or sys.stdin.isatty():
            raise TflopsError("nothing is piped to standard input")
        return spool(chunks_of(sys.stdin.buffer))
    if "\0" in path:
        raise TflopsError("no such file or directory")
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        if os.path.exists(os.path.join(path, "saved_model.pb")):
            raise TflopsError(why_no_model_inside(["saved_model.pb"]))
        raise TflopsError(IS_A_FOLDER)
    if stat.S_ISCHR(status.st_mode):
        raise TflopsError("this is a device, not a file")
    if stat.S_ISREG(status.st_mode) and status.st_size > _LARGEST_READ_WHOLE:
        return _paged(open(path, "rb"), status.st_size)
    with open(path, "rb") as file:
        return InMemory(file.read()) if stat.S_ISREG(status.st_mode) else spool(chunks_of(file))


def chunks_of(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(stream.read, CHUNK), b"")


def spool(chunks: Iterable[bytes]) -> Bytes:
    """Collect a stream into `Bytes`: in memory if it is short, or else in a temporary file."""
    rest = iter(chunks)
    first = bytearray()
    while len(first) < CHUNK:
        if (chunk := next(rest, None)) is None:
            return InMemory(first)
        first += chunk

    from tempfile import TemporaryFile

    with ExitStack() as on_failure:
        with _reporting_temporary_folder_errors():
            file = on_failure.enter_context(TemporaryFile(buffering=0))
        size = 0
        for chunk in chain([bytes(first)], rest):
            size += len(chunk)
            bounds.enforce("unpacked bytes", size, bounds.UNPACKED_BYTES)
            with _reporting_temporary_folder_errors():
                while chunk:  # a full disk first takes a part, and only then fails
                    chunk = chunk[file.write(chunk) :]
        on_failure.pop_all()
    return _paged(file, size)


@contextmanager
def _reporting_temporary_folder_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TflopsError(
            f"cannot unpack into the temporary folder ({describe(error)}); "
            "make room there, or set TMPDIR"
        ) from error


def _paged(file: IO[bytes], size: int) -> Bytes:
    """Return `Bytes` that read the file on demand, and close it once nothing refers to them."""

    def fetch(spans: list[Span]) -> list[bytes]:
        contents = []
        try:
            for start, end in spans:
                file.seek(start)
                contents.append(file.read(end - start))
        except OSError as error:
            raise TflopsError(describe(error)) from error
        return contents

    pages = Pages(fetch, size, _PAGE_BYTES)
    weakref.finalize(pages, file.close)
    return Paged(pages)


class BytesFile(io.RawIOBase):
    """A read-only file object over `Bytes`, for readers such as `zipfile` and `tarfile`."""

    def __init__(self, data: Bytes) -> None:
        self._data = data
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._data.size}[whence]
        if origin + offset < 0:
            raise OSError("an offset lies before the start")
        self._position = origin + offset
        return self._position

    def read(self, size: int = -1) -> bytes:
        chunk = self._data.read(self._position, size if size >= 0 else self._data.size)
        self._position += len(chunk)
        return chunk

    def readinto(self, buffer: Any) -> int:
        chunk = self.read(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)
