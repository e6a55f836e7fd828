"""The bytes of a local file or a stream, kept out of memory where they are many.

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
_PAGE = 2**14


def load(path: str) -> Bytes:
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
    """Collect a stream, in an unnamed temporary file if it is long."""
    rest, first = iter(chunks), bytearray()
    while len(first) < CHUNK:
        if (chunk := next(rest, None)) is None:
            return InMemory(first)
        first += chunk

    from tempfile import TemporaryFile

    with ExitStack() as on_failure:
        with _temporary_folder():
            file = on_failure.enter_context(TemporaryFile(buffering=0))
        size = 0
        for chunk in chain([bytes(first)], rest):
            size += len(chunk)
            bounds.enforce("unpacked bytes", size, bounds.UNPACKED_BYTES)
            with _temporary_folder():
                while chunk:  # a full disk first takes a part, and only then fails
                    chunk = chunk[file.write(chunk) :]
        on_failure.pop_all()
    return _paged(file, size)


@contextmanager
def _temporary_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TflopsError(
            f"cannot unpack into the temporary folder ({describe(error)}); "
            "make room there, or set TMPDIR"
        ) from error


def _paged(file: IO[bytes], size: int) -> Bytes:
    """The file is closed when the last part of it is dropped."""

    def fetch(spans: list[Span]) -> list[bytes]:
        contents = []
        try:
            for start, end in spans:
                file.seek(start)
                contents.append(file.read(end - start))
        except OSError as error:
            raise TflopsError(describe(error)) from error
        return contents

    pages = Pages(fetch, size, _PAGE)
    weakref.finalize(pages, file.close)
    return Paged(pages)


class BytesFile(io.RawIOBase):
    """`Bytes` as the file that the standard library's readers want."""

    def __init__(self, data: Bytes) -> None:
        self._data = data
        self._at = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._at, io.SEEK_END: self._data.size}[whence]
        if origin + offset < 0:
            raise OSError("an offset lies before the start")
        self._at = origin + offset
        return self._at

    def read(self, size: int = -1) -> bytes:
        chunk = self._data.read(self._at, size if size >= 0 else self._data.size)
        self._at += len(chunk)
        return chunk

    def readinto(self, buffer: Any) -> int:
        chunk = self.read(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)
