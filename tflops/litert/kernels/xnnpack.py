"""What XNNPACK's operators hold. The formulas follow `src/operators/` in XNNPACK.

A layer keeps a packed copy of its weights. An operator with a window also keeps an indirection
table, which has a pointer to the input pixel under each tap of each window. For example, a 3x3
convolution with a 100x100 output keeps 9 x 10,000 pointers, or 720 kB.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

from tflops.base.graph import BITS
from tflops.base.units import rounded_up
from tflops.litert.kernels import tiles
from tflops.litert.kernels.memory import NO_MEMORY, KernelCall, KernelMemory
from tflops.litert.kernels.tiles import MAX_TILE_ROWS, Tile
from tflops.litert.sizes import ByteRange, any_of, elements_in, exactly, total
from tflops.ops.operand import Operand

_POINTER = 8
_FLOATS = ("float32", "float16")
_ROW_QUANTIZATION = 12  # a scale, a zero point and a sum, for a row that is quantized at run time


class Matrix(NamedTuple):
    """The weights of a layer, as the matrices that XNNPACK packs."""

    channels: int  # of the output, in one group
    depth: int  # the input channels of one group
    taps: int = 1
    groups: int = 1
    is_batched: bool = False  # the kernels for a batch of matrices have no narrow tiles


@lru_cache(maxsize=4096)  # networks repeat their layers
def xnnpack_memory(call: KernelCall) -> KernelMemory:
    formula = _FORMULAS.get(call.type)
    return formula(call) if formula else NO_MEMORY


def is_dynamically_quantized(data: Operand, weights: Operand) -> bool:
    """Whether a layer has float data and integer weights, and so quantizes its input as it runs."""
    return data.dtype in _FLOATS and weights.dtype not in _FLOATS


def packed_bytes(matrix: Matrix, data: Operand, weights: Operand) -> ByteRange:
    """Return the size of a layer's packed weights, from the tightest tile to the widest."""
    bits = BITS.get(weights.dtype) or 8
    # A CPU without float16 arithmetic packs float16 weights as float32.
    widths = (16, 32) if data.dtype == "float16" and bits == 16 else (bits,)
    extra = _bytes_per_channel(data, weights)
    sizes = []
    for tile in _tiles_for(matrix, data, weights):
        columns = tile.columns if matrix.is_batched else tile.columns_for(matrix.channels)
        channels = rounded_up(matrix.channels, columns)
        depth = rounded_up(matrix.depth, tile.depth * max(1, 8 // bits))
        for width in widths:
            sizes.append(matrix.groups * channels * (matrix.taps * depth * width // 8 + extra))
    return any_of(sizes)


def _tiles_for(matrix: Matrix, data: Operand, weights: Operand) -> Sequence[Tile]:
    if weights.dtype in _FLOATS:
        return tiles.FLOAT_TILES
    if weights.dtype == "uint8":
        return tiles.UINT8_TILES
    if is_dynamically_quantized(data, weights) and matrix.taps == 1:
        return tiles.DYNAMIC_DENSE_TILES
    return tiles.INT8_TILES


def _bytes_per_channel(data: Operand, weights: Operand) -> int:
    """Return the bytes that are packed with each output channel."""
    if is_dynamically_quantized(data, weights):
        return 12  # a bias, a scale and the sum of its weights
    return 8 if data.dtype == "int8" else 4  # a bias, and for int8 a scale


def _pointer_for_each_tap(taps: int, pixels: int) -> ByteRange:
    return ByteRange(pixels, pixels + MAX_TILE_ROWS - 1).times(_POINTER * taps)


def _pointers_shared_along_rows(call: KernelCall, height: int, width: int, rows: int) -> int:
    """Return the size of a table in which neighbouring windows share the columns that overlap."""
    is_dilated = call.options.number("dilation_w_factor", 1) > 1
    step = width if is_dilated else min(call.options.number("stride_w", 1), width)
    columns = call.output(rank=4).shape[2]
    return _POINTER * (rows * height * (width + max(0, columns - 1) * step) + height * width)


def runs_as_dense_layer(call: KernelCall) -> bool:
    """Whether a CONV_2D is a plain matrix product: a 1x1 window, a stride of 1 and no groups."""
    _, height, width, depth = call.input(1, rank=4).shape
    strides = call.options.number("stride_h"), call.options.number("stride_w")
    return (height, width) == strides == (1, 1) and call.input(0, rank=4).shape[3] == depth


def _conv_2d(call: KernelCall) -> KernelMemory:
    data, weights = call.input(0, rank=4), call.input(1, rank=4)
    channels, height, width, depth = weights.shape
    if runs_as_dense_layer(call):
        return _matrix_product(Matrix(channels, depth), data, weights)
    groups = max(1, data.shape[3] // max(1, depth))
    return _convolution(call, Matrix(channels // groups, depth, height * width, groups))


def _depthwise_conv_2d(call: KernelCall) -> KernelMemory:
    _, height, width, channels = call.input(1, rank=4).shape
    groups = max(1, call.input(0, rank=4).shape[3])
    return _convolution(call, Matrix(channels // groups, 1, height * width, groups))


def _convolution(call: KernelCall, matrix: Matrix) -> KernelMemory:
    """Size a convolution. It gets the depthwise kernel only if each group has one channel."""
    data, weights = call.input(0), call.input(1)
    _, rows, columns, _ = call.output(rank=4).shape
    kernel_taps = tiles.DEPTHWISE_TAPS.get("float32" if data.dtype in _FLOATS else data.dtype, ())
    padded_taps = next((taps for taps in kernel_taps if taps >= matrix.taps), None)
    is_depthwise = matrix.channels == matrix.depth == 1
    if not (is_depthwise and padded_taps) or is_dynamically_quantized(data, weights):
        pointers = _pointer_for_each_tap(matrix.taps, rows * columns)
        return KernelMemory(packed_bytes(matrix, data, weights), pointers)

    element = 4 if data.dtype in _FLOATS else 1
    per_channel = padded_taps * element + _bytes_per_channel(data, weights)
    channels = any_of([rounded_up(matrix.groups, tile) for tile in tiles.DEPTHWISE_CHANNELS])
    strides = call.options.number("stride_h"), call.options.number("stride_w")
    _, height, width, _ = weights.shape
    table = _pointers_shared_along_rows(call, height, width, rows)
    if matrix.taps == 1 and strides == (1, 1) and data.dtype in _FLOATS:
        # This is only a scale and a shift. XNNPACK has a kernel for that which needs no pointers,
        # but does not always use it.
        return KernelMemory(ByteRange(0, channels.high * per_channel), ByteRange(0, table))
    return KernelMemory(channels.times(per_channel), exactly(table))


def _transposed_convolution(call: KernelCall, data: Operand) -> KernelMemory:
    """Size a transposed convolution.

    If the stride fits in the window, XNNPACK splits the layer into one small convolution for each
    position within a stride. Each output pixel then has only the taps that reach it.
    """
    weights = call.input(1, rank=4)
    channels, height, width, depth = weights.shape
    _, rows, columns, _ = call.output(rank=4).shape
    stride_h, stride_w = call.options.number("stride_h", 1), call.options.number("stride_w", 1)
    packed = packed_bytes(Matrix(channels, depth, height * width), data, weights)
    is_split = stride_h * stride_w > 1 and stride_h <= height and stride_w <= width
    if not is_split:
        return KernelMemory(packed, _pointer_for_each_tap(height * width, rows * columns))
    biases = packed_bytes(Matrix(channels, depth=0), data, weights).times(stride_h * stride_w - 1)
    fewest = rows // stride_h * (columns // stride_w)
    most = -(-rows // stride_h) * (-(-columns // stride_w) + MAX_TILE_ROWS - 1)
    pointers = ByteRange(fewest, most).times(_POINTER * height * width)
    return KernelMemory(total([packed, biases]), pointers)


def _fully_connected(call: KernelCall) -> KernelMemory:
    weights = call.input(1, rank=2)
    channels, depth = weights.shape
    return _matrix_product(Matrix(channels, depth), call.input(0), weights)


def _batch_matmul(call: KernelCall) -> KernelMemory:
    right = call.input(1)
    *batch, depth, channels = (1, 1, *right.shape)
    if call.options.number("adj_y"):
        depth, channels = channels, depth
    matrix = Matrix(channels, depth, groups=prod(batch), is_batched=True)
    return _matrix_product(matrix, call.input(0), right)


def _matrix_product(matrix: Matrix, data: Operand, weights: Operand) -> KernelMemory:
    packed = packed_bytes(matrix, data, weights)
    if not is_dynamically_quantized(data, weights):
        return KernelMemory(weights=packed)
    # Depending on the CPU, it quantizes a few rows at a time or all of them at once.
    rows = elements_in(data) // max(1, matrix.depth)
    row_bytes = rounded_up(matrix.depth, 32) + _ROW_QUANTIZATION
    quantized_input = ByteRange(0, rounded_up(rows, MAX_TILE_ROWS) * row_bytes)
    return KernelMemory(weights=packed, temporaries=(quantized_input,))


def _window_of(call: KernelCall) -> tuple[int, int]:
    return call.options.number("filter_height", 1), call.options.number("filter_width", 1)


def _max_pool(call: KernelCall) -> KernelMemory:
    height, width = _window_of(call)
    if height * width == 1:  # it only clamps
        return NO_MEMORY
    table = _pointers_shared_along_rows(call, height, width, call.output(rank=4).shape[1])
    return KernelMemory(indirection=exactly(table))


def _average_pool(call: KernelCall) -> KernelMemory:
    """Size an average pool. All output rows that touch no padding share one row of pointers."""
    height, width = _window_of(call)
    if height * width == 1:
        return NO_MEMORY
    _, rows, columns, _ = call.output(rank=4).shape
    stride = max(1, call.options.number("stride_h"))
    padding = max(0, (rows - 1) * stride + height - call.input(0, rank=4).shape[1])
    top = padding // 2
    bottom = padding - padding // 2
    table_rows = 1 + -(-top // stride) + -(-bottom // stride)
    table = _pointers_shared_along_rows(call, height, width, table_rows)
    divisors = 4 * rows * columns  # with padding, each output pixel has its own
    return KernelMemory(indirection=ByteRange(table, table + divisors))


def _max_unpooling(call: KernelCall) -> KernelMemory:
    return KernelMemory(indirection=exactly(_POINTER * prod(call.output(rank=4).shape[:3])))


def _resize_bilinear(call: KernelCall) -> KernelMemory:
    """Size a resize, which keeps four pointers and two weights for each output pixel."""
    result = call.output(rank=4)
    weight = 4 if result.dtype == "float32" else 2
    return KernelMemory(indirection=exactly(prod(result.shape[1:3]) * (4 * _POINTER + 2 * weight)))


def _reduction(call: KernelCall) -> KernelMemory:
    """Size a reduction. Any type but float32 is accumulated in a 32-bit copy of the output."""
    result = call.output()
    if result.dtype == "float32":
        return NO_MEMORY
    return KernelMemory(temporaries=(exactly(4 * elements_in(result)),))


_FORMULAS: dict[str, Callable[[KernelCall], KernelMemory]] = {
    "CONV_2D": _conv_2d,
    "DEPTHWISE_CONV_2D": _depthwise_conv_2d,
    "TRANSPOSE_CONV": lambda call: _transposed_convolution(call, call.input(2, rank=4)),
    "Convolution2DTransposeBias": lambda call: _transposed_convolution(call, call.input(0, rank=4)),
    "FULLY_CONNECTED": _fully_connected,
    "BATCH_MATMUL": _batch_matmul,
    "MAX_POOL_2D": _max_pool,
    "MaxPoolingWithArgmax2D": _max_pool,
    "AVERAGE_POOL_2D": _average_pool,
    "MaxUnpooling2D": _max_unpooling,
    "RESIZE_BILINEAR": _resize_bilinear,
    "MEAN": _reduction,
    "SUM": _reduction,
}
