"""The scratch that ESP-NN's int8 layers ask for, and where its kernels fail after they allocate."""

from typing import NamedTuple

from tflops.base.errors import Unknown
from tflops.base.graph import Tensor
from tflops.base.targets import Library, Simd
from tflops.base.units import rounded_up
from tflops.micro.kernel import KernelCall, refuse_unless

# The operators that ESPHome registers, and the variables that it has room for.
_REGISTERED = """ADD ASSIGN_VARIABLE AVERAGE_POOL_2D CALL_ONCE CONCATENATION CONV_2D
    DEPTHWISE_CONV_2D FULLY_CONNECTED LOGISTIC MAX_POOL_2D MEAN MUL PACK PAD QUANTIZE READ_VARIABLE
    RESHAPE SPLIT_V STRIDED_SLICE VAR_HANDLE"""
ESPHOME_OPERATORS = frozenset(_REGISTERED.split())
ESPHOME_VARIABLES = 20

_P4_TILE_BYTES = 32768
_S3_PADDED_INPUT_BYTES = 40960
_S3_WIDENED_ELEMENTS = 24576


class _Axis(NamedTuple):
    """A window's way along the height or the width."""

    size: int
    out: int
    taps: int
    stride: int
    padding: int  # on one side

    @property
    def padded(self) -> int:
        return self.size + 2 * self.padding

    @property
    def extended(self) -> int:
        return max(self.size, self.out * self.stride + self.taps - 1)


class _Layer(NamedTuple):
    height: _Axis
    width: _Axis
    depth: int  # of the input
    channels: int  # of the output

    @property
    def is_padded(self) -> bool:
        return bool(self.height.padding or self.width.padding)

    @property
    def is_pointwise(self) -> bool:
        return self.taps == self.height.stride == self.width.stride == 1

    @property
    def taps(self) -> int:
        return self.height.taps * self.width.taps

    @property
    def pixels(self) -> int:
        return self.height.size * self.width.size

    @property
    def aligned_filter(self) -> int:
        return self.taps * rounded_up(self.depth) * self.channels

    @property
    def padded_input(self) -> int:
        return self.height.padded * self.width.padded * self.depth if self.is_padded else 0

    @property
    def pointwise_buffers(self) -> int:
        rows = self.channels + 16 * (self.pixels >= 8) + self.pixels * bool(self.depth % 8)
        return rounded_up(self.depth, 8) * rows


