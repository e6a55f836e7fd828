"""Operators that combine values along axes: reductions, scans, softmax and fused norms."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tflops.base.cost import Cost, Kind
from tflops.base.graph import Shape
from tflops.ops.axes import broadcasting, products
from tflops.ops.node import Node
from tflops.ops.rule import Rule, ShapeRule, per_input, per_output
from tflops.ops.shapes import axis_in, same, without
from tflops.ops.symbolic import smaller, unknown


def reduced_axes(node: Node) -> tuple[int, ...]:
    rank = len(node.shape(0))
    return tuple({axis_in(axis, rank) for axis in node.ints(1)}) if rank else ()


def reduce_shape(node: Node) -> Shape:
    x = node.shape(0)
    axes = reduced_axes(node)
    if node.options.number("keep_dims"):
        return tuple(1 if axis in axes else size for axis, size in enumerate(x))
    return without(x, axes)


def reduction(function: Callable[..., Any] | None = None, shape: ShapeRule = reduce_shape) -> Rule:
    def fold(node: Node) -> Any:
        assert function
        values = node.array(0, partial="int" in node.operand(0).dtype)
        return function(values, axis=reduced_axes(node))

    return Rule(
        Kind.REDUCTION,
        "in",
        shape,
        per_input(1),
        function and fold,
        data=(0,),
        axes=products.reduction,
    )


def segment_sum_shape(node: Node) -> Shape:
    count = unknown() if node.operand(1).value is None else max(node.ints(1), default=-1) + 1
    return (count, *node.shape(0, at_least=1)[1:])


def unsorted_segment_shape(node: Node) -> Shape:
    return (*node.sizes(2, 1), *node.shape(0)[len(node.shape(1)) :])


def segments(combine: np.ufunc, shape: ShapeRule = unsorted_segment_shape) -> Rule:
    """Return the rule for a segment reduction.

    It has a fold because the converter computes an einsum's shapes with these operators.
    """

    def fold(node: Node) -> Any:
        data = node.array(0, partial="int" in node.operand(0).dtype)
        ids = node.array(1)
        return np.stack([combine.reduce(data[ids == i]) for i in range(node.output.shape[0])])

    return reduction(shape=shape)._replace(fold=fold, axes=None)


def position_of(function: Callable[..., Any]) -> Rule:
    rule = reduction(shape=lambda node: without(node.shape(0), node.ints(1, 1)))
    return rule._replace(fold=lambda node: function(node.array(0), node.integer(1)))


def cumsum_fold(node: Node) -> Any:
    x = node.array(0)
    axis = node.integer(1)
    flipped = (axis,) if node.options.number("reverse") else ()
    sums = np.flip(np.flip(x, flipped).cumsum(axis), flipped)
    return sums - x if node.options.number("exclusive") else sums


def softmax_cost(node: Node) -> Cost:
    """Maximum, subtraction, exponential, sum and division."""
    return Cost(rest=5 * node.out, converter=64 * node.out)


def local_response_cost(node: Node) -> Cost:
    window = smaller(2 * abs(node.options.number("radius")) + 1, node.shape(0, at_least=1)[-1])
    return Cost(rest=(2 * window + 4) * node.out)


_SOFTMAX = Rule(Kind.ACTIVATION, "5 · out", same, softmax_cost)

RULES = {
    "MEAN": reduction(),
    "SUM": reduction(np.sum),
    "REDUCE_PROD": reduction(np.prod),
    "REDUCE_MAX": reduction(np.max),
    "REDUCE_MIN": reduction(np.min),
    "REDUCE_ANY": reduction(np.any),
    "REDUCE_ALL": reduction(np.all),
    "ARG_MAX": position_of(np.argmax),
    "ARG_MIN": position_of(np.argmin),
    "CUMSUM": reduction(shape=same)._replace(fold=cumsum_fold).along(broadcasting.same_as_input),
    "SEGMENT_SUM": segments(np.add, segment_sum_shape),
    "UNSORTED_SEGMENT_SUM": segments(np.add),
    "UNSORTED_SEGMENT_PROD": segments(np.multiply),
    "UNSORTED_SEGMENT_MAX": segments(np.maximum),
    "UNSORTED_SEGMENT_MIN": segments(np.minimum),
    "SOFTMAX": _SOFTMAX,
    "LOG_SOFTMAX": _SOFTMAX,
    "L2_NORMALIZATION": Rule(Kind.NORMALIZATION, "3 · out", same, per_output(3)),
    "LOCAL_RESPONSE_NORMALIZATION": Rule(
        Kind.NORMALIZATION, "out · (2 · window + 4)", same, local_response_cost
    ),
}
