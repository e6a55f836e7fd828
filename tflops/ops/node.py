"""What a rule sees of an operator: shapes, small values and options."""

from math import prod
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from tflops.base.graph import OPEN, UNRANKED, Options, Shape
from tflops.ops.operand import Element, Operand
from tflops.ops.symbolic import MAYBE, Linear, Undetermined, is_plain, possibly, unknown

Array = NDArray[Any]

_MOST_UNKNOWN_ELEMENTS = 128
_PLAIN_TYPES = frozenset((int, float, bool))


class ShapeMismatch(Exception):
    """The operator cannot take these operands."""


class NotStated(Undetermined):
    """The operator lacks the options that its rule needs, so only the file's shapes tell."""


def require(condition: object, problem: str) -> None:
    """Raise if a condition surely fails. One that may hold passes, as we count a run that works."""
    if condition is not MAYBE and not condition:
        raise ShapeMismatch(problem)


class Node(NamedTuple):
    """Every accessor checks what it hands out, so a rule can read like its formula.

    A size or an integer that is not known comes as a `Size`.
    """

    inputs: tuple[Operand | None, ...]
    options: Options
    outputs: tuple[Operand, ...]  # for a shape rule, what the file declares
    as_declared: bool = False  # the file allows for the inputs' shapes

    def has(self, i: int) -> bool:
        return i < len(self.inputs) and self.inputs[i] is not None

    def operand(self, i: int) -> Operand:
        if i >= len(self.inputs) or (operand := self.inputs[i]) is None:
            raise ShapeMismatch(f"input {i} is missing")
        return operand

    def shape(self, i: int, rank: int | None = None, *, at_least: int = 0) -> Shape:
        operand = self.operand(i)
        shape = operand.sizes if OPEN in operand.shape else operand.shape
        if operand.shape == UNRANKED:
            if rank is None:
                raise Undetermined
            return tuple(unknown() for _ in range(rank))
        if rank is not None and len(shape) != rank:
            raise ShapeMismatch(f"input {i} must have rank {rank}")
        if len(shape) < at_least:
            raise ShapeMismatch(f"input {i} must have rank {at_least} or more")
        return shape

    def shapes(self) -> list[Shape]:
        """The shapes of all inputs, of which there is at least one."""
        return [self.shape(i) for i in range(len(self.inputs) or 1)]

    def size(self, i: int) -> int:
        return _size_of(self.operand(i))

    def total_size(self, *optional: int) -> int:
        return sum(self.size(i) for i in optional if self.has(i))

    @property
    def output(self) -> Operand:
        if not self.outputs:
            raise ShapeMismatch("it has no output")
        return self.outputs[0]

    @property
    def out(self) -> int:
        """The first output's number of elements."""
        return _size_of(self.output)

    @property
    def total_out(self) -> int:
        return sum(map(_size_of, self.outputs))

    def indices(self, i: int, count: int | None = None) -> tuple[int, ...]:
        """The elements of an integer operand, known or not."""
        require("float" not in self.operand(i).dtype, f"input {i} must hold integers")
        values = self.elements(i)
        require(count in (None, len(values)), f"input {i} must hold {count} values")
        return values

    def ints(self, i: int, count: int | None = None) -> tuple[int, ...]:
        """The elements of an integer operand, for a rule that needs to know them all."""
        values = self.indices(i, count)
        if not all(map(is_plain, values)):
            raise Undetermined
        return values

    def integer(self, i: int) -> int:
        return self.ints(i, 1)[0]

    def sizes(self, i: int, count: int | None = None) -> Shape:
        """An operand that spells a shape."""
        values = self.indices(i, count)
        require(all(possibly(size >= 0) for size in values), f"input {i} holds a negative size")
        return values

    def array(self, i: int, *, partial: bool = False) -> Array:
        """An operand's value. With `partial`, it may be an array of objects with a `Size` in it."""
        operand = self.operand(i)
        if operand.value is not None and _PLAIN_TYPES.issuperset(map(type, operand.value)):
            return np.array(operand.value, operand.dtype).reshape(operand.shape)
        if not partial:
            raise Undetermined
        return np.array(self.elements(i), object).reshape(operand.shape)

    def elements(self, i: int) -> tuple[Any, ...]:
        """An operand's value, flat."""
        if (value := self.operand(i).value) is not None:
            return value if _PLAIN_TYPES.issuperset(map(type, value)) else _computable(value)
        if not is_plain(count := self.size(i)) or count > _MOST_UNKNOWN_ELEMENTS:
            raise Undetermined
        return _computable((None,) * count)


def _size_of(operand: Operand) -> int:
    if operand.shape == UNRANKED:
        return unknown()
    return prod(operand.sizes if OPEN in operand.shape else operand.shape)


def _computable(value: tuple[Element, ...]) -> tuple[int, ...]:
    return tuple(
        [
            unknown(each) if each is None or isinstance(each, Linear) else cast("int", each)
            for each in value
        ]
    )
