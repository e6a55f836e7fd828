"""Constant folding: the values of the small tensors that can feed a shape or a condition."""

import math
from math import prod
from typing import Any, cast

import numpy as np

from tflops.base.graph import FOLDABLE, is_known
from tflops.count.walk.trace import Operands
from tflops.ops.node import Node, ShapeMismatch
from tflops.ops.operand import Element, Operand
from tflops.ops.rule import Rule
from tflops.ops.symbolic import BATCH, Size, Undetermined

_FOLD_FAILURES = (
    Undetermined,
    ShapeMismatch,
    ValueError,
    LookupError,
    TypeError,
    ArithmeticError,
    AttributeError,  # numpy looks for a method such as fmod on a size that is not known
)
_RANGES = {
    dtype: range(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max) + 1)
    for dtype in FOLDABLE
    if "int" in dtype
}


def can_fold(rule: Rule, outputs: Operands) -> bool:
    return bool(rule.fold and outputs) and all(map(_is_small, outputs))


def _is_small(operand: Operand) -> bool:
    most = FOLDABLE.get(operand.dtype, 0)
    return prod(filter(None, operand.shape)) <= most and is_known(operand.shape)


def folded(rule: Rule, node: Node) -> Operands:
    """The node's outputs, with their values as far as the inputs' values decide them."""
    assert rule.fold
    try:
        found = rule.fold(node)
        arrays = found if isinstance(found, list) else [found]
        return tuple(
            [
                Operand(output.shape, output.dtype, output.constant, _flat(array, output))
                for array, output in zip(arrays, node.outputs, strict=True)
            ]
        )
    except _FOLD_FAILURES:
        return node.outputs


def _flat(found: Any, output: Operand) -> tuple[Element, ...] | None:
    if (
        type(found) is tuple
        and len(found) == prod(output.shape)
        and _need_no_cast(found, output.dtype)
    ):
        return found
    array = np.asarray(found).reshape(prod(output.shape))
    if array.dtype != object and (array.dtype.kind != "f" or output.dtype not in _RANGES):
        return tuple(array.astype(output.dtype).tolist())
    value = tuple([_element(each, output.dtype) for each in array.tolist()])
    return None if value and all(each is None for each in value) else value


def _element(number: Any, dtype: str) -> Element:
    if isinstance(number, Size):
        line = number.linear
        if line is None or dtype not in _RANGES:
            return None
        # A line holds only as long as it does not wrap around.
        return (
            line
            if line.symbol == BATCH or all(end in _RANGES[dtype] for end in line.ends)
            else None
        )
    if isinstance(number, float) and dtype in _RANGES:
        # CPUs differ in what they make of a float that does not fit.
        return int(number) if math.isfinite(number) and int(number) in _RANGES[dtype] else None
    return cast("float", np.array(number).astype(dtype).item())


def _need_no_cast(elements: tuple[Any, ...], dtype: str) -> bool:
    """Loop counters are folded in every iteration, and numpy takes long over a few numbers."""
    if dtype == "bool":
        return set(map(type, elements)) == {bool}
    fitting = _RANGES.get(dtype, ())
    return (
        set(map(type, elements)) == {int} and min(elements) in fitting and max(elements) in fitting
    )
