"""StableHLO operators, by that specification, and the builtin REDUCE_WINDOW that mirrors one."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from tflops.base.cost import Cost, Kind, Status
from tflops.base.graph import Shape, is_known
from tflops.ops.axes import broadcasting, layout, slices
from tflops.ops.elementwise import CAST, activation, divide, elementwise
from tflops.ops.generation import makes
from tflops.ops.indexing import lookup
from tflops.ops.movement import all_values, concatenated, same_values
from tflops.ops.node import Node, require
from tflops.ops.rule import Calls, Flow, Roles, Rule, moves, picks, subgraphs_in_options, views
from tflops.ops.selection import ceil_log2
from tflops.ops.shapes import (
    checked_shape,
    checked_window_axis,
    contracted,
    divided,
    equal_shape,
    permuted,
    pick,
    same,
    without,
)
from tflops.ops.symbolic import Undetermined, larger

_DIRECTIONS = (np.equal, np.not_equal, np.greater_equal, np.greater, np.less_equal, np.less)


def per_axis(node: Node, name: str, count: int, default: int) -> tuple[int, ...]:
    values = node.options.numbers(name) or (default,) * count
    require(len(values) == count, f"{name} must hold {count} values")
    return values


def windows(sizes: Shape, *columns: tuple[int, ...]) -> Shape:
    """Return the number of windows along each axis.

    Each of `columns` has a value for every axis. They are the window, the stride, the input's
    dilation, the window's dilation, the low padding and the high padding.
    """

    def count(size: int, window: int, stride: int, spread: int, dilation: int, *pad: int) -> int:
        require(min(window, stride, spread, dilation) > 0, "a window or step is not positive")
        padded = larger(0, (checked_window_axis(size, window, stride) - 1) * spread + 1) + sum(pad)
        return larger(0, (padded - (window - 1) * dilation - 1) // stride + 1)

    return tuple(map(count, sizes, *columns))


def windowed_sizes(node: Node, sizes: Shape, window: Shape, spread: str, dilation: str) -> Shape:
    require(len(window) == len(sizes), "the window has another rank than the input")
    steps = (per_axis(node, name, len(sizes), 1) for name in ("window_strides", spread, dilation))
    padding = per_axis(node, "padding", 2 * len(sizes), 0)
    return windows(sizes, window, *steps, padding[::2], padding[1::2])


def convolution_shape(node: Node) -> Shape:
    x = node.shape(0)
    w = node.shape(1)
    number = node.options.number
    numbers = node.options.numbers
    batch, channels = pick(x, (number("input_batch_dimension"), number("input_feature_dimension")))
    (per_group,) = pick(w, [number("kernel_input_feature_dimension")])
    groups = number("feature_group_count") or 1
    require(channels == per_group * groups, "the input's channels do not match the weights")
    spatial = pick(x, numbers("input_spatial_dimensions"))
    window = pick(w, numbers("kernel_spatial_dimensions"))
    sizes = (
        divided(batch, number("batch_group_count") or 1),
        *pick(w, [number("kernel_output_feature_dimension")]),
        *windowed_sizes(node, spatial, window, "lhs_dilation", "rhs_dilation"),
    )
    axes = [number("output_batch_dimension"), number("output_feature_dimension")]
    axes += numbers("output_spatial_dimensions")
    require(len(axes) == len(sizes), "the output's axes do not match the input's")
    return pick(sizes, sorted(range(len(axes)), key=lambda i: axes[i]))


def convolution_cost(node: Node) -> Cost:
    taps = without(node.shape(1), [node.options.number("kernel_output_feature_dimension")])
    return Cost(macs=node.out * prod(taps))


def dot_shape(node: Node) -> Shape:
    def parts(i: int, side: str) -> tuple[Shape, Shape, Shape]:
        batch = node.options.numbers(f"{side}_batching_dimensions")
        inner = node.options.numbers(f"{side}_contracting_dimensions")
        shape = node.shape(i)
        return pick(shape, batch), pick(shape, inner), without(shape, batch + inner)

    left_batch, left_inner, rows = parts(0, "lhs")
    right_batch, right_inner, columns = parts(1, "rhs")
    require(len(left_inner) == len(right_inner), "the inner dimensions do not match")
    for sizes in zip(left_inner, right_inner, strict=True):
        contracted(*sizes)
    batch = equal_shape([left_batch, right_batch], "the batch dimensions do not match")
    return batch + rows + columns


def dot_cost(node: Node) -> Cost:
    inner = set(node.options.numbers("lhs_contracting_dimensions"))
    return Cost(macs=node.out * prod(pick(node.shape(0), inner)))


def slice_index(node: Node) -> tuple[slice, ...]:
    rank = len(node.shape(0))
    columns = (
        per_axis(node, name, rank, 1) for name in ("start_indices", "limit_indices", "strides")
    )
    index = tuple(map(slice, *columns))
    fits = (
        0 <= s.start <= s.stop <= n and s.step > 0
        for s, n in zip(index, node.shape(0), strict=True)
    )
    require(all(fits), "the slice lies outside its input")
    return index


def slice_shape(node: Node) -> Shape:
    return tuple(len(range(part.start, part.stop, part.step)) for part in slice_index(node))


def pad_shape(node: Node) -> Shape:
    x = node.shape(0)
    names = ("edge_padding_low", "edge_padding_high", "interior_padding")
    columns = zip(x, *(per_axis(node, name, len(x), 0) for name in names), strict=True)
    return checked_shape(
        size + low + high + larger(0, size - 1) * gap for size, low, high, gap in columns
    )


def gather_shape(node: Node) -> Shape:
    numbers = node.options.numbers
    vector = node.options.number("index_vector_dim")
    batch = [size for axis, size in enumerate(node.shape(1)) if axis != vector]
    offsets = checked_shape(without(numbers("slice_sizes"), numbers("collapsed_slice_dims")))
    require(len(offsets) == len(numbers("offset_dims")), "offset_dims does not fit the slices")
    for axis, size in sorted(zip(numbers("offset_dims"), offsets, strict=True)):
        batch.insert(axis, size)
    return tuple(batch)


def reshape_shape(node: Node) -> Shape:
    """Return the declared output shape, which is the target and cannot follow a resize."""
    if not is_known(target := node.output.shape):
        raise Undetermined
    require(node.out == node.size(0), f"{node.size(0)} elements do not fill {list(target)}")
    return target


def compare_fold(node: Node) -> Any:
    return _DIRECTIONS[node.options.number("comparison_direction")](node.array(0), node.array(1))


def reduce_window_shape(node: Node) -> Shape:
    window = node.options.numbers("window_dimensions")
    return windowed_sizes(node, node.shape(0), window, "base_dilations", "window_dilations")


def window_taps(node: Node) -> int:
    return node.out * prod(
        checked_shape(per_axis(node, "window_dimensions", len(node.shape(0)), 1))
    )


def builtin_window_shape(node: Node) -> Shape:
    x = node.shape(0)
    window, strides, dilations = (node.ints(i, len(x)) for i in (2, 3, 4))
    return windows(x, window, strides, (1,) * len(x), dilations)


def builtin_window_cost(node: Node) -> Cost:
    return Cost(rest=node.out * prod(checked_shape(node.ints(2, len(node.shape(0))))))


def comparisons(node: Node) -> int:
    return node.size(0) * ceil_log2(*pick(node.shape(0), [node.options.number("dimension")]))


def combiner(
    formula: str, shape: Callable[[Node], Shape], field: str, times: Callable[[Node], int]
) -> Rule:
    """Return the rule for an operator that runs a scalar subgraph `times` times.

    `field` is the option that names the subgraph. All outputs have the same shape.
    """

    def shapes(node: Node) -> list[Shape]:
        return [shape(node)] * len(node.outputs)

    calls = Calls(Flow.PER_ELEMENT, subgraphs_in_options(field), times)
    return Rule(Kind.REDUCTION, formula, shapes, status=Status.FREE, data=(0,), calls=calls)


_RULES = {
    "CONVOLUTION": Rule(
        Kind.CONVOLUTION,
        "out · weights/cout MACs",
        convolution_shape,
        convolution_cost,
        roles=Roles(),
    ).along(broadcasting.by_shape_rule),
    "DOT_GENERAL": Rule(Kind.MATMUL, "out · k MACs", dot_shape, dot_cost, roles=Roles()).along(
        broadcasting.by_shape_rule
    ),
    "REDUCE": combiner(
        "in · body",
        lambda node: without(node.shape(0), node.options.numbers("dimensions")),
        "body_subgraph_index",
        lambda node: node.size(0),
    ).along(broadcasting.by_shape_rule),
    "REDUCE_WINDOW": combiner(
        "out · window · body", reduce_window_shape, "body_subgraph_index", window_taps
    ),
    "SCATTER": combiner(
        "updates · body",
        same,
        "update_computation_subgraph_index",
        lambda node: prod(node.shapes()[-1]),
    ),
    "SORT": combiner(
        "about in · log2 n · comparator", same, "comparator_subgraph_index", comparisons
    )._replace(kind=Kind.SELECTION, status=Status.ESTIMATED),
    "ADD": elementwise(2, np.add),
    "SUBTRACT": elementwise(2, np.subtract),
    "MULTIPLY": elementwise(2, np.multiply),
    "DIVIDE": elementwise(2, divide),
    "REMAINDER": elementwise(2, np.fmod),
    "POWER": elementwise(2),
    "MAXIMUM": elementwise(2, np.maximum),
    "MINIMUM": elementwise(2, np.minimum),
    "AND": elementwise(2, np.bitwise_and),
    "OR": elementwise(2, np.bitwise_or),
    "SHIFT_LEFT": elementwise(2, np.left_shift),
    "COMPARE": elementwise(2)._replace(fold=compare_fold),
    "SELECT": elementwise(3, np.where)._replace(data=(1, 2)),
    "CLAMP": elementwise(3, lambda low, x, high: np.clip(x, low, high), ops=2),
    "ABS": elementwise(1, np.abs),
    "NEGATE": elementwise(1, np.negative),
    "FLOOR": elementwise(1, np.floor),
    "COSINE": elementwise(1),
    "EXPONENTIAL": elementwise(1),
    "LOG": elementwise(1),
    "RSQRT": elementwise(1),
    "CBRT": elementwise(1),
    "LOGISTIC": activation(),
    "TANH": activation(),
    "CONVERT": CAST,
    "RESHAPE": views(reshape_shape, same_values).along(layout.reshape),
    "BROADCAST_IN_DIM": moves(None),
    "TRANSPOSE": moves(
        lambda node: permuted(node.shape(0), node.options.numbers("permutation"))
    ).along(lambda ctx: layout.permuted(ctx, ctx.node.options.numbers("permutation"))),
    "CONCATENATE": moves(
        lambda node: concatenated(node.shapes(), node.options.number("dimension")),
        lambda node: np.concatenate(all_values(node), node.options.number("dimension")),
        data=None,
    ).along(lambda ctx: broadcasting.concatenation(ctx, "dimension")),
    "SLICE": picks(slice_shape, lambda node: same_values(node)[slice_index(node)]),
    "DYNAMIC_SLICE": picks(lambda node: checked_shape(node.options.numbers("slice_sizes"))),
    "DYNAMIC_UPDATE_SLICE": moves(same, data=(0, 1)).along(slices.update_slice),
    "PAD": moves(pad_shape).along(broadcasting.by_shape_rule),
    "GATHER": lookup(gather_shape, 0),
    "IOTA": makes(None),
    "RNG_BIT_GENERATOR": Rule(
        Kind.GENERATION, "out", cost=lambda node: Cost(rest=node.total_out), data=()
    ),
}
RULES = {f"STABLEHLO_{name}": rule for name, rule in _RULES.items()} | {
    "REDUCE_WINDOW": Rule(
        Kind.REDUCTION, "out · window", builtin_window_shape, builtin_window_cost, data=(0,)
    )
}