def _layer(k: KernelCall, x: Tensor, w: Tensor) -> _Layer:
    y = k.output(4)

    def axis(at: int, side: str) -> _Axis:
        size, taps, stride = x.shape[at], w.shape[at], k.number(f"stride_{side}") or 1
        window = (taps - 1) * k.number(f"dilation_{side}_factor", 1) + 1
        reach = (-(-size // stride) - 1) * stride + window
        padding = max(0, reach - size) // 2 if k.op.options.text("padding") == "SAME" else 0
        return _Axis(size, y.shape[at], taps, stride, padding)

    return _Layer(axis(1, "h"), axis(2, "w"), x.shape[3], y.shape[3])


def convolution(k: KernelCall, x: Tensor, w: Tensor) -> int:
    if x.dtype != "int8":
        return 0
    if k.number("dilation_h_factor", 1) == k.number("dilation_w_factor", 1) == 1:
        refuse_unless(k.has(2), "ESP-NN halts on an int8 layer with no bias")
        refuse_unless(x.shape[3] == w.shape[3], "ESP-NN halts on an int8 layer with groups")
    if k.build.simd is Simd.NONE:
        return 0
    layer = _layer(k, x, w)
    if k.build.library is Library.ESPHOME:
        whole = layer.padded_input + layer.aligned_filter + 4 * layer.channels
        return (layer.pointwise_buffers if layer.is_pointwise else whole) + 32
    return _convolution_on_s3(layer) if k.build.simd is Simd.S3 else _convolution_on_p4(layer)


def _convolution_on_s3(layer: _Layer) -> int:
    height, width, depth, channels = layer
    if layer.is_pointwise:
        return layer.pointwise_buffers + 64
    if width.taps * depth < 16 <= layer.taps * depth:
        return (channels + 1) * rounded_up(layer.taps * depth) + 4 * channels + 96
    overhangs = height.extended > height.size or width.extended > width.size
    extended = height.extended * width.extended * depth if overhangs else 0
    filter_rows = rounded_up(width.taps * depth) * height.taps * channels
    return layer.padded_input + layer.aligned_filter + filter_rows + extended + 4 * channels + 64


def _convolution_on_p4(layer: _Layer) -> int:
    height, width, depth, channels = layer
    offsets, weights = 4 * channels, layer.aligned_filter
    if layer.is_pointwise:
        return 20 * channels + 64 if depth < 16 else layer.pointwise_buffers + 32
    if not layer.is_padded and width.taps * depth >= 16:
        return weights + offsets + 32
    if layer.taps * depth >= 16:
        return layer.taps * depth + offsets + 32
    if not layer.is_padded:
        return weights + 16 * layer.pixels + offsets + 32
    if layer.padded_input + offsets <= _P4_TILE_BYTES:
        return layer.padded_input + weights + offsets + 32
    row = 16 * width.padded
    room = max(0, _P4_TILE_BYTES - offsets - weights - height.taps * row)
    tile = min(height.out, 1 + room // (height.stride * row))
    rows = (tile - 1) * height.stride + height.taps + 2 * height.padding
    return rows * row + weights + offsets + 32


def depthwise(k: KernelCall, x: Tensor, w: Tensor) -> int:
    if x.dtype != "int8" or k.build.simd is not Simd.S3:
        return 0
    height, width, depth, _ = layer = _layer(k, x, w)
    times, is_old = k.number("depth_multiplier"), k.build.library is Library.ESPHOME
    weights, image = layer.taps * depth * times, layer.pixels * depth
    is_3x3 = times == 1 and height.taps == width.taps == 3
    if is_3x3 and depth % 16 == 0:
        return weights + _padded_for_3x3(layer, has_tiles=not is_old) + 16
    if is_old:
        return 2 * (weights + image) + 16 if (is_3x3 and depth % 8 == 0) or times % 4 == 0 else 32
    if is_3x3 and depth % 8 == 0 and depth > 8:
        padded = (height.extended + 2 * height.padding) * (width.extended + 2 * width.padding)
        return rounded_up(depth) * (9 + padded + height.out * width.out) + 64
    if times == 1 and depth % 8 == 0:
        is_whole = is_3x3 or weights + image <= _S3_WIDENED_ELEMENTS
        return 2 * (weights + (image if is_whole else height.taps * width.size * depth)) + 32
    if times == 1 and depth > 3:
        lanes = rounded_up(depth, 8)
        planes = 2 * layer.taps + 2 * layer.pixels + height.out * width.out
        return rounded_up(lanes * planes) + 12 * lanes + 16
    return 2 * (weights + image) + 32 if times % 4 == 0 else 32


def _padded_for_3x3(layer: _Layer, *, has_tiles: bool) -> int:
    rows, columns = (
        axis.padded if layer.is_padded else axis.out * axis.stride + 2
        for axis in (layer.height, layer.width)
    )
    if (rows, columns) == (layer.height.size, layer.width.size):
        return 0
    is_tiled = has_tiles and rows * columns * layer.depth > _S3_PADDED_INPUT_BYTES
    return (3 if is_tiled else rows) * columns * layer.depth


def softmax(k: KernelCall) -> list[int]:
    """The kernel sizes its scratch by the second axis, but fills it by the last."""
    shape = k.input(0).shape
    if not (k.input(0).dtype == k.output().dtype == "int8"):
        return []
    if len(shape) < 2:
        raise Unknown(f"ESP-NN's scratch for {k.op.type} is unpredictable at rank 1")
    refuse_unless(
        shape[-1] <= shape[1],
        "ESP-NN writes past its scratch, as the last axis is longer than the second; "
        "reshape to two axes first",
    )
    return [4 * shape[1]]
