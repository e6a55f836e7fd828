"""Slices, gathers, scatters and table lookups."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from tflops.base.cost import Cost, Kind, Status
from tflops.base.graph import Shape
from tflops.ops.axes import slices
from tflops.ops.node import Node, require
from tflops.ops.rule import FoldRule, Rule, ShapeRule, Traffic, moves, per_input, picks
from tflops.ops.shapes import axis_in, equal_shape, same, strided_index
from tflops.ops.symbolic import Undetermined, is_plain, larger, smaller, surely, unknown


def slice_shape(node: Node) -> Shape:
    begins = node.indices(1)
    sizes = node.indices(2)
    x = node.shape(0, len(begins))
    require(len(begins) == len(sizes), "the slice has another rank than its input")

    def length(available: int, begin: int, size: int) -> int:
        left = available - begin
        for inside in (begin >= 0, left >= 0, size >= -1, size <= left, size <= available):
            require(inside, "the slice lies outside its input")
        if surely(size == -1):
            return left
        return size if surely(size >= 0) else unknown()

    return tuple(map(length, x, begins, sizes))


def slice_fold(node: Node) -> Any:
    spans = zip(node.ints(1), node.output.shape, strict=True)
    return node.array(0, partial=True)[tuple(slice(at, at + size) for at, size in spans)]


def sliced_length(size: int, part: slice, *, stop_is_length: bool) -> int:
    """`len(range(size)[part])`, for numbers that may not be known."""
    step = part.step or 1
    first, last = (0, size) if step > 0 else (size - 1, -1)

    def position(index: int | None, default: int) -> int:
        if index is None:
            return default
        if surely(index >= 0):
            return smaller(index, last if step > 0 else first)
        return larger(index + size, first if step > 0 else last) if surely(index < 0) else unknown()

    if stop_is_length and part.stop is not None:
        distance = part.stop
    else:
        distance = position(part.stop, last) - position(part.start, first)
    return larger(0, -(-distance // step))


def strided_slice_shape(node: Node) -> Shape:
    sizes = iter(node.shape(0))
    result = []
    has_offset = bool(node.options.number("offset"))
    for entry in strided_index(node):
        size = 1 if entry is None else next(sizes)
        if entry is None:
            result.append(1)
        elif isinstance(entry, slice):
            result.append(sliced_length(size, entry, stop_is_length=has_offset))
    return tuple(result)


def strided_slice_fold(node: Node) -> Any:
    index: Any = tuple(strided_index(node))
    parts = [(each.start, each.stop) if isinstance(each, slice) else (each,) for each in index]
    if node.options.number("offset") or not all(is_plain(n) for part in parts for n in part):
        raise Undetermined
    return node.array(0, partial=True)[index]


def gathered(node: Node, axis: int) -> Shape:
    table = node.shape(0)
    indices = node.shape(1)
    batch = node.options.number("batch_dims")
    axis = axis_in(axis, len(table))
    equal_shape([table[: len(indices[:batch])], indices[:batch]], "the batch dimensions differ")
    return (*table[:axis], *indices[batch:], *table[axis + 1 :])


def update_fold(node: Node) -> Any:
    """Write an update, moving it back until it fits, as the kernel does."""
    result = node.array(0, partial=True).astype(object)
    update = node.array(1, partial=True)
    spans = zip(node.ints(2), update.shape, result.shape, strict=True)
    starts = [max(0, min(start, whole - size)) for start, size, whole in spans]
    result[tuple(slice(at, at + n) for at, n in zip(starts, update.shape, strict=True))] = update
    return result


def gathered_values(node: Node, axis: int) -> Any:
    if node.options.number("batch_dims"):
        raise Undetermined
    return np.take(node.array(0, partial=True), node.array(1), axis)


def gather_nd_shape(node: Node) -> Shape:
    *outer, depth = node.shape(1, at_least=1)
    return (*outer, *node.shape(0, at_least=int(depth))[depth:])


def gather_nd_fold(node: Node) -> Any:
    return node.array(0)[tuple(np.moveaxis(node.array(1), -1, 0))]


def scatter_nd_fold(node: Node) -> Any:
    updates = node.array(1)
    result = np.zeros(node.output.shape, updates.dtype)
    np.add.at(result, tuple(np.moveaxis(node.array(0), -1, 0)), updates)
    return result


def sparse_to_dense_fold(node: Node) -> Any:
    indices = node.array(0)
    result = np.full(node.output.shape, node.array(3))
    result[tuple(indices.T) if indices.ndim == 2 else indices] = node.array(2)
    return result


def rows_of(table: int) -> Callable[[Node], Shape]:
    return lambda node: (*node.shape(0), *node.shape(table, at_least=1)[1:])


def gather(axis_of: Callable[[Node], int]) -> Rule:
    return lookup(
        lambda node: gathered(node, axis_of(node)),
        0,
        lambda node: gathered_values(node, axis_of(node)),
    ).along(slices.gather(axis_of))


def sparse_lookup_shape(node: Node) -> Shape:
    return (*node.sizes(2)[:-1], *node.shape(4, at_least=1)[1:])


def sparse_lookup_cost(node: Node) -> Cost:
    return Cost(rest=2 * node.size(0) * prod(node.shape(4, at_least=1)[1:]))


def lookup(shape: ShapeRule | None, table: int, fold: FoldRule | None = None) -> Rule:
    return Rule(
        Kind.LOOKUP, "free", shape, None, fold, Status.FREE, (table,), traffic=Traffic.PICKS
    )


RULES = {
    "SLICE": picks(slice_shape, slice_fold).along(slices.plain_slice),
    "STRIDED_SLICE": picks(strided_slice_shape, strided_slice_fold).along(slices.strided_slice),
    "DYNAMIC_UPDATE_SLICE": moves(same, update_fold, data=(0, 1)).along(slices.update_slice),
    "SPARSE_TO_DENSE": moves(lambda node: node.sizes(1), sparse_to_dense_fold, data=(2,)),
    "SCATTER_ND": Rule(
        Kind.REDUCTION,
        "updates",
        lambda node: node.sizes(2),
        per_input(1, position=1),
        scatter_nd_fold,
        data=(1,),
    ),
    "GATHER": gather(lambda node: node.options.number("axis")),
    "GATHER_ND": lookup(gather_nd_shape, 0, gather_nd_fold).along(slices.gather_nd),
    "EMBEDDING_LOOKUP": lookup(rows_of(1), 1).along(slices.embedding),
    "EMBEDDING_LOOKUP_SPARSE": Rule(
        Kind.LOOKUP,
        "2 · ids · width",
        sparse_lookup_shape,
        sparse_lookup_cost,
        data=(4,),
        traffic=Traffic.PICKS,
    ),
    "HASHTABLE_LOOKUP": lookup(lambda node: [rows_of(2)(node), node.shape(0)], 2),
    "CONCAT_EMBEDDINGS": lookup(None, 0)._replace(data=None),
    "KmeansEmbeddingLookup": Rule(
        Kind.LOOKUP,
        "ids · out",
        lambda node: (1, node.shape(1, 2)[1] * node.shape(2, 2)[1]),
        lambda node: Cost(rest=node.size(0) * node.out),
        data=(1, 2),
        traffic=Traffic.PICKS,
    ),
}
