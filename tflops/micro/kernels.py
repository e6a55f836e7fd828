"""TFLite Micro's kernels: what each runs, and what each allocates."""

from collections.abc import Callable

from tflops.base.targets import Library, Simd
from tflops.micro import checks, esp_nn, layers, scales
from tflops.micro.checks import broadcasting, makes, one_type, ranks, reads_as_int32, takes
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
    Struct,
    count_of,
    is_quantized,
    refuse_unless,
)
from tflops.micro.signal import SIGNAL_KERNELS


def _reduction(k: KernelCall) -> Needs:
    x = k.input(0)
    sums = [4 * count_of(k.output())] if k.op.type in ("MEAN", "SUM") and is_quantized(x) else []
    is_old = k.build.library is Library.ESPHOME
    return Needs(scratch=sums if is_old else [*sums, 4 * len(x.shape), 4 * count_of(k.input(1))])


def _while_averaging(k: KernelCall, _: int, after: int) -> int:
    if k.build.library is not Library.ESPHOME:
        return 0
    outputs = [k.output()] * (2 if k.input(0).dtype == "int8" else 1)
    return after + 2 * k.described(k.input(0), k.input(1)) + k.described(*outputs)


def _softmax(k: KernelCall) -> Needs:
    lookup_tables = _blocks_for("int16", 1026, 1026)(k)
    return lookup_tables._replace(scratch=esp_nn.softmax(k)) if k.has_esp_nn else lookup_tables


def _average_pool(k: KernelCall) -> Needs:
    has_sums = k.build.simd is Simd.DSP and is_quantized(k.input(0))
    return Needs(scratch=[4 * k.input(0, 4).shape[3]] if has_sums else [])


def _while_pooling(k: KernelCall, _: int, after: int) -> int:
    return after + 2 * k.described(k.input(0), k.output()) if k.has_cmsis_nn else 0


def _while_in_tanh(k: KernelCall, _: int, after: int) -> int:
    return after + 2 * k.described(k.input(0)) + k.described(k.output())


def _blocks_for(dtype: str, *blocks: int) -> Callable[[KernelCall], Needs]:
    return lambda k: Needs(blocks if k.input(0).dtype == dtype else ())


def _add_n(k: KernelCall) -> Needs:
    return _blocks_for("int8", 40)(k)._replace(scratch=[k.build.pointer_bytes * len(k.op.inputs)])


def _detection(k: KernelCall) -> Needs:
    boxes, scores = k.input(0, 3).shape[1], k.input(1, 3).shape[2]
    kept, classes = k.number("max_detections"), k.number("num_classes")
    words = (4, scores, 1, 1, kept, kept, 1, kept, max(classes, kept), min(boxes, kept))
    return Needs(scratch=[boxes, *(4 * boxes * count for count in words)])


def _ethos_u(k: KernelCall) -> Needs:
    refuse_unless(not k.build.lacks_an_npu, f"{k.build.family}'s chips have no Ethos-U")
    count = len(k.op.inputs) + len(k.op.outputs)
    return Needs(scratch=[8 * count, 4 * count])


def _each(names: str, kernel: Kernel) -> dict[str, Kernel]:
    return dict.fromkeys(names.split(), kernel)


_LAYER = F32 | I8 | I16
_NUMBERS = F32 | I8 | I16 | I32
_ONE_ENUM = Struct(size=1, align=1, with_wide_enums=4)
_ENUM_AND_FLAG = Struct(size=2, align=1, with_wide_enums=8)
_FLAG, _TWO_FLAGS = Struct(size=1, align=1), Struct(size=2, align=1)
_WORD, _TWO_WORDS = Struct(size=4, align=4), Struct(size=8, align=4)
_INT32_INDICES = takes(1, I32, "indices")
_INT32_AXIS = takes(1, I32, "axis")

