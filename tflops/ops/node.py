"""What a rule sees of an operator: plain shapes, small values and options."""

from math import prod
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from tflops.graph import OPEN, Options, Shape

Array = NDArray[Any]


class Misfit(Exception):
    """The operator cannot take these operands."""


class Distorted(Misfit):
    """The kernel would run, but not on a size that the model was built for."""


class Undetermined(Exception):
    """The answer depends on a value that only an inference would show."""


class Operand(NamedTuple):
    shape: Shape
    dtype: str
    constant: bool = False  # stored in the file, or computed only from what is
    value: tuple[float | None, ...] | None = None  # flat; None inside for an unknown element


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Misfit(problem)


class Node(NamedTuple):
    """Every accessor checks what it hands out, so a rule can read like its formula."""

    inputs: tuple[Operand | None, ...]
    options: Options
    outputs: tuple[Shape, ...]  # for a shape rule, what the file declares

    def has(self, i: int) -> bool:
        return i < len(self.inputs) and self.inputs[i] is not None

    def operand(self, i: int) -> Operand:
        if i >= len(self.inputs) or (operand := self.inputs[i]) is None:
            raise Misfit(f"input {i} is missing")
        return operand

    def shape(self, i: int, rank: int | None = None, *, at_least: int = 0) -> Shape:
        shape = self.operand(i).shape
        if rank is not None and len(shape) != rank:
            raise Misfit(f"input {i} must have rank {rank}")
        if len(shape) < at_least:
            raise Misfit(f"input {i} must have rank {at_least} or more")
        return shape

    def shapes(self) -> list[Shape]:
        """The shapes of all inputs, of which there is at least one."""
        return [self.shape(i) for i in range(len(self.inputs) or 1)]

    def size(self, i: int) -> int:
        return prod(self.operand(i).shape)

    def total_size(self, *optional: int) -> int:
        return sum(self.size(i) for i in optional if self.has(i))

    @property
    def out(self) -> int:
        """The first output's number of elements."""
        require(self.outputs, "it has no output")
        return prod(self.outputs[0])

    def partial_ints(self, i: int) -> tuple[int | None, ...]:
        """An index operand's elements, with None for those that depend on the data."""
        operand = self.operand(i)
        require("float" not in operand.dtype, f"input {i} must hold integers")
        if operand.value is not None:
            return cast("tuple[int | None, ...]", operand.value)
        if self.size(i) > 128:
            raise Undetermined
        return (None,) * self.size(i)

    def ints(self, i: int, count: int | None = None) -> tuple[int, ...]:
        values = self.partial_ints(i)
        if None in values:
            raise Undetermined
        require(count in (None, len(values)), f"input {i} must hold {count} values")
        return cast("tuple[int, ...]", values)

    def integer(self, i: int) -> int:
        return self.ints(i, 1)[0]

    def sizes(self, i: int, count: int | None = None) -> Shape:
        """An operand that spells a shape."""
        values = self.partial_ints(i)
        require(count in (None, len(values)), f"input {i} must hold {count} sizes")
        require(all(v is None or v >= 0 for v in values), f"input {i} holds a negative size")
        return tuple(OPEN if value is None else value for value in values)

    def array(self, i: int, *, partial: bool = False) -> Array:
        """An operand's value. With `partial`, unknown elements come as None."""
        operand = self.operand(i)
        value = operand.value
        if value is None and partial and "int" in operand.dtype and self.size(i) <= 128:
            value = (None,) * self.size(i)
        if value is None or (None in value and not partial):
            raise Undetermined
        return np.array(value, object if None in value else operand.dtype).reshape(operand.shape)
