"""Work out an operator's outputs: their shapes, and the values of the small ones.

A shape comes from the operator's rule. The shapes that the file declares are used only where they
must be right, because they go out of date when an input is resized.

Small tensors are also folded, which means that their values are computed. That is needed because
they may become a shape or a loop's condition, as in SHAPE → STRIDED_SLICE → PACK → RESHAPE.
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

_ONLY_INT = frozenset([int])
_FOLD_FAILURES = (
    Undetermined,
    ShapeMismatch,
    ValueError,
    LookupError,
    TypeError,
    ArithmeticError,
    AttributeError,  # numpy looks for a method such as fmod on a size that is not known
)
_INTEGER_RANGES = {
    dtype: range(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max) + 1)
    for dtype in FOLDABLE
    if "int" in dtype
}


def outputs_of(rule: Rule, node: Node) -> Operands:
    """Return an operator's outputs by its shape rule, without their values.

    A size that depends on the data stays open, whatever size the file stores for it.
    """
    try:
        if rule.shape is None:
            raise NotStated
        found = rule.shape(node)
    except NotStated:
        return declared_outputs(node, trusted=node.as_declared)
    except AcrossBatch:
        raise
    except Undetermined:
        return declared_outputs(node, trusted=_depends_only_on_unread_constants(rule, node))

    shapes = found if isinstance(found, list) else [found]
    outputs = tuple(map(_as_operand, shapes, node.outputs))
    for output in outputs:
        if OPEN in output.shape and _depends_only_on_unread_constants(rule, node):
            return node.outputs
    if len(outputs) < len(node.outputs):  # the others are the kernel's workspace
        return outputs + declared_outputs(node, trusted=node.as_declared)[len(outputs) :]
    return outputs


def declared_outputs(node: Node, *, trusted: bool) -> Operands:
    """Return the outputs that the file declares, or only their ranks if not `trusted`."""
    if trusted:
        return node.outputs
    return tuple(
        each if each.shape == UNRANKED else Operand((OPEN,) * len(each.shape), each.dtype)
        for each in node.outputs
    )


def _depends_only_on_unread_constants(rule: Rule, node: Node) -> bool:
    """Whether the output shapes are unknown only because a constant is too large to read.

    Such shapes cannot change between runs, so the ones in the file can be trusted.
    """
    inputs = [(i, each) for i, each in enumerate(node.inputs) if each]
    tensors = [*node.outputs, *(each for _, each in inputs)]
    if not (node.as_declared and all(is_known(each.shape) for each in tensors)):
        return False
    control_inputs = [each for i, each in inputs if rule.data is not None and i not in rule.data]
    unread = [each for each in control_inputs if each.value is None]
    elements = [element for each in control_inputs for element in each.value or ()]
    are_plain_numbers = all(isinstance(element, int | float) for element in elements)
    return are_plain_numbers and bool(unread) and all(each.constant for each in unread)


def _as_operand(found: Output, declared: Operand) -> Operand:
    """Turn the result of a shape rule into an operand of the declared type."""
    if isinstance(found, Operand):
        return found
    if _ONLY_INT.issuperset(map(type, found)):
        return _checked_operand(found, declared.dtype)
    operand = with_sizes(found, declared.dtype)
    _checked_operand(operand.shape, operand.dtype)
    return operand


@lru_cache(maxsize=4096)
def _checked_operand(shape: Shape, dtype: str) -> Operand:
    """Return an operand of this shape, or raise if the shape is impossible or too large."""
    if len(shape) > bounds.RANK or (shape and min(shape) < OPEN):
        raise ShapeMismatch("no such shape exists")
    if shape and (max(shape) > bounds.DIMENSION or abs(prod(shape)) > bounds.COUNT):
        raise ShapeMismatch("its output is too large")
    return plain_operand(shape, dtype)


def can_fold(rule: Rule, outputs: Operands) -> bool:
    """Whether the rule can compute values, and all outputs are small enough for that."""
    return bool(rule.fold and outputs) and all(map(_is_foldable, outputs))


def _is_foldable(operand: Operand) -> bool:
    max_elements = FOLDABLE.get(operand.dtype, 0)
    return prod(filter(None, operand.shape)) <= max_elements and is_known(operand.shape)


def fold_outputs(rule: Rule, node: Node) -> Operands:
    """Return the node's outputs with their values, as far as the inputs' values decide them."""
    assert rule.fold
    try:
        found = rule.fold(node)
        arrays = found if isinstance(found, list) else [found]
        return tuple(
            [
                Operand(output.shape, output.dtype, output.constant, _flat_value(array, output))
                for array, output in zip(arrays, node.outputs, strict=True)
            ]
        )
    except _FOLD_FAILURES:
        return node.outputs


def _flat_value(found: Any, output: Operand) -> tuple[Element, ...] | None:
    """Return a fold's result as a flat tuple of the output's type, or None if it is unknown."""
    size = prod(output.shape)
    if type(found) is tuple and len(found) == size and _need_no_cast(found, output.dtype):
        return found
    array = np.asarray(found).reshape(size)
    if array.dtype != object and (array.dtype.kind != "f" or output.dtype not in _INTEGER_RANGES):
        return tuple(array.astype(output.dtype).tolist())
    value = tuple([_cast_element(each, output.dtype) for each in array.tolist()])
    return None if value and all(each is None for each in value) else value


def _cast_element(number: Any, dtype: str) -> Element:
    """Cast one element to `dtype`. Return None if the result is not known for certain."""
    if isinstance(number, Size):
        linear = number.linear
        if linear is None or dtype not in _INTEGER_RANGES:
            return None
        # A value is linear in its symbol only as long as it does not overflow its type.
        is_safe = linear.symbol == BATCH or all(
            end in _INTEGER_RANGES[dtype] for end in linear.ends
        )
        return linear if is_safe else None
    if isinstance(number, float) and dtype in _INTEGER_RANGES:
        # CPUs differ in what they make of a float that does not fit.
        return (
            int(number) if math.isfinite(number) and int(number) in _INTEGER_RANGES[dtype] else None
        )
    return cast("float", np.array(number).astype(dtype).item())


def _need_no_cast(elements: tuple[Any, ...], dtype: str) -> bool:
    """Whether the elements already are valid values of `dtype`.

    This is a shortcut: loop counters are folded in every iteration, and numpy is slow for them.
    """
    types = set(map(type, elements))
    if dtype == "bool":
        return types == {bool}
    valid = _INTEGER_RANGES.get(dtype, ())
    return types == {int} and min(elements) in valid and max(elements) in valid
