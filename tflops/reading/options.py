"""The options of builtin operators."""

from functools import cache, lru_cache
from typing import NamedTuple

from tflops.graph import NO_OPTIONS, Options, OptionValue
from tflops.reading.data import InMemory, out_of_bounds
from tflops.reading.flatbuffer import Flatbuffer, Table, Tables, layout_of
from tflops.reading.schema import TEXT, Field, enum_names, fields_of
from tflops.reading.slots import OperatorSlot

ACTIVATIONS = enum_names("ActivationFunctionType")
_ENUMS = {"padding": enum_names("Padding"), "fused_activation_function": ACTIVATIONS}
_UNUSED = ("composite_attributes", "custom_attributes", "backend_config", "boundaries")
# This table is newer than tflite 2.18.
_NEWER_TABLES = {
    "StablehloCaseOptions": (Field("branch_subgraph_indices", 0, "i", is_vector=True),)
}
_LARGEST_PLAIN_TABLE = 256


class _Union(NamedTuple):
    type_slot: OperatorSlot
    table_slot: OperatorSlot
    table_names: dict[int, str]


_UNIONS = (
    _Union(
        OperatorSlot.BUILTIN_OPTIONS_TYPE,
        OperatorSlot.BUILTIN_OPTIONS,
        enum_names("BuiltinOptions"),
    ),
    _Union(
        OperatorSlot.BUILTIN_OPTIONS_2_TYPE,
        OperatorSlot.BUILTIN_OPTIONS_2,
        enum_names("BuiltinOptions2") | {23: "StablehloCaseOptions"},
    ),
)


class _Layout(NamedTuple):
    fields: tuple[Field, ...]
    is_plain: bool  # it holds only scalars, so its own bytes say everything


@lru_cache(maxsize=4096)
def interned(items: tuple[tuple[str, OptionValue], ...]) -> Options:
    """Equal options become one object, so that the walk works out equal operators once."""
    return Options(items)


def read_builtin_options(ops: Tables) -> list[Options]:
    found = [NO_OPTIONS] * len(ops)
    for union in _UNIONS:
        if ops.has(union.table_slot):
            tags = ops.scalars(union.type_slot, "B")
            owners, tables = ops.children(union.table_slot)
            names = [union.table_names.get(tags[owner], "NONE") for owner in owners]
            for owner, options in zip(owners, _read_tables(names, tables), strict=True):
                found[owner] = options
    return found


def _read_tables(names: list[str], tables: Tables) -> list[Options]:
    """Networks repeat their options, so a plain table is decoded once for all its copies."""
    kinds = list(zip(names, tables.vtables, strict=True))
    sizes = {kind: _plain_size(*kind) for kind in set(kinds)}
    spans = [(at, at + sizes[kind]) for at, kind in zip(tables.positions, kinds, strict=True)]
    if max([end for _, end in spans], default=0) > tables.file.size:
        raise out_of_bounds()
    contents = tables.file.data.read_each(spans)
    return [
        # The first four bytes lead to the vtable, and differ from copy to copy.
        _decode_copy(name, vtable, content[4:])
        if content
        else _decode(name, Table(tables.file, position, vtable))
        for (name, vtable), position, content in zip(kinds, tables.positions, contents, strict=True)
    ]


@cache
def _layout(name: str) -> _Layout:
    fields = _NEWER_TABLES.get(name) or fields_of(name) or ()
    used = tuple(field for field in fields if field.name not in _UNUSED)
    return _Layout(used, not any(field.is_vector or field.code == TEXT for field in used))


@lru_cache(maxsize=1024)
def _plain_size(name: str, vtable: tuple[int, ...]) -> int:
    """The bytes of a table up to the end of its last field, or 0 if it is not plain."""
    layout = _layout(name)
    if not layout.is_plain or any(0 < offset < 4 for offset in vtable):
        return 0
    ends = [vtable[f.slot] + layout_of(f.code).size for f in layout.fields if vtable[f.slot]]
    size = max(ends, default=4)
    return size if size <= _LARGEST_PLAIN_TABLE else 0


@lru_cache(maxsize=4096)
def _decode_copy(name: str, vtable: tuple[int, ...], fields: bytes) -> Options:
    return _decode(name, Table(Flatbuffer(InMemory(bytes(4) + fields)), 0, vtable))


def _decode(name: str, table: Table) -> Options:
    values = [(field.name, _value(field, table)) for field in _layout(name).fields]
    return interned(tuple((key, value) for key, value in values if value is not None))


def _value(field: Field, table: Table) -> OptionValue | None:
    is_present = bool(table.vtable[field.slot])
    if field.is_vector:  # the generated accessors give 0 for an absent one, and so do reports
        return table.vector(field.slot, field.code) if is_present else 0
    if field.code == TEXT:
        return table.text(field.slot) if is_present else None
    value: OptionValue = table.scalar(field.slot, field.code, field.default)
    if field.name in _ENUMS and isinstance(value, int):
        return _ENUMS[field.name].get(value, str(value))
    return value
