"""Operators that rearrange data and compute nothing."""

from math import prod
from typing import Any

import numpy as np

from tflops.base.graph import BITS, Shape
from tflops.ops.axes import broadcasting, layout, slices, windows
from tflops.ops.node import Node, NotStated, require
from tflops.ops.rule import moves, views
from tflops.ops.shapes import (
    axis_in,
    broadcast,
    checked_shape,
    divided,
    equal_shape,
    inserted,
    permuted,
    pick,
    same,
    with_size,
    without,
)
from tflops.ops.symbolic import Undetermined, is_plain, larger, possibly, surely, unknown


def reshape_shape(node: Node) -> Shape:
    if node.has(1) and len(node.shape(1)) == 1:
        target = node.indices(1)
    else:
        target = node.options.numbers("new_shape")
        if not target and not surely(node.size(0) == 1):
            raise NotStated  # TFLite Micro goes by the stored output shape
        target = () if target == (0,) else target  # how old converters wrote a scalar
    elements = node.size(0)
    problem = f"{elements} elements do not fill {list(target)}"
    free = [axis for axis, size in enumerate(target) if not surely(size >= 0)]
    if not free:
        require(prod(target) == elements, problem)
        return target
    require(all(possibly(size >= -1) for size in target), "a dimension would be negative")
    if len(free) > 1:
        inferred = [size for size in target if surely(size == -1)]
        require(len(inferred) < 2, "two of its sizes are left open")
        return tuple(unknown() if axis in free else size for axis, size in enumerate(target))
    rest = prod(without(target, free))
    if surely(rest == 0):
        if not is_plain(target[free[0]]):
            raise Undetermined
        # With an empty input, the kernel matches the dimensions that are not zero.
        require(elements == 0, problem)
        elements = _nonzero_size(node.shape(0))
        rest = _nonzero_size(target)
    require(elements % rest == 0, problem)
    return with_size(target, free[0], elements // rest)


def _nonzero_size(shape: Shape) -> int:
    return prod(size for size in shape if size > 0)


def same_values(node: Node) -> Any:
    return node.array(0, partial=True)


def flat_values(node: Node, count: int = 1) -> tuple[Any, ...]:
    """Return the elements of the first `count` inputs, one input after the other."""
    return tuple([element for i in range(count) for element in node.elements(i)])


def all_values(node: Node) -> list[Any]:
    return [node.array(i, partial=True) for i in range(len(node.inputs))]


def squeeze_shape(node: Node) -> Shape:
    x = node.shape(0)
    axes = node.options.numbers("squeeze_dims") or [i for i, size in enumerate(x) if size == 1]
    require(all(possibly(size == 1) for size in pick(x, axes)), "a squeezed axis is not 1")
    return without(x, axes)


def concatenated(shapes: list[Shape], axis: int) -> Shape:
    if not any(shapes):
        return (len(shapes),)  # scalars join into a vector
    others = equal_shape((with_size(shape, axis, 0) for shape in shapes), "the other axes differ")
    return with_size(others, axis, sum(shape[axis] for shape in shapes))


def pack_fold(node: Node) -> Any:
    if axis := node.options.number("axis"):
        return np.stack(all_values(node), axis)
    return flat_values(node, len(node.inputs))


def concatenation_fold(node: Node) -> Any:
    if not node.options.number("axis"):
        return flat_values(node, len(node.inputs))
    return np.concatenate([np.atleast_1d(v) for v in all_values(node)], node.options.number("axis"))


def pack_shape(node: Node) -> Shape:
    each = equal_shape(node.shapes(), "the inputs differ in shape")
    return inserted(each, node.options.number("axis"), len(node.inputs))


def unpack_shape(node: Node) -> list[Shape]:
    x = node.shape(0)
    axis = node.options.number("axis")
    require(x[axis_in(axis, len(x))] == len(node.outputs), f"it makes {len(node.outputs)} parts")
    return [without(x, [axis])] * len(node.outputs)


def unpack_fold(node: Node) -> list[Any]:
    return list(np.moveaxis(same_values(node), node.options.number("axis"), 0))


def split_shape(node: Node) -> list[Shape]:
    x = node.shape(1)
    parts = len(node.outputs)
    axis = axis_in(node.integer(0), len(x))
    return [with_size(x, axis, divided(x[axis], parts))] * parts


def split_fold(node: Node) -> list[Any]:
    return np.split(node.array(1, partial=True), len(node.outputs), node.integer(0))


def split_v_shape(node: Node) -> list[Shape]:
    x = node.shape(0)
    sizes = node.indices(1, len(node.outputs))
    axis = axis_in(node.integer(2), len(x))
    rest = x[axis] - sum(size for size in sizes if not surely(size == -1))
    sizes = checked_shape(rest if surely(size == -1) else size for size in sizes)
    require(sum(sizes) == x[axis], "the parts do not add up to the input")
    return [with_size(x, axis, size) for size in sizes]


def split_v_fold(node: Node) -> list[Any]:
    axis = node.integer(2)
    return np.split(
        same_values(node),
        np.cumsum([part.shape[axis] for part in node.outputs[:-1]], dtype=int),
        axis,
    )


def total_padding(node: Node, i: int, axes: int) -> list[int]:
    """Return what the [before, after] pairs in input `i` add to each axis."""
    pairs = checked_shape(node.indices(i, 2 * axes))
    return [before + after for before, after in zip(pairs[::2], pairs[1::2], strict=True)]


def pad_shape(node: Node) -> Shape:
    x = node.shape(0)
    return tuple(
        size + extra for size, extra in zip(x, total_padding(node, 1, len(x)), strict=True)
    )


def pad_fold(node: Node) -> Any:
    filler = node.array(2).item() if node.has(2) else 0
    return np.pad(same_values(node), node.array(1), constant_values=filler)


def tile_shape(node: Node) -> Shape:
    x = node.shape(0)
    times = node.sizes(1, len(x))
    return tuple(size * n for size, n in zip(x, times, strict=True))


def broadcast_to_shape(node: Node) -> Shape:
    target = node.sizes(1)
    equal_shape([broadcast(node.shape(0), target), target], "the input is larger than the target")
    return target


def space_to_batch_shape(node: Node) -> Shape:
    block = node.ints(1)
    x = node.shape(0, at_least=len(block) + 1)
    spatial = zip(x[1:], total_padding(node, 2, len(block)), block, strict=False)
    sizes = [divided(size + extra, step) for size, extra, step in spatial]
    return (x[0] * prod(block), *sizes, *x[len(block) + 1 :])


def batch_to_space_shape(node: Node) -> Shape:
    block = node.ints(1)
    x = node.shape(0, at_least=len(block) + 1)
    spatial = zip(x[1:], total_padding(node, 2, len(block)), block, strict=False)
    sizes = checked_shape(size * step - cropped for size, cropped, step in spatial)
    return (divided(x[0], prod(block)), *sizes, *x[len(block) + 1 :])


def space_to_depth_shape(node: Node) -> Shape:
    (batch, height, width, depth) = node.shape(0, 4)
    block = node.options.number("block_size")
    return (batch, divided(height, block), divided(width, block), depth * block**2)


def depth_to_space_shape(node: Node) -> Shape:
    (batch, height, width, depth) = node.shape(0, 4)
    block = node.options.number("block_size")
    return checked_shape((batch, height * block, width * block, divided(depth, block**2)))


def bitcast_shape(node: Node) -> Shape:
    """Return the shape, with one more axis for a narrower type and one less for a wider."""
    x = node.shape(0)
    old = BITS.get(node.operand(0).dtype)
    new = BITS.get(node.output.dtype)
    if not (old and new):
        raise NotStated
    if old >= new:
        return x if old == new else (*x, old // new)
    require(node.shape(0, at_least=1)[-1] == new // old, "its last axis does not fill one element")
    return x[:-1]


def dilate_shape(node: Node) -> Shape:
    x = node.shape(0)
    steps = node.ints(1, len(x))
    return checked_shape(
        larger(0, (size - 1) * step + 1) for size, step in zip(x, steps, strict=True)
    )


RULES = {
    "RESHAPE": views(reshape_shape, flat_values).along(layout.reshape),
    "SQUEEZE": views(squeeze_shape, flat_values).along(layout.squeeze),
    "EXPAND_DIMS": views(
        lambda node: inserted(node.shape(0), node.integer(1), 1), flat_values
    ).along(layout.expand_dims),
    "TRANSPOSE": moves(
        lambda node: permuted(node.shape(0), node.ints(1)),
        lambda node: same_values(node).transpose(node.ints(1)),
    ).along(layout.transpose),
    "CONCATENATION": moves(
        lambda node: concatenated(node.shapes(), node.options.number("axis")),
        concatenation_fold,
        data=None,
    ).along(broadcasting.concatenation),
    "PACK": moves(pack_shape, pack_fold, data=None).along(broadcasting.pack),
    "UNPACK": moves(unpack_shape, unpack_fold).along(slices.unpack),
    "SPLIT": moves(split_shape, split_fold, data=(1,)).along(slices.split),
    "SPLIT_V": moves(split_v_shape, split_v_fold).along(slices.split_v),
    "PAD": moves(pad_shape, pad_fold).along(layout.pad),
    "PADV2": moves(pad_shape, pad_fold).along(layout.pad),
    "MIRROR_PAD": moves(pad_shape).along(layout.pad),
    "TILE": moves(tile_shape, lambda node: np.tile(same_values(node), node.ints(1))).along(
        layout.tile
    ),
    "BROADCAST_TO": moves(
        broadcast_to_shape, lambda node: np.broadcast_to(same_values(node), node.output.shape)
    ).along(layout.broadcast_to),
    "REVERSE_V2": moves(same, lambda node: np.flip(same_values(node), node.ints(1))),
    "REVERSE_SEQUENCE": moves(same),
    "SPACE_TO_BATCH_ND": moves(space_to_batch_shape).along(windows.space_to_batch),
    "BATCH_TO_SPACE_ND": moves(batch_to_space_shape).along(windows.batch_to_space),
    "SPACE_TO_DEPTH": moves(space_to_depth_shape).along(broadcasting.by_shape_rule),
    "DEPTH_TO_SPACE": moves(depth_to_space_shape).along(broadcasting.by_shape_rule),
    "MATRIX_DIAG": moves(lambda node: (*node.shape(0), node.shape(0, at_least=1)[-1])).along(
        broadcasting.by_shape_rule
    ),
    "MATRIX_SET_DIAG": moves(same, data=(0, 1)),
    "DILATE": moves(dilate_shape).along(broadcasting.by_shape_rule),
    "BITCAST": views(bitcast_shape).along(broadcasting.by_shape_rule),
    "REAL": moves(same),
    "IMAG": moves(same),
    "DENSIFY": moves(same),
    "TFLM_DECODE": moves(None, data=None),
}
