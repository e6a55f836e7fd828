"""List the members of zip and tar archives, and unpack gzip, xz and bzip2 streams.

No member is ever written to disk under its own name. It is read in place in the archive, or
unpacked into memory or an unnamed temporary file. To keep start-up quick, this module is imported
only when an archive is found.
"""

import io
import struct
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import IO, NamedTuple, cast

from tflops.base import bounds
from tflops.base.errors import TflopsError
from tflops.reading.data import CHUNK, Bytes, InMemory
from tflops.sources.files import BytesFile, chunks_of, spool
from tflops.sources.sniff import HEAD_BYTES, Form

Opener = Callable[[], IO[bytes]]

# What the standard library raises on a damaged archive.
_DAMAGE_ERRORS = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    struct.error,
    EOFError,
    OSError,
    ValueError,
    OverflowError,
    NotImplementedError,
    RecursionError,
)
_STREAM_MODULES = {Form.GZIP: "gzip", Form.XZ: "lzma", Form.BZIP2: "bz2"}
_ZIP_ENCRYPTED = 1
_ZIP_LOCAL_HEADER = struct.Struct("<26xHH")  # it ends with the sizes of the name and the extras
_ZIP_END_BYTES = 22
# The zip64 record with its number of members, its locator, and the start of the plain record.
_ZIP64_END = struct.Struct("<4s28xQ16x4s16x")
_TAR_BLOCK = 512
_LARGEST_VERIFIED = 2**26  # a checksum reads every byte


class Entry(NamedTuple):
    """One member of an archive. Nothing of it is unpacked until `head` or `load` is called."""

    name: str  # empty for the content of a compressed stream
    head: Callable[[], bytes]  # returns its first bytes, which tell what kind of file it is
    load: Callable[[], Bytes]


