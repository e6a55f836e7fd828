"""The table of TFLite Micro's kernels: what each one accepts, and what it allocates.

`KERNELS` has a row for each operator that TFLite Micro can run. `Kernel`, in `kernel.py`, describes
the fields. A plain number in a row is the size in bytes of a C struct on a 32-bit core. The
functions before the table are the formulas that are too long for a row.
"""

from collections.abc import Callable

from tflops.base.targets import Library, Simd
from tflops.micro import checks, esp_nn, layers, scales
from tflops.micro.checks import (
    broadcast_rank,
    input_type,
    output_type,
    rank_between,
    reads_as_int32,
    same_type,
)
from tflops.micro.kernel import (
    ANY,
    BOOL,
    F32,
    I8,
    I16,
    I32,
    I64,
    U8,
    U32,
    ByLibrary,
    Kernel,
    KernelCall,
    Needs,
    OptionsStruct,
    element_count,
    is_quantized,
    refuse_unless,
)
from tflops.micro.signal import SIGNAL_KERNELS


def _reduction(call: KernelCall) -> Needs:
    """Return the scratch of a reduction: any int32 sums, an index, and the resolved axes."""
    x = call.input(0)
    sums = (
        [4 * element_count(call.output())]
        if call.op.type in ("MEAN", "SUM") and is_quantized(x)
        else []
    )
    is_esphome = call.build.library is Library.ESPHOME
    return Needs(
        scratch=sums if is_esphome else [*sums, 4 * len(x.shape), 4 * element_count(call.input(1))]
    )


def _mean_prepare_peak(call: KernelCall, _: int, tail_after: int) -> int:
    if call.build.library is not Library.ESPHOME:
        return 0
    outputs = [call.output()] * (2 if call.input(0).dtype == "int8" else 1)
    return (
        tail_after
        + 2 * call.struct_bytes(call.input(0), call.input(1))
        + call.struct_bytes(*outputs)
    )


def _softmax(call: KernelCall) -> Needs:
    lookup_tables = _blocks_for("int16", 1026, 1026)(call)
    return (
        lookup_tables._replace(scratch=esp_nn.softmax_scratch(call))
        if call.has_esp_nn
        else lookup_tables
    )


def _average_pool(call: KernelCall) -> Needs:
    has_sums = call.build.simd is Simd.DSP and is_quantized(call.input(0))
    return Needs(scratch=[4 * call.input(0, 4).shape[3]] if has_sums else [])


def _pool_prepare_peak(call: KernelCall, _: int, tail_after: int) -> int:
    return (
        tail_after + 2 * call.struct_bytes(call.input(0), call.output()) if call.has_cmsis_nn else 0
    )


def _tanh_prepare_peak(call: KernelCall, _: int, tail_after: int) -> int:
    return tail_after + 2 * call.struct_bytes(call.input(0)) + call.struct_bytes(call.output())


def _blocks_for(dtype: str, *blocks: int) -> Callable[[KernelCall], Needs]:
    """Return a `prepare` that allocates these blocks only if the input has this type."""
    return lambda call: Needs(blocks if call.input(0).dtype == dtype else ())


def _add_n(call: KernelCall) -> Needs:
    return _blocks_for("int8", 40)(call)._replace(
        scratch=[call.build.pointer_bytes * len(call.op.inputs)]
    )


def _detection(call: KernelCall) -> Needs:
    boxes, scores = call.input(0, 3).shape[1], call.input(1, 3).shape[2]
    kept, classes = call.number("max_detections"), call.number("num_classes")
    # The first buffer has a byte for each box. The others have these many 4-byte values for each.
    per_box = (4, scores, 1, 1, kept, kept, 1, kept, max(classes, kept), min(boxes, kept))
    return Needs(scratch=[boxes, *(4 * boxes * count for count in per_box)])


