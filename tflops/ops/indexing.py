"""Slices, gathers, scatters and table lookups."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tflops.graph import OPEN, Shape
from tflops.ops.node import Node, Undetermined, require
from tflops.ops.rule import Cost, FoldRule, Kind, Rule, ShapeRule, Status, moves, per_input
from tflops.ops.shapes import axis_in, same


def slice_shape(node: Node) -> Shape:
    x, begins, sizes = node.shape(0), node.partial_ints(1), node.partial_ints(2)
    require(len(x) == len(begins) == len(sizes), "the slice has another rank than its input")

    def length(available: int, begin: int | None, size: int | None) -> int:
        if size is None or (size == -1 and begin is None):
            return OPEN
        left = available - (begin or 0)
        require(-1 <= size <= left and 0 <= left <= available, "the slice lies outside its input")
        return left if size == -1 else size

    return tuple(map(length, x, begins, sizes))


def slice_fold(node: Node) -> Any:
    spans = zip(node.ints(1), node.outputs[0], strict=True)
    return node.array(0, partial=True)[tuple(slice(at, at + size) for at, size in spans)]


class _Unknown:
    """An index that depends on the data. It keeps its axis, or drops it."""

    def __init__(self, keeps_axis: bool) -> None:
        self.keeps_axis = keeps_axis


def strided_index(node: Node) -> list[slice | int | _Unknown | None]:
    """STRIDED_SLICE's operands as a numpy index that names every axis."""
    begins, ends, strides = node.partial_ints(1), node.partial_ints(2), node.ints(3)
    require(len(begins) == len(ends) == len(strides), "begin, end and strides differ in length")
    require(0 not in strides, "a stride is zero")
    number = node.options.number
    index: list[slice | int | _Unknown | None] = []
    ellipsis = None
    for i, (begin, end, stride) in enumerate(zip(begins, ends, strides, strict=True)):
        from_start, to_end = number("begin_mask") >> i & 1, number("end_mask") >> i & 1
        if number("ellipsis_mask") >> i & 1:
            ellipsis = len(index)
        elif number("new_axis_mask") >> i & 1:
            index.append(None)
        elif number("shrink_axis_mask") >> i & 1:
            index.append(0 if from_start else _Unknown(False) if begin is None else begin)
        elif (begin is None and not from_start) or (end is None and not to_end):
            index.append(_Unknown(True))
        else:
            start = None if from_start else begin
            if number("offset") and end is not None:  # `end` is a length
                end = (start or 0) + end or (None if start else 0)
            index.append(slice(start, None if to_end else end, stride))
    missing = len(node.shape(0)) - sum(entry is not None for entry in index)
    require(missing >= 0, "the slice has more axes than its input")
    at = len(index) if ellipsis is None else ellipsis
    return [*index[:at], *[slice(None)] * missing, *index[at:]]


def strided_slice_shape(node: Node) -> Shape:
    sizes, result = iter(node.shape(0)), []
    for entry in strided_index(node):
        size = 1 if entry is None else next(sizes)
        if entry is None:
            result.append(1)
        elif isinstance(entry, slice):
            result.append(len(range(size)[entry]))
        elif isinstance(entry, _Unknown) and entry.keeps_axis:
            result.append(OPEN)
    return tuple(result)


def strided_slice_fold(node: Node) -> Any:
    index: Any = tuple(strided_index(node))
    if any(isinstance(entry, _Unknown) for entry in index):
        raise Undetermined
    return node.array(0, partial=True)[index]


def gather_shape(node: Node) -> Shape:
    table, indices = node.shape(0), node.shape(1)
    axis, batch = (
        axis_in(node.options.number("axis"), len(table)),
        node.options.number("batch_dims"),
    )
    require(table[: len(indices[:batch])] == indices[:batch], "the batch dimensions differ")
    return (*table[:axis], *indices[batch:], *table[axis + 1 :])


def gather_fold(node: Node) -> Any:
    if node.options.number("batch_dims"):
        raise Undetermined
    return np.take(node.array(0, partial=True), node.array(1), node.options.number("axis"))


def gather_nd_shape(node: Node) -> Shape:
    *outer, depth = node.shape(1, at_least=1)
    return (*outer, *node.shape(0, at_least=depth)[depth:])


def gather_nd_fold(node: Node) -> Any:
    return node.array(0)[tuple(np.moveaxis(node.array(1), -1, 0))]


def scatter_nd_fold(node: Node) -> Any:
    updates = node.array(1)
    result = np.zeros(node.outputs[0], updates.dtype)
    np.add.at(result, tuple(np.moveaxis(node.array(0), -1, 0)), updates)
    return result


def sparse_to_dense_fold(node: Node) -> Any:
    indices, result = node.array(0), np.full(node.outputs[0], node.array(3))
    result[tuple(indices.T) if indices.ndim == 2 else indices] = node.array(2)
    return result


def rows_of(table: int) -> Callable[[Node], Shape]:
    return lambda node: (*node.shape(0), *node.shape(table, at_least=1)[1:])


def sparse_lookup_shape(node: Node) -> Shape:
    return (*node.sizes(2)[:-1], *node.shape(4, at_least=1)[1:])


def sparse_lookup_cost(node: Node) -> Cost:
    return Cost(rest=2 * node.size(0) * node.size(4) // (node.shape(4, at_least=1)[0] or 1))


def lookup(shape: ShapeRule | None, table: int, fold: FoldRule | None = None) -> Rule:
    return Rule(Kind.LOOKUP, "free", shape, None, fold, Status.FREE, data=(table,))


RULES = {
    "SLICE": moves(slice_shape, slice_fold),
    "STRIDED_SLICE": moves(strided_slice_shape, strided_slice_fold),
    "DYNAMIC_UPDATE_SLICE": moves(same, data=(0, 1)),
    "SPARSE_TO_DENSE": moves(lambda node: node.sizes(1), sparse_to_dense_fold, data=(2,)),
    "SCATTER_ND": Rule(
        Kind.REDUCTION,
        "updates",
        lambda node: node.sizes(2),
        per_input(1, position=1),
        scatter_nd_fold,
        data=(1,),
    ),
    "GATHER": lookup(gather_shape, 0, gather_fold),
    "GATHER_ND": lookup(gather_nd_shape, 0, gather_nd_fold),
    "EMBEDDING_LOOKUP": lookup(rows_of(1), 1),
    "EMBEDDING_LOOKUP_SPARSE": Rule(
        Kind.LOOKUP, "2 · ids · width", sparse_lookup_shape, sparse_lookup_cost, data=(4,)
    ),
    "HASHTABLE_LOOKUP": lookup(lambda node: [rows_of(2)(node), node.shape(0)], 2),
    "CONCAT_EMBEDDINGS": lookup(None, 0)._replace(data=None),
}
