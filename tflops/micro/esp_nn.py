"""The bytes of scratch that ESP-NN, Espressif's kernel library, requests for an int8 layer.

ESP-NN picks one of several kernels by the layer's shape and by the chip. Only the ESP32-S3 and the
ESP32-P4 have convolutions that need scratch. ESPHome ships an older ESP-NN, whose formulas differ.
The small constants that end most formulas are ESP-NN's own margins for alignment.

Some layers allocate without an error and then crash when they run. Those are refused here.
Throughout, `x` is the input and `w` the weights, and `rounded_up` aligns to 16 by default.
"""

from typing import NamedTuple

from tflops.base.errors import Unknown
from tflops.base.graph import Tensor
from tflops.base.targets import Library, Simd
from tflops.base.units import rounded_up
from tflops.micro.kernel import KernelCall, refuse_unless

# The operators that ESPHome registers, and the variables that it has room for.
_ESPHOME_OPERATOR_NAMES = """ADD ASSIGN_VARIABLE AVERAGE_POOL_2D CALL_ONCE CONCATENATION CONV_2D
    DEPTHWISE_CONV_2D FULLY_CONNECTED LOGISTIC MAX_POOL_2D MEAN MUL PACK PAD QUANTIZE READ_VARIABLE
    RESHAPE SPLIT_V STRIDED_SLICE VAR_HANDLE"""
ESPHOME_OPERATORS = frozenset(_ESPHOME_OPERATOR_NAMES.split())
ESPHOME_VARIABLES = 20

_P4_TILE_BYTES = 32768
_S3_PADDED_INPUT_BYTES = 40960
_S3_WIDENED_ELEMENTS = 24576


class _Axis(NamedTuple):
    """The height or the width of a convolution."""

    size: int  # of the input
    out: int  # the size of the output
    taps: int  # the size of the filter
    stride: int
    padding: int  # on one side

    @property
    def padded(self) -> int:
        return self.size + 2 * self.padding

    @property
    def extended(self) -> int:
        """The input's size after ESP-NN has extended it to cover a whole last stride."""
        return max(self.size, self.out * self.stride + self.taps - 1)


class _Layer(NamedTuple):
    """The sizes of a convolution, and of the buffers that several formulas share."""

    height: _Axis
    width: _Axis
    depth: int  # of the input
    channels: int  # of the output

    @property
    def is_padded(self) -> bool:
        return bool(self.height.padding or self.width.padding)

    @property
    def is_pointwise(self) -> bool:
        """Whether the filter is 1x1 and both strides are 1."""
        return self.taps == self.height.stride == self.width.stride == 1

    @property
    def taps(self) -> int:
        return self.height.taps * self.width.taps

    @property
    def pixels(self) -> int:
        return self.height.size * self.width.size

    @property
    def aligned_filter(self) -> int:
        """The bytes of a copy of the weights, with the input channels padded to 16."""
        return self.taps * rounded_up(self.depth) * self.channels

    @property
    def padded_input(self) -> int:
        """The bytes of a padded copy of the input, or 0 if there is no padding."""
        return self.height.padded * self.width.padded * self.depth if self.is_padded else 0

    @property
    def pointwise_scratch(self) -> int:
        """The bytes that the 1x1 kernel needs, whose input channels are padded to 8."""
        rows = self.channels  # a copy of the weights
        if self.pixels >= 8:
            rows += 16  # eight transposed pixels, as int16
        if self.depth % 8:
            rows += self.pixels  # a padded copy of the input
        return rounded_up(self.depth, 8) * rows


