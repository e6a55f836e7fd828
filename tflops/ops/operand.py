"""What is known of a tensor at one point of a walk."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from tflops.base.graph import OPEN, UNRANKED, Constant, Shape, is_known
from tflops.ops.symbolic import Linear, Size, unknown

Element = float | Linear | None  # None: it depends on the data


class ListContent(NamedTuple):
    """The rest of a tensor list, whose shape is its length and then its usual element's shape."""

    is_blank: bool = False  # nothing is written yet, so there is no usual element
    exceptions: tuple[tuple[int, Shape], ...] = ()  # elements of another shape, by index


class Operand(NamedTuple):
    shape: Shape  # OPEN where a size is not a plain number
    dtype: str
    constant: bool = False  # stored in the file, or computed only from what is
    value: tuple[Element, ...] | None = None  # flat
    linear_sizes: tuple[Linear | None, ...] = ()  # what is known of the OPEN sizes, if anything
    content: ListContent | None = None

    @property
    def sizes(self) -> Shape:
        """The shape as a rule computes with it: a `Size` for each open size."""
        if OPEN not in self.shape:
            return self.shape
        lines = self.linear_sizes or (None,) * len(self.shape)
        pairs = zip(self.shape, lines, strict=True)
        return tuple([unknown(line) if size == OPEN else size for size, line in pairs])

    @property
    def scalar(self) -> float | None:
        """The value of a condition, a selector or a handle, if it is known."""
        only = self.value[0] if self.value and len(self.value) == 1 else None
        return None if isinstance(only, Linear) else only


# Networks repeat their shapes, and operands that are one object compare at once.
plain_operand = lru_cache(maxsize=4096)(Operand)


def stored_operand(shape: Shape, dtype: str, constant: Constant | None) -> Operand:
    if constant and constant.value is not None:
        return Operand(shape, dtype, True, constant.value)
    return plain_operand(shape, dtype, True) if constant else plain_operand(shape, dtype)


def with_sizes(sizes: Sequence[int], dtype: str) -> Operand:
    """The inverse of `Operand.sizes`."""
    lines = tuple([size.linear if isinstance(size, Size) else None for size in sizes])
    shape = tuple([OPEN if isinstance(size, Size) else int(size) for size in sizes])
    return Operand(shape, dtype, linear_sizes=lines if any(lines) else ())


def join(alternatives: Sequence[Operand]) -> Operand:
    """What is known of a tensor that is one of these."""
    first = alternatives[0]
    shapes = {operand.shape for operand in alternatives}
    contents = {operand.content for operand in alternatives}
    if UNRANKED in shapes or len(set(map(len, shapes))) > 1:
        return Operand(UNRANKED, first.dtype)
    if len(contents) > 1 and any(content and content.exceptions for content in contents):
        return Operand(UNRANKED, first.dtype)
    shape = _agreed(list(shapes), OPEN)
    lines = _agreed([each.linear_sizes or (None,) * len(shape) for each in alternatives], None)
    values = [operand.value for operand in alternatives if operand.value is not None]
    value = _agreed(values, None) if len(values) == len(alternatives) and is_known(shape) else None
    return Operand(
        shape,
        first.dtype,
        value=None if value and all(each is None for each in value) else value,
        linear_sizes=lines if any(lines) else (),
        content=first.content if len(contents) == 1 else None,
    )


def _agreed(rows: Sequence[Sequence[Any]], otherwise: Any) -> tuple[Any, ...]:
    columns = zip(*rows, strict=True)
    return tuple(
        [column[0] if column.count(column[0]) == len(column) else otherwise for column in columns]
    )
