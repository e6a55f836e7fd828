"""Operators that describe a tensor, or make one from a description."""

from math import ceil, isfinite
from typing import Any

import numpy as np

from tflops.base.cost import Kind, Status
from tflops.base.graph import Shape
from tflops.ops.axes import layout
from tflops.ops.node import Array, Node, require
from tflops.ops.rule import FoldRule, Rule, ShapeRule, Traffic, per_output
from tflops.ops.shapes import broadcast, inserted, same


def makes(shape: ShapeRule | None, fold: FoldRule | None = None) -> Rule:
    """Return the rule for an operator that fills a new tensor, at no cost."""
    return Rule(Kind.GENERATION, "free", shape, None, fold, Status.FREE, (), traffic=Traffic.WRITES)


def describes(shape: ShapeRule, fold: FoldRule) -> Rule:
    """Return the rule for an operator, such as SHAPE, that only describes its input."""
    return makes(shape, fold)._replace(traffic=Traffic.NONE, axes=layout.fixed_output)


def range_shape(node: Node) -> Shape:
    for i in range(3):
        require(node.size(i) == 1, "its bounds must be scalars")
    if "float" in node.operand(0).dtype:
        return (float_steps(*(node.array(i).reshape(()) for i in range(3))),)
    (start,) = node.indices(0)
    (limit,) = node.indices(1)
    step = node.integer(2)
    require(step, "its step is zero")
    require((limit - start) * step >= 0, "its step leads away from its limit")
    return (-((start - limit) // step),)


def float_steps(start: Array, limit: Array, step: Array) -> int:
    """Return the length of a float range, rounded in the operands' own type as in the kernel."""
    count = float((limit - start) / step)
    require(isfinite(count), "its step is zero")
    require(count >= 0, "its step leads away from its limit")
    return ceil(count)


def range_fold(node: Node) -> Any:
    """Compute a range as the kernel does, by adding the step and rounding each time."""
    steps = np.full(node.out, node.array(2).item(), node.output.dtype)
    steps[:1] = node.array(0).item()
    return steps.cumsum(dtype=steps.dtype)


def one_hot_shape(node: Node) -> Shape:
    return inserted(node.shape(0), node.options.number("axis"), *node.sizes(1, 1))


def one_hot_fold(node: Node) -> Any:
    hot = node.array(0)[..., None] == np.arange(node.integer(1))
    values = np.where(hot, node.array(2).item(), node.array(3).item())
    return np.moveaxis(values, -1, node.options.number("axis"))


def broadcast_args_shape(node: Node) -> Shape:
    return (max(node.shape(0, 1) + node.shape(1, 1)),)


def shape_in_first_input(node: Node) -> Shape:
    return node.sizes(0)


_RANDOM = Rule(
    Kind.GENERATION, "out", shape_in_first_input, per_output(1), data=(), pure=False
).along(layout.shape_from_input(0))

RULES = {
    "SHAPE": describes(lambda node: (len(node.shape(0)),), lambda node: node.shape(0)),
    "RANK": describes(lambda _: (), lambda node: len(node.shape(0))),
    "BROADCAST_ARGS": describes(
        broadcast_args_shape, lambda node: broadcast(node.indices(0), node.indices(1))
    ),
    "FILL": makes(
        shape_in_first_input, lambda node: np.repeat(node.array(1, partial=True), node.out)
    ).along(layout.shape_from_input(0)),
    "ZEROS_LIKE": makes(same, lambda node: np.zeros(node.out)),
    "RANGE": makes(range_shape, range_fold).along(layout.range_op),
    "ONE_HOT": makes(one_hot_shape, one_hot_fold).along(layout.one_hot),
    "RANDOM_UNIFORM": _RANDOM,
    "RANDOM_STANDARD_NORMAL": _RANDOM,
}
