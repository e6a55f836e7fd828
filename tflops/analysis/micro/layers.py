"""What the kernels of layers accept and allocate, with the reference code and with CMSIS-NN."""

from collections.abc import Callable

from tflops.analysis.micro.kernel import (
    KernelCall,
    Needs,
    Refused,
    bytes_of,
    count_of,
    described,
    is_quantized,
    of_rank,
    require_type,
    rounded_up,
    scale_count,
)
from tflops.graph import Tensor
from tflops.targets import Build


def _weights(
    k: KernelCall, activation: int = 0, *, takes_int4: bool = False
) -> tuple[Tensor, Tensor]:
    x, w = k.input(activation), k.input(1)
    suit = "float32" if x.dtype == "float32" else "int8"
    if w.dtype != suit and not (takes_int4 and (x.dtype, w.dtype) == ("int8", "int4")):
        raise Refused(f"{x.dtype} data with {w.dtype} weights")
    return x, w


def _of_a_window(k: KernelCall) -> tuple[Tensor, Tensor]:
    x, w = _weights(k, takes_int4=True)
    return of_rank(x, 4), of_rank(w, 4)


def _unpacked(k: KernelCall, w: Tensor) -> list[int]:
    return [count_of(w)] if w.dtype == "int4" and not k.has_cmsis_nn else []


def _multipliers(k: KernelCall, x: Tensor, channels: int) -> list[int]:
    return [4 * channels] * 2 if is_quantized(x) or not k.has_cmsis_nn else []


def _columns(k: KernelCall, taps: int) -> int:
    """CMSIS-NN's buffer for the patches under its window."""
    return 4 * rounded_up(taps, 16 if k.build is Build.HELIUM else 4)


def _dilations(k: KernelCall) -> tuple[int, int]:
    return k.number("dilation_h_factor", 1), k.number("dilation_w_factor", 1)


def _requests(*sizes: int) -> list[int]:
    return [size for size in sizes if size]


def convolution(k: KernelCall) -> Needs:
    x, w = _of_a_window(k)
    if x.dtype == "int16" and k.has(2):
        require_type(k.input(2), "il", "bias")
    scratch = _requests(_convolution_scratch(k, x, w)) if k.has_cmsis_nn else _unpacked(k, w)
    return Needs(_multipliers(k, x, w.shape[0]), scratch)


def _convolution_scratch(k: KernelCall, x: Tensor, w: Tensor) -> int:
    (_, height, width, channels), (_, kh, kw, per_group) = x.shape, w.shape
    taps = kh * kw * channels
    if x.dtype == "int16":
        return 8 * rounded_up(taps, 8) if k.build is Build.HELIUM else 4 * taps
    if x.dtype != "int8" or (kh == kw == 1 and _dilations(k) == (1, 1) and per_group == channels):
        return 0
    stride = k.number("stride_w")
    is_one_row = height == kh == 1 and stride * channels % 4 == 0 and _dilations(k)[1] == 1
    if k.build is Build.HELIUM and is_one_row and per_group == channels and stride > 0:
        return _one_row_scratch(k, width, kw, stride) * channels or _columns(k, taps)
    return _columns(k, taps)


