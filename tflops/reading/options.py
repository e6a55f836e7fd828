"""The options of builtin operators."""

from functools import cache, lru_cache
from typing import NamedTuple

from tflops.base.graph import NO_OPTIONS, Options, OptionValue
from tflops.reading.data import InMemory
from tflops.reading.flatbuffer import Flatbuffer, layout_of
from tflops.reading.schema import TEXT, Field, enum_names, fields_of
from tflops.reading.tables import OperatorFields, OptionsFields

ACTIVATIONS = enum_names("ActivationFunctionType")
_ENUMS = {"padding": enum_names("Padding"), "fused_activation_function": ACTIVATIONS}
_UNUSED = ("composite_attributes", "custom_attributes", "backend_config", "boundaries")
# This table is newer than tflite 2.18.
_NEWER_TABLES = {
    "StablehloCaseOptions": (Field("branch_subgraph_indices", 0, "i", is_vector=True),)
}
_FIRST_UNION = enum_names("BuiltinOptions")
_SECOND_UNION = enum_names("BuiltinOptions2") | {23: "StablehloCaseOptions"}
_LARGEST_PLAIN_TABLE = 256
_VTABLE_OFFSET_BYTES = 4  # they open each table, and differ from copy to copy


class _Layout(NamedTuple):
    fields: tuple[Field, ...]
    is_plain: bool  # it holds only scalars, so its own bytes say everything


def interned(items: tuple[tuple[str, OptionValue], ...]) -> Options:
    """Return one shared object for equal options, so that equal operators are counted once."""
    return _interned(items, tuple([type(value).__name__ for _, value in items]))


@lru_cache(maxsize=4096)
def _interned(items: tuple[tuple[str, OptionValue], ...], _types: tuple[str, ...]) -> Options:
    """Cache options by their values and by their types, because 1, 1.0 and True are equal."""
    return Options(items)


def read_builtin_options(file: Flatbuffer, op: int, fields: OperatorFields) -> Options:
    if fields.builtin_options_2:
        name = _SECOND_UNION.get(file.byte(op, fields.builtin_options_2_type), "NONE")
        table = file.table(op, fields.builtin_options_2)
    elif fields.builtin_options:
        name = _FIRST_UNION.get(file.byte(op, fields.builtin_options_type), "NONE")
        table = file.table(op, fields.builtin_options)
    else:
        return NO_OPTIONS
    stored = file.fields(OptionsFields, table)
    # Networks repeat their options, so a plain table is decoded once for all its copies.
    if size := _plain_size(name, stored):
        return _decode_copy(name, stored, file.read(table + _VTABLE_OFFSET_BYTES, table + size))
    return _decode(name, stored, file, table)


@cache
def _layout(name: str) -> _Layout:
    fields = _NEWER_TABLES.get(name) or fields_of(name) or ()
    used = tuple(field for field in fields if field.name not in _UNUSED)
    return _Layout(used, not any(field.is_vector or field.code == TEXT for field in used))


@lru_cache(maxsize=1024)
def _plain_size(name: str, stored: OptionsFields) -> int:
    """Return a table's bytes up to the end of its last field, or 0 if it is not plain."""
    layout = _layout(name)
    starts = stored.by_slot
    if not layout.is_plain or any(0 < start < _VTABLE_OFFSET_BYTES for start in starts):
        return 0
    ends = [starts[f.slot] + layout_of(f.code).size for f in layout.fields if starts[f.slot]]
    size = max(ends, default=_VTABLE_OFFSET_BYTES)
    return size if size <= _LARGEST_PLAIN_TABLE else 0


@lru_cache(maxsize=4096)
def _decode_copy(name: str, stored: OptionsFields, content: bytes) -> Options:
    return _decode(name, stored, Flatbuffer(InMemory(bytes(_VTABLE_OFFSET_BYTES) + content)), 0)


def _decode(name: str, stored: OptionsFields, file: Flatbuffer, table: int) -> Options:
    values = [
        (field.name, _value(field, file, table, stored.by_slot[field.slot]))
        for field in _layout(name).fields
    ]
    return interned(tuple([(key, value) for key, value in values if value is not None]))


def _value(field: Field, file: Flatbuffer, table: int, at: int) -> OptionValue | None:
    if field.is_vector:  # the generated accessors give 0 for an absent one, and so do reports
        return file.numbers(table, at, field.code) if at else 0
    if field.code == TEXT:
        return file.text(table, at) if at else None
    value: OptionValue = file.scalar(table, at, field.code, field.default)
    if field.name in _ENUMS and isinstance(value, int):
        return _ENUMS[field.name].get(value, str(value))
    return value
