"""The Prepare step of the kernels that have weights: convolutions, matrix products and RNNs.

A function that is named after an operator raises `Refused` if the kernel would not run, and
otherwise returns what the kernel allocates. Throughout, `x` is the input, `w` the weights and `y`
the output. A factor of 4 or 8 is the size of an int32 or int64 accumulator.
"""

from collections.abc import Callable

from tflops.base.graph import Tensor
from tflops.base.targets import Simd
from tflops.micro import cmsis_nn, esp_nn, scales
from tflops.micro.kernel import (
    F32,
    I8,
    I16,
    I32,
    I64,
    KernelCall,
    Needs,
    Refused,
    Types,
    element_count,
    is_inline,
    is_quantized,
    refuse_unless,
    require_type,
    scale_count,
    shape_array_bytes,
    tensor_bytes,
    with_rank,
)

ScratchFormula = Callable[[KernelCall, Tensor, Tensor], int]
# Positions among an LSTM's inputs.
_LSTM_WEIGHTS = range(1, 9)
_LSTM_BIASES = range(12, 16)
_LSTM_STATES = (18, 19)
_LSTM_UNSUPPORTED = (9, 10, 11, 16, 17, 20, 21, 22, 23)  # peepholes, projection and layer norm


def _checked_weights(
    call: KernelCall, x: Tensor, at: int = 1, *, takes_int4: bool = False
) -> Tensor:
    """Return the weights, which are input `at`. Refuse them if their type does not suit `x`."""
    w = call.input(at)
    expected = "float32" if x.dtype == "float32" else "int8"
    if w.dtype != expected and not (takes_int4 and (x.dtype, w.dtype) == ("int8", "int4")):
        raise Refused(f"{x.dtype} data with {w.dtype} weights")
    return w


def _check_bias(call: KernelCall, x: Tensor, at: int, channels: int, for_int16: Types) -> None:
    """Check the type and size of the bias, which is input `at`, if there is one."""
    if not call.has(at):
        return
    bias = call.input(at)
    if x.dtype == "int8":
        require_type(bias, I32, "bias")
    elif x.dtype == "float32":
        require_type(bias, F32, "bias")
    else:
        require_type(bias, for_int16, "bias")
    refuse_unless(
        element_count(bias) == channels, "its bias does not have one value for each channel"
    )


def _bias_types_for_int16(call: KernelCall) -> Types:
    return I64 if call.has_esp_nn else I16 | I32 | I64


def _int4_scratch(call: KernelCall, w: Tensor) -> list[int]:
    """Return the scratch into which int4 weights are unpacked. CMSIS-NN reads them packed."""
    return [element_count(w)] if w.dtype == "int4" and not call.has_cmsis_nn else []


def _convolution_needs(
    call: KernelCall, axis: int, with_cmsis_nn: ScratchFormula, with_esp_nn: ScratchFormula
) -> Needs:
    """Return what a CONV_2D or a DEPTHWISE_CONV_2D allocates.

    `axis` is the axis of the weights that counts the output channels.
    """
    x = call.input(0, 4)
    w = with_rank(_checked_weights(call, x, takes_int4=True), 4)
    if is_quantized(x):
        scales.check_channel_scales(x, w, axis)
    if call.has_cmsis_nn:
        scratch = with_cmsis_nn(call, x, w)
    elif call.has_esp_nn:
        scratch = with_esp_nn(call, x, w)
    else:
        scratch = 0
    # Except in CMSIS-NN, even a float layer allocates multipliers and shifts.
    channels = w.shape[axis] if is_quantized(x) or not call.has_cmsis_nn else 0
    return Needs((), _int4_scratch(call, w) + ([scratch] if scratch else []), channels)


def convolution(call: KernelCall) -> Needs:
    needs = _convolution_needs(call, 0, cmsis_nn.convolution_scratch, esp_nn.convolution_scratch)
    _check_bias(call, call.input(0), 2, call.input(1).shape[0], I32 | I64)
    return needs


def depthwise(call: KernelCall) -> Needs:
    needs = _convolution_needs(call, 3, cmsis_nn.depthwise_scratch, esp_nn.depthwise_scratch)
    x = call.input(0)
    channels = call.input(1).shape[3]
    _check_bias(call, x, 2, channels, _bias_types_for_int16(call))
    refuse_unless(
        call.has(2) or not (call.has_esp_nn or len(call.op.inputs) == 3), "it halts without a bias"
    )
    is_consistent = x.shape[3] * call.number("depth_multiplier") == channels
    refuse_unless(is_consistent, "its depth multiplier does not match its weights")
    return needs


def transpose_conv(call: KernelCall) -> Needs:
    x = call.input(2, 4)
    w = with_rank(_checked_weights(call, x), 4)
    channels = w.shape[0]
    sums = element_count(call.output())
    scratch = []
    _check_bias(call, x, 3, channels, I16 | _bias_types_for_int16(call))
    if is_quantized(x):
        scales.check_channel_scales(x, w, 0)
    if x.dtype == "int16":
        refuse_unless(
            call.has(3) or not call.has_cmsis_nn, "int16 data without a bias crashes CMSIS-NN"
        )
        has_int16_bias = call.has(3) and call.input(3).dtype == "int16"
        scratch = [8 * sums, 8 * channels] if has_int16_bias else [8 * sums]
    elif x.dtype == "int8":
        scratch = cmsis_nn.transpose_conv_scratch(call, x, w) if call.has_cmsis_nn else [4 * sums]
    return Needs((), scratch, channels)


