"""The scratch that CMSIS-NN's layers ask for. A size of 0 is not requested."""

from tflops.base.errors import Unknown
from tflops.base.graph import Tensor
from tflops.base.targets import Simd
from tflops.base.units import rounded_up
from tflops.micro.kernel import KernelCall, count_of


def _columns(k: KernelCall, taps: int) -> int:
    """CMSIS-NN's buffer for the patches under its window."""
    return 4 * rounded_up(taps, 16 if k.build.simd is Simd.HELIUM else 4)


def _dilations(k: KernelCall) -> tuple[int, int]:
    return k.number("dilation_h_factor", 1), k.number("dilation_w_factor", 1)


def convolution(k: KernelCall, x: Tensor, w: Tensor) -> int:
    (_, height, width, channels), (_, kh, kw, per_group) = x.shape, w.shape
    taps = kh * kw * channels
    if x.dtype == "int16":
        return 8 * rounded_up(taps, 8) if k.build.simd is Simd.HELIUM else 4 * taps
    if x.dtype != "int8" or (kh == kw == 1 and _dilations(k) == (1, 1) and per_group == channels):
        return 0
    stride = k.number("stride_w")
    is_one_row = height == kh == 1 and stride * channels % 4 == 0 and _dilations(k)[1] == 1
    if k.build.simd is Simd.HELIUM and is_one_row and per_group == channels and stride > 0:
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


def depthwise(k: KernelCall, x: Tensor, w: Tensor) -> int:
    (batch, height, _, channels), (_, kh, kw, outputs) = x.shape, w.shape
    is_plain, has_helium = _dilations(k) == (1, 1), k.build.simd is Simd.HELIUM
    if x.dtype != "int8":
        return 0
    if w.dtype == "int8" and channels == 1 < outputs:  # Helium runs it as a convolution
        if has_helium and height == kh == 1 and not (kw == 1 and is_plain):
            raise Unknown(
                f"the scratch of {k.op.type} is unpredictable, as the kernel reads a stride that "
                "it never set"
            )
        patches = 0 if kh == kw == 1 and is_plain else _columns(k, kh * kw)
        return count_of(w) + patches if has_helium else 0
    if not (channels == outputs and batch == 1 and is_plain):
        return 0
    if has_helium:
        return 496 * kh * kw
    is_buffered = w.dtype == "int4" or (k.build.simd is Simd.DSP and (kh, kw) != (3, 3))
    return 2 * kh * kw * channels if is_buffered else 0


def transposed(k: KernelCall, x: Tensor, w: Tensor) -> list[int]:
    """The two scratch requests that an int8 transposed convolution always makes."""
    (_, _, width, channels), (outputs, kh, kw, _) = x.shape, w.shape
    sh, sw = k.number("stride_h"), k.number("stride_w")
    if max(sh, sw) <= 2 and channels > 16:
        return [_columns(k, kh * kw * channels), count_of(w)]
    # It does take the vertical stride twice.
    return [4 * outputs * max(kh, sh) * ((width - 1) * sw + max(kw, sh)), 0]