class UnpackingLimit:
    """Counts the members and bytes that one file unpacks to, over all levels of nesting.

    It raises an error when there are too many, which stops a decompression bomb.
    """

    def __init__(self, packed_bytes: int) -> None:
        self.members = 0
        self.unpacked = 0
        # Deflate peaks near 1,000 to 1 and xz near 7,000, so only layered bombs pass this.
        self.bound = min(bounds.UNPACKED_BYTES, 2**28 + 8192 * packed_bytes)

    @property
    def is_exceeded(self) -> bool:
        return self.members > bounds.ARCHIVE_MEMBERS or self.unpacked > self.bound

    def add_members(self, count: int) -> None:
        self.members += count
        bounds.enforce("archive members", self.members, bounds.ARCHIVE_MEMBERS)

    def add_bytes(self, count: int) -> None:
        self.unpacked += count
        bounds.enforce("unpacked bytes", self.unpacked, self.bound)

    def counting(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """Yield the same chunks, and count their bytes towards the limit."""
        for chunk in chunks:
            self.add_bytes(len(chunk))
            yield chunk


def entries(form: Form, data: Bytes, limit: UnpackingLimit) -> Iterator[Entry]:
    """Yield the members of an archive, or the one member of a compressed stream."""
    with _reporting_damage():
        if form is Form.ZIP:
            yield from _zip_entries(data, limit)
        elif form is Form.TAR:
            yield from _tar_entries(data, limit)
        else:
            yield _compressed_entry("", partial(_decompressed, _STREAM_MODULES[form], data), limit)


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        lzma = sys.modules.get("lzma")  # Python can be built without it
        if isinstance(error, _DAMAGE_ERRORS) or (lzma and isinstance(error, lzma.LZMAError)):
            raise TflopsError(f"damaged or truncated archive ({error})") from error
        raise


def _decompressed(module: str, data: Bytes) -> IO[bytes]:
    try:
        return cast(
            "IO[bytes]", import_module(module).open(io.BufferedReader(BytesFile(data), CHUNK))
        )
    except ImportError:
        raise TflopsError(f"this Python lacks the {module} module; unpack the file first") from None


def _compressed_entry(name: str, open_: Opener, limit: UnpackingLimit) -> Entry:
    def head() -> bytes:
        with _reporting_damage(), open_() as stream:
            return stream.read(HEAD_BYTES)

    def load() -> Bytes:
        with _reporting_damage(), open_() as stream:
            return spool(limit.counting(chunks_of(stream)))

    return Entry(name, head, load)


def _zip_entries(data: Bytes, limit: UnpackingLimit) -> Iterator[Entry]:
    # Count before zipfile builds an object for each member.
    bounds.enforce("archive members", _zip64_member_count(data), bounds.ARCHIVE_MEMBERS)
    archive = zipfile.ZipFile(BytesFile(data))
    limit.add_members(len(archive.infolist()))

    def open_(info: zipfile.ZipInfo) -> IO[bytes]:
        if info.flag_bits & _ZIP_ENCRYPTED:
            raise TflopsError("this member is encrypted")
        try:
            return archive.open(info)
        except RuntimeError as error:  # its compression needs a module that this Python lacks
            raise TflopsError(f"cannot unpack this member: {error}") from None

    data.expect([(at, at + 2 * HEAD_BYTES) for at in (i.header_offset for i in archive.infolist())])
    for info in archive.infolist():
        if not info.filename.endswith("/"):
            entry = _compressed_entry(info.filename or "unnamed", partial(open_, info), limit)
            if info.compress_type == zipfile.ZIP_STORED:
                entry = entry._replace(load=partial(_uncompressed_zip_member, data, info, limit))
            yield entry


def _zip64_member_count(data: Bytes) -> int:
    """Return the number of members that a zip64 end record claims, or 0 without one."""
    tail_bytes = _ZIP64_END.size + _ZIP_END_BYTES + 2**16
    tail = data.read(max(0, data.size - tail_bytes), tail_bytes)
    start = tail.rfind(b"PK\x05\x06") - _ZIP64_END.size
    if start < 0:
        return 0
    record, members, locator = _ZIP64_END.unpack_from(tail, start)
    return int(members) if (record, locator) == (b"PK\x06\x06", b"PK\x06\x07") else 0


def _uncompressed_zip_member(data: Bytes, info: zipfile.ZipInfo, limit: UnpackingLimit) -> Bytes:
    """Return a member as a slice of the archive. A small local one is checksummed."""
    limit.add_bytes(info.file_size)
    name_size, extra_size = data.unpack(_ZIP_LOCAL_HEADER, info.header_offset)
    start = info.header_offset + _ZIP_LOCAL_HEADER.size + name_size + extra_size
    member = _part(data, start, info.file_size)
    if member.size <= _LARGEST_VERIFIED and not data.is_remote:
        checksum = 0
        for chunk in member.chunks():
            checksum = zlib.crc32(chunk, checksum)
        if checksum != info.CRC:
            raise TflopsError("this member is damaged: its checksum is wrong")
    return member


def _tar_entries(data: Bytes, limit: UnpackingLimit) -> Iterator[Entry]:
    with tarfile.open(fileobj=BytesFile(data), mode="r:") as archive:
        files: dict[str, Entry] = {}
        for info in archive:
            limit.add_members(1)
            name = info.name.removeprefix("./") or "unnamed"
            if info.size < 0:
                raise TflopsError("damaged archive: a member has a negative size")
            if info.issparse():
                open_ = cast("Opener", partial(archive.extractfile, info))
                files[name] = _compressed_entry(name, open_, limit)
            elif info.isfile():
                head = partial(data.read, info.offset_data, min(info.size, HEAD_BYTES))
                files[name] = Entry(name, head, partial(_part, data, info.offset_data, info.size))
            elif info.islnk():
                original = files.get(info.linkname.removeprefix("./"))
                files[name] = _hard_link(name, original, limit)
            else:
                continue
            yield files[name]
        # tarfile stops without a word at a damaged or missing header.
        if data.read(archive.offset, _TAR_BLOCK) != bytes(_TAR_BLOCK):
            raise TflopsError("damaged or truncated archive (it has no end marker)")


def _hard_link(name: str, original: Entry | None, limit: UnpackingLimit) -> Entry:
    """Return the entry of a tar's hard link. It takes no room, so its bytes count as unpacked."""
    if original is None:
        return Entry(name, bytes, lambda: InMemory(b""))

    def load() -> Bytes:
        limit.add_bytes((content := original.load()).size)
        return content

    return Entry(name, original.head, load)


def _part(data: Bytes, start: int, size: int) -> Bytes:
    if start + size > data.size:
        raise TflopsError("truncated: the archive ends inside this member")
    return data.part(start, size)
