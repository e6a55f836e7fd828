"""Operators that describe a tensor, or make one from a description."""

from math import ceil, isfinite
from typing import Any

import numpy as np

from tflops.graph import Shape
from tflops.ops.node import Node, require
from tflops.ops.rule import FoldRule, Kind, Rule, ShapeRule, Status, per_output
from tflops.ops.shapes import broadcast, inserted, same


def makes(shape: ShapeRule | None, fold: FoldRule | None = None) -> Rule:
    return Rule(Kind.GENERATION, "free", shape, None, fold, Status.FREE, data=())


def range_shape(node: Node) -> Shape:
    require(node.size(0) == node.size(1) == node.size(2) == 1, "its bounds must be scalars")
    start, limit, step = (node.array(i).item() for i in range(3))
    require(step and isfinite(count := (limit - start) / step), "its step is zero")
    require(count >= 0, "its step leads away from its limit")
    if isinstance(step, float):
        # The kernel divides in float32, which can round a quotient down to a whole number.
        return (ceil(np.float32(min(count, 2.0**40))),)
    return (int(-((start - limit) // step)),)


def range_fold(node: Node) -> Any:
    return node.array(0).item() + node.array(2).item() * np.arange(node.out)


def one_hot_shape(node: Node) -> Shape:
    return inserted(node.shape(0), node.options.number("axis"), *node.sizes(1, 1))


def one_hot_fold(node: Node) -> Any:
    hot = node.array(0)[..., None] == np.arange(node.integer(1))
    values = np.where(hot, node.array(2).item(), node.array(3).item())
    return np.moveaxis(values, -1, node.options.number("axis"))


def broadcast_args_shape(node: Node) -> Shape:
    return (max(node.shape(0, 1) + node.shape(1, 1)),)


def spelt_shape(node: Node) -> Shape:
    return node.sizes(0)


_RANDOM = Rule(Kind.GENERATION, "out", spelt_shape, per_output(1), data=(), pure=False)

RULES = {
    "SHAPE": makes(lambda node: (len(node.shape(0)),), lambda node: np.array(node.shape(0))),
    "RANK": makes(lambda _: (), lambda node: len(node.shape(0))),
    "BROADCAST_ARGS": makes(
        broadcast_args_shape, lambda node: np.array(broadcast(node.ints(0), node.ints(1)))
    ),
    "FILL": makes(spelt_shape, lambda node: np.full(node.out, node.array(1).item())),
    "ZEROS_LIKE": makes(same, lambda node: np.zeros(node.out)),
    "RANGE": makes(range_shape, range_fold),
    "ONE_HOT": makes(one_hot_shape, one_hot_fold),
    "RANDOM_UNIFORM": _RANDOM,
    "RANDOM_STANDARD_NORMAL": _RANDOM,
}
