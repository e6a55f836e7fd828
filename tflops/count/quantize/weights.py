"""The modes that change only how the weights are stored: `float16` and `dynamic-range`."""

from math import prod

from tflops.base.errors import CannotQuantize, SizeRefused
from tflops.base.graph import Model, Options, Tensor
from tflops.count.quantize.editor import (
    BEFORE_ALL,
    GraphEditor,
    one_scale,
    retyped,
    scale_per_channel,
)
from tflops.count.quantize.operators import (
    LAYERS,
    MIN_ELEMENTS_TO_QUANTIZE,
    OTHER_WEIGHTS,
    RECURRENT,
    WEIGHT_SCALE,
)


def to_float32(editor: GraphEditor) -> None:
    """Undo a float16 export: each float16 constant and its DEQUANTIZE become one constant."""
    for at, op in enumerate(editor.graph.ops):
        stored = editor.graph.input_of(op, 0) if op.type == "DEQUANTIZE" else None
        if stored and stored.constant and stored.dtype == "float16" and len(op.outputs) == 1:
            editor.tensors[op.outputs[0]] = retyped(stored, "float32")
            editor.removed_operators.add(at)


def to_float16(editor: GraphEditor) -> None:
    for i in editor.float_constants():
        tensor = editor.tensors[i]
        editor.tensors[i] = tensor._replace(constant=None)
        editor.insert("DEQUANTIZE", editor.add(retyped(tensor, "float16")), i, after=BEFORE_ALL)


def to_dynamic_range(editor: GraphEditor) -> None:
    if recurrent := RECURRENT.intersection(op.type for op in editor.graph.ops):
        raise CannotQuantize(
            f"tflops cannot tell how the converter would quantize {min(recurrent)}"
        )
    for i in editor.float_constants():
        tensor = editor.tensors[i]
        if prod(tensor.shape) < MIN_ELEMENTS_TO_QUANTIZE:
            continue
        copies: dict[Tensor, int] = {}
        for use in editor.uses[i]:
            op = editor.graph.ops[use.operator]
            if weights := _as_int8_weights(tensor, op.type, use.position):
                if weights not in copies:
                    copies[weights] = editor.add(weights)
                editor.redirect(use, copies[weights])
                if op.type == "GATHER":
                    _dequantize_result(editor, use.operator)
                elif op.type in ("FULLY_CONNECTED", "BATCH_MATMUL"):
                    items = {**op.options.values, "asymmetric_quantize_inputs": True}
                    editor.options[use.operator] = Options(items.items())


def _as_int8_weights(tensor: Tensor, op_type: str, position: int) -> Tensor | None:
    """Return a constant in int8, or None if this input of the operator is not its weights."""
    if op_type in LAYERS and position == LAYERS[op_type].weights:
        scales = scale_per_channel(tensor, LAYERS[op_type].channel_axis, WEIGHT_SCALE)
        return retyped(tensor, "int8", scales)
    if position == OTHER_WEIGHTS.get(op_type):
        return retyped(tensor, "int8", one_scale(WEIGHT_SCALE))
    return None


def _dequantize_result(editor: GraphEditor, operator: int) -> None:
    """Let a GATHER copy int8 rows out of its table, and convert only those rows to float."""
    for position, result in enumerate(editor.results[operator]):
        rows = editor.add(retyped(editor.tensors[result], "int8", one_scale(WEIGHT_SCALE)))
        editor.results[operator][position] = rows
        editor.insert("DEQUANTIZE", rows, result, after=operator)


def require_same_types(before: Model, rescaled: Model) -> None:
    """Raise if rescaling has taken a layer across the size from which its weights become int8."""

    def are_large(model: Model) -> list[bool]:
        layers = [(g, op) for g in model.subgraphs for op in g.ops if op.type in LAYERS]
        weights = [graph.input_of(op, LAYERS[op.type].weights) for graph, op in layers]
        return [prod(each.shape) >= MIN_ELEMENTS_TO_QUANTIZE for each in weights if each]

    if are_large(before) != are_large(rescaled):
        raise SizeRefused(
            f"at this size a layer crosses the {MIN_ELEMENTS_TO_QUANTIZE:,} weights from which "
            "dynamic-range quantization applies; export the float model at this size first"
        )
