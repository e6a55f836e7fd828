"""Apply an operator's shape and fold rules, also where some sizes are not known."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from math import prod
from typing import Any

import numpy as np

from tflops import limits
from tflops.graph import FOLDABLE, OPEN, UNRANKED, Shape, is_known
from tflops.ops.node import Misfit, Node, Operand, Undetermined, require
from tflops.ops.rule import Rule

# Rules see only real sizes. An open size is tried as each of these, and whatever comes out
# the same every time does not depend on it. The large ones divide by all small numbers.
PROBES = (1, 5040, 10080)
_FOLD_FAILURES = (Undetermined, Misfit, ValueError, IndexError, TypeError, ArithmeticError)


Declared = tuple[Shape, Shape | None, str]  # an output's stored shape, signature and type


def infer(rule: Rule, node: Node, declared: Sequence[Declared]) -> list[Operand]:
    """The outputs that the rules give, which may be fewer than are declared."""
    shapes = [operand.shape for operand in node.inputs if operand]
    if rule.shape and all_known(shapes):
        return _apply(rule, node, declared)
    if rule.shape is None or UNRANKED in shapes:
        raise Undetermined
    trials = []
    for size in PROBES:
        with suppress(Misfit):
            trials.append(_apply(rule, node._replace(inputs=probed(node.inputs, size)), declared))
    if len(trials) < 2:
        raise Undetermined
    return [in_common(alternatives) for alternatives in zip(*trials, strict=False)]


def all_known(shapes: Sequence[Shape]) -> bool:
    return OPEN not in chain(*shapes) and UNRANKED not in shapes


def filled(shape: Shape, size: int) -> Shape:
    return tuple(size if known < 0 else known for known in shape)


def probed(inputs: Sequence[Operand | None], size: int) -> tuple[Operand | None, ...]:
    return tuple(each and each._replace(shape=filled(each.shape, size)) for each in inputs)


def in_common(alternatives: Sequence[Operand]) -> Operand:
    """What is known of a tensor that is one of these."""
    first = alternatives[0]
    shapes = [operand.shape for operand in alternatives]
    if UNRANKED in shapes or len(set(map(len, shapes))) > 1:
        return Operand(UNRANKED, first.dtype)
    shape = tuple(_agreed(sizes, OPEN) for sizes in zip(*shapes, strict=True))
    values = [operand.value for operand in alternatives if operand.value is not None]
    if len(values) < len(alternatives) or not is_known(shape):
        return Operand(shape, first.dtype)
    value = tuple(_agreed(elements, None) for elements in zip(*values, strict=True))
    return Operand(shape, first.dtype, value=value)


def _agreed(opinions: Sequence[Any], otherwise: Any) -> Any:
    return opinions[0] if len(set(opinions)) == 1 else otherwise


def _apply(rule: Rule, node: Node, declared: Sequence[Declared]) -> list[Operand]:
    assert rule.shape
    found = rule.shape(node)
    shapes = zip(found if isinstance(found, list) else [found], declared, strict=False)
    outputs = [Operand(_checked(shape), dtype) for shape, (_, _, dtype) in shapes]
    if rule.fold and outputs and all(map(_is_small, outputs)):
        with suppress(*_FOLD_FAILURES), np.errstate(all="ignore"):
            return _folded(rule, node, outputs)
    return outputs


@lru_cache(maxsize=4096)
def _checked(shape: Shape) -> Shape:
    require(len(shape) <= limits.RANK and min(shape, default=0) >= OPEN, "no such shape exists")
    fits = max(shape, default=0) <= limits.DIMENSION and abs(prod(shape)) <= limits.COUNT
    require(fits, "its output is too large")
    return tuple(map(int, shape))


def _is_small(operand: Operand) -> bool:
    shape = operand.shape
    return prod(filter(None, shape)) <= FOLDABLE.get(operand.dtype, 0) and is_known(shape)


def _folded(rule: Rule, node: Node, outputs: list[Operand]) -> list[Operand]:
    assert rule.fold
    found = rule.fold(node._replace(outputs=tuple(output.shape for output in outputs)))
    arrays = found if isinstance(found, list) else [found]
    return [
        Operand(output.shape, output.dtype, value=_flat(array, output))
        for array, output in zip(arrays, outputs, strict=True)
    ]


def _flat(found: Any, output: Operand) -> tuple[float | None, ...] | None:
    array = np.asarray(found).reshape(prod(output.shape))
    if array.dtype != object:
        return tuple(array.astype(output.dtype).tolist())
    known = np.array([element is not None for element in array], bool)
    if not known.any():
        return None
    elements = iter(array[known].astype(output.dtype).tolist())
    return tuple(next(elements) if is_there else None for is_there in known)