def _ethos_u(call: KernelCall) -> Needs:
    """Return the scratch of the NPU's driver: an address and a size for each operand."""
    refuse_unless(not call.build.lacks_an_npu, f"{call.build.family}'s chips have no Ethos-U")
    count = len(call.op.inputs) + len(call.op.outputs)
    return Needs(scratch=[8 * count, 4 * count])


def _for_operators(names: str, kernel: Kernel) -> dict[str, Kernel]:
    """Return rows that give the same kernel to each of these space-separated operators."""
    return dict.fromkeys(names.split(), kernel)


_F32_I8_I16 = F32 | I8 | I16
_F32_I8_I16_I32 = F32 | I8 | I16 | I32
_ONE_ENUM = OptionsStruct(size=1, align=1, with_wide_enums=4)
_ENUM_AND_FLAG = OptionsStruct(size=2, align=1, with_wide_enums=8)
_FLAG, _TWO_FLAGS = OptionsStruct(size=1, align=1), OptionsStruct(size=2, align=1)
_WORD, _TWO_WORDS = OptionsStruct(size=4, align=4), OptionsStruct(size=8, align=4)
_INT32_INDICES = input_type(1, I32, "indices")
_INT32_AXIS = input_type(1, I32, "axis")

_CONVOLUTION = Kernel(
    _F32_I8_I16,
    options=OptionsStruct(size=28, align=4),
    state=ByLibrary(reference=56, cmsis_nn=60, esp_nn=60),
    prepare=layers.convolution,
    prepare_peak=layers.convolution_prepare_peak(data=0, bias=2),
)
_POOL = Kernel(
    _F32_I8_I16,
    (scales.check_pool,),
    OptionsStruct(size=40, align=4),
    ByLibrary(reference=32, cmsis_nn=36),
)
_REDUCTION = Kernel(
    _F32_I8_I16, (_INT32_AXIS, scales.check_present), _FLAG, state=44, prepare=_reduction
)
_ADD_OR_SUB = Kernel(
    _F32_I8_I16_I32,
    (broadcast_rank, checks.sum_rank, scales.check_sum, scales.check_int32_unquantized),
    _ENUM_AND_FLAG,
)
_COMPARISON = Kernel(
    F32 | I8 | I32 | I64,
    (same_type(), output_type(BOOL), broadcast_rank, scales.check_comparison),
    state=32,
    keeps_type=False,
)
_SPACE_AND_BATCH = Kernel(
    F32 | I8,
    (rank_between(3, most=4), reads_as_int32(1, "block sizes"), reads_as_int32(2, "margins")),
)
_INT16_ACTIVATION = Kernel(
    _F32_I8_I16, (scales.check_present, scales.check_symmetric_int16), state=28
)
_LOGISTIC_OR_TANH = Kernel(
    _F32_I8_I16, (scales.check_symmetric_int16, scales.check_logistic_or_tanh), state=16
)

