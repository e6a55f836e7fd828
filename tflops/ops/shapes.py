"""Shape arithmetic that several families share."""

from collections.abc import Iterable
from itertools import zip_longest

from tflops.graph import Shape
from tflops.ops.node import Misfit, Node, Undetermined, require

_STEP_OPTIONS = [(f"stride_{axis}", f"dilation_{axis}_factor") for axis in "dhw"]


def same(node: Node) -> Shape:
    return node.shape(0)


def broadcast(*shapes: Shape) -> Shape:
    if len(set(shapes)) == 1:
        return shapes[0]
    result = []
    for sizes in zip_longest(*map(reversed, shapes), fillvalue=1):
        stretched = set(sizes) - {1}
        require(len(stretched) <= 1, "the shapes do not broadcast")
        result.append(stretched.pop() if stretched else 1)
    return tuple(reversed(result))


def broadcast_inputs(node: Node) -> Shape:
    return broadcast(*node.shapes())


def axis_in(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Misfit(f"axis {axis} is outside rank {rank}")
    return axis % rank


def pick(shape: Shape, axes: Iterable[int]) -> Shape:
    return tuple(shape[axis_in(axis, len(shape))] for axis in axes)


def without(shape: Shape, axes: Iterable[int]) -> Shape:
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


def sized(sizes: Iterable[int]) -> Shape:
    shape = tuple(sizes)
    require(min(shape, default=0) >= 0, "a dimension would be negative")
    return shape


def divided(size: int, parts: int) -> int:
    if parts <= 0 or size % parts:
        raise Misfit(f"{size} does not divide by {parts}")
    return size // parts


def window_count(size: int, window: int, stride: int, dilation: int, padding: str) -> int:
    """How many places a sliding window takes along one axis."""
    if window <= 0 or stride <= 0 or dilation <= 0:
        raise Misfit("a window, stride or dilation is not positive")
    if padding == "SAME":
        return -(-size // stride)
    reach = (window - 1) * dilation + 1
    if size < reach:
        raise Misfit(f"a window of {reach} does not fit in {size}")
    return (size - reach) // stride + 1


def slid(node: Node, sizes: Shape, window: Shape) -> Shape:
    """Spatial sizes after a window slides over them by the operator's options."""
    if not node.options.values:
        raise Undetermined  # with no options table, only the stored shape tells
    number, padding = node.options.number, node.options.text("padding")
    names = _STEP_OPTIONS[-len(sizes) :]
    return tuple(
        [
            window_count(sizes[i], window[i], number(stride), number(dilation, 1), padding)
            for i, (stride, dilation) in enumerate(names)
        ]
    )
