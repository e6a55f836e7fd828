"""Ranges of bytes, and a subgraph whose tensors all have sizes."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple

from tflops.base.cost import Status
from tflops.base.errors import Unknown
from tflops.base.graph import ABSENT, Subgraph, byte_size
from tflops.count.walk.trace import Outcome
from tflops.ops.operand import Operand


class ByteRange(NamedTuple):
    """A number of bytes that depends on the CPU, or on something else that the file leaves open."""

    low: int
    high: int

    def times(self, count: int) -> "ByteRange":
        return ByteRange(self.low * count, self.high * count)


NO_BYTES = ByteRange(0, 0)


def exactly(size: int) -> ByteRange:
    return ByteRange(size, size)


def up_to(size: int) -> ByteRange:
    return ByteRange(0, size)


def any_of(sizes: Sequence[int]) -> ByteRange:
    return ByteRange(min(sizes), max(sizes))


def total(ranges: Iterable[ByteRange]) -> ByteRange:
    low = 0
    high = 0
    for each in ranges:
        low += each.low
        high += each.high
    return ByteRange(low, high)


def perhaps(size: ByteRange) -> ByteRange:
    """Return the range of a buffer that may not have been allocated."""
    return ByteRange(0, size.high)


def largest(ranges: Iterable[ByteRange]) -> ByteRange:
    """Return the size of one buffer that must hold each of these in turn."""
    lows, highs = zip(NO_BYTES, *ranges, strict=True)
    return ByteRange(max(lows), max(highs))


class SizedGraph(NamedTuple):
    """A subgraph, with the shapes that its tensors have in one inference."""

    graph: Subgraph
    operands: Sequence[Operand]  # one for each tensor
    outcomes: Sequence[Outcome]  # one for each operator

    def bytes_of(self, tensor: int) -> int:
        return bytes_in(self.operands[tensor])


def at_stored_sizes(graph: Subgraph) -> SizedGraph:
    """Size a subgraph that no inference runs, by the shapes that its file stores."""
    operands = []
    for tensor in graph.tensors:
        is_sized = byte_size(tensor.shape, tensor.dtype) is not None
        shape, dtype = (tensor.shape, tensor.dtype) if is_sized else ((0,), "uint8")
        operands.append(Operand(shape, dtype, constant=tensor.constant is not None))
    outcomes = []
    for op in graph.ops:
        inputs = tuple(None if index == ABSENT else operands[index] for index in op.inputs)
        outputs = tuple(operands[index] for index in op.outputs)
        outcomes.append(Outcome(inputs, outputs, Status.FREE))
    return SizedGraph(graph, operands, outcomes)


def bytes_in(operand: Operand) -> int:
    """Return a tensor's size. Raises `Unknown` if it has none."""
    size = byte_size(operand.shape, operand.dtype)
    if size is None:
        raise Unknown("the size of a tensor is not known")
    return size


def elements_in(operand: Operand) -> int:
    return prod(operand.shape)
