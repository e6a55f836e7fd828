"""Read the header of a `.litertlm` file, which bundles a language model for LiteRT-LM.

The header is a flatbuffer that lists the file's sections: models, their weights and a tokenizer.
The `Fields` classes here give the fields of its tables, in the schema's order.
"""

import struct
from functools import partial
from typing import NamedTuple

from tflops.base.errors import TflopsError
from tflops.base.graph import LanguageBundle
from tflops.reading.data import Bytes, Span, out_of_bounds
from tflops.reading.flatbuffer import Fields, Flatbuffer

_PREAMBLE = struct.Struct("<8xI12xQ")  # the major version, and the end of the header
# A section's data types.
_MODEL = 3
_SENTENCEPIECE_TOKENIZER = 4
_HUGGING_FACE_TOKENIZER = 6
_WEIGHTS = 7
_STRING_VALUE = 9  # the tag of a value that is text


class _HeaderFields(Fields):
    system_metadata: int
    section_metadata: int


class _SectionMetadataFields(Fields):
    objects: int


class _SectionFields(Fields):
    items: int
    begin_offset: int
    end_offset: int
    data_type: int


class _PairFields(Fields):
    key: int
    value_type: int
    value: int


class _StringFields(Fields):
    value: int


class Section(NamedTuple):
    name: str
    model: Span
    weights: Span | None  # if they are in a section of their own
    bundle: LanguageBundle


class _HeaderEntry(NamedTuple):
    data_type: int
    name: str
    span: Span


def model_sections(data: Bytes) -> list[Section]:
    """Return each model with its weights. The caller checks that they lie within `data`.

    A section of weights belongs to the last model of the same type, or else to the next one.
    """
    models: list[Section] = []
    awaiting_weights: dict[str, int] = {}  # by type, the model that is still without weights
    early_weights: dict[str, Span] = {}
    entries = _header_entries(data)
    bundle = LanguageBundle(
        _bytes_of_type(entries, _SENTENCEPIECE_TOKENIZER),
        _bytes_of_type(entries, _HUGGING_FACE_TOKENIZER),
    )
    for data_type, name, span in entries:
        if data_type == _MODEL:
            if name not in early_weights:
                awaiting_weights[name] = len(models)
            models.append(Section(name, span, early_weights.pop(name, None), bundle))
        elif data_type == _WEIGHTS:
            # A bundle can hold one type for several backends, each with weights of its own.
            if (owner := awaiting_weights.pop(name, None)) is None:
                early_weights[name] = span
            else:
                models[owner] = models[owner]._replace(weights=span)
    return models


def _bytes_of_type(entries: list[_HeaderEntry], wanted: int) -> int:
    return sum(max(0, end - start) for data_type, _, (start, end) in entries if data_type == wanted)


def _header_entries(data: Bytes) -> list[_HeaderEntry]:
    major, header_end = data.unpack(_PREAMBLE, 0)
    if major != 1:
        raise TflopsError(f"this .litertlm has format version {major}; tflops reads version 1")
    if header_end > data.size:
        raise out_of_bounds()
    with Flatbuffer(data.part(_PREAMBLE.size, max(0, header_end - _PREAMBLE.size))) as file:
        header = file.fields(_HeaderFields, root := file.root())
        if not (metadata := file.table(root, header.section_metadata)):
            return []
        sections = file.fields(_SectionMetadataFields, metadata).objects
        return file.each(partial(_header_entry, file), metadata, sections)


def _header_entry(file: Flatbuffer, table: int) -> _HeaderEntry:
    fields = file.fields(_SectionFields, table)
    span = file.scalar(table, fields.begin_offset, "Q"), file.scalar(table, fields.end_offset, "Q")
    names = file.each(partial(_model_type, file), table, fields.items)
    name = next((name for name in names if name is not None), "tf_lite_prefill_decode")
    return _HeaderEntry(file.byte(table, fields.data_type), name, span)


def _model_type(file: Flatbuffer, pair: int) -> str | None:
    """Return the value of a key-value pair whose key is `model_type`, and otherwise None."""
    fields = file.fields(_PairFields, pair)
    is_text = file.byte(pair, fields.value_type) == _STRING_VALUE
    is_type = is_text and file.text(pair, fields.key).lower() == "model_type"
    if is_type and (value := file.table(pair, fields.value)):
        return file.text(value, file.fields(_StringFields, value).value).lower()
    return None
