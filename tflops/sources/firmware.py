"""Find the models that are linked into a firmware image or a native library.

A model is found by its `TFL3` identifier. The formats for flashing tools (UF2, Intel HEX and
S-records) cut memory into small records, so those are joined again before the search.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from struct import Struct

from tflops.base import bounds
from tflops.base.errors import TflopsError
from tflops.reading.data import CHUNK, Bytes
from tflops.reading.model import IDENTIFIER, starts_a_model
from tflops.sources.c.code import text_pieces
from tflops.sources.files import spool
from tflops.sources.sniff import FLASH_RECORDS, HEAD_BYTES

Record = tuple[int, bytes]  # an address, and what is stored there

_IDENTIFIER_AT = 4
_UF2_BLOCK = Struct("<8sIII12x476s4x")  # magic, flags, address, size and payload
_UF2_MAGIC = b"UF2\nWQ]\x9e"
_HEX_DATA = 0  # the type of an Intel HEX record that holds data
_HEX_SHIFTS = {2: 4, 4: 16}  # the types that set the base address, with the shift of each
_SREC_ADDRESS_BYTES = {"1": 2, "2": 3, "3": 4}


def linked_models(image: Bytes) -> Iterator[Bytes]:
    """Yield each model with all the bytes after it, as a flatbuffer does not state its size."""
    bounds.enforce("a firmware image's bytes", image.size, bounds.FIRMWARE_BYTES)
    identifiers = 0
    for memory in _memory_segments(image):
        for at in range(0, memory.size, CHUNK):
            chunk = memory.read(at + _IDENTIFIER_AT, CHUNK + len(IDENTIFIER) - 1)
            for found in re.finditer(IDENTIFIER, chunk):
                bounds.enforce(
                    "model identifiers", identifiers := identifiers + 1, bounds.LINKED_MODELS
                )
                # The runtime's own code holds the identifier too.
                if starts_a_model(model := memory.part(at + found.start(), memory.size)):
                    yield model


def _memory_segments(image: Bytes) -> Iterable[Bytes]:
    """Return the contiguous ranges of memory that an image holds."""
    head = image.read(0, HEAD_BYTES)
    if head.startswith(_UF2_MAGIC):
        return _contiguous_segments(_uf2_records(image))
    if re.match(FLASH_RECORDS, head):
        lines = (line for piece in text_pieces(image) for line in piece.split())
        return _contiguous_segments(_text_records(lines))
    return [image]


def _contiguous_segments(records: Iterable[Record]) -> Iterator[Bytes]:
    """Join each run of records whose addresses follow on from each other."""
    stored = 0

    def gaps_before(record: Record) -> int:
        """Return the total of all gaps so far, which is the same for a whole run of records."""
        nonlocal stored
        stored += len(record[1])
        return record[0] + len(record[1]) - stored

    for _, run in groupby(records, gaps_before):
        yield spool(content for _, content in run)


def _uf2_records(image: Bytes) -> Iterator[Record]:
    for chunk in image.chunks():
        whole = chunk[: len(chunk) - len(chunk) % _UF2_BLOCK.size]
        for magic, _, address, size, payload in _UF2_BLOCK.iter_unpack(whole):
            if magic == _UF2_MAGIC:
                yield address, payload[:size]


def _text_records(lines: Iterable[str]) -> Iterator[Record]:
    """Yield the data records of an Intel HEX or Motorola S-record file, checking each sum."""
    base = 0
    for line in lines:
        is_intel = line.startswith(":")
        record = b""
        with suppress(ValueError):
            record = bytes.fromhex(line[1:] if is_intel else line[2:])
        if len(record) < 4 or sum(record) % 256 != (0 if is_intel else 255):
            raise TflopsError("a record of this firmware image is damaged")
        if is_intel and record[3] == _HEX_DATA:
            yield base + int.from_bytes(record[1:3]), record[4:-1]
        elif is_intel and record[3] in _HEX_SHIFTS:
            base = int.from_bytes(record[4:6]) << _HEX_SHIFTS[record[3]]
        elif not is_intel and (width := _SREC_ADDRESS_BYTES.get(line[1])):
            yield int.from_bytes(record[1 : 1 + width]), record[1 + width : -1]
