"""TFLite Micro's reference kernels: which exist, and the scratch bytes that they request."""

from collections.abc import Callable
from math import prod

from tflops.graph import ABSENT, Op, Subgraph, byte_size
from tflops.ops.node import Node, require
from tflops.ops.operand import Operand

_BUILTINS = """
    ABS ADD ADD_N ARG_MAX ARG_MIN ASSIGN_VARIABLE AVERAGE_POOL_2D BATCH_MATMUL BATCH_TO_SPACE_ND
    BROADCAST_ARGS BROADCAST_TO CALL_ONCE CAST CEIL CONCATENATION CONV_2D COS CUMSUM
    DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE DIV DYNAMIC_UPDATE_SLICE ELU EMBEDDING_LOOKUP EQUAL
    EXP EXPAND_DIMS FILL FLOOR FLOOR_DIV FLOOR_MOD FULLY_CONNECTED GATHER GATHER_ND GREATER
    GREATER_EQUAL HARD_SWISH IF L2_NORMALIZATION L2_POOL_2D LEAKY_RELU LESS LESS_EQUAL LOG
    LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOGISTIC LOG_SOFTMAX MAXIMUM MAX_POOL_2D MEAN MINIMUM
    MIRROR_PAD MUL NEG NOT_EQUAL PACK PAD PADV2 PRELU QUANTIZE READ_VARIABLE REDUCE_ALL REDUCE_MAX
    REDUCE_MIN RELU RELU6 RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2 ROUND RSQRT
    SELECT_V2 SHAPE SIN SLICE SOFTMAX SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V SQRT SQUARE
    SQUARED_DIFFERENCE SQUEEZE STRIDED_SLICE SUB SUM SVDF TANH TRANSPOSE TRANSPOSE_CONV
    UNIDIRECTIONAL_SEQUENCE_LSTM UNPACK VAR_HANDLE WHILE ZEROS_LIKE
"""
_CUSTOM = """
    CIRCULAR_BUFFER TFLM_DECODE TFLite_Detection_PostProcess SignalDelay SignalEnergy
    SignalFftAutoScale SignalFilterBank SignalFilterBankLog SignalFilterBankSpectralSubtraction
    SignalFilterBankSquareRoot SignalFramer SignalIrfft SignalOverlapAdd SignalPCAN SignalRfft
    SignalStacker SignalWindow
"""
KERNELS = frozenset(_BUILTINS.split() + _CUSTOM.split())
_ACTIVATION_POSITIONS = {
    "CONV_2D": 0,
    "DEPTHWISE_CONV_2D": 0,
    "FULLY_CONNECTED": 0,
    "TRANSPOSE_CONV": 2,
}


def scratch_sizes(graph: Subgraph, op: Op) -> list[int]:
    """By the stored shapes. Raises `ShapeMismatch` if the kernel would refuse its operands."""
    tensors = graph.tensors
    if op.type in _ACTIVATION_POSITIONS:
        # Most operators come this way, so it reads the tensors without making a Node.
        position = _ACTIVATION_POSITIONS[op.type]
        complete = len(op.inputs) > max(1, position) and ABSENT not in op.inputs[:2]
        require(complete, "a layer lacks an input")
        x, weights = tensors[op.inputs[position]], tensors[op.inputs[1]]
        require(x.dtype != "float32" or weights.dtype == "float32", "hybrid quantization")
        if op.type != "TRANSPOSE_CONV":
            return [prod(weights.shape)] if weights.dtype == "int4" else []
    if op.type not in _SCRATCH:
        return []
    inputs = tuple(
        None if i == ABSENT else Operand(tensors[i].shape, tensors[i].dtype) for i in op.inputs
    )
    return _SCRATCH[op.type](
        Node(
            inputs,
            op.options,
            tuple(Operand(tensors[i].shape, tensors[i].dtype) for i in op.outputs),
        )
    )


def _dequantize(node: Node) -> list[int]:
    require(node.operand(0).dtype != "float16", "float16 weights")
    return []


def _transpose_conv(node: Node) -> list[int]:
    narrow_bias = [8 * node.size(3)] if node.has(3) and node.operand(3).dtype == "int16" else []
    by_type = {"int8": [4 * node.out], "int16": [8 * node.out, *narrow_bias]}
    return by_type.get(node.operand(2).dtype, [])


def _svdf(node: Node) -> list[int]:
    sums = [4 * node.out] if node.operand(0).dtype == "int8" else []
    return [4 * node.shape(0, 2)[0] * node.shape(1, 2)[0], *sums]


def _reduce(node: Node) -> list[int]:
    return [4 * len(node.shape(0)), 4 * node.size(1)]


def _sum(node: Node) -> list[int]:
    return ([4 * node.out] if node.operand(0).dtype in ("int8", "int16") else []) + _reduce(node)


def _lstm(node: Node) -> list[int]:
    return [byte_size(node.shape(19), node.operand(19).dtype) or 0] * 4


def _rfft(node: Node) -> list[int]:
    return [byte_size((node.options.number("fft_length"),), node.operand(0).dtype) or 0]


def _detection(node: Node) -> list[int]:
    boxes, scores = node.shape(0, 3)[1], node.shape(1, 3)[2]
    kept, classes = node.options.number("max_detections"), node.options.number("num_classes")
    words = (4, scores, 1, 1, kept, kept, 1, kept, max(classes, kept), min(boxes, kept))
    return [boxes, *(4 * boxes * count for count in words)]


_SCRATCH: dict[str, Callable[[Node], list[int]]] = {
    "TRANSPOSE_CONV": _transpose_conv,
    "DEQUANTIZE": _dequantize,
    "SVDF": _svdf,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm,
    "MEAN": _sum,
    "SUM": _sum,
    "REDUCE_MAX": _reduce,
    "REDUCE_MIN": _reduce,
    "REDUCE_ALL": _reduce,
    "ADD_N": lambda node: [8 * len(node.inputs)],  # pointers, as on a 64-bit host
    "MIRROR_PAD": lambda node: [4 * len(node.shape(0))] * 2,
    "SignalRfft": _rfft,
    "TFLite_Detection_PostProcess": _detection,
}
