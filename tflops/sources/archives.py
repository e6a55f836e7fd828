"""The members of zip and tar archives and of compressed streams. Imported only when one is met.

No member is ever written under its own name: it is a part of the archive, or an unnamed
temporary file.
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
_DAMAGE = (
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
    name: str  # empty for the content of a compressed stream
    head: Callable[[], bytes]
    load: Callable[[], Bytes]


class Allowance:
    """What one file may still unpack to, over all its levels of nesting."""

    def __init__(self, packed_bytes: int) -> None:
        self.members = 0
        self.unpacked = 0
        # Deflate peaks near 1,000 to 1 and xz near 7,000, so only layered bombs pass this.
        self.bound = min(bounds.UNPACKED_BYTES, 2**28 + 8192 * packed_bytes)

    @property
    def spent(self) -> bool:
        return self.members > bounds.ARCHIVE_MEMBERS or self.unpacked > self.bound

    def add_members(self, count: int) -> None:
        self.members += count
        bounds.enforce("archive members", self.members, bounds.ARCHIVE_MEMBERS)

    def add_bytes(self, count: int) -> None:
        self.unpacked += count
        bounds.enforce("unpacked bytes", self.unpacked, self.bound)

    def counting(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self.add_bytes(len(chunk))
            yield chunk


def entries(form: Form, data: Bytes, allowance: Allowance) -> Iterator[Entry]:
    with _reporting_damage():
        if form is Form.ZIP:
            yield from _zip_entries(data, allowance)
        elif form is Form.TAR:
            yield from _tar_entries(data, allowance)
        else:
            yield _packed("", partial(_decompressed, _STREAM_MODULES[form], data), allowance)


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        lzma = sys.modules.get("lzma")  # Python can be built without it
        if isinstance(error, _DAMAGE) or (lzma and isinstance(error, lzma.LZMAError)):
            raise TflopsError(f"damaged or truncated archive ({error})") from error
        raise


def _decompressed(module: str, data: Bytes) -> IO[bytes]:
    try:
        return cast(
            "IO[bytes]", import_module(module).open(io.BufferedReader(BytesFile(data), CHUNK))
        )
    except ImportError:
        raise TflopsError(f"this Python lacks the {module} module; unpack the file first") from None


def _packed(name: str, open_: Opener, allowance: Allowance) -> Entry:
    def head() -> bytes:
        with _reporting_damage(), open_() as stream:
            return stream.read(HEAD_BYTES)

    def load() -> Bytes:
        with _reporting_damage(), open_() as stream:
            return spool(allowance.counting(chunks_of(stream)))

    return Entry(name, head, load)


def _zip_entries(data: Bytes, allowance: Allowance) -> Iterator[Entry]:
    # Count before zipfile builds an object for each member.
    bounds.enforce("archive members", _zip64_members(data), bounds.ARCHIVE_MEMBERS)
    archive = zipfile.ZipFile(BytesFile(data))
    allowance.add_members(len(archive.infolist()))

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
            entry = _packed(info.filename or "unnamed", partial(open_, info), allowance)
            if info.compress_type == zipfile.ZIP_STORED:
                entry = entry._replace(load=partial(_stored, data, info, allowance))
            yield entry


def _zip64_members(data: Bytes) -> int:
    """The number of members that a zip64 end record claims, or 0 if there is none."""
    most = _ZIP64_END.size + _ZIP_END_BYTES + 2**16
    tail = data.read(max(0, data.size - most), most)
    start = tail.rfind(b"PK\x05\x06") - _ZIP64_END.size
    if start < 0:
        return 0
    record, members, locator = _ZIP64_END.unpack_from(tail, start)
    return int(members) if (record, locator) == (b"PK\x06\x06", b"PK\x06\x07") else 0


def _stored(data: Bytes, info: zipfile.ZipInfo, allowance: Allowance) -> Bytes:
    allowance.add_bytes(info.file_size)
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


def _tar_entries(data: Bytes, allowance: Allowance) -> Iterator[Entry]:
    with tarfile.open(fileobj=BytesFile(data), mode="r:") as archive:
        files: dict[str, Entry] = {}
        for info in archive:
            allowance.add_members(1)
            name = info.name.removeprefix("./") or "unnamed"
            if info.size < 0:
                raise TflopsError("damaged archive: a member has a negative size")
            if info.issparse():
                open_ = cast("Opener", partial(archive.extractfile, info))
                files[name] = _packed(name, open_, allowance)
            elif info.isfile():
                head = partial(data.read, info.offset_data, min(info.size, HEAD_BYTES))
                files[name] = Entry(name, head, partial(_part, data, info.offset_data, info.size))
            elif info.islnk():
                original = files.get(info.linkname.removeprefix("./"))
                files[name] = _hard_link(name, original, allowance)
            else:
                continue
            yield files[name]
        # tarfile stops without a word at a damaged or missing header.
        if data.read(archive.offset, _TAR_BLOCK) != bytes(_TAR_BLOCK):
            raise TflopsError("damaged or truncated archive (it has no end marker)")


def _hard_link(name: str, original: Entry | None, allowance: Allowance) -> Entry:
    """Links take no room in the archive, so their bytes count towards the allowance."""
    if original is None:
        return Entry(name, bytes, lambda: InMemory(b""))

    def load() -> Bytes:
        allowance.add_bytes((content := original.load()).size)
        return content

    return Entry(name, original.head, load)


def _part(data: Bytes, start: int, size: int) -> Bytes:
    if start + size > data.size:
        raise TflopsError("truncated: the archive ends inside this member")
    return data.part(start, size)
