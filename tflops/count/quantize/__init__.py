"""Turn a float model into the graph that the converter's post-training quantization would make.

Quantization keeps the operators and their shapes, and changes the types. So no weights are read and
no calibration data is needed. The new graph is then counted like any other.

| Mode            | What changes                                                          |
|-----------------|-----------------------------------------------------------------------|
| `float16`       | Each constant is stored as float16, with a DEQUANTIZE after it.       |
| `dynamic-range` | Large weights become int8. Activations stay float32.                  |
| `int8`          | All tensors become int8, except around operators with no int8 kernel. |

The rules are those of `TFLiteConverter` in TensorFlow 2.22.
"""

from typing import NamedTuple

from tflops.base.cost import Kind
from tflops.base.errors import CannotQuantize
from tflops.base.graph import Model
from tflops.count.quantize.editor import GraphEditor, edited
from tflops.count.quantize.file_size import estimate_file_size
from tflops.count.quantize.full_integer import to_int8
from tflops.count.quantize.weights import to_dynamic_range, to_float16, to_float32
from tflops.ops import RuleTable
from tflops.results.report import Range

_NOT_FLOAT32 = ("int8", "uint8", "int16", "int4", "uint4", "int2", "float16", "bfloat16")
# With these, a model was trained or pruned for a scheme of its own, which the converter would keep.
_SPECIAL_OPERATORS = ("QUANTIZE", "DEQUANTIZE", "FAKE_QUANT", "DENSIFY")


class Quantized(NamedTuple):
    model: Model
    file_size: Range
    caveats: tuple[str, ...]  # sentences for the user


def quantized(model: Model, mode: str, rules: RuleTable) -> Quantized:
    """Return a float32 or float16 model as it would be if it were exported in another mode."""
    entries = {signature.subgraph for signature in model.signatures}
    caveats: list[str] = []

    def quantize(editor: GraphEditor, index: int) -> None:
        _require_float(editor, rules)
        if mode == "float16":
            to_float16(editor)
        elif mode == "dynamic-range":
            to_dynamic_range(editor)
        else:
            caveats.extend(to_int8(editor, has_int8_edges=index in entries))

    plain = model
    if "DEQUANTIZE" in model.op_types:
        plain = edited(model, lambda editor, _: to_float32(editor))
    result = edited(plain, quantize)
    return Quantized(result, estimate_file_size(model, result), tuple(dict.fromkeys(caveats)))


def _require_float(editor: GraphEditor, rules: RuleTable) -> None:
    for op in editor.graph.ops:
        rule = rules[op.type]
        factors = [editor.graph.input_of(op, i) for i in rule.roles.factors] if rule.roles else []
        for tensor in filter(None, factors):
            if tensor.dtype in _NOT_FLOAT32:
                raise CannotQuantize(
                    f"it already has {tensor.dtype} layers; --quantize starts from a float model"
                )
    for op in editor.graph.ops:
        if op.type in _SPECIAL_OPERATORS or rules[op.type].kind is Kind.COMPILED:
            raise CannotQuantize(
                f"it has the operator {op.type}; --quantize starts from a plain float model"
            )
    if editor.graph.stripped:
        raise CannotQuantize("it lacks some of its weights, so its size cannot be estimated")
    if any(each.constant and each.constant.is_sparse for each in editor.graph.tensors):
        raise CannotQuantize("it has sparse weights; --quantize starts from a plain float model")