_CONVOLUTION = Kernel(
    _LAYER,
    options=Struct(size=28, align=4),
    state=ByLibrary(reference=56, cmsis_nn=60, esp_nn=60),
    prepare=layers.convolution,
    preparing=layers.while_convolving(activation=0, bias=2),
)
_POOL = Kernel(
    _LAYER, (scales.kept_by_a_pool,), Struct(size=40, align=4), ByLibrary(reference=32, cmsis_nn=36)
)
_REDUCTION = Kernel(_LAYER, (_INT32_AXIS, scales.are_given), _FLAG, state=44, prepare=_reduction)
_SUM = Kernel(
    _NUMBERS, (broadcasting, checks.summing, scales.of_a_sum, scales.none_on_int32), _ENUM_AND_FLAG
)
_COMPARISON = Kernel(
    F32 | I8 | I32 | I64,
    (one_type(), makes(BOOL), broadcasting, scales.of_a_comparison),
    state=32,
    keeps_type=False,
)
_BLOCKS = Kernel(
    F32 | I8, (ranks(3, most=4), reads_as_int32(1, "block sizes"), reads_as_int32(2, "margins"))
)
_INT16_ACTIVATION = Kernel(_LAYER, (scales.are_given, scales.symmetric_int16), state=28)
_SQUASHING = Kernel(_LAYER, (scales.symmetric_int16, scales.of_a_squashing), state=16)

