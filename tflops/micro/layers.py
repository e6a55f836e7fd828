"""What the kernels of layers accept and allocate."""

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
    bytes_of,
    count_of,
    dimensions,
    is_inline,
    is_quantized,
    of_rank,
    refuse_unless,
    require_type,
    scale_count,
)

Scratch = Callable[[KernelCall, Tensor, Tensor], int]
_LSTM_WEIGHTS, _LSTM_BIASES, _LSTM_STATES = range(1, 9), range(12, 16), (18, 19)
_LSTM_EXTRAS = (9, 10, 11, 16, 17, 20, 21, 22, 23)


def _weights(k: KernelCall, x: Tensor, at: int = 1, *, takes_int4: bool = False) -> Tensor:
    w, suit = k.input(at), "float32" if x.dtype == "float32" else "int8"
    if w.dtype != suit and not (takes_int4 and (x.dtype, w.dtype) == ("int8", "int4")):
        raise Refused(f"{x.dtype} data with {w.dtype} weights")
    return w


def _bias(k: KernelCall, x: Tensor, at: int, channels: int, for_int16: Types) -> None:
    if k.has(at):
        bias = k.input(at)
        require_type(
            bias, I32 if x.dtype == "int8" else F32 if x.dtype == "float32" else for_int16, "bias"
        )
        refuse_unless(
            count_of(bias) == channels, "its bias does not have one value for each channel"
        )


def _wide_biases(k: KernelCall) -> Types:
    """The bias types that go with int16 data."""
    return I64 if k.has_esp_nn else I16 | I32 | I64


def _unpacked(k: KernelCall, w: Tensor) -> list[int]:
    return [count_of(w)] if w.dtype == "int4" and not k.has_cmsis_nn else []


def _windowed(k: KernelCall, axis: int, with_cmsis_nn: Scratch, with_esp_nn: Scratch) -> Needs:
    """`axis` is that of the weights which counts the output's channels."""
    x = k.input(0, 4)
    w = of_rank(_weights(k, x, takes_int4=True), 4)
    if is_quantized(x):
        scales.of_channels(x, w, axis)
    scratch = with_cmsis_nn(k, x, w) if k.has_cmsis_nn else k.has_esp_nn and with_esp_nn(k, x, w)
    channels = w.shape[axis] if is_quantized(x) or not k.has_cmsis_nn else 0
    return Needs((), _unpacked(k, w) + ([scratch] if scratch else []), channels)


def convolution(k: KernelCall) -> Needs:
    needs = _windowed(k, 0, cmsis_nn.convolution, esp_nn.convolution)
    _bias(k, k.input(0), 2, k.input(1).shape[0], I32 | I64)
    return needs


def depthwise(k: KernelCall) -> Needs:
    needs, x = _windowed(k, 3, cmsis_nn.depthwise, esp_nn.depthwise), k.input(0)
    channels = k.input(1).shape[3]
    _bias(k, x, 2, channels, _wide_biases(k))
    refuse_unless(
        k.has(2) or not (k.has_esp_nn or len(k.op.inputs) == 3), "it halts without a bias"
    )
    is_consistent = x.shape[3] * k.number("depth_multiplier") == channels
    refuse_unless(is_consistent, "its depth multiplier does not match its weights")
    return needs


def transposed(k: KernelCall) -> Needs:
    x = k.input(2, 4)
    w = of_rank(_weights(k, x), 4)
    channels, sums, scratch = w.shape[0], count_of(k.output()), []
    _bias(k, x, 3, channels, I16 | _wide_biases(k))
    if is_quantized(x):
        scales.of_channels(x, w, 0)
    if x.dtype == "int16":
        refuse_unless(k.has(3) or not k.has_cmsis_nn, "int16 data without a bias crashes CMSIS-NN")
        has_narrow_bias = k.has(3) and k.input(3).dtype == "int16"
        scratch = [8 * sums, 8 * channels] if has_narrow_bias else [8 * sums]
    elif x.dtype == "int8":
        scratch = cmsis_nn.transposed(k, x, w) if k.has_cmsis_nn else [4 * sums]
    return Needs((), scratch, channels)


def while_convolving(activation: int, bias: int) -> Callable[[KernelCall, int, int], int]:
    def held(k: KernelCall, _: int, after: int) -> int:
        x = k.input(activation)
        if activation and not is_quantized(x):
            return 0
        once = k.described(k.input(bias)) if k.has(bias) else 0
        return after + 2 * k.described(x, k.input(1), k.output()) + once

    return held


