"""An operator's outputs: their shapes, and the values of those that can feed a shape or a test.

A shape comes from the rule, and from the file only where that is a proof.
"""

import math
from functools import lru_cache
from math import prod
from typing import Any, cast

import numpy as np

from tflops.base import bounds
from tflops.base.graph import FOLDABLE, OPEN, UNRANKED, Shape, is_known
from tflops.count.walk.trace import Operands
from tflops.ops.node import Node, NotStated, ShapeMismatch
from tflops.ops.operand import Element, Operand, plain_operand, with_sizes
from tflops.ops.rule import Output, Rule
from tflops.ops.symbolic import BATCH, AcrossBatch, Size, Undetermined

_PLAIN = frozenset([int])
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


def outputs_of(rule: Rule, node: Node) -> Operands:
    """The outputs by the rule. A size that it leaves open stays so, whatever the file stores."""
    try:
        if rule.shape is None:
            raise NotStated
        found = rule.shape(node)
    except NotStated:
        return from_the_file(node, trusted=node.as_declared)
    except AcrossBatch:
        raise
    except Undetermined:
        return from_the_file(node, trusted=_is_fixed_by_constants(rule, node))

    shapes = found if isinstance(found, list) else [found]
    outputs = tuple(map(_operand, shapes, node.outputs))
    for output in outputs:
        if OPEN in output.shape and _is_fixed_by_constants(rule, node):
            return node.outputs
    if len(outputs) < len(node.outputs):  # the others are the kernel's workspace
        return outputs + from_the_file(node, trusted=node.as_declared)[len(outputs) :]
    return outputs


def from_the_file(node: Node, *, trusted: bool) -> Operands:
    """The declared shapes. Where they may not hold, only their ranks."""
    if trusted:
        return node.outputs
    return tuple(
        each if each.shape == UNRANKED else Operand((OPEN,) * len(each.shape), each.dtype)
        for each in node.outputs
    )


def _is_fixed_by_constants(rule: Rule, node: Node) -> bool:
    """Whether the shapes are unknown only because a constant is too large to read."""
    inputs = [(i, each) for i, each in enumerate(node.inputs) if each]
    tensors = [*node.outputs, *(each for _, each in inputs)]
    if not (node.as_declared and all(is_known(each.shape) for each in tensors)):
        return False
    steering = [each for i, each in inputs if rule.data is not None and i not in rule.data]
    unread = [each for each in steering if each.value is None]
    elements = [element for each in steering for element in each.value or ()]
    is_read = all(isinstance(element, int | float) for element in elements)
    return is_read and bool(unread) and all(each.constant for each in unread)


def _operand(found: Output, declared: Operand) -> Operand:
    if isinstance(found, Operand):
        return found
    if _PLAIN.issuperset(map(type, found)):
        return _checked(found, declared.dtype)
    operand = with_sizes(found, declared.dtype)
    _checked(operand.shape, operand.dtype)
    return operand


@lru_cache(maxsize=4096)
def _checked(shape: Shape, dtype: str) -> Operand:
    if len(shape) > bounds.RANK or (shape and min(shape) < OPEN):
        raise ShapeMismatch("no such shape exists")
    if shape and (max(shape) > bounds.DIMENSION or abs(prod(shape)) > bounds.COUNT):
        raise ShapeMismatch("its output is too large")
    return plain_operand(shape, dtype)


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
    size = prod(output.shape)
    if type(found) is tuple and len(found) == size and _need_no_cast(found, output.dtype):
        return found
    array = np.asarray(found).reshape(size)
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
        is_safe = line.symbol == BATCH or all(end in _RANGES[dtype] for end in line.ends)
        return line if is_safe else None
    if isinstance(number, float) and dtype in _RANGES:
        # CPUs differ in what they make of a float that does not fit.
        return int(number) if math.isfinite(number) and int(number) in _RANGES[dtype] else None
    return cast("float", np.array(number).astype(dtype).item())


def _need_no_cast(elements: tuple[Any, ...], dtype: str) -> bool:
    """Loop counters are folded in every iteration, and numpy takes long over a few numbers."""
    types, fitting = set(map(type, elements)), _RANGES.get(dtype, ())
    if dtype == "bool":
        return types == {bool}
    return types == {int} and min(elements) in fitting and max(elements) in fitting
