"""Shape arithmetic that several families of operators share. Any size may be a `Size`."""

from collections.abc import Iterable
from functools import reduce
from itertools import zip_longest

from tflops.base.graph import Shape
from tflops.ops.node import Node, NotStated, ShapeMismatch, require
from tflops.ops.symbolic import is_plain, is_unknown, possibly, require_not_batch, surely, unknown

# The names of the stride and dilation options, for depth, height and width.
STEP_OPTIONS = [(f"stride_{axis}", f"dilation_{axis}_factor") for axis in "dhw"]
Index = list[slice | int | None]  # as in numpy, where None adds an axis


def same(node: Node) -> Shape:
    """The shape rule for an output that has the shape of the first input."""
    return node.shape(0)


def declared_with_input_batch(node: Node) -> Shape:
    """The shape rule that takes the input's batch size, and the rest from the file."""
    if not node.as_declared or len(node.output.shape) < 2:
        raise NotStated
    return (node.shape(0, at_least=1)[0], *node.output.sizes[1:])


def equal_size(a: int, b: int, problem: str) -> int:
    """Require two sizes to be equal, and return the one of which more is known."""
    require(a == b, problem)
    return b if is_unknown(a) or is_plain(b) else a


def equal_shape(shapes: Iterable[Shape], problem: str) -> Shape:
    """Require shapes to be equal, and return all that is known of them."""

    def both(a: Shape, b: Shape) -> Shape:
        require(len(a) == len(b), problem)
        return tuple([equal_size(x, y, problem) for x, y in zip(a, b, strict=True)])

    return reduce(both, shapes)


def broadcast(*shapes: Shape) -> Shape:
    """Return the shape that these shapes broadcast to."""
    axes = zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple([reduce(_broadcast_sizes, sizes) for sizes in axes][::-1])


def _broadcast_sizes(a: int, b: int) -> int:
    if surely(a == b) or surely(b == 1):
        return a
    if surely(a == 1):
        return b
    if possibly(a == 1):
        return unknown() if possibly(b == 1) else b
    return a if possibly(b == 1) else equal_size(a, b, "the shapes do not broadcast")


def broadcast_inputs(node: Node) -> Shape:
    """The shape rule for an operator whose inputs broadcast."""
    return broadcast(*node.shapes())


def axis_in(axis: int, rank: int) -> int:
    """Return an axis that may be negative as a position from 0. Raise if it is out of range."""
    if not -rank <= axis < rank:
        raise ShapeMismatch(f"axis {axis} is outside rank {rank}")
    return axis % rank


def pick(shape: Shape, axes: Iterable[int]) -> Shape:
    """Return the sizes of these axes."""
    return tuple(shape[axis_in(axis, len(shape))] for axis in axes)


def without(shape: Shape, axes: Iterable[int]) -> Shape:
    """Return the shape without these axes."""
    dropped = {axis_in(axis, len(shape)) for axis in axes}
    return tuple(size for axis, size in enumerate(shape) if axis not in dropped)


def with_size(shape: Shape, axis: int, size: int) -> Shape:
    axis = axis_in(axis, len(shape))
    return (*shape[:axis], size, *shape[axis + 1 :])


def inserted(shape: Shape, axis: int, size: int) -> Shape:
    axis = axis_in(axis, len(shape) + 1)
    return (*shape[:axis], size, *shape[axis:])


def permuted(shape: Shape, order: tuple[int, ...]) -> Shape:
    require(len(order) == len(shape) and not without(shape, order), "the permutation does not fit")
    return pick(shape, order)


def checked_shape(sizes: Iterable[int]) -> Shape:
    """Return the sizes as a shape. Raise if one of them is negative."""
    shape = tuple(sizes)
    require(all(possibly(size >= 0) for size in shape), "a dimension would be negative")
    return shape


def divided(size: int, parts: int) -> int:
    """Return `size // parts`. Raise if there is a remainder."""
    if not (possibly(parts > 0) and possibly(size % parts == 0)):
        raise ShapeMismatch(f"{size} does not divide by {parts}")
    return size // parts


def contracted(a: int, b: int, problem: str = "the inner dimensions do not match") -> int:
    """Return the size of the axis that a product sums over, given its size in each operand."""
    return require_not_batch(equal_size(a, b, problem), "a product contracts it")


def checked_window_axis(size: int, window: int, stride: int) -> int:
    """Return the size of an axis that a window slides along. Raise if that is the batch.

    A window of 1 with a stride of 1 treats all positions alike, so it may run along the batch.
    """
    is_pointwise = surely(window == 1) and stride == 1
    return size if is_pointwise else require_not_batch(size, "a window slides along it")


def window_count(size: int, window: int, stride: int, dilation: int, padding: str) -> int:
    """Return the number of positions that a sliding window takes along one axis."""
    if surely(window <= 0) or stride <= 0 or dilation <= 0:
        raise ShapeMismatch("a window, stride or dilation is not positive")
    if padding == "SAME":
        return -(-checked_window_axis(size, window, stride) // stride)
    reach = (window - 1) * dilation + 1
    if surely(checked_window_axis(size, window, stride) < reach):
        raise ShapeMismatch(f"a window of {reach} does not fit in {size}")
    return (size - reach) // stride + 1


def windowed_sizes(node: Node, sizes: Shape, window: Shape) -> Shape:
    """Return the spatial output sizes of a sliding window, by the operator's options."""
    if not node.options.values:
        raise NotStated
    number = node.options.number
    padding = node.options.text("padding")
    names = STEP_OPTIONS[-len(sizes) :]
    return tuple(
        [
            window_count(sizes[i], window[i], number(stride), number(dilation, 1), padding)
            for i, (stride, dilation) in enumerate(names)
        ]
    )


def slice_index(node: Node) -> Index:
    """Return the begin and size inputs of a SLICE as a numpy index."""
    spans = zip(node.ints(1), node.ints(2), strict=True)
    return [slice(begin, None if size == -1 else begin + size) for begin, size in spans]


def strided_index(node: Node) -> Index:
    """Return the inputs and masks of a STRIDED_SLICE as a numpy index that names every axis."""
    begins = node.indices(1)
    ends = node.indices(2)
    strides = node.ints(3)
    require(len(begins) == len(ends) == len(strides), "begin, end and strides differ in length")
    require(0 not in strides, "a stride is zero")
    begin_mask = node.options.number("begin_mask")
    end_mask = node.options.number("end_mask")
    ellipsis_mask = node.options.number("ellipsis_mask")
    new_axis_mask = node.options.number("new_axis_mask")
    shrink_axis_mask = node.options.number("shrink_axis_mask")
    index: Index = []
    ellipsis = None
    for i, (begin, end, stride) in enumerate(zip(begins, ends, strides, strict=True)):
        if ellipsis_mask >> i & 1:
            ellipsis = len(index)
        elif new_axis_mask >> i & 1:
            index.append(None)
        elif shrink_axis_mask >> i & 1:
            index.append(0 if begin_mask >> i & 1 else begin)
        else:
            to_end = end_mask >> i & 1 and not node.options.number("offset")
            index.append(
                slice(None if begin_mask >> i & 1 else begin, None if to_end else end, stride)
            )
    # The axes that the index leaves out are taken whole, at the ellipsis or else at the end.
    missing = len(node.shape(0)) - len([entry for entry in index if entry is not None])
    require(missing >= 0, "the slice has more axes than its input")
    at = len(index) if ellipsis is None else ellipsis
    return [*index[:at], *[slice(None)] * missing, *index[at:]]