KERNELS: dict[str, Kernel] = {
    "CONV_2D": _CONVOLUTION,
    "DEPTHWISE_CONV_2D": _CONVOLUTION._replace(
        state=ByLibrary(reference=56, cmsis_nn=60, esp_nn=60, esphome=60), prepare=layers.depthwise
    ),
    "TRANSPOSE_CONV": Kernel(
        _F32_I8_I16,
        options=OptionsStruct(size=16, align=4, with_wide_enums=20),
        state=ByLibrary(reference=72, cmsis_nn=76),
        prepare=layers.transpose_conv,
        data=2,
        prepare_peak=layers.convolution_prepare_peak(data=2, bias=3),
    ),
    "FULLY_CONNECTED": Kernel(
        _F32_I8_I16,
        options=OptionsStruct(size=5, align=1, with_wide_enums=16),
        state=ByLibrary(reference=48, cmsis_nn=72),
        prepare=layers.fully_connected,
        prepare_peak=layers.all_operands_prepare_peak,
    ),
    "BATCH_MATMUL": Kernel(
        _F32_I8_I16,
        (rank_between(2, most=5), scales.check_symmetric_int16),
        OptionsStruct(size=3, align=1),
        ByLibrary(reference=16, cmsis_nn=36),
        prepare=layers.batch_matmul,
        prepare_peak=layers.all_operands_prepare_peak,
    ),
    "SVDF": Kernel(
        F32 | I8,
        options=OptionsStruct(size=8, align=4, with_wide_enums=12),
        state=ByLibrary(reference=36, cmsis_nn=40),
        prepare=layers.svdf,
        prepare_peak=layers.all_operands_prepare_peak,
    ),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": Kernel(
        _F32_I8_I16,
        options=OptionsStruct(size=16, align=4),
        state=ByLibrary(reference=688, cmsis_nn=912),
        prepare=layers.lstm,
        prepare_peak=layers.all_operands_prepare_peak,
    ),
    "AVERAGE_POOL_2D": _POOL._replace(prepare=_average_pool, prepare_peak=_pool_prepare_peak),
    "MAX_POOL_2D": _POOL,
    "L2_POOL_2D": Kernel(F32, options=_POOL.options, recomputes_shape=True),
    "ADD": _ADD_OR_SUB._replace(
        checks=(checks.add_types, *_ADD_OR_SUB.checks), state=60, keeps_type=False
    ),
    "SUB": _ADD_OR_SUB._replace(checks=(same_type(), *_ADD_OR_SUB.checks), state=52),
    "MUL": Kernel(
        _F32_I8_I16_I32,
        (same_type(), broadcast_rank, scales.check_symmetric_int16),
        _ONE_ENUM,
        state=36,
    ),
    "DIV": Kernel(
        F32 | I8 | I32,
        (same_type(), broadcast_rank, scales.check_int32_unquantized),
        _ONE_ENUM,
        state=28,
    ),
    "ADD_N": Kernel(F32 | I8, (same_type(), checks.equal_shapes, scales.check_sum), prepare=_add_n),
    **_for_operators("FLOOR_DIV FLOOR_MOD", Kernel(F32, (same_type(), broadcast_rank))),
    **_for_operators(
        "MAXIMUM MINIMUM", Kernel(_F32_I8_I16_I32 | I64, (same_type(), broadcast_rank))
    ),
    "SQUARED_DIFFERENCE": Kernel(
        _F32_I8_I16_I32,
        (
            same_type(),
            broadcast_rank,
            scales.check_symmetric_int16,
            scales.check_squared_difference,
        ),
        state=112,
    ),
    **_for_operators("LOGICAL_AND LOGICAL_OR", Kernel(ANY, (broadcast_rank,), keeps_type=False)),
    **_for_operators("LESS LESS_EQUAL GREATER_EQUAL", _COMPARISON),
    **_for_operators("EQUAL NOT_EQUAL", _COMPARISON._replace(types=_COMPARISON.types | BOOL)),
    "GREATER": _COMPARISON._replace(types=_COMPARISON.types | I16),
    "SELECT_V2": Kernel(
        _F32_I8_I16,
        (input_type(0, BOOL, "condition"), same_type(1, 2), broadcast_rank),
        state=1,
        data=1,
    ),
    "SOFTMAX": Kernel(
        _F32_I8_I16,
        (rank_between(1, most=32), scales.check_symmetric_int16, scales.check_softmax),
        _WORD,
        ByLibrary(reference=56, cmsis_nn=64, esp_nn=64, esphome=64),
        prepare=_softmax,
        keeps_type=False,
    ),
    "LOG_SOFTMAX": Kernel(
        F32 | I8,
        (rank_between(1, most=32), scales.check_log_softmax),
        prepare=_blocks_for("int8", 28),
    ),
    "CUMSUM": Kernel(
        F32 | I8, (_INT32_AXIS, scales.check_sum), _TWO_FLAGS, prepare=_blocks_for("int8", 36)
    ),
    "MEAN": _REDUCTION._replace(
        state=ByLibrary(reference=44, esphome=40), prepare_peak=_mean_prepare_peak
    ),
    "SUM": _REDUCTION,
    **_for_operators(
        "REDUCE_MAX REDUCE_MIN",
        _REDUCTION._replace(
            types=F32 | I8, checks=(_INT32_AXIS, scales.same_as_output_for_int8(0))
        ),
    ),
    "REDUCE_ALL": _REDUCTION._replace(types=BOOL),
    **_for_operators(
        "ARG_MAX ARG_MIN",
        Kernel(F32 | I8, (_INT32_AXIS, output_type(I32)), _ONE_ENUM, keeps_type=False),
    ),
    "L2_NORMALIZATION": Kernel(
        F32 | I8, (rank_between(1, most=4), checks.no_activation), _ONE_ENUM, state=4
    ),
    "CONCATENATION": Kernel(
        _F32_I8_I16_I32 | I64 | BOOL,
        (
            checks.concatenation_input_count,
            same_type(),
            checks.no_activation,
            rank_between(most=6),
            scales.same_as_output_for_int8(),
            scales.check_symmetric_int16,
        ),
        _TWO_WORDS,
        state=24,
    ),
    "STRIDED_SLICE": Kernel(
        _F32_I8_I16_I32 | BOOL,
        (rank_between(most=4), checks.slice_masks, _INT32_INDICES, same_type(1, 2, 3)),
        OptionsStruct(size=24, align=4),
        state=84,
        constants=(1, 2, 3),
    ),
    "SLICE": Kernel(_F32_I8_I16_I32 | BOOL, (rank_between(most=5), same_type(1, 2))),
    "RESHAPE": Kernel(
        ANY, (checks.equal_sizes,), OptionsStruct(size=36, align=4), recomputes_shape=True
    ),
    "SQUEEZE": Kernel(ANY, (rank_between(most=8),), options=OptionsStruct(size=36, align=4)),
    "EXPAND_DIMS": Kernel(_F32_I8_I16, (_INT32_AXIS,), constants=(1,)),
    "TRANSPOSE": Kernel(
        _F32_I8_I16, (rank_between(most=5), _INT32_AXIS, checks.positive_axes), constants=(1,)
    ),
    "BROADCAST_TO": Kernel(ANY, (rank_between(most=5),), constants=(1,)),
    "BROADCAST_ARGS": Kernel(I32 | I64, (same_type(),)),
    "SHAPE": Kernel(ANY, (output_type(I32),), _ONE_ENUM, keeps_type=False),
    "FILL": Kernel(F32 | I8 | I32, (checks.scalar_value,), data=1, constants=(0,)),
    "ZEROS_LIKE": Kernel(F32 | I8 | I32 | I64),
    "PACK": Kernel(_F32_I8_I16_I32 | I64, (same_type(),), _TWO_WORDS),
    "UNPACK": Kernel(_F32_I8_I16_I32, options=_TWO_WORDS),
    "SPLIT": Kernel(_F32_I8_I16_I32, options=_WORD, data=1, constants=(0,)),
    "SPLIT_V": Kernel(_F32_I8_I16_I32, options=_WORD, constants=(2,)),
    **_for_operators(
        "PAD PADV2",
        Kernel(
            _F32_I8_I16_I32,
            (
                rank_between(most=5),
                reads_as_int32(1, "paddings"),
                same_type(0, 2),
                scales.check_pad_value,
            ),
            state=56,
            constants=(1,),
        ),
    ),
    "MIRROR_PAD": Kernel(
        F32 | I8,
        (),
        _ONE_ENUM,
        state=20,
        prepare=lambda call: Needs(scratch=[4 * len(call.input(0).shape)] * 2),
    ),
    "REVERSE_V2": Kernel(
        _F32_I8_I16_I32 | I64 | BOOL | U8, (rank_between(most=6), _INT32_AXIS, checks.adjacent_axes)
    ),
    "DYNAMIC_UPDATE_SLICE": Kernel(_F32_I8_I16_I32, (same_type(0, 1), rank_between(1, most=6))),
    "GATHER": Kernel(F32 | I8, (_INT32_INDICES,), _TWO_WORDS, recomputes_shape=True),
    "GATHER_ND": Kernel(
        F32 | I8, (_INT32_INDICES, checks.gather_nd_index_depth), recomputes_shape=True
    ),
    "EMBEDDING_LOOKUP": Kernel(
        F32 | I8,
        (input_type(0, I32, "indices"), checks.table_rank, scales.check_embedding_table),
        prepare=lambda _: Needs([8]),
        data=1,
        keeps_type=False,
        recomputes_shape=True,
    ),
    **_for_operators(
        "DEPTH_TO_SPACE SPACE_TO_DEPTH", Kernel(F32 | I8, options=_WORD, recomputes_shape=True)
    ),
    "SPACE_TO_BATCH_ND": _SPACE_AND_BATCH._replace(state=4),
    "BATCH_TO_SPACE_ND": _SPACE_AND_BATCH,
    "RESIZE_BILINEAR": Kernel(
        F32 | I8, (input_type(1, I32, "size"), checks.resize_alignment), _TWO_FLAGS, constants=(1,)
    ),
    "RESIZE_NEAREST_NEIGHBOR": Kernel(
        _F32_I8_I16, (input_type(1, I32, "size"),), _TWO_FLAGS, constants=(1,)
    ),
    "CAST": Kernel(
        _F32_I8_I16_I32 | U32 | BOOL,
        (output_type(_F32_I8_I16_I32 | U32),),
        OptionsStruct(size=2, align=1, with_wide_enums=8),
        keeps_type=False,
    ),
    "QUANTIZE": Kernel(
        _F32_I8_I16_I32 | U8,
        (checks.quantize_types, scales.check_single_output_scale),
        state=32,
        keeps_type=False,
    ),
    "DEQUANTIZE": Kernel(I8 | I16 | U8, (output_type(F32),), state=32, keeps_type=False),
    **_for_operators("CEIL EXP ROUND COS SIN LOG SQRT SQUARE NEG FLOOR", Kernel(F32)),
    "LOGICAL_NOT": Kernel(BOOL),
    **_for_operators("ABS RSQRT RELU", _INT16_ACTIVATION),
    "PRELU": Kernel(_F32_I8_I16, (checks.prelu_alpha, broadcast_rank), state=28),
    "RELU6": Kernel(_F32_I8_I16, state=8),
    "LEAKY_RELU": Kernel(_F32_I8_I16, options=_WORD, state=24),
    "LOGISTIC": _LOGISTIC_OR_TANH,
    "TANH": _LOGISTIC_OR_TANH._replace(prepare_peak=_tanh_prepare_peak),
    "HARD_SWISH": Kernel(F32 | I8, (scales.check_hard_swish,), state=20),
    "ELU": Kernel(F32 | I8, state=256),
    "CALL_ONCE": Kernel(options=_WORD, state=8),
    "IF": Kernel(checks=(input_type(0, BOOL, "condition"),), options=_TWO_WORDS, state=8),
    "WHILE": Kernel(options=_TWO_WORDS, state=8),
    "VAR_HANDLE": Kernel(options=_TWO_WORDS, state=4),
    "ASSIGN_VARIABLE": Kernel(ANY, data=1, keeps_type=False),
    "READ_VARIABLE": Kernel(checks=(output_type(ANY),)),
    "CIRCULAR_BUFFER": Kernel(I8, (checks.circular_buffer_shapes,), state=8),
    "TFLite_Detection_PostProcess": Kernel(
        F32, (checks.detection_operands,), state=112, prepare=_detection
    ),
    "TFLM_DECODE": Kernel(),
    "ethos-u": Kernel(state=12, prepare=_ethos_u),
    **SIGNAL_KERNELS,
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
    """Return the method of `MicroMutableOpResolver` that registers this operator."""
    if op_type.startswith("Signal"):
        return "Add" + op_type.removeprefix("Signal")
    words = (word if word == "2D" else word.capitalize() for word in op_type.split("_"))
    return _IRREGULAR_METHODS.get(op_type) or "Add" + "".join(words)