def _one_row_scratch(k: KernelCall, width: int, kw: int, stride: int) -> int:
    """The padded columns that Helium's 1xN kernel copies, or 0 if it leaves the work to another."""
    out_width = k.output(4).shape[2]
    overhang = (out_width - 1) * stride + kw - width
    left = max(0, overhang) // 2 if k.op.options.text("padding") == "SAME" else 0
    extra = 0 if overhang % 2 == 0 else 1 if overhang > 0 else -1

    def outputs_over(padding: int) -> int:
        return max(1, -(-padding // stride)) if padding else 0

    if outputs_over(left) + outputs_over(left + extra) > out_width:
        return 0
    return max(kw + left, kw - 1 + (outputs_over(left + extra) if extra else left))


def depthwise(k: KernelCall) -> Needs:
    x, w = _of_a_window(k)
    scratch = _requests(_depthwise_scratch(k, x, w)) if k.has_cmsis_nn else _unpacked(k, w)
    return Needs(_multipliers(k, x, w.shape[3]), scratch)


def _depthwise_scratch(k: KernelCall, x: Tensor, w: Tensor) -> int:
    (batch, height, _, channels), (_, kh, kw, outputs) = x.shape, w.shape
    is_plain, has_helium = _dilations(k) == (1, 1), k.build is Build.HELIUM
    if x.dtype != "int8":
        return 0
    if w.dtype == "int8" and channels == 1 < outputs:  # Helium runs it as a convolution
        if has_helium and height == kh == 1 and not (kw == 1 and is_plain):
            raise Refused(
                "its scratch is unpredictable, as the kernel reads a stride that it never set"
            )
        patches = 0 if kh == kw == 1 and is_plain else _columns(k, kh * kw)
        return count_of(w) + patches if has_helium else 0
    if not (channels == outputs and batch == 1 and is_plain):
        return 0
    if has_helium:
        return 496 * kh * kw
    is_buffered = w.dtype == "int4" or (k.build is Build.DSP and (kh, kw) != (3, 3))
    return 2 * kh * kw * channels if is_buffered else 0


def transposed(k: KernelCall) -> Needs:
    x, w = _weights(k, activation=2)
    (_, _, width, channels), (outputs, kh, kw, _) = k.input(2, 4).shape, k.input(1, 4).shape
    sums, scratch = count_of(k.output()), []
    if x.dtype == "int16":
        if k.has_cmsis_nn and not k.has(3):
            raise Refused("int16 data without a bias crashes CMSIS-NN")
        has_narrow_bias = k.has(3) and k.input(3).dtype == "int16"
        scratch = [8 * sums, 8 * outputs] if has_narrow_bias else [8 * sums]
    elif x.dtype == "int8" and not k.has_cmsis_nn:
        scratch = [4 * sums]
    elif x.dtype == "int8":
        sh, sw = k.number("stride_h"), k.number("stride_w")
        if max(sh, sw) <= 2 and channels > 16:
            scratch = [_columns(k, kh * kw * channels), count_of(w)]
        else:  # CMSIS-NN does take the vertical stride twice
            scratch = [4 * outputs * max(kh, sh) * ((width - 1) * sw + max(kw, sh)), 0]
    return Needs([4 * outputs] * 2, scratch)


def while_convolving(activation: int) -> Callable[[KernelCall, int, int], int]:
    def held(k: KernelCall, _: int, after: int) -> int:
        x, bias = k.input(activation), 3 if activation else 2
        if activation and not is_quantized(x):
            return 0
        return (
            after
            + 2 * described(x, k.input(1), k.output())
            + (described(k.input(bias)) if k.has(bias) else 0)
        )

    return held


def while_all_are_open(k: KernelCall, before: int, after: int) -> int:
    return max(before, after - 12) + described(*k.all)


def dense(k: KernelCall) -> Needs:
    is_per_channel = scale_count(k.input(1)) > 1
    x, w = _weights(k, takes_int4=not is_per_channel)
    units, inner = k.input(1, 2).shape
    if is_per_channel and k.has_cmsis_nn and x.dtype == "int16":
        raise Refused("int16 data with per-channel weights")
    blocks = [4 * units] * 2 if is_quantized(x) and is_per_channel else []
    if not (k.has_cmsis_nn and x.dtype == w.dtype == "int8"):
        return Needs(blocks, _unpacked(k, w))
    if len(k.output().shape) > 2 and inner % 4 == 0:  # it runs as a 1x1 convolution
        return Needs(blocks, [] if is_per_channel else [8 * units])
    if k.build is not Build.HELIUM:
        return Needs(blocks)
    sums_are_constant = all(is_inline(k.input(i)) for i in (1, 2) if k.has(i))
    return Needs([*blocks, 4 * units]) if sums_are_constant else Needs(blocks, [4 * units])


def is_inline(tensor: Tensor) -> bool:
    return tensor.constant is not None and tensor.constant.inline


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
    has_sums = a.dtype == "int8" and k.build is Build.HELIUM
    return Needs(blocks, [4 * size for size in y.shape[-1:] if has_sums])


def dimensions(tensor: Tensor) -> int:
    """The bytes of a copy of its shape."""
    return 4 + 4 * len(tensor.shape)


def svdf(k: KernelCall) -> Needs:
    x, _ = _weights(k)
    require_type(k.input(2), "f" if x.dtype == "float32" else "bs", "time weights")
    filters, is_int8 = k.input(1, 2).shape[0], x.dtype == "int8"
    scratch = [4 * k.input(0, 2).shape[0] * filters]
    blocks = [4 * filters] if is_int8 and k.build is Build.HELIUM else []
    return Needs(blocks, [*scratch, 4 * count_of(k.output())] if is_int8 else scratch)


def lstm(k: KernelCall) -> Needs:
    x, state = k.input(0), k.input(19)
    _weights(k._replace(op=k.op._replace(inputs=k.op.inputs[:1] + k.op.inputs[2:])))
    if any(k.has(i) for i in (9, 10, 11, 16, 17, 20, 21, 22, 23)) or not k.has(1):
        raise Refused("peepholes, a projection, layer norm or a coupled input gate")
    if not (k.has_cmsis_nn and is_quantized(x)):
        return Needs(scratch=[bytes_of(state)] * 4)
    cells = k.input(2, 2).shape[0]
    return Needs([(4 if x.dtype == "int8" else 8) * cells] * 8, [bytes_of(state)] * 3)
