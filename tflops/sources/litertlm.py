"""The sections of a `.litertlm` bundle."""

import struct
from enum import IntEnum
from typing import NamedTuple

from tflops.errors import TflopsError
from tflops.reading.data import Bytes, Span, out_of_bounds
from tflops.reading.flatbuffer import Flatbuffer, Table

_PREAMBLE = struct.Struct("<8xI12xQ")  # the major version, and the end of the header
_SECTION_METADATA, _SECTIONS = 1, 0  # slots of the root, and of the table that it leads to
_MODEL, _WEIGHTS = 3, 7  # a section's data types
_STRING_VALUE, _STRING_TEXT = 9, 0  # a value's tag, and its one slot


class _SectionSlot(IntEnum):
    PAIRS = 0
    BEGIN_OFFSET = 1
    END_OFFSET = 2
    DATA_TYPE = 3


class _PairSlot(IntEnum):
    KEY = 0
    VALUE_TYPE = 1
    VALUE = 2


class Section(NamedTuple):
    name: str
    model: Span
    weights: Span | None  # if they are in a section of their own


def model_sections(data: Bytes) -> list[Section]:
    """Each model with its weights. The caller checks that a section lies within `data`."""
    ((major, header_end),) = data.unpack_each(_PREAMBLE, [0])
    if major != 1:
        raise TflopsError(f"this .litertlm has format version {major}; tflops reads version 1")
    if header_end > data.size:
        raise out_of_bounds()
    header = Flatbuffer(data.part(_PREAMBLE.size, max(0, header_end - _PREAMBLE.size)))
    metadata = header.root().table(_SECTION_METADATA)

    models: list[Section] = []
    latest: dict[str, int] = {}  # by type, the model that is still without weights
    early_weights: dict[str, Span] = {}
    for table in metadata.tables(_SECTIONS).each() if metadata else []:
        begin = table.scalar(_SectionSlot.BEGIN_OFFSET, "Q")
        span = begin, table.scalar(_SectionSlot.END_OFFSET, "Q")
        data_type = table.scalar(_SectionSlot.DATA_TYPE, "B")
        if data_type == _MODEL:
            name = _model_type(table)
            if name not in early_weights:
                latest[name] = len(models)
            models.append(Section(name, span, early_weights.pop(name, None)))
        elif data_type == _WEIGHTS:
            # A bundle can hold one type for several backends, each with weights of its own.
            if (owner := latest.pop(name := _model_type(table), None)) is None:
                early_weights[name] = span
            else:
                models[owner] = models[owner]._replace(weights=span)
    return models


def _model_type(section: Table) -> str:
    for pair in section.tables(_SectionSlot.PAIRS).each():
        is_text = pair.scalar(_PairSlot.VALUE_TYPE, "B") == _STRING_VALUE
        is_type = is_text and pair.text(_PairSlot.KEY).lower() == "model_type"
        if is_type and (value := pair.table(_PairSlot.VALUE)):
            return value.text(_STRING_TEXT).lower()
    return "tf_lite_prefill_decode"
