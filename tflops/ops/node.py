"""`Node`, through which a rule reads its operator's shapes, small values and options."""

from math import prod
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from tflops.base.graph import OPEN, UNRANKED, Options, Shape
from tflops.ops.operand import Element, Operand
from tflops.ops.symbolic import MAYBE, Linear, Undetermined, is_plain, possibly, unknown

Array = NDArray[Any]

_MAX_UNKNOWN_ELEMENTS = 128
_PLAIN_TYPES = frozenset((int, float, bool))


class ShapeMismatch(Exception):
    """The operator cannot take these operands."""


class NotStated(Undetermined):
    """The operator lacks the options that its rule needs, so only the file's shapes tell."""


def require(condition: object, problem: str) -> None:
    """Raise `ShapeMismatch` if a condition is surely false.

    A condition that depends on an unknown size passes, because tflops counts a run that works.
    """
    if condition is not MAYBE and not condition:
        raise ShapeMismatch(problem)


class Node(NamedTuple):
    """One operator with its inputs, as a rule sees it.

    Each accessor checks what it returns, so that a rule can read like its formula. It raises
    `ShapeMismatch` if the operator is invalid, and `Undetermined` if the answer depends on the
    data. A single size or integer that is not known comes as a `Size`; see `symbolic`.
    """

    inputs: tuple[Operand | None, ...]
    options: Options
    outputs: tuple[Operand, ...]  # for a shape rule, as declared; for other rules, as worked out
    as_declared: bool = False  # the inputs have shapes that the file's declarations allow

    def has(self, i: int) -> bool:
        """Whether the optional input `i` is present."""
        return i < len(self.inputs) and self.inputs[i] is not None

    def operand(self, i: int) -> Operand:
        if i >= len(self.inputs) or (operand := self.inputs[i]) is None:
            raise ShapeMismatch(f"input {i} is missing")
        return operand

    def shape(self, i: int, rank: int | None = None, *, at_least: int = 0) -> Shape:
        """Return the shape of input `i`, which must have this `rank`, or `at_least` this rank."""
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
        """Return the shapes of all inputs, of which there must be at least one."""
        return [self.shape(i) for i in range(len(self.inputs) or 1)]

    def size(self, i: int) -> int:
        """Return the number of elements of input `i`."""
        return _size_of(self.operand(i))

    def total_size(self, *optional: int) -> int:
        """Return the number of elements of those of these inputs that are present."""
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
        """The number of elements of all outputs."""
        return sum(map(_size_of, self.outputs))

    def indices(self, i: int, count: int | None = None) -> tuple[int, ...]:
        """Return the elements of an integer input, with a `Size` for each unknown one."""
        require("float" not in self.operand(i).dtype, f"input {i} must hold integers")
        values = self.elements(i)
        require(count in (None, len(values)), f"input {i} must hold {count} values")
        return values

    def ints(self, i: int, count: int | None = None) -> tuple[int, ...]:
        """Return the elements of an integer input. Raise `Undetermined` unless all are known."""
        values = self.indices(i, count)
        if not all(map(is_plain, values)):
            raise Undetermined
        return values

    def integer(self, i: int) -> int:
        """Return the value of an input that is one known integer."""
        return self.ints(i, 1)[0]

    def sizes(self, i: int, count: int | None = None) -> Shape:
        """Return the elements of an input that contains a shape, as the input of FILL does."""
        values = self.indices(i, count)
        require(all(possibly(size >= 0) for size in values), f"input {i} holds a negative size")
        return values

    def array(self, i: int, *, partial: bool = False) -> Array:
        """Return an input's value as a numpy array.

        Unknown elements raise `Undetermined`. With `partial`, each is a `Size` in an array of
        objects.
        """
        operand = self.operand(i)
        if operand.value is not None and _PLAIN_TYPES.issuperset(map(type, operand.value)):
            return np.array(operand.value, operand.dtype).reshape(operand.shape)
        if not partial:
            raise Undetermined
        return np.array(self.elements(i), object).reshape(operand.shape)

    def elements(self, i: int) -> tuple[Any, ...]:
        """Return an input's value as a flat tuple, with a `Size` for each unknown element."""
        if (value := self.operand(i).value) is not None:
            return (
                value if _PLAIN_TYPES.issuperset(map(type, value)) else _with_unknown_sizes(value)
            )
        if not is_plain(count := self.size(i)) or count > _MAX_UNKNOWN_ELEMENTS:
            raise Undetermined
        return _with_unknown_sizes((None,) * count)


def _size_of(operand: Operand) -> int:
    if operand.shape == UNRANKED:
        return unknown()
    return prod(operand.sizes if OPEN in operand.shape else operand.shape)


def _with_unknown_sizes(value: tuple[Element, ...]) -> tuple[int, ...]:
    """Return a value with a `Size` in place of each element that is not a plain number."""
    return tuple(
        [
            unknown(each) if each is None or isinstance(each, Linear) else cast("int", each)
            for each in value
        ]
    )
