"""`Operand`, which is what a walk knows of a tensor: its shape, its type and perhaps its value."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from tflops.base.graph import OPEN, UNRANKED, Constant, Shape, is_known
from tflops.ops.symbolic import Linear, Size, unknown

# One element of a value: a number, a function of a symbol, or None if it depends on the data.
Element = float | Linear | None


class ListContent(NamedTuple):
    """What is known of a tensor list beyond its shape; see `tensor_lists`."""

    is_blank: bool = False  # nothing is written yet, so there is no default shape
    exceptions: tuple[tuple[int, Shape], ...] = ()  # elements of another shape, by index


class Operand(NamedTuple):
    """What is known of a tensor at one point of a walk. It is hashable, to serve in cache keys."""

    shape: Shape  # OPEN where a size is not a plain number
    dtype: str
    constant: bool = False  # stored in the file, or computed only from stored tensors
    value: tuple[Element, ...] | None = None  # flattened; only small tensors have one
    # For each axis, its size as a function of a symbol. Empty if no open size is such a function.
    linear_sizes: tuple[Linear | None, ...] = ()
    content: ListContent | None = None  # only for a tensor list

    @property
    def sizes(self) -> Shape:
        """The shape as a rule computes with it: a `Size` for each open size."""
        if OPEN not in self.shape:
            return self.shape
        linear_sizes = self.linear_sizes or (None,) * len(self.shape)
        pairs = zip(self.shape, linear_sizes, strict=True)
        return tuple([unknown(linear) if size == OPEN else size for size, linear in pairs])

    @property
    def scalar(self) -> float | None:
        """The value of a condition, a selector or a handle, if it is known."""
        only = self.value[0] if self.value and len(self.value) == 1 else None
        return None if isinstance(only, Linear) else only


# Makes an `Operand`, or reuses an equal one. Networks repeat their shapes, and two references to
# one object are quicker to compare than two equal objects.
plain_operand = lru_cache(maxsize=4096)(Operand)


def stored_operand(shape: Shape, dtype: str, constant: Constant | None) -> Operand:
    """Return the operand for a tensor as the file stores it."""
    if constant and constant.value is not None:
        return Operand(shape, dtype, True, constant.value)
    return plain_operand(shape, dtype, True) if constant else plain_operand(shape, dtype)


def with_sizes(sizes: Sequence[int], dtype: str) -> Operand:
    """Return an operand for a shape that may contain `Size`s. It reverses `Operand.sizes`."""
    linear_sizes = tuple([size.linear if isinstance(size, Size) else None for size in sizes])
    shape = tuple([OPEN if isinstance(size, Size) else int(size) for size in sizes])
    return Operand(shape, dtype, linear_sizes=linear_sizes if any(linear_sizes) else ())


def join(alternatives: Sequence[Operand]) -> Operand:
    """Return what is known of a tensor that may be any one of these, as after an IF.

    For example, the shapes [1, 4] and [3, 4] give [OPEN, 4].
    """
    first = alternatives[0]
    shapes = {operand.shape for operand in alternatives}
    contents = {operand.content for operand in alternatives}
    if UNRANKED in shapes or len(set(map(len, shapes))) > 1:
        return Operand(UNRANKED, first.dtype)
    if len(contents) > 1 and any(content and content.exceptions for content in contents):
        return Operand(UNRANKED, first.dtype)
    shape = _where_equal(list(shapes), OPEN)
    linear_sizes = _where_equal(
        [each.linear_sizes or (None,) * len(shape) for each in alternatives], None
    )
    values = [operand.value for operand in alternatives if operand.value is not None]
    value = (
        _where_equal(values, None) if len(values) == len(alternatives) and is_known(shape) else None
    )
    return Operand(
        shape,
        first.dtype,
        value=None if value and all(each is None for each in value) else value,
        linear_sizes=linear_sizes if any(linear_sizes) else (),
        content=first.content if len(contents) == 1 else None,
    )


def _where_equal(rows: Sequence[Sequence[Any]], otherwise: Any) -> tuple[Any, ...]:
    """Return, for each position, the item that all rows have there, or else `otherwise`."""
    columns = zip(*rows, strict=True)
    return tuple(
        [column[0] if column.count(column[0]) == len(column) else otherwise for column in columns]
    )
