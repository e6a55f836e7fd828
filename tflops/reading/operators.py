"""The operator tables, and the codes that name their types."""

from functools import partial

from tflops.base.graph import Op, Options
from tflops.reading import custom_options
from tflops.reading.buffers import require_weights
from tflops.reading.flatbuffer import Flatbuffer
from tflops.reading.options import read_builtin_options
from tflops.reading.schema import enum_names
from tflops.reading.tables import ModelFields, OperatorCodeFields, OperatorFields

BUILTINS = enum_names("BuiltinOperator") | {209: "STABLEHLO_CASE"}
NO_TYPE = ""  # of an operator whose code is not in the file
_BUILTIN_NAMES = frozenset(BUILTINS.values())


def read_operator_types(file: Flatbuffer, root: int, model: ModelFields) -> list[str]:
    return file.each(partial(_type, file), root, model.operator_codes)


def _type(file: Flatbuffer, table: int) -> str:
    fields = file.fields(OperatorCodeFields, table)
    # Writers fill the old one-byte field, the new one, or both.
    old = file.scalar(table, fields.deprecated_builtin_code, "b")
    code = max(old, file.scalar(table, fields.builtin_code, "i"))
    custom_name = file.text(table, fields.custom_code) if fields.custom_code else ""
    if (name := BUILTINS.get(code) or f"BUILTIN_{code}") != "CUSTOM":
        return name
    return f"CUSTOM:{custom_name}" if custom_name in _BUILTIN_NAMES else custom_name or "CUSTOM"


def read_operator(file: Flatbuffer, types: list[str], table: int) -> Op:
    fields = file.fields(OperatorFields, table)
    code = file.word(table, fields.opcode_index)
    op_type = types[code] if code < len(types) else NO_TYPE
    options = read_builtin_options(file, table, fields)
    if op_type not in _BUILTIN_NAMES:
        options = _custom_options(file, table, fields, op_type) or options
    return Op(op_type, file.ints(table, fields.inputs), file.ints(table, fields.outputs), options)


def _custom_options(
    file: Flatbuffer, table: int, fields: OperatorFields, op_type: str
) -> Options | None:
    start, end = file.span(table, fields.custom_options)
    if (far_start := file.scalar(table, fields.large_custom_options_offset, "Q")) > 1:
        start, end = (
            far_start,
            far_start + file.scalar(table, fields.large_custom_options_size, "Q"),
        )
        require_weights(end, file.size)
    if 0 < end - start <= custom_options.LARGEST:
        return custom_options.read_custom_options(op_type, file.read(start, end))
    return None