def _layer(call: KernelCall, x: Tensor, w: Tensor) -> _Layer:
    y = call.output(4)

    def axis(at: int, side: str) -> _Axis:
        size = x.shape[at]
        taps = w.shape[at]
        stride = call.number(f"stride_{side}") or 1
        window = (taps - 1) * call.number(f"dilation_{side}_factor", 1) + 1
        reach = (-(-size // stride) - 1) * stride + window
        padding = max(0, reach - size) // 2 if call.op.options.text("padding") == "SAME" else 0
        return _Axis(size, y.shape[at], taps, stride, padding)

    return _Layer(axis(1, "h"), axis(2, "w"), x.shape[3], y.shape[3])


def convolution_scratch(call: KernelCall, x: Tensor, w: Tensor) -> int:
    if x.dtype != "int8":
        return 0
    if call.number("dilation_h_factor", 1) == call.number("dilation_w_factor", 1) == 1:
        refuse_unless(call.has(2), "ESP-NN halts on an int8 layer with no bias")
        refuse_unless(x.shape[3] == w.shape[3], "ESP-NN halts on an int8 layer with groups")
    if call.build.simd is Simd.NONE:
        return 0
    layer = _layer(call, x, w)
    if call.build.library is Library.ESPHOME:
        if layer.is_pointwise:
            return layer.pointwise_scratch + 32
        return layer.padded_input + layer.aligned_filter + 4 * layer.channels + 32
    return _convolution_on_s3(layer) if call.build.simd is Simd.S3 else _convolution_on_p4(layer)


def _convolution_on_s3(layer: _Layer) -> int:
    height, width, depth, channels = layer
    if layer.is_pointwise:
        return layer.pointwise_scratch + 64
    if width.taps * depth < 16 <= layer.taps * depth:
        # A row of the filter is shorter than a vector, so whole patches are copied (im2col).
        return (channels + 1) * rounded_up(layer.taps * depth) + 4 * channels + 96
    overhangs = height.extended > height.size or width.extended > width.size
    extended = height.extended * width.extended * depth if overhangs else 0
    filter_rows = rounded_up(width.taps * depth) * height.taps * channels
    return layer.padded_input + layer.aligned_filter + filter_rows + extended + 4 * channels + 64


def _convolution_on_p4(layer: _Layer) -> int:
    height, width, depth, channels = layer
    offsets = 4 * channels  # an int32 for each output channel
    weights = layer.aligned_filter
    if layer.is_pointwise:
        return 20 * channels + 64 if depth < 16 else layer.pointwise_scratch + 32
    if not layer.is_padded and width.taps * depth >= 16:
        return weights + offsets + 32
    if layer.taps * depth >= 16:
        return layer.taps * depth + offsets + 32
    if not layer.is_padded:
        return weights + 16 * layer.pixels + offsets + 32
    if layer.padded_input + offsets <= _P4_TILE_BYTES:
        return layer.padded_input + weights + offsets + 32
    # The padded input is too large to copy at once, so it is copied in tiles of whole rows.
    row = 16 * width.padded
    room = max(0, _P4_TILE_BYTES - offsets - weights - height.taps * row)
    tile = min(height.out, 1 + room // (height.stride * row))
    rows = (tile - 1) * height.stride + height.taps + 2 * height.padding
    return rows * row + weights + offsets + 32


def depthwise_scratch(call: KernelCall, x: Tensor, w: Tensor) -> int:
    if x.dtype != "int8" or call.build.simd is not Simd.S3:
        return 0
    layer = _layer(call, x, w)
    height, width, depth, _ = layer
    multiplier = call.number("depth_multiplier")
    is_esphome = call.build.library is Library.ESPHOME
    weights = layer.taps * depth * multiplier
    image = layer.pixels * depth
    as_int16 = 2 * (weights + image)  # most kernels widen both the weights and the input
    is_3x3 = multiplier == 1 and height.taps == width.taps == 3

    if is_3x3 and depth % 16 == 0:
        return weights + _padded_input_for_3x3(layer, has_tiles=not is_esphome) + 16
    if is_esphome:
        if (is_3x3 and depth % 8 == 0) or multiplier % 4 == 0:
            return as_int16 + 16
        return 32
    if is_3x3 and depth % 8 == 0 and depth > 8:
        # The weights, the input and the output are each copied with their channels padded to 16.
        padded = (height.extended + 2 * height.padding) * (width.extended + 2 * width.padding)
        return rounded_up(depth) * (9 + padded + height.out * width.out) + 64
    if multiplier == 1 and depth % 8 == 0:
        if is_3x3 or weights + image <= _S3_WIDENED_ELEMENTS:
            return as_int16 + 32
        # Only the rows under the filter are widened at a time.
        return 2 * (weights + height.taps * width.size * depth) + 32
    if multiplier == 1 and depth > 3:
        padded_depth = rounded_up(depth, 8)
        bytes_per_channel = 2 * layer.taps + 2 * layer.pixels + height.out * width.out
        return rounded_up(padded_depth * bytes_per_channel) + 12 * padded_depth + 16
    if multiplier % 4 == 0:
        return as_int16 + 32
    return 32


def _padded_input_for_3x3(layer: _Layer, *, has_tiles: bool) -> int:
    """Return the bytes of the padded input that the 3x3 depthwise kernel copies.

    With `has_tiles`, a large input is copied only three rows at a time.
    """
    rows, columns = (
        axis.padded if layer.is_padded else axis.out * axis.stride + 2
        for axis in (layer.height, layer.width)
    )
    if (rows, columns) == (layer.height.size, layer.width.size):
        return 0
    is_tiled = has_tiles and rows * columns * layer.depth > _S3_PADDED_INPUT_BYTES
    return (3 if is_tiled else rows) * columns * layer.depth


def softmax_scratch(call: KernelCall) -> list[int]:
    """Return the scratch requests of a SOFTMAX.

    The kernel sizes its scratch by the second axis but fills it by the last, so it is refused if
    the last axis is the longer one.
    """
    shape = call.input(0).shape
    if not (call.input(0).dtype == call.output().dtype == "int8"):
        return []
    if len(shape) < 2:
        raise Unknown(f"ESP-NN's scratch for {call.op.type} is unpredictable at rank 1")
    refuse_unless(
        shape[-1] <= shape[1],
        "ESP-NN writes past its scratch, as the last axis is longer than the second; "
        "reshape to two axes first",
    )
    return [4 * shape[1]]
