"""When XNNPACK takes an operator that multiplies: a convolution, a dense layer or attention."""

from math import prod

from tflops.base.graph import Tensor
from tflops.litert.delegate.checks import (
    FLOAT,
    FLOAT32,
    FLOAT32_OR_8_BIT,
    FLOAT_OR_8_BIT,
    LACKS_AN_OPERAND,
    Candidate,
    check_activation,
    check_constant,
    check_rank,
    check_same_type,
    check_types,
    check_weights_are_stored,
)

ATTENTION = "odml.scaled_dot_product_attention"
_SPARSE_FULLY_CONNECTED_VERSION = 8
_BLOCK_SIZE_MULTIPLE = 32
_VALUES_PER_BYTE = {"int4": 2, "int2": 4}

# For each type of data, the types of weights that XNNPACK has a kernel for.
_WeightTypes = dict[str, tuple[str, ...]]
_UNMIXED: _WeightTypes = {dtype: (dtype,) for dtype in FLOAT_OR_8_BIT}
_UNMIXED_OR_DYNAMIC: _WeightTypes = _UNMIXED | {"float32": ("float32", "int8")}
_DENSE_WEIGHTS: _WeightTypes = _UNMIXED | {
    "float32": ("float32", "int8", "int4", "int2"),
    "float16": ("float16", "int8", "int4", "int2"),
    "int8": ("int8", "int4", "int2"),
}


def conv_2d(node: Candidate) -> str | None:
    data, weights = node.input(0), node.input(1)
    if reason := _check_convolution(node, "convolutions", _UNMIXED_OR_DYNAMIC, channel_axis=0):
        return reason
    if data.shape[3] < weights.shape[3]:
        return "its stored input has fewer channels than its weights"
    return None


def depthwise_conv_2d(node: Candidate) -> str | None:
    if reason := _check_convolution(node, "depthwise layers", _UNMIXED, channel_axis=3):
        return reason
    multiplier = node.options.number("depth_multiplier")
    if multiplier <= 0 or node.input(1).shape[3] % multiplier:
        return f"its depth multiplier of {multiplier} does not match its weights"
    return None


def _check_convolution(
    node: Candidate, layers: str, weight_types: _WeightTypes, channel_axis: int
) -> str | None:
    data, weights = node.input(0), node.input(1)
    if not node.has_input(2):
        return f"{layers} without a bias are not delegated"
    return (
        check_types([data, node.output], FLOAT_OR_8_BIT)
        or check_same_type([data, node.output])
        or _check_weight_type(data, weights, layers, weight_types)
        or check_rank([data, weights, node.output], 4, 4)
        or check_weights_are_stored(node, 1, "weights")
        or _check_weight_scales(weights, channel_axis)
        or check_rank([node.input(2)], 1, 1)
        or _check_bias(node, 2)
        or _check_bias_matches_weights(node)
        or _check_strides(node)
        or check_activation(node)
    )


def fully_connected(node: Candidate) -> str | None:
    data, weights = node.input(0), node.input(1)
    if node.op.version == _SPARSE_FULLY_CONNECTED_VERSION:
        return "dense layers that read sparse weights directly are not delegated"
    if node.options.number("weights_format"):
        return "shuffled weights are not delegated"
    return (
        check_types([data, node.output], FLOAT_OR_8_BIT)
        or check_same_type([data, node.output])
        or _check_weight_type(data, weights, "dense layers", _DENSE_WEIGHTS)
        or check_rank([weights], 2, 2)
        or check_weights_are_stored(node, 1, "weights")
        or _check_dense_weight_scales(node)
        or _check_whole_bytes(weights)
        or _check_dense_bias(node)
        or check_activation(node)
    )


def _check_dense_weight_scales(node: Candidate) -> str | None:
    data, weights = node.input(0), node.input(1)
    if weights.constant and weights.constant.scales:
        blocks = prod(node.tensors[weights.constant.scales[0]].shape)
        if blocks <= 0 or prod(weights.shape) // blocks % _BLOCK_SIZE_MULTIPLE:
            return f"its block size must be a multiple of {_BLOCK_SIZE_MULTIPLE}"
        return None
    quantization = weights.quantization
    if quantization and weights.dtype == "int2" and quantization.scales != weights.shape[0]:
        return "int2 weights need a scale for each output channel"
    return _check_weight_scales(weights, channel_axis=0) or _check_symmetric(data, weights)


def _check_dense_bias(node: Candidate) -> str | None:
    if not node.has_input(2):
        return None
    return _check_bias(node, 2) or _check_bias_matches_weights(node)


def batch_matmul(node: Candidate) -> str | None:
    left, right = node.input(0), node.input(1)
    channel_axis = len(right.shape) - (2 if node.options.number("adj_y") else 1)
    if reason := (
        check_types([left, node.output], FLOAT_OR_8_BIT)
        or _check_weight_type(left, right, "matrix products", _UNMIXED_OR_DYNAMIC)
        or _check_weight_scales(right, channel_axis)
        or _check_symmetric(left, right)
    ):
        return reason
    if left.dtype == "int8" and right.quantization and right.quantization.scales > 1:
        return "int8 matrix products with a scale for each channel are not delegated"
    if min(len(left.shape), len(right.shape)) < 2:
        return "a stored shape has fewer than 2 axes"
    return None


