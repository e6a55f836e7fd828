"""The members of zip and tar archives and of compressed streams. Imported only when one is met.

No member is ever written under its own name: it is a slice of the archive, or an unnamed
temporary file.
"""

import bz2
import gzip
import io
import lzma
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, NamedTuple, cast

from tflops import limits
from tflops.errors import TflopsError
from tflops.reading.files import spool
from tflops.reading.sniff import HEAD_BYTES, Form

# What the standard library raises on a damaged archive.
_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    lzma.LZMAError,
    zlib.error,
    struct.error,
    EOFError,
    OSError,
    ValueError,
    OverflowError,
    NotImplementedError,
    RecursionError,
)
_STREAMS: dict[Form, Callable[[IO[bytes]], Any]] = {
    Form.GZIP: gzip.open,
    Form.XZ: lzma.open,
    Form.BZIP2: bz2.open,
}


class Entry(NamedTuple):
    name: str  # empty for the content of a compressed stream
    head: Callable[[], bytes]
    load: Callable[[], memoryview]


class Allowance:
    """What one file may still unpack to, over all its levels of nesting."""

    def __init__(self, packed_bytes: int) -> None:
        self.members = 0
        self.unpacked = 0
        # Deflate peaks near 1,000 to 1 and xz near 7,000, so only layered bombs pass this.
        self.limit = min(limits.UNPACKED_BYTES, 2**28 + 8192 * packed_bytes)

    @property
    def spent(self) -> bool:
        return self.members > limits.ARCHIVE_MEMBERS or self.unpacked > self.limit

    def add_members(self, count: int) -> None:
        self.members += count
        limits.enforce("archive members", self.members, limits.ARCHIVE_MEMBERS)

    def add_bytes(self, count: int) -> None:
        self.unpacked += count
        limits.enforce("unpacked bytes", self.unpacked, self.limit)


def entries(form: Form, data: memoryview, allowance: Allowance) -> Iterator[Entry]:
    with _reporting_damage():
        if form is Form.ZIP:
            yield from _zip_entries(data, allowance)
        elif form is Form.TAR:
            yield from _tar_entries(data, allowance)
        else:
            yield _packed("", lambda: _STREAMS[form](_reader(data)), allowance.add_bytes)


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise TflopsError(f"damaged or truncated archive ({error})") from error


def _packed(
    name: str, open_: Callable[[], IO[bytes]], on_bytes: Callable[[int], None] | None
) -> Entry:
    def head() -> bytes:
        with _reporting_damage(), open_() as stream:
            return stream.read(HEAD_BYTES)

    def load() -> memoryview:
        with _reporting_damage(), open_() as stream:
            return spool(stream, on_bytes)

    return Entry(name, head, load)


def _zip_entries(data: memoryview, allowance: Allowance) -> Iterator[Entry]:
    # Count before zipfile builds an object for each member.
    if (zip64_end := data[-(2**16 + 128) :].tobytes().rpartition(b"PK\x06\x06"))[1]:
        claimed = int.from_bytes(zip64_end[2][28:36], "little")
        limits.enforce("archive members", claimed, limits.ARCHIVE_MEMBERS)
    archive = zipfile.ZipFile(_reader(data))
    allowance.add_members(len(archive.infolist()))

    def open_(info: zipfile.ZipInfo) -> IO[bytes]:
        if info.flag_bits & 1:
            raise TflopsError("this member is encrypted")
        return archive.open(info)

    def load(info: zipfile.ZipInfo, unpack: Callable[[], memoryview]) -> memoryview:
        allowance.add_bytes(info.file_size)
        if info.compress_type != zipfile.ZIP_STORED:
            return unpack()
        name_size, extra_size = struct.unpack_from("<HH", data, info.header_offset + 26)
        member = _slice(data, info.header_offset + 30 + name_size + extra_size, info.file_size)
        # A checksum reads every byte, so huge members keep only the reader's own checks.
        if len(member) <= 2**26 and zlib.crc32(member) != info.CRC:
            raise TflopsError("this member is damaged: its checksum is wrong")
        return member

    for info in archive.infolist():
        if not info.filename.endswith("/"):
            entry = _packed(info.filename or "unnamed", partial(open_, info), None)
            yield entry._replace(load=partial(load, info, entry.load))


def _tar_entries(data: memoryview, allowance: Allowance) -> Iterator[Entry]:
    with tarfile.open(fileobj=_reader(data), mode="r:") as archive:
        for info in archive:
            allowance.add_members(1)
            name = info.name.removeprefix("./") or "unnamed"
            if info.size < 0:
                raise TflopsError("damaged archive: a member has a negative size")
            if info.issparse():
                open_ = cast("Callable[[], IO[bytes]]", partial(archive.extractfile, info))
                yield _packed(name, open_, allowance.add_bytes)
            elif info.isfile():
                head = data[info.offset_data :][: min(info.size, HEAD_BYTES)]
                yield Entry(name, head.tobytes, partial(_slice, data, info.offset_data, info.size))
        # tarfile stops without a word at a damaged or missing header.
        if data[archive.offset : archive.offset + 512] != bytes(512):
            raise TflopsError("damaged or truncated archive (it has no end marker)")


def _slice(data: memoryview, start: int, size: int) -> memoryview:
    if start + size > len(data):
        raise TflopsError("truncated: the archive ends inside this member")
    return data[start : start + size]


def _reader(data: memoryview) -> IO[bytes]:
    return cast("IO[bytes]", _ViewReader(data))


class _ViewReader(io.RawIOBase):
    """A file over a memoryview. `io.BytesIO` would copy it."""

    def __init__(self, data: memoryview) -> None:
        self._data = data
        self._at = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        target = offset + (0, self._at, len(self._data))[whence]
        if target < 0:
            raise OSError("an offset lies before the start")
        self._at = target
        return target

    def read(self, size: int = -1) -> bytes:
        chunk = self._data[self._at :][: size if size >= 0 else None].tobytes()
        self._at += len(chunk)
        return chunk
