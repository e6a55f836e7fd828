"""What an operator holds beside its tensors, in XNNPACK and in the interpreter's own kernels.

The low end has no padding. The high end has the widest tiles of any CPU's kernels.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from math import prod
from typing import NamedTuple

from tflops.base.cost import Kind
from tflops.base.graph import BITS, Options
from tflops.base.units import rounded_up
from tflops.count.walk.trace import Inputs
from tflops.litert.delegate import is_delegated
from tflops.ops import builtin_rule
from tflops.ops.operand import Operand
from tflops.ops.rule import Rule

Span = tuple[int, int]  # the low and the high end, in bytes
_POINTER = 8
_COLUMNS, _DEPTH, _ROWS = 32, 16, 16  # of a tile: output channels, bytes of input, and pixels
_PER_CHANNEL = 12  # a bias, a scale and a sum of weights
_DEPTHWISE_TAPS = (4, 9, 25)  # a larger window runs as a convolution with a group for each channel


class Needs(NamedTuple):
    weights: Span = (0, 0)  # these two last as long as the interpreter
    indirection: Span = (0, 0)
    scratch: Span = (0, 0)  # this one is shared by all operators


NOTHING = Needs()


class Way(NamedTuple):
    """One way in which an operator may run."""

    is_delegated: bool = False
    needs: Needs = NOTHING
    may_be_in_place: bool = False
    only_copies: bool = False  # so the operator before may write straight to its result


class Layer(NamedTuple):
    options: Options
    data: Operand
    weights: Operand
    result: Operand


def summed(spans: Iterable[Span]) -> Span:
    least = most = 0
    for low, high in spans:
        least, most = least + low, most + high
    return least, most


def _bytes(count: int, like: Operand) -> int:
    return count * (BITS.get(like.dtype) or 8) // 8


def _size(operand: Operand) -> int:
    return _bytes(prod(operand.shape), operand)


def _packed(groups: int, channels: int, taps: int, depth: int, weights: Operand) -> Span:
    """Each group has its own tiles. Weights of fewer than 8 bits may be widened."""
    row = _bytes(depth, weights)
    padded = row if weights.dtype == "float32" else rounded_up(max(row, depth), _DEPTH)
    high = groups * rounded_up(channels, _COLUMNS) * (taps * padded + _PER_CHANNEL)
    return groups * channels * taps * row, high


def _for_each_pixel(taps: int, result: Operand) -> Span:
    pixels = prod(result.shape[1:3])
    return _POINTER * taps * pixels, _POINTER * taps * rounded_up(pixels, _ROWS)


def _along_rows(options: Options, height: int, width: int, result: Operand) -> Span:
    """Windows that overlap in a row share their pointers, unless they are dilated."""
    is_dilated = options.number("dilation_w_factor", 1) > 1
    step = width if is_dilated else min(options.number("stride_w", 1), width)
    _, rows, columns, _ = result.shape
    size = _POINTER * rows * height * (width + (columns - 1) * step)
    return size, size


def _is_pointwise(layer: Layer) -> bool:
    return layer.weights.shape[1:3] == (1, 1) and layer.data.shape[1:3] == layer.result.shape[1:3]


def _converted(layer: Layer) -> Span:
    """A float layer with integer weights quantizes its input first."""
    return (0, 0) if layer.data.dtype == layer.weights.dtype else (0, prod(layer.data.shape))


def _convolution(layer: Layer) -> Needs:
    channels, height, width, depth = layer.weights.shape
    groups = max(1, layer.data.shape[-1] // max(1, depth))
    packed = _packed(groups, channels // groups, height * width, depth, layer.weights)
    pointers = (0, 0) if _is_pointwise(layer) else _for_each_pixel(height * width, layer.result)
    return Needs(packed, pointers, _converted(layer))


def _depthwise(layer: Layer) -> Needs:
    _, height, width, channels = layer.weights.shape
    groups, taps = max(1, layer.data.shape[-1]), height * width
    tile = next((each for each in _DEPTHWISE_TAPS if each >= taps), None)
    if tile and groups == channels and layer.data.dtype == layer.weights.dtype:
        high = rounded_up(channels, _COLUMNS) * (_bytes(tile, layer.weights) + _PER_CHANNEL)
        return Needs(
            (_size(layer.weights), high), _along_rows(layer.options, height, width, layer.result)
        )
    packed = _packed(groups, channels // groups, taps, 1, layer.weights)
    return Needs(packed, _for_each_pixel(taps, layer.result), _converted(layer))


def _transposed(layer: Layer) -> Needs:
    """With a stride that fits the window, each output pixel has only the taps that reach it."""
    channels, height, width, depth = layer.weights.shape
    down, across = (max(1, layer.options.number(f"stride_{axis}", 1)) for axis in "hw")
    low, high = _for_each_pixel(height * width, layer.result)
    if down * across > 1 and down <= height and across <= width and layer.data.dtype != "uint8":
        _, rows, columns, _ = layer.result.shape
        high = (
            _POINTER * height * width * -(-rows // down) * rounded_up(-(-columns // across), _ROWS)
        )
    least, most = _packed(1, channels, height * width, depth, layer.weights)
    most += down * across * rounded_up(channels, _COLUMNS) * _PER_CHANNEL
    return Needs((least, most), (low // (down * across), high), _converted(layer))


def _product(layer: Layer) -> Needs:
    """A factor that is not constant is packed anew in each inference."""
    matrices, channels = prod(layer.weights.shape[:-2]), prod(layer.result.shape[-1:]) or 1
    depth = prod(layer.weights.shape[-2:]) // channels
    low, high = _packed(matrices, channels, 1, depth, layer.weights)
    if layer.weights.constant:
        return Needs((low, high), scratch=_converted(layer))
    return Needs(scratch=(0, high + _size(layer.data)))


def _pool(options: Options, result: Operand) -> Needs:
    window = options.number("filter_height", 1), options.number("filter_width", 1)
    low, high = _along_rows(options, *window, result)
    return Needs(indirection=(0 if prod(window) == 1 else low, high + 4 * prod(result.shape[1:3])))


def _bilinear(_: Options, result: Operand) -> Needs:
    pixels = prod(result.shape[1:3])  # each has four pointers and two weights
    return Needs(indirection=(4 * _POINTER * pixels, 5 * _POINTER * pixels))


_LAYERS: dict[str, Callable[[Layer], Needs]] = {
    "CONV_2D": _convolution,
    "DEPTHWISE_CONV_2D": _depthwise,
    "TRANSPOSE_CONV": _transposed,
    "Convolution2DTransposeBias": _transposed,
    "FULLY_CONNECTED": _product,
    "BATCH_MATMUL": _product,
}
_WINDOWS: dict[str, Callable[[Options, Operand], Needs]] = {
    "MAX_POOL_2D": _pool,
    "AVERAGE_POOL_2D": _pool,
    "RESIZE_BILINEAR": _bilinear,
    "MaxPoolingWithArgmax2D": lambda _, result: Needs(indirection=(0, _size(result))),
    "MaxUnpooling2D": lambda _, result: Needs(indirection=_for_each_pixel(1, result)),
}
_FUSED = ("RESHAPE", "RELU", "RELU6", "RELU_N1_TO_1")
_NEVER_IN_PLACE = (Kind.CONVOLUTION, Kind.MATMUL, Kind.POOLING, Kind.RESIZE)
_WITH_SCRATCH = {Kind.RECURRENT, Kind.ATTENTION, Kind.SIGNAL, Kind.SELECTION, Kind.NORMALIZATION}


def _builtin_layer(op_type: str, layer: Layer, rule: Rule) -> Needs:
    """It unfolds its input into a matrix, and Ruy packs a copy of both factors."""
    assert rule.roles
    _, data, weights, result = layer
    if op_type == "DEPTHWISE_CONV_2D":  # it works straight on its operands
        return Needs(scratch=_converted(layer))
    patches, taps = _size(data), prod(weights.shape[axis] for axis in rule.roles.window)
    if "TRANSPOSE" in op_type.upper():
        patches += 4 * prod(data.shape[:-1]) * taps * result.shape[-1]
    elif rule.roles.window:
        patches = _bytes(prod(result.shape[:-1]) * taps * data.shape[-1], data)
    copy = max(_size(weights), prod(weights.shape))
    transposed = 0 if op_type in ("CONV_2D", "FULLY_CONNECTED") else copy
    sums = 0 if weights.dtype == "float32" else 4 * prod(result.shape)
    return Needs((0, transposed), scratch=(0, 2 * patches + copy + sums))


def _needs(op_type: str, options: Options, inputs: Inputs, result: Operand, taken: bool) -> Needs:
    rule = builtin_rule(op_type)
    if rule.roles and rule.kind in (Kind.CONVOLUTION, Kind.MATMUL):
        data, weights = ((*inputs, None, None, None)[i] for i in rule.roles.factors)
        if data and weights:
            layer = Layer(options, data, weights, result)
            return _LAYERS[op_type](layer) if taken else _builtin_layer(op_type, layer, rule)
    if taken and op_type in _WINDOWS:
        return _WINDOWS[op_type](options, result)
    if rule.kind is Kind.REDUCTION:  # it sums in 32 bits
        return Needs(scratch=(0, 8 * prod(result.shape)))
    if rule.kind in _WITH_SCRATCH and not taken:  # at most its operands again, one as doubles
        elements = [prod(each.shape) for each in (*inputs, result) if each]
        return Needs(scratch=(0, 8 * max(elements) + sum(elements)))
    return NOTHING


@lru_cache(maxsize=4096)  # networks repeat their layers
def ways_of(
    op_type: str, options: Options, inputs: Inputs, outputs: tuple[Operand, ...]
) -> tuple[Way, Way]:
    """How it runs if XNNPACK takes all that it may, and if it takes only what it must."""
    if not outputs:
        return Way(), Way()
    kind, taken = builtin_rule(op_type).kind, is_delegated(op_type, options, inputs, outputs[0])
    copies = outputs[0] == inputs[0] if kind is Kind.POOLING else op_type in _FUSED

    def way(is_taken: bool) -> Way:
        needs = _needs(op_type, options, inputs, outputs[0], is_taken)
        return Way(is_taken, needs, kind not in _NEVER_IN_PLACE, is_taken and copies)

    return (way(True), way(False)) if taken is None else (only := way(taken), only)
