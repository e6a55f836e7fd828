"""What the converter does with each operator when it quantizes a model.

The lists follow the traits in the converter's `tfl_ops.td`.
"""

from typing import NamedTuple

from tflops.base.graph import Quantization
from tflops.count.quantize.editor import one_scale


class Layer(NamedTuple):
    """The positions of a layer's inputs, and the axis of its weights that has the channels."""

    weights: int
    bias: int
    channel_axis: int


LAYERS = {
    "CONV_2D": Layer(weights=1, bias=2, channel_axis=0),
    "DEPTHWISE_CONV_2D": Layer(weights=1, bias=2, channel_axis=3),
    "FULLY_CONNECTED": Layer(weights=1, bias=2, channel_axis=0),
    "TRANSPOSE_CONV": Layer(weights=1, bias=3, channel_axis=0),
}

# The kernels of these operators always write with the same scale and zero point.
FIXED_OUTPUT: dict[str, Quantization] = {
    "LOGISTIC": one_scale(1 / 256, -128),
    "SOFTMAX": one_scale(1 / 256, -128),
    "TANH": one_scale(1 / 128),
    "L2_NORMALIZATION": one_scale(1 / 128),
    "LOG_SOFTMAX": one_scale(16 / 256, 127),
}

# The inputs and outputs of these operators must all have one scale.
SAME_SCALE = frozenset(
    """
    AVERAGE_POOL_2D BATCH_TO_SPACE_ND BROADCAST_TO CONCATENATION DEPTH_TO_SPACE DYNAMIC_UPDATE_SLICE
    EXPAND_DIMS FILL GATHER GATHER_ND MAX_POOL_2D MAXIMUM MINIMUM MIRROR_PAD PACK PAD PADV2
    REDUCE_MAX REDUCE_MIN RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SCATTER_ND SELECT
    SELECT_V2 SLICE SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V SQUEEZE STRIDED_SLICE TILE
    TOPK_V2 TRANSPOSE UNPACK
    """.split()  # noqa: SIM905
)

_OWN_SCALE = frozenset(
    """
    ABS ADD ARG_MAX ARG_MIN BATCH_MATMUL DIV EMBEDDING_LOOKUP EQUAL EXP GELU GREATER GREATER_EQUAL
    HARD_SWISH LEAKY_RELU LESS LESS_EQUAL LOG MATRIX_DIAG MATRIX_SET_DIAG MEAN MUL ONE_HOT PRELU
    RANK REDUCE_PROD RELU RELU_0_TO_1 RELU_N1_TO_1 RELU6 REVERSE_SEQUENCE REVERSE_V2 RSQRT SHAPE
    SPARSE_TO_DENSE SQRT SQUARED_DIFFERENCE SUB SUM UNIQUE
    """.split()  # noqa: SIM905
)

# Any other operator stays in float.
HAVE_INT8_KERNELS = frozenset({*LAYERS, *FIXED_OUTPUT, *SAME_SCALE, *_OWN_SCALE})

# The converter has schemes of their own for these, which tflops does not follow.
RECURRENT = frozenset(
    """
    LSTM RNN SVDF UNIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_RNN
    BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN
    """.split()  # noqa: SIM905
)
NOT_SIMULATED_FOR_INT8 = RECURRENT | {"ASSIGN_VARIABLE", "READ_VARIABLE", "STABLEHLO_COMPOSITE"}

# The input whose constant becomes int8 under dynamic-range quantization, besides those of `LAYERS`.
OTHER_WEIGHTS = {"BATCH_MATMUL": 1, "EMBEDDING_LOOKUP": 1, "GATHER": 0}
MIN_ELEMENTS_TO_QUANTIZE = (
    1024  # a smaller constant stays in float under dynamic-range quantization
)

# Calibration would choose the real scales. These stand in for ordinary ones.
# The zero point is not 0 on purpose: some kernels need 0, and calibration rarely gives it.
ACTIVATION_ZERO_POINT = -8
ACTIVATION_SCALE = 2**-5
WEIGHT_SCALE = 2**-7
