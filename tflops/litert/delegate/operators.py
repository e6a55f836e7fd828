"""The table of operators that XNNPACK can take, and the conditions for each.

This follows `Subgraph::VisitNode` in LiteRT's `xnnpack_delegate.cc`. An operator that is not in
`RULES` always runs in a builtin kernel.
"""

from collections.abc import Callable, Sequence
from math import isfinite
from typing import NamedTuple

from tflops.base.graph import ABSENT
from tflops.litert.delegate import layers
from tflops.litert.delegate.checks import (
    EIGHT_BIT,
    FLOAT,
    FLOAT32,
    FLOAT32_OR_8_BIT,
    FLOAT_OR_8_BIT,
    LACKS_AN_OPERAND,
    MAX_RANK,
    Candidate,
    check_activation,
    check_constant,
    check_rank,
    check_same_quantization,
    check_same_type,
    check_scale_ratio,
    check_types,
    check_weights_are_stored,
    scale_ratio,
)

Check = Callable[[Candidate], str | None]
_INDEX_TYPES = ("int32", "int64")


class DelegateRule(NamedTuple):
    check: Check
    inputs: int = 1  # the number that must be present
    outputs: int = 1


def refusal_of(node: Candidate) -> str | None:
    """Return the reason why XNNPACK leaves an operator to LiteRT, or None if it takes it."""
    op = node.op
    rule = RULES.get(op.type)
    if not rule:
        return "XNNPACK has no kernel for this operator"
    lacks_input = len(op.inputs) < rule.inputs or ABSENT in op.inputs[: rule.inputs]
    if lacks_input or len(op.outputs) < rule.outputs:
        return LACKS_AN_OPERAND
    return rule.check(node)


def _elementwise(types: Sequence[str]) -> Check:
    """Make the check for an operator that works element by element on these types."""

    def check(node: Candidate) -> str | None:
        inputs = node.inputs
        return (
            check_types([*inputs, node.output], types)
            or check_rank(inputs, 0, MAX_RANK)
            or check_activation(node)
        )

    return check


_float_elementwise = _elementwise(FLOAT)
_any_elementwise = _elementwise(FLOAT_OR_8_BIT)


def _add_or_sub(node: Candidate) -> str | None:
    if reason := _any_elementwise(node) or check_same_type([*node.inputs, node.output]):
        return reason
    if node.output.dtype in FLOAT:
        return None
    first, second = (scale_ratio(node.input(i), node.output) for i in (0, 1))
    return check_scale_ratio(first, 2**-10, 256) or check_scale_ratio(second, 2**-10, 256)


def _mul(node: Candidate) -> str | None:
    if reason := _any_elementwise(node) or check_same_type([*node.inputs, node.output]):
        return reason
    second = node.input(1).quantization
    if node.output.dtype in FLOAT or not second:
        return None
    return check_scale_ratio(scale_ratio(node.input(0), node.output) * second.scale, 2**-16, 256)


def _prelu(node: Candidate) -> str | None:
    return _float_elementwise(node) or check_weights_are_stored(node, 1, "slope")


def _leaky_relu(node: Candidate) -> str | None:
    if reason := _any_elementwise(node):
        return reason
    slope = node.options.real("alpha")
    if not slope or not isfinite(slope):
        return f"a slope of {slope} is not delegated"
    if node.output.dtype in FLOAT:
        return None
    ratio = scale_ratio(node.input(0), node.output)
    return _check_requantization(ratio) or _check_requantization(abs(ratio * slope))


def _check_requantization(ratio: float) -> str | None:
    return None if ratio == 128 else check_scale_ratio(ratio, 2**-8, 128)


def _quantize(node: Candidate) -> str | None:
    data = node.input(0)
    if reason := _any_elementwise(node):
        return reason
    if data.dtype in FLOAT:
        return None
    if data.dtype != node.output.dtype:
        return f"converting {data.dtype} to {node.output.dtype} is not delegated"
    return _check_requantization(scale_ratio(data, node.output))


def _dequantize(node: Candidate) -> str | None:
    return (
        check_types([node.input(0)], EIGHT_BIT)
        or check_types([node.output], FLOAT)
        or check_rank([node.input(0)], 0, MAX_RANK)
    )


def _softmax(node: Candidate) -> str | None:
    if node.options.real("beta") != 1:
        return "its beta must be 1"
    return _check_data(node, FLOAT)


def _check_data(node: Candidate, types: Sequence[str] = FLOAT_OR_8_BIT) -> str | None:
    """Check the types of the first input and of the output."""
    return check_types([node.input(0), node.output], types)