def transpose_conv(node: Candidate) -> str | None:
    weights, data = node.input(1), node.input(2)
    if reason := (
        check_constant(node, 0, "output shape")
        or check_types([data, node.output], FLOAT32_OR_8_BIT)
        or _check_weight_type(data, weights, "transposed convolutions", _UNMIXED_OR_DYNAMIC)
        or check_rank([data, weights, node.output], 4, 4)
        or check_weights_are_stored(node, 1, "weights")
        or _check_weight_scales(weights, channel_axis=0)
        or (_check_bias(node, 3) if node.has_input(3) else None)
        or _check_strides(node)
        or check_activation(node)
    ):
        return reason
    output_shape = tuple(map(int, node.values(0))) or node.output.shape
    if len(output_shape) != 4 or output_shape[3] != weights.shape[0]:
        return "its output shape does not match its weights"
    if data.shape[3] != weights.shape[3]:
        return "its stored input has other channels than its weights"
    return _check_transposed_padding(node, data, weights, output_shape)


def mediapipe_transpose_conv(node: Candidate) -> str | None:
    data, weights = node.input(0), node.input(1)
    return (
        check_types([*node.inputs, node.output], FLOAT32)
        or check_rank([data, weights, node.output], 4, 4)
        or check_weights_are_stored(node, 1, "weights")
        or _check_bias(node, 2)
        or _check_strides(node)
        or _check_transposed_padding(node, data, weights, node.output.shape)
    )


def _check_transposed_padding(
    node: Candidate, data: Tensor, weights: Tensor, output_shape: tuple[int, ...]
) -> str | None:
    is_same = node.options.text("padding", "SAME") == "SAME"
    for axis, option in ((1, "stride_h"), (2, "stride_w")):
        stride = node.options.number(option)
        window = weights.shape[axis]
        if is_same and window < stride:
            return "with SAME padding, its stride must not be larger than its window"
        if is_same and -(-output_shape[axis] // stride) != data.shape[axis]:
            return "its stored input size does not match its output size"
        if not is_same and window > output_shape[axis]:
            return "its window is larger than its output"
    return None


def composite(node: Candidate) -> str | None:
    if node.options.text("name") != ATTENTION:
        return "only the attention composite is delegated as a whole"
    return attention(node)


def attention(node: Candidate) -> str | None:
    """Check scaled dot-product attention. Its inputs are query, key, value and perhaps a mask."""
    if len(node.inputs) < 3 or not node.op.outputs:
        return LACKS_AN_OPERAND
    query, key, value, *masks = node.inputs[:4]
    if reason := (
        check_types([query, key, value, *masks, node.output], FLOAT32)
        or check_rank([query, key, value], 4, 4)
    ):
        return reason
    if not query.shape[3] == key.shape[3] == value.shape[3]:
        return "its query, key and value must have the same head size"
    if any(mask.shape[-1:] != key.shape[1:2] for mask in masks):
        return "its mask must be as long as its keys"
    return None


def _check_weight_type(
    data: Tensor, weights: Tensor, layers: str, weight_types: _WeightTypes
) -> str | None:
    if weights.dtype in weight_types.get(data.dtype, ()):
        return None
    data_type = "float" if data.dtype == "float32" else data.dtype
    return f"{layers} with {data_type} data and {weights.dtype} weights are not delegated"


def _check_weight_scales(weights: Tensor, channel_axis: int) -> str | None:
    """Check that integer weights have one scale, or one for each output channel."""
    if weights.dtype in FLOAT:
        return None
    quantization = weights.quantization
    if not quantization or not quantization.scale > 0:
        return "its integer weights have no usable scale"
    if quantization.scales == 1:
        return None
    if weights.dtype == "uint8":
        return "uint8 weights must have a single scale"
    if quantization.axis != channel_axis:
        return "the scales of its weights must run along the output channels"
    if weights.dtype == "int8" and quantization.zero_point:
        return "weights with a scale for each channel must have a zero point of 0"
    return None


def _check_symmetric(data: Tensor, weights: Tensor) -> str | None:
    is_int8 = data.dtype == weights.dtype == "int8"
    if is_int8 and weights.quantization and weights.quantization.zero_point:
        return "its second int8 factor must have a zero point of 0"
    return None


def _check_whole_bytes(weights: Tensor) -> str | None:
    per_byte = _VALUES_PER_BYTE.get(weights.dtype, 1)
    if weights.shape[-1] % per_byte:
        return f"{weights.dtype} weights need a multiple of {per_byte} input channels"
    return None


def _check_bias(node: Candidate, position: int) -> str | None:
    bias = node.input(position)
    if bias.dtype == "int32":
        if not bias.quantization or bias.quantization.axis != 0:
            return "its int32 bias has no usable scale"
    elif bias.dtype not in FLOAT:
        return f"a bias of {bias.dtype} is not delegated"
    return check_weights_are_stored(node, position, "bias")


def _check_bias_matches_weights(node: Candidate) -> str | None:
    weight_type, bias_type = _type_as_read(node, 1), _type_as_read(node, 2)
    if weight_type in FLOAT and bias_type not in (weight_type, "float32"):
        return f"{weight_type} weights with a {bias_type} bias are not delegated"
    return None


def _type_as_read(node: Candidate, position: int) -> str:
    if node.op.inputs[position] in node.constants.kept_as_float16:
        return "float16"
    return node.input(position).dtype


def _check_strides(node: Candidate) -> str | None:
    if node.options.number("stride_h") <= 0 or node.options.number("stride_w") <= 0:
        return "it has no valid strides"
    return None