KERNELS: dict[str, Kernel] = {
    "CONV_2D": _CONVOLUTION,
    "DEPTHWISE_CONV_2D": _CONVOLUTION._replace(
        state=ByLibrary(reference=56, cmsis_nn=60, esp_nn=60, esphome=60), prepare=layers.depthwise
    ),
    "TRANSPOSE_CONV": Kernel(
        _LAYER,
        options=Struct(size=16, align=4, with_wide_enums=20),
        state=ByLibrary(reference=72, cmsis_nn=76),
        prepare=layers.transposed,
        data=2,
        preparing=layers.while_convolving(activation=2, bias=3),
    ),
    "FULLY_CONNECTED": Kernel(
        _LAYER,
        options=Struct(size=5, align=1, with_wide_enums=16),
        state=ByLibrary(reference=48, cmsis_nn=72),
        prepare=layers.dense,
        preparing=layers.while_all_are_open,
    ),
    "BATCH_MATMUL": Kernel(
        _LAYER,
        (ranks(2, most=5), scales.symmetric_int16),
        Struct(size=3, align=1),
        ByLibrary(reference=16, cmsis_nn=36),
        prepare=layers.product,
        preparing=layers.while_all_are_open,
    ),
    "SVDF": Kernel(
        F32 | I8,
        options=Struct(size=8, align=4, with_wide_enums=12),
        state=ByLibrary(reference=36, cmsis_nn=40),
        prepare=layers.svdf,
        preparing=layers.while_all_are_open,
    ),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": Kernel(
        _LAYER,
        options=Struct(size=16, align=4),
        state=ByLibrary(reference=688, cmsis_nn=912),
        prepare=layers.lstm,
        preparing=layers.while_all_are_open,
    ),
    "AVERAGE_POOL_2D": _POOL._replace(prepare=_average_pool, preparing=_while_pooling),
    "MAX_POOL_2D": _POOL,
    "L2_POOL_2D": Kernel(F32, options=_POOL.options, recomputes=True),
    "ADD": _SUM._replace(checks=(checks.addends, *_SUM.checks), state=60, keeps_type=False),
    "SUB": _SUM._replace(checks=(one_type(), *_SUM.checks), state=52),
    "MUL": Kernel(
        _NUMBERS, (one_type(), broadcasting, scales.symmetric_int16), _ONE_ENUM, state=36
    ),
    "DIV": Kernel(
        F32 | I8 | I32, (one_type(), broadcasting, scales.none_on_int32), _ONE_ENUM, state=28
    ),
    "ADD_N": Kernel(F32 | I8, (one_type(), checks.equal_shapes, scales.of_a_sum), prepare=_add_n),
    **_each("FLOOR_DIV FLOOR_MOD", Kernel(F32, (one_type(), broadcasting))),
    **_each("MAXIMUM MINIMUM", Kernel(_NUMBERS | I64, (one_type(), broadcasting))),
    "SQUARED_DIFFERENCE": Kernel(
        _NUMBERS,
        (one_type(), broadcasting, scales.symmetric_int16, scales.of_a_difference),
        state=112,
    ),
    **_each("LOGICAL_AND LOGICAL_OR", Kernel(ANY, (broadcasting,), keeps_type=False)),
    **_each("LESS LESS_EQUAL GREATER_EQUAL", _COMPARISON),
    **_each("EQUAL NOT_EQUAL", _COMPARISON._replace(types=_COMPARISON.types | BOOL)),
    "GREATER": _COMPARISON._replace(types=_COMPARISON.types | I16),
    "SELECT_V2": Kernel(
        _LAYER, (takes(0, BOOL, "condition"), one_type(1, 2), broadcasting), state=1, data=1
    ),
    "SOFTMAX": Kernel(
        _LAYER,
        (ranks(1, most=32), scales.symmetric_int16, scales.of_a_softmax),
        _WORD,
        ByLibrary(reference=56, cmsis_nn=64, esp_nn=64, esphome=64),
        prepare=_softmax,
        keeps_type=False,
    ),
    "LOG_SOFTMAX": Kernel(
        F32 | I8, (ranks(1, most=32), scales.of_a_log_softmax), prepare=_blocks_for("int8", 28)
    ),
    "CUMSUM": Kernel(
        F32 | I8, (_INT32_AXIS, scales.of_a_sum), _TWO_FLAGS, prepare=_blocks_for("int8", 36)
    ),
    "MEAN": _REDUCTION._replace(
        state=ByLibrary(reference=44, esphome=40), preparing=_while_averaging
    ),
    "SUM": _REDUCTION,
    **_each(
        "REDUCE_MAX REDUCE_MIN",
        _REDUCTION._replace(types=F32 | I8, checks=(_INT32_AXIS, scales.equal_for_int8(0))),
    ),
    "REDUCE_ALL": _REDUCTION._replace(types=BOOL),
    **_each(
        "ARG_MAX ARG_MIN", Kernel(F32 | I8, (_INT32_AXIS, makes(I32)), _ONE_ENUM, keeps_type=False)
    ),
    "L2_NORMALIZATION": Kernel(
        F32 | I8, (ranks(1, most=4), checks.no_activation), _ONE_ENUM, state=4
    ),
    "CONCATENATION": Kernel(
        _NUMBERS | I64 | BOOL,
        (
            checks.few_inputs,
            one_type(),
            checks.no_activation,
            ranks(most=6),
            scales.equal_for_int8(),
            scales.symmetric_int16,
        ),
        _TWO_WORDS,
        state=24,
    ),
    "STRIDED_SLICE": Kernel(
        _NUMBERS | BOOL,
        (ranks(most=4), checks.plain_slice, _INT32_INDICES, one_type(1, 2, 3)),
        Struct(size=24, align=4),
        state=84,
        constants=(1, 2, 3),
    ),
    "SLICE": Kernel(_NUMBERS | BOOL, (ranks(most=5), one_type(1, 2))),
    "RESHAPE": Kernel(ANY, (checks.equal_sizes,), Struct(size=36, align=4), recomputes=True),
    "SQUEEZE": Kernel(ANY, (ranks(most=8),), options=Struct(size=36, align=4)),
    "EXPAND_DIMS": Kernel(_LAYER, (_INT32_AXIS,), constants=(1,)),
    "TRANSPOSE": Kernel(_LAYER, (ranks(most=5), _INT32_AXIS, checks.positive_axes), constants=(1,)),
    "BROADCAST_TO": Kernel(ANY, (ranks(most=5),), constants=(1,)),
    "BROADCAST_ARGS": Kernel(I32 | I64, (one_type(),)),
    "SHAPE": Kernel(ANY, (makes(I32),), _ONE_ENUM, keeps_type=False),
    "FILL": Kernel(F32 | I8 | I32, (checks.scalar_value,), data=1, constants=(0,)),
    "ZEROS_LIKE": Kernel(F32 | I8 | I32 | I64),
    "PACK": Kernel(_NUMBERS | I64, (one_type(),), _TWO_WORDS),
    "UNPACK": Kernel(_NUMBERS, options=_TWO_WORDS),
    "SPLIT": Kernel(_NUMBERS, options=_WORD, data=1, constants=(0,)),
    "SPLIT_V": Kernel(_NUMBERS, options=_WORD, constants=(2,)),
    **_each(
        "PAD PADV2",
        Kernel(
            _NUMBERS,
            (ranks(most=5), reads_as_int32(1, "paddings"), one_type(0, 2), scales.of_a_padding),
            state=56,
            constants=(1,),
        ),
    ),
    "MIRROR_PAD": Kernel(
        F32 | I8,
        (),
        _ONE_ENUM,
        state=20,
        prepare=lambda k: Needs(scratch=[4 * len(k.input(0).shape)] * 2),
    ),
    "REVERSE_V2": Kernel(
        _NUMBERS | I64 | BOOL | U8, (ranks(most=6), _INT32_AXIS, checks.neighbouring_axes)
    ),
    "DYNAMIC_UPDATE_SLICE": Kernel(_NUMBERS, (one_type(0, 1), ranks(1, most=6))),
    "GATHER": Kernel(F32 | I8, (_INT32_INDICES,), _TWO_WORDS, recomputes=True),
    "GATHER_ND": Kernel(F32 | I8, (_INT32_INDICES, checks.few_indices), recomputes=True),
    "EMBEDDING_LOOKUP": Kernel(
        F32 | I8,
        (takes(0, I32, "indices"), checks.rows_of_a_table, scales.of_a_table),
        prepare=lambda _: Needs([8]),
        data=1,
        keeps_type=False,
        recomputes=True,
    ),
    **_each("DEPTH_TO_SPACE SPACE_TO_DEPTH", Kernel(F32 | I8, options=_WORD, recomputes=True)),
    "SPACE_TO_BATCH_ND": _BLOCKS._replace(state=4),
    "BATCH_TO_SPACE_ND": _BLOCKS,
    "RESIZE_BILINEAR": Kernel(
        F32 | I8, (takes(1, I32, "size"), checks.one_alignment), _TWO_FLAGS, constants=(1,)
    ),
    "RESIZE_NEAREST_NEIGHBOR": Kernel(_LAYER, (takes(1, I32, "size"),), _TWO_FLAGS, constants=(1,)),
    "CAST": Kernel(
        _NUMBERS | U32 | BOOL,
        (makes(_NUMBERS | U32),),
        Struct(size=2, align=1, with_wide_enums=8),
        keeps_type=False,
    ),
    "QUANTIZE": Kernel(
        _NUMBERS | U8, (checks.quantizing, scales.of_the_output), state=32, keeps_type=False
    ),
    "DEQUANTIZE": Kernel(I8 | I16 | U8, (makes(F32),), state=32, keeps_type=False),
    **_each("CEIL EXP ROUND COS SIN LOG SQRT SQUARE NEG FLOOR", Kernel(F32)),
    "LOGICAL_NOT": Kernel(BOOL),
    **_each("ABS RSQRT RELU", _INT16_ACTIVATION),
    "PRELU": Kernel(_LAYER, (checks.alpha, broadcasting), state=28),
    "RELU6": Kernel(_LAYER, state=8),
    "LEAKY_RELU": Kernel(_LAYER, options=_WORD, state=24),
    "LOGISTIC": _SQUASHING,
    "TANH": _SQUASHING._replace(preparing=_while_in_tanh),
    "HARD_SWISH": Kernel(F32 | I8, (scales.of_a_hard_swish,), state=20),
    "ELU": Kernel(F32 | I8, state=256),
    "CALL_ONCE": Kernel(options=_WORD, state=8),
    "IF": Kernel(checks=(takes(0, BOOL, "condition"),), options=_TWO_WORDS, state=8),
    "WHILE": Kernel(options=_TWO_WORDS, state=8),
    "VAR_HANDLE": Kernel(options=_TWO_WORDS, state=4),
    "ASSIGN_VARIABLE": Kernel(ANY, data=1, keeps_type=False),
    "READ_VARIABLE": Kernel(checks=(makes(ANY),)),
    "CIRCULAR_BUFFER": Kernel(I8, (checks.one_new_row,), state=8),
    "TFLite_Detection_PostProcess": Kernel(F32, (checks.boxes,), state=112, prepare=_detection),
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
    """The method of `MicroMutableOpResolver` that registers a kernel."""
    if op_type.startswith("Signal"):
        return "Add" + op_type.removeprefix("Signal")
    words = (word if word == "2D" else word.capitalize() for word in op_type.split("_"))
    return _IRREGULAR_METHODS.get(op_type) or "Add" + "".join(words)
