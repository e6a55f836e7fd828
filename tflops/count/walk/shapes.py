"""An operator's output shapes: by its rule, and from the file only where that is a proof."""

from functools import lru_cache
from math import prod

from tflops.base import bounds
from tflops.base.graph import OPEN, UNRANKED, Shape, is_known
from tflops.count.walk.trace import Operands
from tflops.ops.node import Node, NotStated, ShapeMismatch
from tflops.ops.operand import Operand, plain_operand, with_sizes
from tflops.ops.rule import Output, Rule
from tflops.ops.symbolic import AcrossBatch, Undetermined

_PLAIN = frozenset([int])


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