def while_all_are_open(k: KernelCall, before: int, after: int) -> int:
    return max(before, after - 12) + k.described(*k.all)


def dense(k: KernelCall) -> Needs:
    x, is_per_channel = k.input(0), scale_count(k.input(1)) > 1
    w = _weights(k, x, takes_int4=not is_per_channel)
    units, inner = of_rank(w, 2).shape
    _bias(k, x, 2, units, _wide_biases(k))
    if is_per_channel and k.has_cmsis_nn and x.dtype == "int16":
        raise Refused("int16 data with per-channel weights")
    if is_quantized(x):
        scales.of_a_product(x, w, k.input(2) if k.has(2) else None, k.output())
    needs = Needs(channels=units if is_quantized(x) and is_per_channel else 0)
    if not (k.has_cmsis_nn and x.dtype == w.dtype == "int8"):
        return needs._replace(scratch=_unpacked(k, w))
    if len(k.output().shape) > 2 and inner % 4 == 0:  # it runs as a 1x1 convolution
        return needs._replace(scratch=[] if is_per_channel else [8 * units])
    if k.build.simd is not Simd.HELIUM:
        return needs
    if all(is_inline(k.input(i)) for i in (1, 2) if k.has(i)):  # so its sums are constant
        return needs._replace(blocks=[4 * units])
    return needs._replace(scratch=[4 * units])


def product(k: KernelCall) -> Needs:
    a, b, y = k.input(0), k.input(1), k.output()
    if a.dtype != b.dtype:
        raise Refused(f"{a.dtype} data with {b.dtype} weights")
    if k.has_cmsis_nn and len(y.shape) > 4:
        raise Refused("rank 5")
    transposed = [
        each for each, flips in ((a, k.number("adj_x")), (b, not k.number("adj_y"))) if flips
    ]
    blocks = [size for each in transposed for size in (12, dimensions(each), bytes_of(each))]
    blocks.append(dimensions(y))
    if is_quantized(a):
        blocks.insert(len(blocks) if k.has_cmsis_nn else 0, 28)
    has_sums = a.dtype == "int8" and k.build.simd is Simd.HELIUM
    return Needs(blocks, [4 * size for size in y.shape[-1:] if has_sums])


def svdf(k: KernelCall) -> Needs:
    x, state = k.input(0, 2), k.input(4, 2)
    (filters, _), (_, memory) = of_rank(_weights(k, x), 2).shape, k.input(2, 2).shape
    is_int8 = x.dtype == "int8"
    require_type(k.input(2), I8 | I16 if is_int8 else F32, "time weights")
    _state(state, frozenset([k.input(2).dtype]), x.shape[0] * filters * memory)
    refuse_unless(k.has(3), "it halts without a bias")
    _bias(k, x, 3, k.output(2).shape[1], I32)
    if is_int8:
        scales.of_a_memory(state, k.input(2), k.input(3))
    scratch = [4 * x.shape[0] * filters]
    blocks = [4 * filters] if is_int8 and k.build.simd is Simd.HELIUM else []
    return Needs(blocks, [*scratch, 4 * count_of(k.output())] if is_int8 else scratch)


def _state(state: Tensor, types: Types, size: int) -> None:
    require_type(state, types, "state")
    refuse_unless(state.is_variable, "its state is no variable tensor")
    refuse_unless(count_of(state) == size, "its state has the wrong size")


def lstm(k: KernelCall) -> Needs:
    x, (hidden, cell) = k.input(0, 3), map(k.input, _LSTM_STATES)
    if any(map(k.has, _LSTM_EXTRAS)) or not k.has(1):
        raise Refused("peepholes, a projection, layer norm or a coupled input gate")
    weights, cells = [_weights(k, x, at) for at in _LSTM_WEIGHTS], k.input(2, 2).shape[0]
    refuse_unless(len(k.op.inputs) == 24, "it must list 24 inputs")
    size = cells * x.shape[1 if k.number("time_major") else 0]
    _state(hidden, frozenset([x.dtype]), size)
    _state(cell, I16 if is_quantized(x) else F32, size)
    for w, at in zip(weights, _LSTM_BIASES, strict=False):
        _bias(k, x, at, cells, I64)
        if is_quantized(x):
            scales.of_a_gate(x, w, k.input(at))
    if not (k.has_cmsis_nn and is_quantized(x)):
        return Needs(scratch=[bytes_of(cell)] * 4)
    return Needs([(4 if x.dtype == "int8" else 8) * cells] * 8, [bytes_of(cell)] * 3)