def _average_pool(node: Candidate) -> str | None:
    return _check_data(node, FLOAT) or _check_pool_window(node)


def _max_pool(node: Candidate) -> str | None:
    return _check_data(node, FLOAT32_OR_8_BIT) or _check_pool_window(node)


def _check_pool_window(node: Candidate) -> str | None:
    for stride, window in (("stride_h", "filter_height"), ("stride_w", "filter_width")):
        if not 0 < node.options.number(stride) <= node.options.number(window):
            return "its stride must not be larger than its window"
    return check_activation(node)


def _mediapipe_pool(node: Candidate) -> str | None:
    for stride, window in (("stride_h", "filter_height"), ("stride_w", "filter_width")):
        if not 0 < node.options.number(stride) == node.options.number(window):
            return "its stride must equal its window"
    return _check_data(node, FLOAT32) or check_rank([*node.inputs, *node.outputs], 4, 4)


def _reduce(node: Candidate) -> str | None:
    if reason := _check_data(node) or check_constant(node, 1, "axes"):
        return reason
    axes = node.input(1).shape
    if len(axes) > 1 or axes == (0,) or sum(axes) > MAX_RANK:
        return f"its axes must be a list of 1 to {MAX_RANK}"
    if not node.input(0).shape and node.values(1) == (0,):
        return "reducing a scalar is not delegated"
    return None


def _concatenation(node: Candidate) -> str | None:
    inputs = node.inputs
    if reason := check_types([*inputs, node.output], FLOAT_OR_8_BIT):
        return reason
    if not 2 <= len(inputs) <= 5:
        return "it must have 2 to 5 inputs"
    if any(node.options.number("axis") >= len(each.shape) for each in inputs):
        return "a stored shape lacks the axis that it joins along"
    if node.output.dtype == "uint8":
        return check_same_quantization([*inputs, node.output])
    return None


def _split(node: Candidate) -> str | None:
    if not 2 <= len(node.op.outputs) <= 4:
        return "it must have 2 to 4 outputs"
    types = check_types([node.input(1), *node.outputs], FLOAT_OR_8_BIT)
    return types or check_constant(node, 0, "axis")


def _pad(node: Candidate) -> str | None:
    if reason := (
        _check_data(node)
        or check_rank([node.input(0), node.output], 1, MAX_RANK)
        or check_constant(node, 1, "paddings")
    ):
        return reason
    if node.input(1).shape != (len(node.input(0).shape), 2):
        return "its paddings do not match its stored input shape"
    if min(node.values(1), default=0) < 0:
        return "negative paddings are not delegated"
    return None


def _reshape(node: Candidate) -> str | None:
    tensors = [node.input(0), node.output]
    if reason := check_types(tensors, FLOAT_OR_8_BIT) or check_rank(tensors, 0, MAX_RANK):
        return reason
    if node.output.dtype in EIGHT_BIT and (reason := check_same_quantization(tensors)):
        return reason
    new_shape: Sequence[float] = node.options.numbers("new_shape")
    if node.has_input(1):
        if reason := check_constant(node, 1, "shape"):
            return reason
        new_shape = node.values(1)
    if tuple(new_shape) == (-1,):
        return "a new shape of [-1] is not delegated; give the size instead"
    return None


def _resize_bilinear(node: Candidate) -> str | None:
    return (
        _check_data(node, FLOAT32_OR_8_BIT)
        or check_rank([node.input(0), node.output], 4, 4)
        or check_constant(node, 1, "size")
    )


def _slice(node: Candidate) -> str | None:
    if reason := (
        _check_data(node)
        or check_constant(node, 1, "start", _INDEX_TYPES)
        or check_constant(node, 2, "size", _INDEX_TYPES)
    ):
        return reason
    return "an empty slice is not delegated" if 0 in node.values(2) else None


def _strided_slice(node: Candidate) -> str | None:
    if reason := _check_data(node):
        return reason
    for mask in ("shrink_axis_mask", "new_axis_mask", "ellipsis_mask"):
        if node.options.number(mask):
            return f"its {mask} must be 0"
    for position, what in ((1, "start"), (2, "end"), (3, "strides")):
        if reason := check_constant(node, position, what):
            return reason
        if node.input(position).shape != (len(node.input(0).shape),):
            return f"its {what} must cover every axis"
    if any(stride != 1 for stride in node.values(3)):
        return "its strides must be 1"
    return None


def _transpose(node: Candidate) -> str | None:
    return (
        _check_data(node)
        or check_rank([node.input(0)], 1, MAX_RANK)
        or check_constant(node, 1, "permutation", _INDEX_TYPES)
    )


