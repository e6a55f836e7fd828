"""The operator tables, and the codes that name their types."""

from functools import partial

from tflops.base.graph import Op, Options
from tflops.reading import custom_options
from tflops.reading.flatbuffer import Flatbuffer
from tflops.reading.options import read_builtin_options
from tflops.reading.schema import enum_names
from tflops.reading.tables import ModelFields, OperatorCodeFields, OperatorFields
from tflops.reading.tensors import require_weights

BUILTINS = enum_names("BuiltinOperator") | {209: "STABLEHLO_CASE"}
NO_TYPE = ""  # of an operator whose code is not in the file
BUILTIN_NAMES = frozenset(BUILTINS.values())


Code = tuple[str, int]  # an operator's type and version


def read_operator_codes(file: Flatbuffer, root: int, model: ModelFields) -> list[Code]:
    return file.each(partial(_code, file), root, model.operator_codes)


def _code(file: Flatbuffer, table: int) -> Code:
    fields = file.fields(OperatorCodeFields, table)
    # Writers fill the old one-byte field, the new one, or both.
    old = file.scalar(table, fields.deprecated_builtin_code, "b")
    code = max(old, file.scalar(table, fields.builtin_code, "i"))
    custom_name = file.text(table, fields.custom_code) if fields.custom_code else ""
    if (name := BUILTINS.get(code) or f"BUILTIN_{code}") == "CUSTOM":
        name = f"CUSTOM:{custom_name}" if custom_name in BUILTIN_NAMES else custom_name or name
    return name, file.scalar(table, fields.version, "i") if fields.version else 1


def read_operator(file: Flatbuffer, codes: list[Code], table: int) -> Op:
    fields = file.fields(OperatorFields, table)
    code = file.word(table, fields.opcode_index)
    op_type, version = codes[code] if code < len(codes) else (NO_TYPE, 1)
    options = read_builtin_options(file, table, fields)
    if op_type not in BUILTIN_NAMES:
        options = _custom_options(file, table, fields, op_type) or options
    inputs, outputs = file.ints(table, fields.inputs), file.ints(table, fields.outputs)
    return Op(op_type, inputs, outputs, options, version)


def _custom_options(
    file: Flatbuffer, table: int, fields: OperatorFields, op_type: str
) -> Options | None:
    start, end = file.span(table, fields.custom_options)
    if (far_start := file.scalar(table, fields.large_custom_options_offset, "Q")) > 1:
        start = far_start
        end = start + file.scalar(table, fields.large_custom_options_size, "Q")
        require_weights(end, file.size)
    if 0 < end - start <= custom_options.LARGEST:
        return custom_options.read_custom_options(op_type, file.read(start, end))
    return None
