"""The operator tables of all subgraphs."""

from tflops.graph import Op, Options
from tflops.reading import custom_options
from tflops.reading.flatbuffer import Tables
from tflops.reading.options import read_builtin_options
from tflops.reading.schema import enum_names
from tflops.reading.slots import OperatorCodeSlot, OperatorSlot
from tflops.reading.tensors import require_weights

BUILTINS = enum_names("BuiltinOperator") | {209: "STABLEHLO_CASE"}
NO_TYPE = ""  # of an operator whose code is not in the file
_BUILTIN_NAMES = frozenset(BUILTINS.values())


def read_operators(tables: Tables, operator_codes: Tables) -> list[Op]:
    known_types = _types(operator_codes)
    codes = tables.scalars(OperatorSlot.OPCODE_INDEX, "I")
    types = [known_types[code] if code < len(known_types) else NO_TYPE for code in codes]
    options = read_builtin_options(tables)
    if not _BUILTIN_NAMES.issuperset(known_types):
        _add_custom_options(tables, types, options)
    inputs, outputs = tables.ints(OperatorSlot.INPUTS), tables.ints(OperatorSlot.OUTPUTS)
    return list(map(Op, types, inputs, outputs, options))


def _types(codes: Tables) -> list[str]:
    old = codes.scalars(OperatorCodeSlot.DEPRECATED_BUILTIN_CODE, "b")
    new = codes.scalars(OperatorCodeSlot.BUILTIN_CODE, "i")
    # Writers fill the old one-byte field, the new one, or both.
    return list(map(_type, map(max, old, new), codes.texts(OperatorCodeSlot.CUSTOM_CODE)))


def _type(code: int, custom_name: str) -> str:
    if (name := BUILTINS.get(code) or f"BUILTIN_{code}") != "CUSTOM":
        return name
    return f"CUSTOM:{custom_name}" if custom_name in _BUILTIN_NAMES else custom_name or "CUSTOM"


def _add_custom_options(tables: Tables, types: list[str], options: list[Options]) -> None:
    spans = tables.spans(OperatorSlot.CUSTOM_OPTIONS)
    far_starts = tables.scalars(OperatorSlot.LARGE_CUSTOM_OPTIONS_OFFSET, "Q")
    far_sizes = tables.scalars(OperatorSlot.LARGE_CUSTOM_OPTIONS_SIZE, "Q")
    for i, (start, size) in enumerate(zip(far_starts, far_sizes, strict=True)):
        if start > 1:
            require_weights(start + size, tables.file.size)
            spans[i] = start, start + size
    owners = [
        i
        for i, (start, end) in enumerate(spans)
        if 0 < end - start <= custom_options.LARGEST and types[i] not in _BUILTIN_NAMES
    ]
    for i, data in zip(owners, tables.file.read_each([spans[i] for i in owners]), strict=True):
        options[i] = custom_options.read_custom_options(types[i], data)