def _depth_to_space(node: Candidate) -> str | None:
    if node.options.number("block_size") <= 1:
        return "its block size must be at least 2"
    return _check_data(node)


def _space_to_depth(node: Candidate) -> str | None:
    if reason := _depth_to_space(node) or _check_data(node, FLOAT32_OR_8_BIT):
        return reason
    block = node.options.number("block_size")
    if any(size % block for size in node.input(0).shape[1:3]):
        return "its stored height and width must be multiples of its block size"
    return None


def _read_variable(node: Candidate) -> str | None:
    if not node.output.shape:
        return "scalar variables are not delegated"
    return check_types([node.output], FLOAT_OR_8_BIT)


def _assign_variable(node: Candidate) -> str | None:
    return check_types([node.input(1)], FLOAT_OR_8_BIT)


def _mixture_of_experts(node: Candidate) -> str | None:
    return _check_data(node, FLOAT32)


def _for_each(names: str, rule: DelegateRule) -> dict[str, DelegateRule]:
    return dict.fromkeys(names.split(), rule)


RULES: dict[str, DelegateRule] = {
    **_for_each(
        "ABS CEIL COS EXP FLOOR GELU HARD_SWISH LOG NEG RELU RELU6 RELU_N1_TO_1 ROUND RSQRT SIN "
        "SQRT SQUARE",
        DelegateRule(_float_elementwise),
    ),
    **_for_each("LOGISTIC TANH", DelegateRule(_any_elementwise)),
    "ELU": DelegateRule(_elementwise((*FLOAT, "int8"))),
    "LEAKY_RELU": DelegateRule(_leaky_relu),
    "SOFTMAX": DelegateRule(_softmax),
    "QUANTIZE": DelegateRule(_quantize),
    "DEQUANTIZE": DelegateRule(_dequantize),
    **_for_each("ADD SUB", DelegateRule(_add_or_sub, inputs=2)),
    "MUL": DelegateRule(_mul, inputs=2),
    **_for_each(
        "DIV MAXIMUM MINIMUM SQUARED_DIFFERENCE", DelegateRule(_float_elementwise, inputs=2)
    ),
    "PRELU": DelegateRule(_prelu, inputs=2),
    "CONV_2D": DelegateRule(layers.conv_2d, inputs=2),
    "DEPTHWISE_CONV_2D": DelegateRule(layers.depthwise_conv_2d, inputs=2),
    "TRANSPOSE_CONV": DelegateRule(layers.transpose_conv, inputs=3),
    "FULLY_CONNECTED": DelegateRule(layers.fully_connected, inputs=2),
    "BATCH_MATMUL": DelegateRule(layers.batch_matmul, inputs=2),
    "AVERAGE_POOL_2D": DelegateRule(_average_pool),
    "MAX_POOL_2D": DelegateRule(_max_pool),
    **_for_each("MEAN SUM REDUCE_MAX REDUCE_MIN", DelegateRule(_reduce, inputs=2)),
    "CONCATENATION": DelegateRule(_concatenation),
    "SPLIT": DelegateRule(_split, inputs=2),
    "PAD": DelegateRule(_pad, inputs=2),
    "RESHAPE": DelegateRule(_reshape),
    "RESIZE_BILINEAR": DelegateRule(_resize_bilinear, inputs=2),
    "SLICE": DelegateRule(_slice, inputs=3),
    "STRIDED_SLICE": DelegateRule(_strided_slice, inputs=4),
    "TRANSPOSE": DelegateRule(_transpose, inputs=2),
    "DEPTH_TO_SPACE": DelegateRule(_depth_to_space),
    "SPACE_TO_DEPTH": DelegateRule(_space_to_depth),
    "READ_VARIABLE": DelegateRule(_read_variable),
    "ASSIGN_VARIABLE": DelegateRule(_assign_variable, inputs=2, outputs=0),
    "STABLEHLO_COMPOSITE": DelegateRule(layers.composite, inputs=0, outputs=0),
    # The rest are custom operators that only XNNPACK has kernels for.
    layers.ATTENTION: DelegateRule(layers.attention, inputs=3),
    "Convolution2DTransposeBias": DelegateRule(layers.mediapipe_transpose_conv, inputs=3),
    "MaxPoolingWithArgmax2D": DelegateRule(_mediapipe_pool, outputs=2),
    "MaxUnpooling2D": DelegateRule(_mediapipe_pool, inputs=2),
    "moe": DelegateRule(_mixture_of_experts, inputs=7),
}
