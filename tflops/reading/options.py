"""Builtin options, read with the `tflite` package's generated classes behind bounds checks."""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple

from tflops.graph import Options, OptionValue
from tflops.reading.flatbuffer import Column, Flatbuffer, Table, Tables
from tflops.reading.schema import enum_names, generated

NO_OPTIONS = Options()
_STABLEHLO_CASE = 23  # this tag of BuiltinOptions2 is newer than tflite 2.18
ACTIVATIONS = enum_names("ActivationFunctionType")
_ENUMS = {"padding": enum_names("Padding"), "fused_activation_function": ACTIVATIONS}
_UNIONS = (enum_names("BuiltinOptions"), enum_names("BuiltinOptions2"))
_UNUSED = ("composite_attributes", "custom_attributes", "backend_config", "boundaries")


@lru_cache(maxsize=4096)
def interned(items: tuple[tuple[str, OptionValue], ...]) -> Options:
    """Equal options become one object, so that analysis works out equal operators once."""
    return Options(items)


def read_builtin_options(ops: Tables) -> list[Options]:
    found = [NO_OPTIONS] * len(ops.positions)
    for union, (tag_slot, table_slot) in enumerate(((3, 4), (11, 12))):
        if ops.has(table_slot):
            tags = ops.scalars(tag_slot, "B").tolist()
            _read_union(ops.file, union, tags, ops.targets(table_slot), found)
    return found


def _read_union(
    file: Flatbuffer, union: int, tags: list[int], starts: Column, found: list[Options]
) -> None:
    data, (vtables, vtable_sizes) = file.data, file.vtables(starts)
    ends = starts + file.gather("H", vtables + 2)
    columns = (column.tolist() for column in (starts, ends, vtables, vtables + vtable_sizes))
    layouts = {tag: _layout(union, tag) for tag in set(tags)}
    for i, (tag, start, end, vtable, vtable_end) in enumerate(zip(tags, *columns, strict=True)):
        if not start:
            continue
        if (layout := layouts[tag]) is None:
            if union and tag == _STABLEHLO_CASE:
                branches = Table(file, start).vector(0, "i")
                found[i] = Options([("branch_subgraph_indices", branches)])
        elif layout.flat and 4 <= end - start < 128 and vtable_end - vtable < 128:
            head, body = data[vtable:vtable_end].tobytes(), data[start + 4 : end].tobytes()
            found[i] = _decode_flat(union, tag, head, body)
        else:
            found[i] = _decode(layout, Table(file, start))


class _Layout(NamedTuple):
    accessors: Any
    getters: tuple[tuple[str, Callable[[Any], Any]], ...]
    flat: bool  # only scalars, so its own bytes say everything


@cache
def _layout(union: int, tag: int) -> _Layout | None:
    accessors = generated(_UNIONS[union].get(tag, "NONE"))
    if accessors is None:
        return None
    methods = vars(accessors)
    getters = {
        re.sub("(?<!^)(?=[A-Z])", "_", name).lower(): methods.get(name + "AsNumpy", method)
        for name, method in methods.items()
        if not re.search("^_|^Init$|^GetRootAs|(Identifier|AsNumpy|Length|IsNone)$", name)
    }
    wanted = tuple(item for item in getters.items() if item[0] not in _UNUSED)
    calls = {name for _, getter in wanted for name in getter.__code__.co_names}
    return _Layout(accessors, wanted, flat=not calls & {"String", "GetVectorAsNumpy"})


@lru_cache(maxsize=4096)
def _decode_flat(union: int, tag: int, vtable: bytes, body: bytes) -> Options:
    """Decode from a copy of the table's bytes, which repeat within and across models."""
    layout = _layout(union, tag)
    assert layout
    copy = vtable + len(vtable).to_bytes(4, "little") + body
    return _decode(layout, Table(Flatbuffer(memoryview(copy)), len(vtable)))


def _decode(layout: _Layout, table: Table) -> Options:
    accessors = layout.accessors()
    accessors._tab = _CheckedAccess(table)
    items = []
    for name, getter in layout.getters:
        value = getter(accessors)
        if name in _ENUMS and isinstance(value, int):
            value = _ENUMS[name].get(value, str(value))
        if value is not None:
            items.append((name, value))
    return interned(tuple(items))


class _CheckedAccess:
    """Stands in for `flatbuffers.Table`, which checks no bounds, under a generated accessor."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._slot = 0
        self.Pos = table.position

    def Offset(self, entry: int) -> int:
        self._slot = (entry - 4) // 2  # every accessor asks this first
        return self._table.offset(self._slot)

    def Get(self, flags: Any, at: int) -> Any:
        return self._table.file.scalar(flags.packer_type.format[-1], at)

    def GetVectorAsNumpy(self, flags: Any, _offset: int) -> tuple[Any, ...]:
        return self._table.vector(self._slot, flags.packer_type.format[-1])

    def String(self, _at: int) -> str:
        return self._table.text(self._slot)
