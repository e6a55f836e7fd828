"""The bytes of scratch that CMSIS-NN, Arm's kernel library for Cortex-M, requests for a layer.

CMSIS-NN picks one of several kernels by the layer's shape and the core's SIMD instructions, and
each kernel needs a different buffer. The functions here make the same choice. In all of them, `x`
is the input and `w` the weights. A result of 0 means that no scratch is requested.
"""

from tflops.base.errors import Unknown
from tflops.base.graph import Tensor
from tflops.base.targets import Simd
from tflops.base.units import rounded_up
from tflops.micro.kernel import KernelCall, element_count


def _im2col_bytes(call: KernelCall, patch_elements: int) -> int:
    """Return the size of the buffer into which a convolution copies patches of its input."""
    return 4 * rounded_up(patch_elements, 16 if call.build.simd is Simd.HELIUM else 4)


def _is_dilated(call: KernelCall) -> bool:
    return call.number("dilation_h_factor", 1) != 1 or call.number("dilation_w_factor", 1) != 1


def convolution_scratch(call: KernelCall, x: Tensor, w: Tensor) -> int:
    _, height, width, channels = x.shape
    _, kh, kw, channels_per_group = w.shape
    patch_elements = kh * kw * channels
    has_helium = call.build.simd is Simd.HELIUM
    if x.dtype == "int16":
        return 8 * rounded_up(patch_elements, 8) if has_helium else 4 * patch_elements
    if x.dtype != "int8":
        return 0

    is_grouped = channels_per_group != channels
    if kh == kw == 1 and not _is_dilated(call) and not is_grouped:
        return 0  # the 1x1 kernel reads the input in place

    stride = call.number("stride_w")
    is_1xn = height == kh == 1 and call.number("dilation_w_factor", 1) == 1
    if has_helium and is_1xn and not is_grouped and stride > 0 and stride * channels % 4 == 0:
        scratch = _columns_copied_by_1xn(call, width, kw, stride) * channels
        if scratch:
            return scratch
    return _im2col_bytes(call, patch_elements)


def _columns_copied_by_1xn(call: KernelCall, width: int, kw: int, stride: int) -> int:
    """Return how many padded columns Helium's 1xN kernel copies.

    Return 0 if the padding at both ends reaches the same outputs, because the general kernel
    runs then.
    """
    out_width = call.output(4).shape[2]
    total_padding = (out_width - 1) * stride + kw - width  # negative if columns are left over
    left = max(0, total_padding) // 2 if call.op.options.text("padding") == "SAME" else 0
    if total_padding % 2 == 0:
        right = left
    elif total_padding > 0:
        right = left + 1
    else:
        right = left - 1  # in C, the remainder of a negative number is negative

    def outputs_over(padding: int) -> int:
        return max(1, -(-padding // stride)) if padding else 0

    if outputs_over(left) + outputs_over(right) > out_width:
        return 0
    return max(kw + left, kw - 1 + (left if right == left else outputs_over(right)))


def depthwise_scratch(call: KernelCall, x: Tensor, w: Tensor) -> int:
    batch, height, _, channels = x.shape
    _, kh, kw, out_channels = w.shape
    is_dilated = _is_dilated(call)
    has_helium = call.build.simd is Simd.HELIUM
    if x.dtype != "int8":
        return 0

    if w.dtype == "int8" and channels == 1 and out_channels > 1:
        if not has_helium:
            return 0
        # Helium transposes the weights into the scratch, and runs an ordinary convolution.
        if kh == kw == 1 and not is_dilated:
            return element_count(w)
        if height == kh == 1:
            raise Unknown(
                f"the scratch of {call.op.type} is unpredictable, as the kernel reads a stride "
                "that it never set"
            )
        return element_count(w) + _im2col_bytes(call, kh * kw)

    if channels != out_channels or batch != 1 or is_dilated:
        return 0  # the general kernel runs, and it needs no scratch
    if has_helium:
        return 496 * kh * kw
    if w.dtype == "int4" or (call.build.simd is Simd.DSP and (kh, kw) != (3, 3)):
        return 2 * kh * kw * channels
    return 0


def transpose_conv_scratch(call: KernelCall, x: Tensor, w: Tensor) -> list[int]:
    """Return the two requests that an int8 TRANSPOSE_CONV always makes, even if one is empty."""
    _, _, width, channels = x.shape
    out_channels, kh, kw, _ = w.shape
    stride_h = call.number("stride_h")
    stride_w = call.number("stride_w")
    if max(stride_h, stride_w) <= 2 and channels > 16:
        # It runs as an ordinary convolution, with a reversed copy of the weights.
        return [_im2col_bytes(call, kh * kw * channels), element_count(w)]
    rows = max(kh, stride_h)
    columns = (width - 1) * stride_w + max(kw, stride_h)  # CMSIS-NN does use stride_h here
    return [4 * out_channels * rows * columns, 0]
