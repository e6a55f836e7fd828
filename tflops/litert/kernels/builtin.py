"""What LiteRT's builtin kernels hold. The formulas follow `Prepare` in `tflite/kernels/`.

A builtin convolution copies every window of its input into a row of a patch matrix (im2col), and
hands that to Ruy, the library for matrix products. Ruy packs a copy of both factors.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from math import prod

from tflops.base.units import rounded_up
from tflops.litert.kernels.memory import NO_MEMORY, KernelCall, KernelMemory
from tflops.litert.kernels.xnnpack import is_dynamically_quantized
from tflops.litert.sizes import (
    NO_BYTES,
    ByteRange,
    bytes_in,
    elements_in,
    exactly,
    total,
    up_to,
)
from tflops.ops.operand import Operand

_RUY_TILE = 16  # the most rows, and the most bytes of depth, that Ruy pads a factor to
_ELEMENT_BYTES = {"float32": 4, "int16": 2}  # any other factor is multiplied as 8 bits
_MULTIPLIER_BYTES = 8  # a quantized layer keeps a multiplier and a shift for each output channel


@lru_cache(maxsize=4096)  # networks repeat their layers
def builtin_memory(call: KernelCall) -> KernelMemory:
    formula = _FORMULAS.get(call.type)
    return formula(call) if formula else NO_MEMORY


def ruy_buffer_bytes(products: Iterable[tuple[ByteRange, ...]]) -> ByteRange:
    """Return the size of Ruy's buffer after it has packed the factors of these products in turn.

    If a product's factors do not fit, they are allocated apart, and the buffer then grows by their
    size. In the worst case the buffer was just too small, and ends up twice as large as needed.
    Whether that happens depends on the CPU's padding, and on which earlier products went to Ruy.
    """
    needed = 0
    largest = 0
    for factors in dict.fromkeys(products):  # a repeated product fits where the first one did
        size = total(factors)
        needed = max(needed, size.low)
        largest = max(largest, min(largest, size.high) + size.high)
    return ByteRange(needed, largest)


def _packed_factors(
    channels: int, depth: int, pixels: int, element_bytes: int
) -> tuple[ByteRange, ...]:
    """Return what Ruy packs to multiply `pixels` rows of data with `channels` rows of weights."""
    padded_row = depth * 4 if element_bytes == 4 else rounded_up(depth, _RUY_TILE) * element_bytes
    sums = 0 if element_bytes == 4 else 4
    # On x86 a float product goes to Eigen, which keeps nothing. On Arm a single row is not packed.
    always_packs = element_bytes != 4 and pixels > 1
    return tuple(
        ByteRange(
            rows * depth * element_bytes if always_packs else 0,
            rounded_up(rows, _RUY_TILE) * (padded_row + sums),
        )
        for rows in (channels, pixels)
    )


def _optional(ranges: tuple[ByteRange, ...]) -> tuple[ByteRange, ...]:
    """Return the same buffers for a kernel that uses them on some CPUs only."""
    return tuple(up_to(each.high) for each in ranges)


def _element_bytes(data: Operand, weights: Operand) -> int:
    return 1 if is_dynamically_quantized(data, weights) else _ELEMENT_BYTES.get(data.dtype, 1)


def _quantized_input(data: Operand, weights: Operand) -> tuple[ByteRange, ...]:
    """Return the room for an int8 copy of a float input, and for a scale and an offset per row."""
    if not is_dynamically_quantized(data, weights):
        return ()
    depth = min(data.shape[-1:] + weights.shape[-1:], default=1)  # a row is one group's channels
    per_row = up_to(4 * elements_in(data) // max(1, depth))
    return exactly(elements_in(data)), per_row, per_row


def _multipliers(data: Operand, weights: Operand, channels: int) -> ByteRange:
    is_float = data.dtype == weights.dtype == "float32"
    return NO_BYTES if is_float else up_to(channels * _MULTIPLIER_BYTES)


def _needs_patch_matrix(call: KernelCall, taps: int) -> bool:
    steps = ("stride_d", "stride_h", "stride_w")
    dilations = ("dilation_d_factor", "dilation_h_factor", "dilation_w_factor")
    return taps > 1 or any(call.options.number(name, 1) != 1 for name in (*steps, *dilations))


def _conv_2d(call: KernelCall) -> KernelMemory:
    data = call.input(0, rank=4)
    weights = call.input(1, rank=4)
    result = call.output(rank=4)
    channels, height, width, depth = weights.shape
    pixels = prod(result.shape[:3])
    element_bytes = _element_bytes(data, weights)
    temporaries = [*_quantized_input(data, weights)]
    if _needs_patch_matrix(call, height * width):
        temporaries.append(exactly(pixels * height * width * depth * element_bytes))
    factors = _packed_factors(channels, height * width * depth, pixels, element_bytes)
    if is_dynamically_quantized(data, weights):
        temporaries.append(exactly(4 * elements_in(result)))  # the int32 sums
        factors = _optional(factors)  # Ruy is used only if the channels differ in scale
    if data.dtype == "int16":
        factors = _optional(factors)  # Ruy is used only if the bias has 32 bits
    if data.shape[3] != depth:  # grouped convolutions run in a plain loop
        factors = ()
    multipliers = _multipliers(data, weights, channels)
    return KernelMemory(multipliers, temporaries=tuple(temporaries), packed_factors=factors)


def _depthwise_conv_2d(call: KernelCall) -> KernelMemory:
    data, weights = call.input(0, rank=4), call.input(1, rank=4)
    multipliers = _multipliers(data, weights, channels=weights.shape[3])
    is_dynamic = is_dynamically_quantized(data, weights)
    return KernelMemory(
        multipliers, temporaries=(exactly(elements_in(data)),) if is_dynamic else ()
    )


def _conv_3d(call: KernelCall) -> KernelMemory:
    *window, depth, channels = call.input(1, rank=5).shape
    pixels = prod(call.output(rank=5).shape[:4])
    row = prod(window) * depth
    patches = 4 * pixels * row if _needs_patch_matrix(call, prod(window)) else 0
    factors = _packed_factors(channels, row, pixels, element_bytes=4)
    return KernelMemory(temporaries=(exactly(patches),), packed_factors=factors)


def _transpose_conv(call: KernelCall) -> KernelMemory:
    """Size a transposed convolution, which keeps the product of each input pixel with each tap."""
    weights = call.input(1, rank=4)
    data = call.input(2, rank=4)
    result = call.output(rank=4)
    channels, height, width, depth = weights.shape
    pixels = prod(data.shape[1:3])
    columns = height * width * channels
    kept = [exactly(4 * pixels * columns)]
    if data.dtype != "float32":  # the sums before they are quantized again
        sum_bytes = ByteRange(4, 8) if data.dtype == "int16" else exactly(4)
        kept.append(sum_bytes.times(elements_in(result)))
    factors = _packed_factors(columns, depth, pixels, _element_bytes(data, weights))
    if data.dtype == "int16" or is_dynamically_quantized(data, weights):
        factors = _optional(factors)
    return KernelMemory(
        weights=total([exactly(bytes_in(weights)), _multipliers(data, weights, channels)]),
        temporaries=_quantized_input(data, weights),
        own_scratch=total(kept),
        packed_factors=factors,
    )


def _conv_3d_transpose(call: KernelCall) -> KernelMemory:
    *window, channels, depth = call.input(1, rank=5).shape
    pixels = prod(call.input(2, rank=5).shape[1:4])
    columns = prod(window) * channels
    dilations = ("dilation_d_factor", "dilation_h_factor", "dilation_w_factor")
    if any(call.options.number(name, 1) > 1 for name in dilations):  # it runs in a plain loop
        return NO_MEMORY
    factors = _packed_factors(columns, depth, pixels, element_bytes=4)
    return KernelMemory(own_scratch=exactly(4 * pixels * columns), packed_factors=factors)


def _fully_connected(call: KernelCall) -> KernelMemory:
    data = call.input(0)
    weights = call.input(1, rank=2)
    channels, depth = weights.shape
    rows = elements_in(data) // max(1, depth)
    factors = _packed_factors(channels, depth, rows, _element_bytes(data, weights))
    temporaries = _quantized_input(data, weights)
    kept = [_multipliers(data, weights, channels)]
    if is_dynamically_quantized(data, weights):
        temporaries = (*temporaries, exactly(4 * rows * channels))
        kept.append(up_to(bytes_in(weights)) if weights.dtype == "int4" else NO_BYTES)
    if data.dtype != weights.dtype:
        factors = _optional(factors)
    return KernelMemory(total(kept), temporaries=temporaries, packed_factors=factors)


def _batch_matmul(call: KernelCall) -> KernelMemory:
    """Size a matrix product, which has room for a transposed copy of each factor."""
    left, right = call.input(0), call.input(1)
    rows, channels = (1, 1, *call.output().shape)[-2:]
    depth = prod(right.shape[-2:]) // max(1, channels)
    temporaries = [exactly(bytes_in(left)), *_quantized_input(left, right)]
    if is_dynamically_quantized(left, right):
        temporaries.append(exactly(4 * rows * channels))
    transposed = exactly(bytes_in(right))
    # With one matrix on the right, the kernel may multiply all matrices on the left at once.
    all_rows = elements_in(left) // max(1, depth)
    most_rows = all_rows if right.shape[-3:-2] in ((), (1,)) else rows
    factors = _optional(_packed_factors(channels, depth, most_rows, _element_bytes(left, right)))
    if right.constant:
        return KernelMemory(transposed, temporaries=tuple(temporaries), packed_factors=factors)
    return KernelMemory(temporaries=(*temporaries, transposed), packed_factors=factors)


def _recurrent(call: KernelCall) -> KernelMemory:
    """Size an LSTM, an RNN or an SVDF. They work on one time step, and one gate, at a time."""
    data = call.input(0)
    matrices = [each for each in call.inputs[1:] if each and each.constant and len(each.shape) == 2]
    units = max([each.shape[0] for each in matrices], default=0)
    depth = max([each.shape[1] for each in matrices], default=0)
    is_time_major = call.options.number("time_major") and len(data.shape) == 3
    batch = prod(data.shape[1:2] if is_time_major else data.shape[:1])
    # Five gates, and up to as many again for sums and quantized copies, in each direction.
    gates = 2 * 10 * 4 * batch * units
    is_dynamic = any(is_dynamically_quantized(data, each) for each in matrices)
    temporary = up_to(gates + (elements_in(data) if is_dynamic else 0))
    factors = _packed_factors(units, depth, batch, _ELEMENT_BYTES.get(data.dtype, 1))
    row_sums = up_to(4 * sum([each.shape[0] for each in matrices]))
    return KernelMemory(row_sums, temporaries=(temporary,), packed_factors=_optional(factors))


def _add_n(call: KernelCall) -> KernelMemory:
    return KernelMemory(temporaries=(exactly(bytes_in(call.output())),))


def _accumulating_reduction(call: KernelCall) -> KernelMemory:
    """Size a reduction that may accumulate in a wider copy of its output."""
    return KernelMemory(temporaries=(up_to(8 * elements_in(call.output())),))


def _fft(call: KernelCall) -> KernelMemory:
    """Size a 2D FFT, which works on one slice at a time in doubles, with two more per row."""
    height, width = (1, 1, *call.output().shape)[-2:]
    if call.type == "RFFT2D":
        width = 2 * max(0, width - 1)
    return KernelMemory(temporaries=(up_to(8 * (height * (width + 3) + 2 * max(height, width))),))


def _detection_postprocess(call: KernelCall) -> KernelMemory:
    """Size the SSD post-processing, which decodes all boxes and scores into float32."""
    boxes = prod(call.input(0).shape[:2])
    return KernelMemory(temporaries=(exactly(4 * (4 * boxes + elements_in(call.input(1)))),))


def _reduce_window(call: KernelCall) -> KernelMemory:
    """Size a StableHLO window, which first dilates and then pads a copy of its input."""
    data = call.input(0)
    dilated = bytes_in(data) * prod(call.options.numbers("base_dilations"))
    padding = call.options.numbers("padding")
    growth = [
        size + max(0, sum(padding[2 * axis : 2 * axis + 2])) for axis, size in enumerate(data.shape)
    ]
    padded = dilated * prod(growth) // max(1, elements_in(data))
    return KernelMemory(temporaries=(up_to(dilated + padded),))


def _for_each(
    names: str, formula: Callable[[KernelCall], KernelMemory]
) -> dict[str, Callable[[KernelCall], KernelMemory]]:
    return dict.fromkeys(names.split(), formula)


_FORMULAS = {
    "CONV_2D": _conv_2d,
    "DEPTHWISE_CONV_2D": _depthwise_conv_2d,
    "CONV_3D": _conv_3d,
    "TRANSPOSE_CONV": _transpose_conv,
    "CONV_3D_TRANSPOSE": _conv_3d_transpose,
    "FULLY_CONNECTED": _fully_connected,
    "BATCH_MATMUL": _batch_matmul,
    **_for_each("LSTM UNIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_LSTM", _recurrent),
    **_for_each("RNN UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN SVDF", _recurrent),
    "ADD_N": _add_n,
    **_for_each("MEAN SUM REDUCE_PROD", _accumulating_reduction),
    **_for_each("RFFT2D IRFFT2D", _fft),
    "TFLite_Detection_PostProcess": _detection_postprocess,
    "STABLEHLO_REDUCE_WINDOW": _reduce_window,
}
