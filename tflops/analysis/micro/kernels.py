"""TFLite Micro's kernels: the types that each runs, and what each allocates."""

from collections.abc import Callable
from math import prod

from tflops import bounds
from tflops.analysis.micro import layers
from tflops.analysis.micro.kernel import (
    ANY,
    Kernel,
    KernelCall,
    Needs,
    Refused,
    bytes_of,
    count_of,
    described,
    is_quantized,
    require_type,
    rounded_up,
)
from tflops.targets import Build


def _reduction(k: KernelCall) -> Needs:
    x = k.input(0)
    sums = [4 * count_of(k.output())] if k.op.type in ("MEAN", "SUM") and is_quantized(x) else []
    return Needs(scratch=[*sums, 4 * len(x.shape), 4 * count_of(k.input(1))])


def _average_pool(k: KernelCall) -> Needs:
    has_sums = k.build is Build.DSP and is_quantized(k.input(0))
    return Needs(scratch=[4 * k.input(0, 4).shape[3]] if has_sums else [])


def _while_pooling(k: KernelCall, _: int, after: int) -> int:
    return after + 2 * described(k.input(0), k.output()) if k.has_cmsis_nn else 0


def _while_in_tanh(k: KernelCall, _: int, after: int) -> int:
    return after + 2 * described(k.input(0)) + described(k.output())


def _blocks_for(dtype: str, *blocks: int) -> Callable[[KernelCall], Needs]:
    return lambda k: Needs(blocks if k.input(0).dtype == dtype else ())


def _add_n(k: KernelCall) -> Needs:
    return _blocks_for("int8", 40)(k)._replace(scratch=[k.pointer_bytes * len(k.op.inputs)])


def _detection(k: KernelCall) -> Needs:
    boxes, scores = k.input(0, 3).shape[1], k.input(1, 3).shape[2]
    kept, classes = k.number("max_detections"), k.number("num_classes")
    words = (4, scores, 1, 1, kept, kept, 1, kept, max(classes, kept), min(boxes, kept))
    return Needs(scratch=[boxes, *(4 * boxes * count for count in words)])


def _ethos_u(k: KernelCall) -> Needs:
    count = len(k.op.inputs) + len(k.op.outputs)
    return Needs(scratch=[8 * count, 4 * count])


def _makes(letters: str) -> Callable[[KernelCall], None]:
    return lambda k: require_type(k.output(), letters, "output")


def _takes(position: int, letters: str, role: str) -> Callable[[KernelCall], None]:
    return lambda k: require_type(k.input(position), letters, role)


def _quantizes(k: KernelCall) -> None:
    made = {"float32": "bs", "int8": "bsiu", "int16": "bsi", "int32": "bs", "uint8": "b"}
    require_type(k.output(), made[k.input(0).dtype], f"output from {k.input(0).dtype}")


def _prelu(k: KernelCall) -> None:
    require_type(k.input(1), "f" if k.input(0).dtype == "float32" else "b", "alpha")


def _adds(k: KernelCall) -> None:
    if k.has_cmsis_nn and len({tensor.dtype for tensor in k.all}) > 1:
        raise Refused("its tensors differ in type")


def _broadcasts(k: KernelCall) -> None:
    if len(k.output().shape) > 5:
        raise Refused("a rank above 5")


def _reshapes(k: KernelCall) -> None:
    if count_of(k.input(0)) != count_of(k.output()):
        raise Refused("its stored shapes differ in size")


def _queue(length: int) -> int:
    return 24 + 4 * length


def _queues(k: KernelCall, length: int) -> Needs:
    count = prod(k.input(0).shape[:-1])
    bounds.enforce("a signal operator's channels", count, bounds.TENSORS)
    return Needs([4 * count] * 2 + [_queue(length)] * count)


def _overlap_add(k: KernelCall) -> Needs:
    x = k.input(0)
    count = prod(x.shape[:-2])
    bounds.enforce("a signal operator's channels", count, bounds.TENSORS)
    return Needs([4 * count] + [bytes_of(x._replace(shape=x.shape[-1:]))] * count)


def _fft_tables(k: KernelCall) -> list[int]:
    return [276 + (5 if k.input(0).dtype == "int16" else 10) * k.number("fft_length")]


def _fft_scratch(k: KernelCall) -> Needs:
    return Needs(scratch=[bytes_of(k.input(0)._replace(shape=(max(0, k.number("fft_length")),)))])


def _stacked(k: KernelCall) -> list[int]:
    frames = k.number("stacker_left_context") + k.number("stacker_right_context") + 1
    return [_queue(k.number("num_channels") * frames)]


def _each(names: str, kernel: Kernel) -> dict[str, Kernel]:
    return dict.fromkeys(names.split(), kernel)