def convolution_prepare_peak(data: int, bias: int) -> Callable[[KernelCall, int, int], int]:
    """Return the `prepare_peak` of a convolution whose data and bias are at these positions.

    Its Prepare makes two structs each for the input, weights and output, and one for the bias.
    """

    def peak(call: KernelCall, _tail_before: int, tail_after: int) -> int:
        x = call.input(data)
        if data != 0 and not is_quantized(x):  # a float TRANSPOSE_CONV
            return 0
        bias_struct = call.struct_bytes(call.input(bias)) if call.has(bias) else 0
        return tail_after + 2 * call.struct_bytes(x, call.input(1), call.output()) + bias_struct

    return peak


def all_operands_prepare_peak(call: KernelCall, tail_before: int, tail_after: int) -> int:
    """Return the `prepare_peak` of a kernel that has a struct for every operand at once."""
    return max(tail_before, tail_after - 12) + call.struct_bytes(*call.operands)


def fully_connected(call: KernelCall) -> Needs:
    x = call.input(0)
    is_per_channel = scale_count(call.input(1)) > 1
    w = _checked_weights(call, x, takes_int4=not is_per_channel)
    units, inner = with_rank(w, 2).shape
    _check_bias(call, x, 2, units, _bias_types_for_int16(call))
    if is_per_channel and call.has_cmsis_nn and x.dtype == "int16":
        raise Refused("int16 data with per-channel weights")
    if is_quantized(x):
        scales.check_fully_connected(x, w, call.input(2) if call.has(2) else None, call.output())
    needs = Needs(channels=units if is_quantized(x) and is_per_channel else 0)
    if not (call.has_cmsis_nn and x.dtype == w.dtype == "int8"):
        return needs._replace(scratch=_int4_scratch(call, w))
    if len(call.output().shape) > 2 and inner % 4 == 0:  # it runs as a 1x1 convolution
        return needs._replace(scratch=[] if is_per_channel else [8 * units])
    if call.build.simd is not Simd.HELIUM:
        return needs
    if all(is_inline(call.input(i)) for i in (1, 2) if call.has(i)):  # so its sums are constant
        return needs._replace(blocks=[4 * units])
    return needs._replace(scratch=[4 * units])


def batch_matmul(call: KernelCall) -> Needs:
    a = call.input(0)
    b = call.input(1)
    y = call.output()
    if a.dtype != b.dtype:
        raise Refused(f"{a.dtype} data with {b.dtype} weights")
    if call.has_cmsis_nn and len(y.shape) > 4:
        raise Refused("rank 5")
    # The kernel keeps a transposed copy of an operand: its struct, its shape and its data.
    blocks = []
    if call.number("adj_x"):
        blocks += [12, shape_array_bytes(a), tensor_bytes(a)]
    if not call.number("adj_y"):
        blocks += [12, shape_array_bytes(b), tensor_bytes(b)]
    blocks.append(shape_array_bytes(y))
    if is_quantized(a):
        blocks.insert(len(blocks) if call.has_cmsis_nn else 0, 28)  # its quantization parameters
    if a.dtype == "int8" and call.build.simd is Simd.HELIUM and y.shape:
        return Needs(blocks, scratch=[4 * y.shape[-1]])
    return Needs(blocks)


def svdf(call: KernelCall) -> Needs:
    x, state = call.input(0, 2), call.input(4, 2)
    filters, _ = with_rank(_checked_weights(call, x), 2).shape
    _, memory = call.input(2, 2).shape
    is_int8 = x.dtype == "int8"
    require_type(call.input(2), I8 | I16 if is_int8 else F32, "time weights")
    _check_state(state, frozenset([call.input(2).dtype]), x.shape[0] * filters * memory)
    refuse_unless(call.has(3), "it halts without a bias")
    _check_bias(call, x, 3, call.output(2).shape[1], I32)
    if is_int8:
        scales.check_svdf_bias(state, call.input(2), call.input(3))
    scratch = [4 * x.shape[0] * filters]
    blocks = [4 * filters] if is_int8 and call.build.simd is Simd.HELIUM else []
    return Needs(blocks, [*scratch, 4 * element_count(call.output())] if is_int8 else scratch)


def _check_state(state: Tensor, types: Types, size: int) -> None:
    require_type(state, types, "state")
    refuse_unless(state.is_variable, "its state is no variable tensor")
    refuse_unless(element_count(state) == size, "its state has the wrong size")


def lstm(call: KernelCall) -> Needs:
    x = call.input(0, 3)
    hidden, cell = map(call.input, _LSTM_STATES)
    if any(map(call.has, _LSTM_UNSUPPORTED)) or not call.has(1):
        raise Refused("peepholes, a projection, layer norm or a coupled input gate")
    weights = [_checked_weights(call, x, at) for at in _LSTM_WEIGHTS]
    cells = call.input(2, 2).shape[0]
    refuse_unless(len(call.op.inputs) == 24, "it must list 24 inputs")
    size = cells * x.shape[1 if call.number("time_major") else 0]
    _check_state(hidden, frozenset([x.dtype]), size)
    _check_state(cell, I16 if is_quantized(x) else F32, size)
    for w, at in zip(weights, _LSTM_BIASES, strict=False):
        _check_bias(call, x, at, cells, I64)
        if is_quantized(x):
            scales.check_lstm_gate(x, w, call.input(at))
    if not (call.has_cmsis_nn and is_quantized(x)):
        return Needs(scratch=[tensor_bytes(cell)] * 4)
    # CMSIS-NN keeps a vector of sums for each of the eight weight matrices.
    sums = (4 if x.dtype == "int8" else 8) * cells
    return Needs(blocks=[sums] * 8, scratch=[tensor_bytes(cell)] * 3)
