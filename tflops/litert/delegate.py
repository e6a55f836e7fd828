"""Which operators XNNPACK takes over from the interpreter, as `xnnpack_delegate.cc` decides."""

from collections.abc import Callable

from tflops.base.graph import Options
from tflops.count.walk.trace import Inputs
from tflops.ops.operand import Operand

# None: that depends on what the walk does not keep, such as scales, so the range covers both.
Takes = Callable[[Options, Inputs], bool | None]
_MOST_AXES = 6


def _always(_: Options, __: Inputs) -> bool:
    return True


def _perhaps(_: Options, __: Inputs) -> None:
    return None


def _with_constants(_: Options, inputs: Inputs) -> bool:
    return all(each.constant for each in inputs[1:] if each)


def _convolution(options: Options, inputs: Inputs) -> bool | None:
    if not _with_constants(options, inputs):
        return False
    is_hybrid = len({each.dtype for each in inputs[:2] if each}) > 1
    return None if is_hybrid or not (len(inputs) > 2 and inputs[2]) else True


def _product(_: Options, inputs: Inputs) -> bool | None:
    return True if len({each.dtype for each in inputs[:2] if each}) == 1 else None


def _transposed(_: Options, inputs: Inputs) -> bool | None:
    return True if all(each and each.constant for each in inputs[:2]) else None


def _concatenation(_: Options, inputs: Inputs) -> bool | None:
    if not 2 <= len(inputs) <= 5:
        return False
    return None if inputs[0] and inputs[0].dtype == "uint8" else True


def _strided_slice(options: Options, inputs: Inputs) -> bool:
    masks = ("shrink_axis_mask", "new_axis_mask", "ellipsis_mask")
    steps = inputs[3].value if len(inputs) > 3 and inputs[3] else None
    is_plain = {*(steps or ())} == {1} and not any(map(options.number, masks))
    return is_plain and _with_constants(options, inputs)


def _each(names: str, takes: Takes) -> dict[str, Takes]:
    return dict.fromkeys(names.split(), takes)


_QUANTIZED = {
    **_each("ADD SUB MUL LOGISTIC TANH LEAKY_RELU QUANTIZE DEQUANTIZE", _always),
    **_each("MAX_POOL_2D DEPTH_TO_SPACE", _always),
    **_each("MEAN SUM REDUCE_MAX REDUCE_MIN PAD RESHAPE RESIZE_BILINEAR", _with_constants),
    **_each("SLICE TRANSPOSE", _with_constants),
    **_each("CONV_2D DEPTHWISE_CONV_2D", _convolution),
    **_each("FULLY_CONNECTED BATCH_MATMUL", _product),
    **_each("READ_VARIABLE SPACE_TO_DEPTH ELU", _perhaps),
    "TRANSPOSE_CONV": _transposed,
    "CONCATENATION": _concatenation,
    "STRIDED_SLICE": _strided_slice,
    "SPLIT": _always,
}
_FLOAT = {
    **_QUANTIZED,
    **_each("AVERAGE_POOL_2D SOFTMAX HARD_SWISH RELU RELU6 RELU_N1_TO_1 ELU PRELU GELU", _always),
    **_each("ABS CEIL COS EXP FLOOR LOG NEG ROUND RSQRT SIN SQRT SQUARE", _always),
    **_each("DIV MAXIMUM MINIMUM SQUARED_DIFFERENCE", _always),
    "STABLEHLO_COMPOSITE": _perhaps,
}
# XNNPACK has kernels for these, but an interpreter without it has none.
OWN_CUSTOM = _each("Convolution2DTransposeBias MaxPoolingWithArgmax2D MaxUnpooling2D", _always)
_BY_TYPE = {"float32": _FLOAT | OWN_CUSTOM, "int8": _QUANTIZED, "uint8": _QUANTIZED}


def is_delegated(op_type: str, options: Options, inputs: Inputs, result: Operand) -> bool | None:
    takes = _BY_TYPE.get(result.dtype, {}).get(op_type)
    if not takes or len(result.shape) > _MOST_AXES:
        return False
    if op_type in ("QUANTIZE", "DEQUANTIZE"):
        return all(each.dtype in _BY_TYPE for each in inputs if each)
    return takes(options, inputs)