_CONVOLUTION = Kernel(
    "fbs", (28, 4), (56, 60), layers.convolution, preparing=layers.while_convolving(0)
)
_POOL = Kernel("fbs", (40, 4), (32, 36))
_REDUCTION = Kernel("fbs", (1, 1), 44, _reduction)
_OPEN = layers.while_all_are_open

KERNELS: dict[str, Kernel] = {
    "CONV_2D": _CONVOLUTION,
    "DEPTHWISE_CONV_2D": _CONVOLUTION._replace(prepare=layers.depthwise),
    "TRANSPOSE_CONV": Kernel(
        "fbs", (16, 4), (72, 76), layers.transposed, preparing=layers.while_convolving(2)
    ),
    "FULLY_CONNECTED": Kernel("fbs", (5, 1), (48, 72), layers.dense, preparing=_OPEN),
    "BATCH_MATMUL": Kernel("fbs", (3, 1), (16, 36), layers.product),
    "SVDF": Kernel("fb", (8, 4), (36, 40), layers.svdf, preparing=_OPEN),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": Kernel(
        "fbs", (16, 4), (688, 912), layers.lstm, preparing=_OPEN
    ),
    "AVERAGE_POOL_2D": _POOL._replace(prepare=_average_pool, preparing=_while_pooling),
    "MAX_POOL_2D": _POOL,
    "L2_POOL_2D": Kernel("f", (40, 4), recomputes=True),
    "ADD": Kernel("fbsi", (2, 1), 60, accepts=_adds),
    "SUB": Kernel("fbsi", (2, 1), 52),
    "MUL": Kernel("fbsi", (1, 1), 36),
    "DIV": Kernel("fbi", (1, 1), 28),
    "ADD_N": Kernel("fb", prepare=_add_n),
    "SOFTMAX": Kernel("fbs", (4, 4), (56, 64), _blocks_for("int16", 1026, 1026)),
    "LOG_SOFTMAX": Kernel("fb", prepare=_blocks_for("int8", 28)),
    "CUMSUM": Kernel("fb", (2, 1), prepare=_blocks_for("int8", 36)),
    **_each("MEAN SUM", _REDUCTION),
    **_each("REDUCE_MAX REDUCE_MIN", _REDUCTION._replace(types="fb")),
    "REDUCE_ALL": _REDUCTION._replace(types="o"),
    **_each("ARG_MAX ARG_MIN", Kernel("fb", (1, 1), accepts=_makes("i"))),
    "L2_NORMALIZATION": Kernel("fb", (1, 1), 4),
    "CONCATENATION": Kernel("fbsilo", (8, 4), 24),
    "STRIDED_SLICE": Kernel("fbsio", (24, 4), 84, constants=(1, 2, 3)),
    "SLICE": Kernel("fbsio"),
    "RESHAPE": Kernel(ANY, (36, 4), accepts=_reshapes, recomputes=True),
    "SQUEEZE": Kernel(ANY, (36, 4)),
    **_each("EXPAND_DIMS TRANSPOSE", Kernel("fbs", constants=(1,))),
    "BROADCAST_TO": Kernel(ANY, accepts=_broadcasts, constants=(1,)),
    "BROADCAST_ARGS": Kernel("il"),
    "SHAPE": Kernel(ANY, (1, 1)),
    "FILL": Kernel("fbi", data=1, constants=(0,)),
    "ZEROS_LIKE": Kernel("fbil"),
    "PACK": Kernel("fbsil", (8, 4)),
    "UNPACK": Kernel("fbsi", (8, 4)),
    "SPLIT": Kernel("fbsi", (4, 4), data=1, constants=(0,)),
    "SPLIT_V": Kernel("fbsi", (4, 4), constants=(2,)),
    **_each("PAD PADV2", Kernel("fbsi", init=56, constants=(1,))),
    "MIRROR_PAD": Kernel(
        "fb", (1, 1), 20, lambda k: Needs(scratch=[4 * len(k.input(0).shape)] * 2)
    ),
    "REVERSE_V2": Kernel("fbsilou"),
    "DYNAMIC_UPDATE_SLICE": Kernel("fbsi"),
    "GATHER": Kernel("fb", (8, 4), accepts=_takes(1, "i", "indices"), recomputes=True),
    "GATHER_ND": Kernel("fb", accepts=_takes(1, "i", "indices"), recomputes=True),
    "EMBEDDING_LOOKUP": Kernel("fb", prepare=lambda _: Needs([8]), data=1, recomputes=True),
    **_each("DEPTH_TO_SPACE SPACE_TO_DEPTH", Kernel("fb", (4, 4), recomputes=True)),
    "SPACE_TO_BATCH_ND": Kernel("fb", init=4),
    "BATCH_TO_SPACE_ND": Kernel("fb"),
    "RESIZE_BILINEAR": Kernel("fb", (2, 1), constants=(1,)),
    "RESIZE_NEAREST_NEIGHBOR": Kernel("fbs", (2, 1), constants=(1,)),
    "CAST": Kernel("fbsiwo", (2, 1), accepts=_makes("fbsiw")),
    "QUANTIZE": Kernel("fbsiu", init=32, accepts=_quantizes),
    "DEQUANTIZE": Kernel("bsu", init=32),
    **_each("CEIL EXP ROUND COS SIN LOG SQRT SQUARE NEG FLOOR FLOOR_DIV FLOOR_MOD", Kernel("f")),
    **_each("MAXIMUM MINIMUM", Kernel("fbsil")),
    "LOGICAL_NOT": Kernel("o"),
    **_each("LOGICAL_AND LOGICAL_OR", Kernel(ANY)),  # they check no type
    **_each("EQUAL NOT_EQUAL", Kernel("fbilo", init=32)),
    **_each("LESS LESS_EQUAL GREATER_EQUAL", Kernel("fbil", init=32)),
    "GREATER": Kernel("fbsil", init=32),
    "SELECT_V2": Kernel("fbs", init=1, data=1),
    "SQUARED_DIFFERENCE": Kernel("fbsi", init=112),
    **_each("ABS RSQRT RELU", Kernel("fbs", init=28)),
    "PRELU": Kernel("fbs", init=28, accepts=_prelu),
    "RELU6": Kernel("fbs", init=8),
    "LEAKY_RELU": Kernel("fbs", (4, 4), 24),
    "LOGISTIC": Kernel("fbs", init=16),
    "TANH": Kernel("fbs", init=16, preparing=_while_in_tanh),
    "HARD_SWISH": Kernel("fb", init=20),
    "ELU": Kernel("fb", init=256),
    "CALL_ONCE": Kernel(options=(4, 4), init=8),
    **_each("IF WHILE", Kernel(options=(8, 4), init=8)),
    "VAR_HANDLE": Kernel(options=(8, 4), init=4),
    "ASSIGN_VARIABLE": Kernel(ANY, data=1),
    "READ_VARIABLE": Kernel(accepts=_makes(ANY)),
    "CIRCULAR_BUFFER": Kernel("b", init=8),
    "TFLite_Detection_PostProcess": Kernel("f", init=112, prepare=_detection),
    "TFLM_DECODE": Kernel(),
    "ethos-u": Kernel(init=12, prepare=_ethos_u),
    "SignalFftAutoScale": Kernel("s"),
    "SignalFilterBankSquareRoot": Kernel("q"),
    **_each("SignalEnergy SignalWindow", Kernel("s", init=8)),
    "SignalFilterBankLog": Kernel("w", init=8),
    "SignalPCAN": Kernel("w", init=4),
    "SignalFilterBank": Kernel(
        "w", init=36, more_init=lambda k: [8 * k.number("num_channels") + 8]
    ),
    "SignalFilterBankSpectralSubtraction": Kernel(
        "w", init=44, more_init=lambda k: [4 * k.number("num_channels")]
    ),
    "SignalStacker": Kernel("s", init=36, more_init=_stacked),
    "SignalRfft": Kernel("fsi", init=32, prepare=_fft_scratch, more_init=_fft_tables),
    "SignalIrfft": Kernel("fsi", init=24, more_init=_fft_tables),
    "SignalDelay": Kernel(
        "s",
        init=20,
        prepare=lambda k: _queues(k, prod(k.input(0).shape[-1:]) + k.number("delay_length")),
    ),
    "SignalFramer": Kernel(
        "s",
        init=28,
        prepare=lambda k: _queues(
            k, rounded_up(k.number("frame_size"), k.number("frame_step") or 1)
        ),
    ),
    "SignalOverlapAdd": Kernel("fs", init=24, prepare=_overlap_add),
}

_IRREGULAR_METHODS = {
    "BATCH_MATMUL": "AddBatchMatMul",
    "CUMSUM": "AddCumSum",
    "PADV2": "AddPadV2",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "AddUnidirectionalSequenceLSTM",
    "TFLite_Detection_PostProcess": "AddDetectionPostprocess",
    "TFLM_DECODE": "AddDecode",
    "ethos-u": "AddEthosU",
}


def resolver_method(op_type: str) -> str:
    """The method of `MicroMutableOpResolver` that registers a kernel."""
    if op_type.startswith("Signal"):
        return "Add" + op_type.removeprefix("Signal")
    words = (word if word == "2D" else word.capitalize() for word in op_type.split("_"))
    return _IRREGULAR_METHODS.get(op_type) or "Add" + "".join(words)
